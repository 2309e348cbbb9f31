//! `/api/v1/actions/<name>`: reads by GET, and the rest by POST.

use std::sync::Arc;

use axum::{
    Router,
    routing::{MethodFilter, on},
};
use trama_shared::{
    Ctx, Error,
    http::{self, response},
    operation::{Api, Method, Operation},
};

pub fn routes(ctx: &Ctx, catalogue: &[Arc<Operation>]) -> Router {
    let mut router = Router::new();
    for (operation, route) in catalogue.iter().filter_map(|operation| Some((operation, operation.action_route()?))) {
        let (wrong, advice) = match route.method {
            Method::Get => (MethodFilter::POST, "This command only reads; call it with GET and query parameters"),
            _ => (MethodFilter::GET, "This command changes something; call it with POST and a JSON body"),
        };
        let refuse = move || async move { response::failure(Api::Workspace, Error::invalid(advice)) };
        router = http::mount(router.route(&route.path, on(wrong, refuse)), ctx, operation, route);
    }
    router
}
