//! The events that an external agent reports, redacted and bounded before they are stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_channels::env::Redactor;
use trama_shared::{
    Error, Result,
    input::{Line, clip},
    redaction::{REDACTED, map_text},
    store::to_json,
};

/// Where the engine has the same event, it has the same name and fields.
pub const KNOWN_TYPES: [&str; 12] = [
    "model.call.completed",
    "tool.call.requested",
    "tool.call.completed",
    "tool.call.failed",
    "file.changed",
    "check.completed",
    "workspace.opened",
    "usage.recorded",
    "child.started",
    "child.completed",
    "review.requested",
    "events.withheld",
];
/// Only the engine can say that a run has ended, or that a person has approved something.
const RESERVED: [&str; 3] = ["run.", "human.", "events."];
pub const MAX_PER_REPORT: usize = 100;
const MAX_PAYLOAD_BYTES: usize = 64 * 1024;
const MOST: Amount = Amount { events: 5000, bytes: 4 * 1024 * 1024 };
const MAX_SUMMARY: usize = 300;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Redaction {
    None,
    /// A secret was taken out.
    Redacted,
    /// Something was left out on purpose, which does not mean that there was nothing.
    Withheld,
}

impl Redaction {
    pub fn of(payload: &Value) -> Self {
        if payload.to_string().contains(REDACTED) { Self::Redacted } else { Self::None }
    }
}

/// An event as an agent sends it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub r#type: Line<100>,
    /// Of the payload. The default is 1.
    pub version: Option<u32>,
    pub summary: Option<String>,
    #[serde(default)]
    pub payload: Value,
}

impl Report {
    /// One of the known types.
    pub fn new(r#type: &'static str, payload: Value) -> Self {
        let summary = ["toolId", "path", "command"].iter().find_map(|field| Some(payload[field].as_str()?.to_owned()));
        Self {
            r#type: r#type.to_owned().try_into().expect("a type is one short line"),
            version: None,
            summary,
            payload,
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Reported {
    pub r#type: String,
    pub version: u32,
    pub summary: Option<String>,
    pub payload: Value,
    pub redaction: Redaction,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Amount {
    events: usize,
    bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub events: Vec<Reported>,
    /// In the whole run, so that a report need not read those before it.
    pub so_far: Amount,
}

impl Batch {
    pub fn new(reports: Vec<Report>, so_far: Amount, redactor: &Redactor) -> Result<Self> {
        if reports.len() > MAX_PER_REPORT {
            return Err(Error::invalid_field("events", format!("must hold at most {MAX_PER_REPORT}")));
        }
        if reports.iter().any(|report| RESERVED.iter().any(|start| report.r#type.to_lowercase().starts_with(start))) {
            return Err(Error::invalid_field(
                "events",
                "may not have a type that begins with `run.`, `human.` or `events.`",
            ));
        }
        Ok(Self::of_any_size(reports, so_far, redactor))
    }

    /// Past a run's bytes its payloads are withheld. Past its events, one says so and the rest are dropped.
    pub fn of_any_size(reports: Vec<Report>, so_far: Amount, redactor: &Redactor) -> Self {
        let mut batch = Self { events: Vec::new(), so_far };
        reports
            .into_iter()
            .take(MOST.events.saturating_sub(so_far.events))
            .for_each(|report| batch.add(report, redactor));
        batch
    }

    fn add(&mut self, Report { r#type, version, summary, payload }: Report, redactor: &Redactor) {
        let redact = |text: &str| redactor.redact(text);
        let (payload, summary) =
            (map_text(payload, &redact), summary.map(|summary| clip(&redact(&summary), MAX_SUMMARY)));
        let (bytes, redaction) = (to_json(&payload).len(), Redaction::of(&json!([payload, summary])));
        let mut event =
            Reported { r#type: redact(&r#type), version: version.unwrap_or(1), summary, payload, redaction };
        self.so_far.events += 1;
        let is_last = self.so_far.events == MOST.events;
        if is_last {
            (event.r#type, event.version, event.summary) = ("events.withheld".into(), 1, None);
        }
        if is_last || bytes > MAX_PAYLOAD_BYTES || self.so_far.bytes + bytes > MOST.bytes {
            (event.payload, event.redaction) =
                (json!({"withheld": true, "reason": "storage_budget"}), Redaction::Withheld);
        } else {
            self.so_far.bytes += bytes;
        }
        self.events.push(event);
    }
}
