//! Fixed documents that need no credential. Like operations they are declared, so that OpenAPI lists them.

use std::sync::{Arc, LazyLock};

use axum::{
    Router,
    http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; \
                      form-action 'none'; frame-ancestors 'none'";

type Render = Box<dyn FnOnce() -> String + Send>;

pub struct Page {
    pub path: &'static str,
    pub media_type: &'static str,
    pub description: &'static str,
    text: Arc<LazyLock<String, Render>>,
}

impl Page {
    /// It is rendered once, when it is first asked for.
    pub fn new(
        path: &'static str,
        media_type: &'static str,
        description: &'static str,
        render: impl FnOnce() -> String + Send + 'static,
    ) -> Self {
        Self { path, media_type, description, text: Arc::new(LazyLock::new(Box::new(render))) }
    }

    /// The same document at another path.
    pub fn also_at(&self, path: &'static str) -> Self {
        Self { path, text: self.text.clone(), ..*self }
    }
}

pub fn page_routes(pages: Vec<Page>) -> Router {
    let mount = |router: Router, Page { path, media_type, text, .. }| {
        let guards =
            [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let serve = move || async move {
            (guards, [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], String::clone(&text))
        };
        router.route(path, get(serve))
    };
    pages.into_iter().fold(Router::new(), mount)
}
