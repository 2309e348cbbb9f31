//! Accounts, credentials, workspaces and their members.

mod accounts;
mod actions;
mod agents;
mod connections;
mod founder;
mod invitations;
mod join_page;
mod logins;
mod passwords;
mod registration;
mod whoami;
mod workspaces;

use std::sync::Arc;

use axum::Router;
use trama_shared::{Ctx, http, operation::Operation};

pub use founder::{Welcome, prepare_first_owner};
pub use join_page::routes as pages;

pub fn operations() -> Vec<Arc<Operation>> {
    let groups = [
        accounts::operations(),
        actions::operations(),
        agents::operations(),
        connections::operations(),
        founder::operations(),
        invitations::operations(),
        logins::operations(),
        registration::operations(),
        whoami::operations(),
    ];
    groups.into_iter().flatten().map(Arc::new).collect()
}

pub fn router(ctx: &Ctx) -> Router {
    http::routes(ctx, &operations()).merge(pages())
}
