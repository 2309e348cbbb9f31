//! The one test harness: real servers on the real embedded store, with a scripted model, a clock that
//! tests control, and the faults that DynamoDB and SQS have but their local stand-ins do not.

mod app;
mod client;
mod clock;
mod contract;
pub mod faults;
mod instance;
pub mod model;
mod process;

use std::time::{Duration, Instant};

pub use app::{App, OWNER_EMAIL, PASSWORD, Setup};
pub use client::{Client, Reply};
pub use instance::{Delivery, Instance};
pub use process::Process;

/// How long a test waits for something that should happen before it calls that a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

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

/// One text field of each object in a JSON array.
pub fn column(rows: &serde_json::Value, field: &str) -> Vec<String> {
    let rows = rows.as_array().unwrap_or_else(|| panic!("not a list: {rows}"));
    rows.iter().map(|row| text(&row[field])).collect()
}

#[track_caller]
pub fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}
