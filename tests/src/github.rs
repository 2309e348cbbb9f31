//! GitHub on loopback: real git behind its smart HTTP, for the one private repository `acme/shop`, and its pull requests.

use std::{
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, RawQuery, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::IntoResponse,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::text;

#[derive(Clone)]
pub struct GitHub {
    pub url: String,
    pub pulls: Arc<Mutex<Vec<Value>>>,
    /// The size of each pack that it has sent.
    pub packs: Arc<Mutex<Vec<usize>>>,
    advertised: Arc<Mutex<Vec<String>>>,
    folder: Arc<TempDir>,
}

impl GitHub {
    pub const TOKEN: &str = "github-token-5e1f0c9d";
    pub const REPO: &str = "acme/shop";

    /// The script makes the files of the first commit.
    pub async fn start(script: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, folder) = (format!("http://{}", listener.local_addr().unwrap()), TempDir::new().unwrap().into());
        let github = Self { url, pulls: Arc::default(), packs: Arc::default(), advertised: Arc::default(), folder };
        github.sh(&format!("git init -q -b main; {script}\ngit add -A; git commit -qm First"));
        let router = Router::new()
            .route("/acme/shop.git/info/refs", get(advertise))
            .route("/acme/shop.git/{service}", post(serve_git))
            .route("/repos/acme/shop/pulls", get(list_pulls).post(open_pull))
            .layer(middleware::from_fn(check_token))
            .layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router.with_state(github.clone())).into_future());
        github
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&*self.folder).env_clear().env("PATH", "/usr/bin:/bin");
        command.envs([
            ("EMAIL", "someone@example.com"),
            ("GIT_AUTHOR_NAME", "Someone"),
            ("GIT_COMMITTER_NAME", "Someone"),
        ]);
        command
    }

    /// What a script prints, in the repository.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

async fn check_token(request: Request, next: Next) -> impl IntoResponse {
    let expected = match request.uri().path().starts_with("/repos") {
        true => format!("Bearer {}", GitHub::TOKEN),
        false => format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{}", GitHub::TOKEN))),
    };
    match request.headers().get("authorization").is_some_and(|given| *given == expected) {
        true => next.run(request).await,
        false => StatusCode::UNAUTHORIZED.into_response(),
    }
}

async fn advertise(State(github): State<GitHub>, RawQuery(query): RawQuery) -> String {
    let service = query.unwrap().replace("service=", "");
    github.advertised.lock().push(service.clone());
    github.sh(&format!("GIT_PROTOCOL=version=2 git {} --advertise-refs .", service.trim_start_matches("git-")))
}

async fn serve_git(
    State(github): State<GitHub>,
    Path(service): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Vec<u8> {
    assert_eq!(headers["content-type"], format!("application/x-{service}-request"));
    assert!(github.advertised.lock().contains(&service));
    let mut git = github.command("git");
    git.args([service.trim_start_matches("git-"), "--stateless-rpc", "."]);
    git.env("GIT_PROTOCOL", headers["git-protocol"].to_str().unwrap());
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(&body).unwrap();
    let answer = git.wait_with_output().unwrap().stdout;
    github.packs.lock().extend(body[4..].starts_with(b"command=fetch").then_some(answer.len()));
    answer
}

async fn list_pulls(State(github): State<GitHub>, RawQuery(query): RawQuery) -> Json<Value> {
    let is_asked_for = |pull: &&Value| query == Some(format!("state=open&head=acme:{}", text(&pull["head"])));
    Json(github.pulls.lock().iter().filter(is_asked_for).cloned().collect())
}

async fn open_pull(State(github): State<GitHub>, Json(mut pull): Json<Value>) -> (StatusCode, Json<Value>) {
    github.sh(&format!("git rev-parse --verify {}", text(&pull["head"])));
    let mut pulls = github.pulls.lock();
    pull["number"] = (pulls.len() + 1).into();
    pull["html_url"] = json!(format!("https://github.com/acme/shop/pull/{}", pull["number"]));
    pulls.push(pull.clone());
    (StatusCode::CREATED, Json(pull))
}
