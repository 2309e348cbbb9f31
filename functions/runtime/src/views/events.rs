//! A ledger as the runtime API's events. One fact can be several: a move of the FSM is four.
//!
//! Clients keep an event's `sequence` as their cursor, so the events of a stored fact must never change in number.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trama_shared::{
    Ctx, Result,
    doorbell::{Topic, Vigil},
    ids::{MemberId, RunId},
    input::{Wait, Whole, clip},
    operation::Operation,
    principal::Caller,
    secrets::sha256_hex,
    time::Time,
};

use super::{check_still_visible, check_visible, missing, run::output, run_route, session_id};
use crate::{
    engine::{Fact, Run, Stage, State},
    model::ToolCall,
};

const MAX_EVENTS: usize = 2000;
/// In characters. The run's own view has its whole output.
const MAX_TEXT: usize = 4000;

pub fn operation() -> Operation {
    Operation::read(
        "list_run_events",
        "A run's events, oldest first: up to 2,000, after a sequence number. It can wait for new ones.",
        list,
    )
    .route(run_route("/events"))
}

#[derive(Deserialize, JsonSchema)]
struct ListEvents {
    #[serde(rename = "runId")]
    run: RunId,
    after: Option<Whole>,
    #[serde(default)]
    wait_ms: Wait,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Event {
    id: String,
    r#type: &'static str,
    sequence: u64,
    run_id: RunId,
    session_id: String,
    user_id: MemberId,
    timestamp: Time,
    recorded_at: Time,
    fsm_state: Stage,
    payload: Value,
    payload_hash: String,
    idempotency_key: String,
    version: &'static str,
    metadata: Map<String, Value>,
}

async fn list(ctx: Ctx, who: Caller, input: ListEvents) -> Result<Vec<Event>> {
    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunStep(input.run), input.wait_ms.get());
    let mut page =
        EventPage { run: input.run, after: input.after.unwrap_or_default().0, sequence: 0, events: Vec::new() };
    let run = Run::load_watching(&ctx.store, who.workspace.id, input.run, |fact, at, state| page.add(fact, at, state))
        .await?;
    let mut run = run.ok_or_else(missing)?;
    check_visible(&ctx, &who, &run).await?;
    let mut has_waited = false;
    while page.events.is_empty() && !run.state.has_ended() && vigil.again().await {
        run.catch_up(&ctx.store, |fact, at, state| page.add(fact, at, state)).await?;
        has_waited = true;
    }
    if has_waited {
        check_still_visible(&ctx, &who, &run).await?;
    }
    Ok(page.events)
}

struct EventPage {
    run: RunId,
    after: u64,
    sequence: u64,
    events: Vec<Event>,
}

impl EventPage {
    fn add(&mut self, fact: &Fact, at: Time, before: &State) {
        let mut fsm_state = before.stage;
        for (r#type, payload) in events_of(self.run, fact, before) {
            self.sequence += 1;
            if let (Fact::Moved(to), "fsm.state.entered") = (fact, r#type) {
                fsm_state = *to;
            }
            if self.sequence <= self.after || self.events.len() == MAX_EVENTS {
                continue;
            }
            let id = format!("{}:{}", self.run, self.sequence);
            self.events.push(Event {
                idempotency_key: id.clone(),
                id,
                r#type,
                sequence: self.sequence,
                run_id: self.run,
                session_id: session_id(&before.spec),
                user_id: before.spec.user,
                timestamp: at,
                recorded_at: at,
                fsm_state,
                payload_hash: format!("sha256:{}", sha256_hex(payload.to_string().as_bytes())),
                payload,
                version: "1.0.0",
                metadata: Map::new(),
            });
        }
    }
}

/// JSON text as a value, or its beginning as a string if it is too long or is not JSON.
fn readable(json: &str) -> Value {
    let shown = clip(json, MAX_TEXT);
    serde_json::from_str(&shown).unwrap_or(Value::String(shown))
}

fn events_of(run: RunId, fact: &Fact, before: &State) -> Vec<(&'static str, Value)> {
    let model = |mut payload: Value| {
        let model = before.spec.model.as_ref();
        (payload["model"], payload["provider"]) =
            (json!(model.map(|model| &model.name)), json!(model.map(|model| model.provider)));
        payload
    };
    let tool = |call: Option<&ToolCall>, mut payload: Value| {
        (payload["toolId"], payload["callId"]) =
            call.map(|call| (clip(&call.name, 200).into(), clip(&call.id, 200).into())).unwrap_or_default();
        payload
    };
    let checks = |call: &ToolCall, allowed: bool| {
        vec![
            ("tool.call.requested", tool(Some(call), json!({"input": readable(&call.arguments)}))),
            ("tool.authorization.checked", tool(Some(call), json!({"allowed": before.tools().contains(&call.name)}))),
            ("tool.policy.checked", tool(Some(call), json!({"allowed": allowed}))),
        ]
    };
    let pending = before.pending_calls.front();
    match fact {
        Fact::Created(_) => vec![("run.created", json!({}))],
        Fact::Leased if before.leases == 0 => {
            vec![("run.started", json!({})), ("fsm.state.entered", json!({"stateId": Stage::Idle}))]
        }
        Fact::Leased => vec![("runtime.lease.taken", json!({"lease": before.leases + 1}))],
        Fact::Moved(to) => vec![
            ("fsm.transition.requested", json!({"from": before.stage, "to": to})),
            ("fsm.state.exited", json!({"stateId": before.stage})),
            ("fsm.transition.accepted", json!({"from": before.stage, "to": to})),
            ("fsm.state.entered", json!({"stateId": to})),
        ],
        Fact::ContextBuilt(turns) => vec![("context.build.completed", json!({"addedMessages": turns.len()}))],
        Fact::ModelRequested => vec![("model.call.started", model(json!({})))],
        Fact::ModelAnswered(reply) => {
            let payload = json!({"content": clip(&reply.text, MAX_TEXT), "finishReason": reply.finish_reason, "usage": reply.usage});
            vec![("model.call.completed", model(payload))]
        }
        Fact::ModelFailed(failure) => vec![("model.call.failed", model(json!({"error": failure})))],
        Fact::ToolRequested(call) => {
            let start = ["tool.call.approved", "tool.call.started"].map(|name| (name, tool(Some(call), json!({}))));
            [checks(call, true), start.into()].concat()
        }
        Fact::ToolRejected(call, failure) => {
            [checks(call, false), vec![("tool.call.rejected", tool(Some(call), json!({"error": failure})))]].concat()
        }
        Fact::ToolFinished(Ok(result)) => vec![
            ("tool.output.validated", tool(pending, json!({}))),
            ("tool.call.completed", tool(pending, json!({"output": readable(result)}))),
        ],
        Fact::ToolFinished(Err(failure)) => vec![("tool.call.failed", tool(pending, json!({"error": failure})))],
        Fact::Completed => {
            vec![(
                "run.completed",
                json!({"terminalState": Stage::Completed, "output": output(run, before, |text| clip(text, MAX_TEXT))}),
            )]
        }
        Fact::Failed(failure) => vec![("run.failed", json!({"terminalState": Stage::Failed, "error": failure}))],
    }
}
