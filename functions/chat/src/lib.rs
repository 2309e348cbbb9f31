//! Chat sessions. Each turn is a run, driven by the request that asked for it.

mod transcript;
mod turn;

use std::sync::Arc;

use trama_shared::{
    Kind,
    operation::{Method, Operation, Route},
};

pub fn operations() -> Vec<Arc<Operation>> {
    [turn::operation(), transcript::operation()].map(Arc::new).into()
}

fn route(method: Method, path: &str) -> Route {
    Route::runtime(method, path).code(Kind::Unauthorized, "UNAUTHORIZED")
}
