//! `trama runs diff`.

use anyhow::Context;
use serde_json::{Value, json};
use similar::TextDiff;
use trama_shared::ids::RunId;

use super::{Remote, output::Format};

/// These say how a run was carried out, and nothing of what it did.
const INCIDENTAL_EVENTS: [&str; 2] = ["runtime.lease.taken", "run.forked"];
const INCIDENTAL_OUTPUT: [&str; 4] = ["id", "messageId", "executionId", "usage"];

async fn comparable(remote: &Remote, run: RunId) -> anyhow::Result<String> {
    let mut view = remote.call("get_run_regression", json!({"runId": run})).await.with_context(|| run.to_string())?;
    if let Some(fields) = view.as_object_mut() {
        fields.remove("runId");
    }
    if let Some(output) = view.get_mut("finalOutput").and_then(Value::as_object_mut) {
        output.retain(|name, _| !INCIDENTAL_OUTPUT.contains(&name.as_str()));
    }
    if let Some(types) = view["eventTypes"].as_array_mut() {
        types.retain(|name| !INCIDENTAL_EVENTS.iter().any(|incidental| name == incidental));
    }
    Ok(format!("{view:#}\n"))
}

#[derive(Debug, thiserror::Error)]
#[error("the runs differ")]
pub struct Different;

pub async fn run(remote: &Remote, a: RunId, b: RunId, format: Format) -> anyhow::Result<()> {
    let (first, second) = tokio::try_join!(comparable(remote, a), comparable(remote, b))?;
    let diff = TextDiff::from_lines(&first, &second).unified_diff().header(&a.to_string(), &b.to_string()).to_string();
    if format.json || first != second {
        format.either(&json!({"same": first == second, "diff": diff}), || diff)?;
    }
    if first == second { Ok(()) } else { Err(Different.into()) }
}
