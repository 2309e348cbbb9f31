//! The page behind set-up and invitation links. It is static: its script calls the API like any client.

use axum::{
    Router,
    http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY},
    routing::{MethodRouter, get},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; \
                      form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Router {
    Router::new()
        .route("/join", asset("text/html; charset=utf-8", include_str!("join.html")))
        .route("/join.js", asset("text/javascript; charset=utf-8", include_str!("join.js")))
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter {
    get(([(CONTENT_TYPE, media_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")], text))
}
