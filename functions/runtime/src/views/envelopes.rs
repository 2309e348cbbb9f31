//! The workspace API's view of a ledger: the same envelope whichever runtime did the work, in pages that fit a model's
//! context.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trama_channels::rooms::members;
use trama_shared::{
    Ctx, Error, Result,
    ids::RunId,
    input::{Limit, Whole},
    operation::{Method, Operation, Route},
    principal::Caller,
    records::runs::RunStatus,
    store::to_json,
    time::Time,
};

use super::{
    Sight,
    chronicle::{Event, Narrator},
    narration,
};
use crate::{
    engine::Task,
    external::{KNOWN_TYPES, Redaction, Reported},
};

/// 128 KiB, less room for what is around the events.
const BUDGET_BYTES: usize = 124 * 1024;

pub fn operation() -> Operation {
    Operation::read(
        "read_run_events",
        "What a run did, in order: its tools, file changes, checks, usage and reviews. Go on from `nextAfter` while `hasMore`.",
        read,
    )
    .route(Route::workspace(Method::Get, "/api/v1/runs/{run_id}/events"))
    .for_all_clients()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Read {
    run_id: RunId,
    /// Only events with a greater `sequence`.
    after: Option<Whole>,
    #[serde(default)]
    limit: Limit<100, 200>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Replay {
    run_id: RunId,
    /// `trama`, or what an external agent says that it runs on.
    runtime: String,
    /// `hosted`, `local` or `remote`.
    lane: &'static str,
    status: RunStatus,
    events: Vec<Envelope>,
    next_after: u64,
    has_more: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "HarnessEvent")]
struct Envelope {
    sequence: u64,
    created_at: Time,
    /// Whether this type and version of payload is one that Trama documents.
    known: bool,
    #[serde(flatten)]
    event: Reported,
}

impl Envelope {
    fn of(Event { sequence, step, r#type, mut payload, .. }: Event, sight: Sight) -> Result<Self> {
        let is_own = r#type != narration::REPORTED;
        let event = if is_own {
            let redaction =
                if Event::withhold(&mut payload, sight) { Redaction::Withheld } else { Redaction::of(&payload) };
            let subject = ["toolId", "stateId", "model", "stageId"].iter().find_map(|field| payload[field].as_str());
            let summary = Vec::from_iter([&*r#type.replace(['.', '_'], " ")].into_iter().chain(subject)).join(": ");
            Reported { r#type: r#type.into(), version: 1, summary: Some(summary), payload, redaction }
        } else {
            serde_json::from_value(payload).map_err(Error::internal)?
        };
        let known =
            is_own || (event.version == 1 && event.payload.is_object() && KNOWN_TYPES.contains(&event.r#type.as_str()));
        let mut envelope = Self { sequence, created_at: step.at, known, event };
        if envelope.weight() > BUDGET_BYTES {
            envelope.event.payload = json!({"withheld": true, "reason": "replay_transport_budget"});
            envelope.event.redaction = Redaction::Withheld;
        }
        Ok(envelope)
    }

    /// Over MCP it is sent twice: as JSON, and escaped in a text block.
    fn weight(&self) -> usize {
        let json = to_json(self);
        json.len() + to_json(&json).len()
    }
}

async fn read(ctx: Ctx, who: Caller, input: Read) -> Result<Replay> {
    let (after, limit) = (input.after.unwrap_or_default().0, input.limit.get());
    let mut narrator = Narrator::new(input.run_id, after, limit + 1);
    let (run, sight) =
        super::load_watching(&ctx, &who, input.run_id, |fact, step, before| narrator.add(fact, step, before)).await?;
    if let Some(room) = run.state.spec.room.filter(|_| who.is_agent())
        && members::has_guests(&ctx.store, run.workspace, room).await?
    {
        return Err(Error::forbidden(
            "An agent cannot replay a run while its room has a guest, to whom it might repeat it",
        ));
    }
    let (found, mut events, mut bytes) = (narrator.events.len(), Vec::new(), 0);
    for event in narrator.events.into_iter().take(limit) {
        let envelope = Envelope::of(event, sight)?;
        bytes += envelope.weight();
        if bytes > BUDGET_BYTES {
            break;
        }
        events.push(envelope);
    }
    let (runtime, lane) = match &run.state.spec.task {
        Task::External(external) => (external.runtime.clone(), if external.is_dispatched { "remote" } else { "local" }),
        _ => ("trama".into(), "hosted"),
    };
    let (status, next_after) = (run.state.status(), events.last().map_or(after, |last| last.sequence));
    Ok(Replay { run_id: run.id, runtime, lane, status, next_after, has_more: events.len() < found, events })
}
