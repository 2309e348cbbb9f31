//! Retrying a hosted agent's run. An ended ledger is never added to, so this is a new run that begins with all that the
//! old one had done, and answers in the same thread.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, RunId, WorkspaceId},
    job::{self, Job},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    store::Store,
};

use super::fork::{copies, effects_since};
use crate::{
    Toolbox,
    engine::{Drive, Fact, Fork, Phase, Run, Spec, State, Task},
    hosted,
    sessions::Submission,
    views::{self, narration},
};

pub fn operation(tools: &Toolbox) -> Operation {
    let (tools, description) =
        (tools.clone(), "Take up a hosted agent's failed or cancelled run from where it stopped.");
    Operation::write("retry_run", description, move |ctx, who, input| retry(ctx, who, input, tools.clone()))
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

/// What a run has done, for another to go on from.
pub struct Remains {
    pub run: Run,
    facts: Vec<Fact>,
    /// The facts, events and calls up to its last whole step.
    cut: (usize, u64, usize),
}

impl Remains {
    pub async fn load(store: &Store, workspace: WorkspaceId, id: RunId) -> Result<Option<Self>> {
        let (mut facts, mut events, mut cut) = (Vec::new(), 0, (0, 0, 0));
        let watch = |fact: &Fact, _, before: &State| {
            events += narration::of(id, fact, before).len() as u64;
            facts.push(fact.clone());
            let asks_for_calls = matches!(fact, Fact::ModelAnswered(reply) if !reply.calls.is_empty());
            if asks_for_calls || matches!(fact, Fact::CallsClosed) {
                cut = (facts.len(), events, before.calls.all.len());
            }
        };
        Ok(Run::load_watching(store, workspace, id, watch).await?.map(|run| Self { run, facts, cut }))
    }

    /// It passes on nothing if a guest has joined the room meanwhile.
    pub fn pass_to(self, heir: &mut Submission) {
        let is_shut_in = |spec: &Spec| spec.summons().map(|summons| summons.chain.is_shut_in);
        let (count, sequence, calls) = self.cut;
        if count > 0 && is_shut_in(&self.run.state.spec) == is_shut_in(&heir.spec) {
            let (parent, effects) = (self.run.id, effects_since(&self.run, calls));
            heir.spec.fork =
                Some(Fork { parent, sequence, effects, repeats_effects: true, system_prompt: None, message: None });
            heir.inherited = copies(self.facts, count);
        }
    }
}

async fn retry(ctx: Ctx, who: Caller, Retry { run_id: id }: Retry, tools: Toolbox) -> Result<Change<Retried>> {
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
    let mut submission = hosted::engage(&ctx, workspace, &tools, answer.summons, new).await?.ok_or_else(gone)?;
    remains.pass_to(&mut submission);
    Ok(answer_with(new, hosted::launch_with_card(&ctx, submission).await?.ok_or_else(gone)?))
}
