//! The one test harness: real servers, with a scripted model, a clock that tests control, and the faults
//! that DynamoDB and SQS have but their local stand-ins do not.
//!
//! Servers keep their data in SQLite, as `trama serve` does. Those of [`App::on_dynamodb`] use the Lambdas'
//! own store code on an embedded DynamoDB instead, and with `TRAMA_TEST_TABLE=dynamodb` all of them do. With
//! `TRAMA_TEST_STACKS`, the deployment under test is the Lambda binaries themselves.

mod app;
pub mod browser;
mod checkpoint;
mod client;
mod clock;
mod contract;
mod dynamodb;
mod events;
pub mod faults;
mod github;
mod instance;
mod mcp_server;
mod microvms;
pub mod model;
mod outbox;
mod process;
pub mod scene;
pub mod simulation;
mod site;
mod stack;
pub mod traps;

use std::time::{Duration, Instant};

pub use app::{App, OWNER_EMAIL, PASSWORD, Setup};
pub use browser::Browser;
pub use checkpoint::Checkpoint;
pub use client::{Client, Reply, Request, figure};
pub use dynamodb::sdk_config;
pub use events::Events;
pub use github::GitHub;
pub use instance::{Delivery, Instance};
pub use mcp_server::McpServer;
pub use microvms::MicroVms;
pub use process::Process;
pub use site::Site;

/// How long a test waits for something that should happen before it calls that a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Names the `trama` binary, for servers that have a sandbox.
pub const GUEST_VARIABLE: &str = "TRAMA_TEST_GUEST";

/// The start of a PNG file, which is all that tells one.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// For a query string.
pub fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// HMAC-SHA-256.
pub fn signature(key: &[u8], content: &str) -> Vec<u8> {
    use aws_lc_rs::hmac;
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), content.as_bytes()).as_ref().into()
}

/// The `X-Hub-Signature-256` of a delivery.
pub fn github_signature(secret: &str, body: &str) -> String {
    format!("sha256={}", hex::encode(signature(secret.as_bytes(), body)))
}

pub fn stripe_signature(secret: &str, seconds: i64, body: &str) -> String {
    format!("t={seconds},v1={}", hex::encode(signature(secret.as_bytes(), &format!("{seconds}.{body}"))))
}

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Waits for a future where nothing may be awaited.
fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

/// One text field of each object in a JSON array.
pub fn column(rows: &serde_json::Value, field: &str) -> Vec<String> {
    let rows = rows.as_array().unwrap_or_else(|| panic!("not a list: {rows}"));
    rows.iter().map(|row| text(&row[field])).collect()
}

#[track_caller]
pub fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

/// A workflow, named `hash` and the count, whose stages each call `utility.hash`.
pub fn hash_stages(count: usize) -> serde_json::Value {
    let stage = |n| serde_json::json!({"id": format!("s{n}"), "type": "tool-call", "tools": ["utility.hash"], "next": if n + 1 < count { format!("s{}", n + 1) } else { "end".into() }});
    serde_json::json!({"name": format!("hash{count}"), "variables": {"toolParams": {"operation": "sha256_json"}}, "stages": Vec::from_iter((0..count).map(stage))})
}
