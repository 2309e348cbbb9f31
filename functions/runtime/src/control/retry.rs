//! Retrying a hosted agent's run. An ended ledger is never added to, so this is a new run that begins with all that the
//! old one had done, and answers in the same thread.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, RunId},
    job::{self, Job},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
};

use super::Remains;
use crate::{
    engine::{Drive, Phase, Run, Task},
    hosted, views,
};

pub fn operation() -> Operation {
    let description = "Take up a hosted agent's failed or cancelled run from where it stopped.";
    Operation::write("retry_run", description, retry)
        .route(Route::workspace(Method::Post, "/api/v1/runs/{run_id}/retry"))
        .action()
        .not_for_guests()
        .provided("Only the one who asked, or an admin, may.")
        .trace("run", &["runId", "retryOf"])
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Retry {
    run_id: RunId,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Retried {
    /// The run that goes on. A run has one retry, so a repeat gives the same.
    run_id: RunId,
    retry_of: RunId,
}

async fn retry(ctx: Ctx, who: Caller, Retry { run_id: id }: Retry) -> Result<Change<Retried>> {
    let workspace = who.workspace.id;
    let remains = Remains::load(&ctx.store, workspace, id).await?.ok_or_else(views::missing)?;
    let old = &remains.run;
    views::sight(&ctx, &who, old).await?.ok_or_else(views::missing)?;
    if old.state.spec.user != who.member.id && !who.acts_as_admin() {
        return Err(Error::forbidden("Only the one who asked, or an admin, may retry a run"));
    }
    let (Task::Answer(answer), None) = (&old.state.spec.task, &old.state.spec.brief) else {
        return Err(Error::conflict(
            "Only a hosted agent's run can be retried, and a specialist's only through its manager's",
        ));
    };
    let answer_with = |run_id, commit| Change { output: Retried { run_id, retry_of: id }, commit };
    if !matches!(old.state.phase, Phase::Failed(_) | Phase::Cancelled) {
        let dead_letter = job::unpark(&ctx, workspace, Drive::of(old).id()).await;
        let refusal = |error: Error| {
            if error.is_transient() { error } else { Error::conflict("The run has not failed or been cancelled") }
        };
        return dead_letter.map(|commit| answer_with(id, commit)).map_err(refusal);
    }
    let new = RunId(ids::derived(&("retry", id)));
    if Run::load_ends(&ctx.store, workspace, new).await?.is_some() {
        return Ok(answer_with(new, Commit::default()));
    }
    let gone = || Error::conflict("The agent has left the room, or the message is gone");
    let mut submission = hosted::engage(&ctx, workspace, answer.summons, new).await?.ok_or_else(gone)?;
    remains.pass_to(&mut submission);
    Ok(answer_with(new, hosted::launch_with_card(&ctx, submission).await?.ok_or_else(gone)?))
}
