//! One keep-alive connection. It is lean because the load generator shares the server's cores.

use axum::body::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, client::conn::http1};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    authorization: String,
}

impl Connection {
    pub async fn open(url: &str, token: &str) -> Self {
        let stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self { sender, authorization: format!("Bearer {token}") }
    }

    pub async fn get(&mut self, path: &str) -> Bytes {
        self.send(Request::get(path), String::new()).await
    }

    pub async fn post(&mut self, path: &str, key: Option<String>, body: &Value) -> Bytes {
        let request = key.into_iter().fold(Request::post(path), |request, key| request.header("idempotency-key", key));
        self.send(request, body.to_string()).await
    }

    async fn send(&mut self, request: hyper::http::request::Builder, body: String) -> Bytes {
        let request =
            request.header("host", "localhost").header("authorization", &self.authorization).body(body.into()).unwrap();
        self.sender.ready().await.unwrap();
        let (head, body) = self.sender.send_request(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        assert!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
        body
    }
}

pub fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap()
}
