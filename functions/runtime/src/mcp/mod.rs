//! Trama as an MCP client. Nothing of a server's is usable until an admin has approved exactly that revision of it.

mod approvals;
mod capability;
mod catalogue;
mod connection;
mod context;
mod foreign;
mod servers;

use trama_shared::{
    Kind,
    operation::{Method, Operation, Route},
};

pub(crate) use catalogue::Catalogue;
pub use connection::check_required;
pub(crate) use foreign::{Foreign, INTERRUPTED, plain_name};

pub(crate) fn operations() -> Vec<Operation> {
    [servers::operations(), approvals::operations(), context::operations()].into_iter().flatten().collect()
}

fn route(method: Method, rest: &str) -> Route {
    Route::runtime(method, &format!("/api/v1/mcp/{rest}")).code(Kind::NotFound, "MCP_SERVER_NOT_FOUND")
}
