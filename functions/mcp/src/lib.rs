//! The whole catalogue of operations, and what is derived from it: actions, MCP tools, the manifest and OpenAPI.

mod actions;
mod discovery;
mod health;
mod jobs;
mod manifest;
mod onboarding;
mod openapi;
pub mod page_tools;
mod server;

use std::sync::{Arc, LazyLock};

use axum::Router;
use trama_shared::{Ctx, http, operation::Operation};

pub use openapi::document as openapi;

/// Every operation that a caller can reach.
pub fn catalogue() -> &'static [Arc<Operation>] {
    static ALL: LazyLock<Vec<Arc<Operation>>> = LazyLock::new(all_operations);
    &ALL
}

pub fn operation(name: &str) -> Option<&'static Arc<Operation>> {
    catalogue().iter().find(|operation| operation.name == name)
}

fn all_operations() -> Vec<Arc<Operation>> {
    let groups = [
        trama_auth::operations(),
        trama_auth::agent_operations(trama_runtime::vet_equipment).into_iter().map(Arc::new).collect(),
        trama_channels::operations(),
        trama_tasks::operations(),
        trama_runtime::operations(),
        trama_chat::operations(),
        own_operations(),
    ];
    groups.concat()
}

fn own_operations() -> Vec<Arc<Operation>> {
    [
        discovery::operations(),
        health::operations(),
        jobs::operations(),
        manifest::operations(),
        onboarding::operations(),
    ]
    .into_iter()
    .flatten()
    .map(Arc::new)
    .collect()
}

/// What this function serves on AWS.
pub fn router(ctx: &Ctx) -> Router {
    let pages = http::page_routes(discovery::own_pages(&ctx.settings.public_url));
    derived(ctx, catalogue()).merge(http::routes(ctx, &own_operations())).merge(pages)
}

/// Every function's routes, for one process to serve.
pub fn whole_router(ctx: &Ctx) -> Router {
    let (catalogue, pages) = (catalogue(), http::page_routes(discovery::all_pages(&ctx.settings.public_url)));
    derived(ctx, catalogue).merge(http::routes(ctx, catalogue)).merge(pages).merge(trama_auth::oauth_routes(ctx))
}

fn derived(ctx: &Ctx, catalogue: &[Arc<Operation>]) -> Router {
    actions::routes(ctx, catalogue).merge(server::routes(ctx, catalogue))
}
