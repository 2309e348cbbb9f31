//! One call of a tool, as the runtime API shows it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use trama_shared::{Ctx, Error, Result, ids::RunId, log::Head, principal::Principal, secrets::tagged_hash, time::Time};

use super::{Part, Sight, session_id, sight};
use crate::engine::{
    Fact, Failure, Run, State,
    calls::{CallPhase, SideEffect},
    reviews::{Review, Status},
};

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InvocationStatus {
    Created,
    WaitingApproval,
    Approved,
    Queued,
    Running,
    Completed,
    Failed,
    TimedOut,
    Expired,
    Denied,
    Cancelled,
}

/// Where a call stands, and why it failed if it has.
pub fn standing(state: &State, number: usize) -> (InvocationStatus, Option<Failure>) {
    use InvocationStatus::*;
    let made = &state.calls.all[number];
    let review = made.review.map(|number| &state.reviews.all[number]);
    match (&made.phase, review.and_then(Review::refusal)) {
        (CallPhase::Ended(Ok(_)), _) => (Completed, None),
        (CallPhase::Ended(Err(failure)), _) => match failure.code.as_str() {
            "TOOL_TIMEOUT" => (TimedOut, Some(failure.clone())),
            "TOOL_POLICY_DENIED" | "TOOL_ACCESS_DENIED" => (Denied, Some(failure.clone())),
            _ => (Failed, Some(failure.clone())),
        },
        (_, Some(refusal)) => (
            if review.is_some_and(|review| review.status == Status::Expired) { Expired } else { Denied },
            Some(refusal),
        ),
        _ if state.has_ended() => {
            (Cancelled, Some(Failure::new("TOOL_INVOCATION_CANCELLED", "Its run ended before it did")))
        }
        (CallPhase::Unruled, _) => (if review.is_some() { Approved } else { Created }, None),
        (CallPhase::AwaitsApproval | CallPhase::Lost, _) => (WaitingApproval, None),
        (CallPhase::Allowed, _) => (Queued, None),
        (CallPhase::Running | CallPhase::Delegated, _) => (Running, None),
    }
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pending: bool,
    tool_id: String,
    invocation_id: Part,
    run_id: RunId,
    status: InvocationStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<i64>,
}

impl ToolResult {
    /// An output that was cut short for a model is text.
    pub fn output_of(state: &State, number: usize) -> Option<Value> {
        let output = state.calls.all.get(number)?.outcome()?.as_ref().ok()?;
        Some(output.parse().unwrap_or_else(|_| output.as_str().into()))
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Invocation")]
pub struct InvocationView {
    id: Part,
    tool_id: String,
    tool_version: &'static str,
    tool_revision: Option<String>,
    pub status: InvocationStatus,
    side_effect_level: Option<SideEffect>,
    principal: Value,
    scope: Value,
    request: Value,
    input_hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_hash: Option<String>,
    attempt_count: u32,
    max_attempts: u32,
    revision: u64,
    /// It has `pending` until the call has ended.
    result: ToolResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_request: Option<Value>,
    created_at: Time,
    updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
}

#[derive(Default)]
struct Times {
    created: Time,
    started: Option<Time>,
    updated: Time,
    changes: u64,
}

impl Times {
    fn add(&mut self, number: usize, fact: &Fact, step: Head, before: &State) {
        let is_open = before.calls.all.get(number).is_some_and(|made| made.outcome().is_none());
        match fact {
            Fact::CallsOpened(_) if before.calls.all.len() <= number => (self.created, self.changes) = (step.at, 0),
            Fact::CallStarted(call) if *call == number => self.started = Some(step.at),
            Fact::CallRuled(call, _) | Fact::CallEnded { call, .. } | Fact::CallLost(call) if *call == number => {}
            Fact::ReviewDecided(review, _) if before.reviews.all[*review].call() == Some(number) => {}
            Fact::Failed(_) | Fact::Cancelled { .. } if is_open => {}
            _ => return,
        }
        (self.updated, self.changes) = (step.at, self.changes + 1);
    }
}

impl InvocationView {
    pub async fn load(ctx: &Ctx, who: &Principal, id: Part) -> Result<(Run, Self)> {
        let (mut times, missing) = (Times::default(), || Error::not_found("Invocation"));
        let run = Run::load_watching(&ctx.store, who.workspace.id, id.run, |fact, step, before| {
            times.add(id.number, fact, step, before)
        })
        .await?;
        let run = run.filter(|run| id.number < run.state.calls.all.len()).ok_or_else(missing)?;
        let view = Self::of(&run, id, &times, sight(ctx, who, &run).await?.ok_or_else(missing)?);
        Ok((run, view))
    }

    fn of(run: &Run, id: Part, times: &Times, sight: Sight) -> Self {
        let (state, made, user) = (&run.state, &run.state.calls.all[id.number], run.state.spec.user);
        let ((status, failure), tool_id, terms) =
            (standing(state, id.number), made.call.name.clone(), made.terms.as_ref());
        let completed_at = (failure.is_some() || status == InvocationStatus::Completed).then_some(times.updated);
        // Whoever may be asked to approve a call must see it.
        let input = json!(made.call.input().filter(|_| sight == Sight::Whole || made.review.is_some()));
        let (input_hash, output) =
            (tagged_hash(&input), ToolResult::output_of(state, id.number).filter(|_| sight == Sight::Whole));
        let scope =
            json!({"userId": user, "sessionId": session_id(&state.spec), "runId": run.id, "stepId": made.call.id});
        let approval = |number: usize| {
            let Review { request, status, .. } = &state.reviews.all[number];
            json!({
                "id": Part { run: run.id, number }, "invocationId": id, "toolId": tool_id, "inputHash": input_hash, "runId": run.id,
                "userId": user, "reason": request.reason, "requestedAt": request.at, "expiresAt": request.expires_at, "status": status,
            })
        };
        let phase = match (made.attempts, made.review) {
            (0, Some(_)) => "approval",
            (0, None) => "policy",
            _ => "execution",
        };
        Self {
            id,
            tool_version: "1.0.0",
            tool_revision: terms.map(|terms| terms.revision.clone()),
            status,
            side_effect_level: terms.map(|terms| terms.level),
            principal: json!({"id": user, "type": "user"}),
            request: json!({"toolId": tool_id, "input": input, "context": scope}),
            scope,
            output_hash: output.as_ref().map(tagged_hash),
            attempt_count: made.attempts,
            max_attempts: terms.map_or(1, |terms| terms.max_attempts),
            revision: times.changes,
            approval_request: made.review.map(approval),
            input_hash,
            result: ToolResult {
                pending: completed_at.is_none(),
                tool_id: tool_id.clone(),
                invocation_id: id,
                run_id: run.id,
                status,
                output,
                error: failure.map(|Failure { code, message }| json!({"code": code, "message": message, "phase": phase, "retryable": status == InvocationStatus::TimedOut})),
                attempts: made.attempts,
                duration_ms: times.started.zip(completed_at).map(|(start, end)| end.millis() - start.millis()),
            },
            tool_id,
            created_at: times.created,
            updated_at: times.updated,
            started_at: times.started,
            completed_at,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.completed_at.is_some()
    }

    pub fn into_result(self) -> ToolResult {
        self.result
    }
}
