//! A web site on loopback, for what Trama fetches.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, Uri},
    response::Response,
};
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub struct Site {
    pub url: String,
    /// The path and query of each request.
    pub visits: Arc<Mutex<Vec<String>>>,
    /// The headers and the body of each.
    pub requests: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Site {
    /// With no response for a path, it never answers.
    pub async fn start(pages: impl Fn(&str) -> Option<Response> + Clone + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            visits: Arc::default(),
            requests: Arc::default(),
        };
        let (visits, requests) = (site.visits.clone(), site.requests.clone());
        let serve = move |uri: Uri, headers: HeaderMap, body: String| async move {
            requests.lock().push((headers, body));
            visits.lock().push(uri.to_string());
            match pages(uri.path()) {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        site
    }
}
