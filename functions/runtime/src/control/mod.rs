//! What people do to a run: decide its human tasks, cancel it, and fork it.

mod fork;
mod human_tasks;
mod inherit;
mod retry;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, RunId},
    input::Text,
    operation::{Method, Operation},
    principal::{Caller, Principal},
    redaction::redact,
    store::retry,
};

pub use human_tasks::decide;
pub(crate) use inherit::Remains;

use crate::{
    engine::{
        Effect, Fact, Run, Stage,
        steer::{conflict, steer},
        through,
    },
    views::{chronicle::Chronicle, run_route},
};

/// An HTTP API ends a request after 30 s.
pub const LONGEST_WAIT: Duration = Duration::from_secs(25);

pub fn operations() -> Vec<Operation> {
    let handler = |ctx: Ctx, who: Caller, input: Cancel| async move {
        cancel(&ctx, &who, input.run_id, input.reason.as_deref()).await
    };
    let cancel = Operation::of_a_run("cancel_run", "Stop a run that has not ended.", handler)
        .route(run_route(Method::Post, "/cancel"))
        .not_for_guests()
        .provided("Only the run's user or an admin may.")
        .trace("run", &["runId"]);
    [cancel, fork::operation(), retry::operation()].into_iter().chain(human_tasks::operations()).collect()
}

pub fn key_reused() -> Error {
    Error::conflict("This Idempotency-Key was already used with a different request")
}

pub fn required_key(who: &Principal) -> Result<String> {
    who.notes.retry_key.clone().ok_or_else(|| Error::invalid("This call needs an Idempotency-Key header"))
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    Applied,
    Reused,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Steered {
    command_id: String,
    run_id: RunId,
    disposition: Disposition,
    event_ids: Vec<String>,
    /// The step of the ledger that it is. No other writer can have that one, which is all the lease that it needs.
    run_revision: u64,
}

impl Steered {
    pub fn of(chronicle: &Chronicle, step: u64, disposition: Disposition) -> Self {
        let (run_id, events) = (chronicle.run.id, chronicle.events.iter().filter(|event| event.step.seq == step));
        let event_ids = events.map(|event| event.id(run_id)).collect();
        Self { command_id: format!("command:{run_id}:{step}"), run_id, disposition, event_ids, run_revision: step }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    run_id: RunId,
    reason: Option<Text<2000>>,
}

pub async fn stop(
    ctx: &Ctx,
    run: Run,
    by: Option<MemberId>,
    reason: Option<String>,
    key: Option<String>,
) -> Result<(Run, Commit)> {
    let facts = through(&run.state, &[Stage::Cancelled], [Fact::Cancelled { by, reason, key }], Effect::Finish).facts;
    steer(ctx, run, facts).await
}

pub async fn cancel(ctx: &Ctx, who: &Principal, id: RunId, reason: Option<&str>) -> Result<Steered> {
    let attempt = || async {
        let (key, mut earlier) = (who.notes.retry_key.clone(), None);
        let watch = |fact: &Fact, step| {
            if matches!(fact, Fact::Cancelled { key: used, .. } if key.is_some() && *used == key) {
                earlier = Some(step);
            }
        };
        let chronicle = Chronicle::load_watching(ctx, who, id, watch).await?;
        let state = &chronicle.run.state;
        if state.spec.user != who.member.id && !who.acts_as_admin() {
            return Err(Error::forbidden("Only the run's user or an admin may cancel it"));
        }
        if state.has_ended() {
            return earlier
                .map(|step| Steered::of(&chronicle, step, Disposition::Reused))
                .ok_or_else(|| conflict("The run has ended"));
        }
        let (run, commit) =
            stop(ctx, chronicle.run, Some(who.member.id), reason.map(|reason| redact(reason).into()), key).await?;
        commit.apply(ctx).await?;
        Ok(Steered::of(&Chronicle::load(ctx, who, id).await?, run.head.seq, Disposition::Applied))
    };
    retry(attempt).await
}

/// The commit that cancels the run for which a session is waiting on a person, if there is one.
pub async fn unblock(ctx: &Ctx, who: &Principal, session: &crate::sessions::Session) -> Result<Commit> {
    const LOOKED_AT: usize = 100;
    let newest = session.commands(who.workspace.id).window(&ctx.store, None, None, LOOKED_AT).await?.rows;
    let Some(first) = newest.iter().find(|command| command.value.completed_at.is_none()) else {
        return Ok(Commit::default());
    };
    let run = Run::require(&ctx.store, who.workspace.id, first.value.run).await?;
    match run.state.is_parked && run.state.spec.chat().is_some() {
        true => Ok(stop(ctx, run, Some(who.member.id), Some("Its session was cleared".into()), None).await?.1),
        false => Ok(Commit::default()),
    }
}
