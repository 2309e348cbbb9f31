//! Serves operations over HTTP. The same router runs in Lambda and in `trama serve`.

mod cors;
mod events;
pub mod file;
mod page;
mod report;
pub mod request;
pub mod response;

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderName, HeaderValue},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{MethodFilter, on},
};
use tracing::Instrument;

pub use events::Deltas;
pub use page::{Page, page_routes};

use crate::{
    Ctx, Error, Kind,
    operation::{Api, Form, Method, Operation, Route},
    store::meter::{self, Meter},
    telemetry::ACTIVITY,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// A router for the operations' own routes. Pass it through [`finish`] before serving it.
pub fn routes<'a>(ctx: &Ctx, operations: impl IntoIterator<Item = &'a Arc<Operation>>) -> Router {
    let all = operations.into_iter().flat_map(|operation| operation.routes.iter().map(move |route| (operation, route)));
    all.fold(Router::new(), |router, (operation, route)| mount(router, ctx, operation, route.clone()))
}

pub fn mount(router: Router, ctx: &Ctx, operation: &Arc<Operation>, route: Route) -> Router {
    let filter = match route.method {
        Method::Get => MethodFilter::GET,
        Method::Post => MethodFilter::POST,
        Method::Put => MethodFilter::PUT,
        Method::Patch => MethodFilter::PATCH,
        Method::Delete => MethodFilter::DELETE,
    };
    let path = route.path.clone();
    let endpoint = Arc::new(Endpoint { ctx: ctx.clone(), operation: operation.clone(), route });
    router.route(&path, on(filter, move |request| async move { endpoint.serve(request).await }))
}

struct Endpoint {
    ctx: Ctx,
    operation: Arc<Operation>,
    route: Route,
}

impl Endpoint {
    async fn serve(&self, request: Request) -> Response {
        let Self { ctx, operation, route } = self;
        if let Some(page) = route.for_visitors.filter(|_| request::is_from_visitor(request.headers())) {
            return Redirect::to(page).into_response();
        }
        let is_from_browser = request::is_from_browser(request.headers());
        let call = request::read(ctx, operation, route, request).await;
        if route.form == Form::Events {
            return events::serve(ctx, operation, route, call).await;
        }
        let mut response = match (async { operation.call(ctx, call?).await }.await, route.form) {
            (Ok(reply), Form::Page(title)) => report::page(title, &reply.data()),
            (Ok(reply), Form::PageForBrowsers(title)) if is_from_browser => report::page(title, &reply.data()),
            (Ok(reply), _) => response::success(route, reply),
            (Err(error), _) => response::failure_on(route, error),
        };
        if let Some(deprecation) = operation.deprecation {
            response::announce(&mut response, deprecation);
        }
        response
    }
}

/// Adds what every response needs, and JSON answers for paths and methods that nothing serves.
pub fn finish(router: Router, ctx: &Ctx) -> Router {
    let refuse = |kind, message| move || async move { response::failure(Api::Workspace, Error::new(kind, message)) };
    router
        .fallback(refuse(Kind::NotFound, "No route has this path"))
        .method_not_allowed_fallback(refuse(Kind::WrongMethod, "This path does not take this method"))
        .layer(middleware::from_fn_with_state(ctx.clone(), attend))
        .layer(middleware::from_fn(cors::allow_token_clients))
}

/// The route is logged and not the path, which may hold a token.
async fn attend(State(ctx): State<Ctx>, request: Request, next: Next) -> Response {
    let (id, began) = (format!("{:016x}", fastrand::u64(..)), Instant::now());
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let mut response = meter_and_settle(&ctx, request, next).instrument(tracing::info_span!("request", id)).await;
    let (route, status) = (route.as_ref().map(MatchedPath::as_str), response.status().as_u16());
    tracing::info!(target: ACTIVITY, request = id, %method, route, status, ms = began.elapsed().as_millis() as u64);
    response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    response
}

async fn meter_and_settle(ctx: &Ctx, request: Request, next: Next) -> Response {
    let meter = ctx.settings.server_timing.then(Meter::default);
    let mut response = meter::measure(meter.clone(), next.run(request)).await;
    // Reads wait too: they may show a write that is not yet on disk.
    if let Err(error) = ctx.store.settle().await {
        let api = response.extensions().get().copied().unwrap_or(Api::Workspace);
        return response::failure(api, error);
    }
    if let Some(timing) = meter.and_then(|meter| HeaderValue::try_from(meter.to_string()).ok()) {
        response.headers_mut().insert("server-timing", timing);
    }
    response
}
