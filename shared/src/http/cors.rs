//! Lets pages of any origin call the API with a token.
//!
//! Credentials are never allowed, so a browser adds nothing of its own: a page can do only what its token can.

use axum::{
    extract::Request,
    http::{HeaderValue, Method, header},
    middleware::Next,
    response::Response,
};

use super::response;

const METHODS: &str = "GET, POST, PUT, PATCH, DELETE";
/// A wildcard does not cover `authorization`.
const REQUEST_HEADERS: &str = "authorization, *";

pub async fn allow_token_clients(request: Request, next: Next) -> Response {
    let is_preflight =
        request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    // The answer to a preflight has a body, because a streaming Lambda's empty one can hang.
    let mut response = if is_preflight { response::json(200, "{}".into()) } else { next.run(request).await };
    let mut allow = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    allow(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*");
    if is_preflight {
        allow(header::ACCESS_CONTROL_ALLOW_METHODS, METHODS);
        allow(header::ACCESS_CONTROL_ALLOW_HEADERS, REQUEST_HEADERS);
        allow(header::ACCESS_CONTROL_MAX_AGE, "7200");
    } else {
        allow(header::ACCESS_CONTROL_EXPOSE_HEADERS, "*");
    }
    response
}
