//! One keep-alive connection. It is lean because the load generator shares the server's cores.

use std::time::{Duration, Instant};

use axum::body::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, client::conn::http1, http::request::Builder};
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

    /// A page of the web app, compressed, for a connection that was opened with a sign-in's token.
    pub async fn page(&mut self, path: &str) -> Bytes {
        let cookie = self.authorization.replace("Bearer ", "trama-access=");
        self.send(Request::get(path).header("cookie", cookie).header("accept-encoding", "gzip"), String::new()).await
    }

    /// Whatever its status.
    pub async fn request(&mut self, request: &trama_tests::Request) -> (u16, Bytes) {
        let head = Request::builder().method(&*request.method).uri(&request.path).header("host", "localhost");
        let head = request.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
        self.sender.ready().await.unwrap();
        let response = self.sender.send_request(head.body(request.body.clone().into()).unwrap()).await.unwrap();
        (response.status().as_u16(), response.into_body().collect().await.unwrap().to_bytes())
    }

    /// How long the first piece of a chat's answer took.
    pub async fn first_token(&mut self, question: &Value) -> Duration {
        let (began, mut first) = (Instant::now(), None);
        let mut body = self.open_response(Request::post("/api/v1/chat/stream"), question.to_string()).await.into_body();
        while let Some(frame) = body.frame().await {
            let has_content =
                String::from_utf8_lossy(frame.unwrap().data_ref().unwrap()).contains(r#""type":"content""#);
            first = first.or(has_content.then(|| began.elapsed()));
        }
        first.unwrap()
    }

    async fn open_response(&mut self, request: Builder, body: String) -> Response<Incoming> {
        let request =
            request.header("host", "localhost").header("authorization", &self.authorization).body(body.into()).unwrap();
        self.sender.ready().await.unwrap();
        self.sender.send_request(request).await.unwrap()
    }

    async fn send(&mut self, request: Builder, body: String) -> Bytes {
        let (head, body) = self.open_response(request, body).await.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        assert!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
        body
    }
}

pub fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap()
}
