//! The whole catalogue of operations, and what is derived from it: actions, MCP tools and OpenAPI.

mod health;
mod jobs;
mod openapi;
mod server;

use std::sync::Arc;

use axum::Router;
use trama_shared::{Ctx, http, operation::Operation};

pub use openapi::document as openapi;

/// Every operation that a caller can reach.
pub fn catalogue() -> Vec<Arc<Operation>> {
    let groups = [
        trama_auth::operations(),
        trama_channels::operations(),
        trama_tasks::operations(),
        trama_runtime::operations(),
        trama_chat::operations(),
        own_operations(),
    ];
    groups.concat()
}

fn own_operations() -> Vec<Arc<Operation>> {
    [health::operations(), jobs::operations()].into_iter().flatten().map(Arc::new).collect()
}

/// What this function serves on AWS.
pub fn router(ctx: &Ctx) -> Router {
    derived(ctx, catalogue().into()).merge(http::routes(ctx, &own_operations()))
}

/// Every function's routes, for one process to serve.
pub fn whole_router(ctx: &Ctx) -> Router {
    let catalogue: Arc<[_]> = catalogue().into();
    http::routes(ctx, &*catalogue).merge(derived(ctx, catalogue)).merge(trama_auth::pages())
}

fn derived(ctx: &Ctx, catalogue: Arc<[Arc<Operation>]>) -> Router {
    let actions = catalogue.iter().filter_map(|operation| Some((operation, operation.action_route()?)));
    let router = actions.fold(Router::new(), |router, (operation, route)| http::mount(router, ctx, operation, route));
    router.merge(server::routes(ctx, &catalogue)).merge(openapi::routes(ctx, catalogue))
}
