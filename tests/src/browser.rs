//! A client with the cookies of a session in the web app.

use serde_json::{Value, json};

use crate::{App, Client, PASSWORD, Reply, Request, text};

pub struct Browser {
    pub client: Client,
    pub base: String,
}

pub fn cookies(reply: &Reply) -> String {
    let set = reply.headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap());
    Vec::from_iter(set.map(|cookie| cookie.split(';').next().unwrap())).join("; ")
}

pub async fn tokens(app: &App, email: &str) -> Value {
    app.anonymous.post("auth/login", json!({"email": email, "password": PASSWORD})).await.ok()
}

impl Browser {
    pub async fn of(app: &App, email: &str) -> Self {
        let begun = app.anonymous.with_header("x-csrf-token", "none").post("/session", tokens(app, email).await).await;
        assert!(begun.headers["set-cookie"].to_str().unwrap().contains("HttpOnly; SameSite=Lax"));
        Self {
            client: app.anonymous.with_header("cookie", cookies(&begun)),
            base: format!("/w/{}", app.anonymous.log_in(email).await.workspace().await),
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.client.get(&format!("{}{path}", self.base)).await
    }

    pub async fn page(&self, path: &str) -> String {
        text(&self.get(path).await.ok())
    }

    /// For a page, or with a `region` for that part of it.
    pub fn request(&self, path: &str, region: Option<&str>) -> Request {
        let mut headers = self.client.headers.clone();
        headers.extend(region.map(|region| ("x-region", region.into())));
        headers.push(("accept-encoding", "gzip".into()));
        Request { method: "GET".into(), path: format!("{}{path}", self.base), headers, body: Vec::new() }
    }

    pub async fn csrf_token(&self) -> String {
        self.page("/inbox").await.split("data-csrf=\"").nth(1).unwrap().split('"').next().unwrap().into()
    }

    pub async fn post(&self, path: &str, input: Value) -> Reply {
        self.client
            .with_header("x-csrf-token", self.csrf_token().await)
            .post(&format!("{}{path}", self.base), input)
            .await
    }
}
