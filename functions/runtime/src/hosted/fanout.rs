//! Fan-out: a manager's call of `delegate` starts a run for each specialist, and ends when they all have.

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_channels::{
    Tally,
    messages::cards::{Card, RunGraph, RunNode},
};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, MemberId, RunId},
    input::{Line, Text, clip},
    operation::Operation,
    principal::Caller,
    records::{handovers::Summons, rooms::EnteredRoom, runs::RunStatus},
    time::Time,
};

use super::{engage, summon::launch};
use crate::{
    control::Remains,
    engine::{Phase, Run, calls::MAX_SHOWN_OUTPUT},
};

pub const DELEGATE: &str = "delegate";
const MAX_SPECIALISTS: usize = 6;

#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    pub manager: RunId,
    pub task: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    summary: String,
    pub parts: Vec<Assigned>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Assigned {
    pub agent: MemberId,
    mention: String,
    task: String,
    pub run: RunId,
    /// In a retry, the run that had this part before. It is `run` itself if that completed.
    earlier: Option<RunId>,
}

#[derive(Deserialize, JsonSchema)]
struct Delegation {
    /// How the job is split, for the people in the room.
    plan: Text<2000>,
    #[schemars(length(min = 1, max = MAX_SPECIALISTS))]
    assignments: Vec<Assignment>,
}

#[derive(Deserialize, JsonSchema)]
struct Assignment {
    /// The handle of another agent in this room.
    agent: Line<60>,
    /// All that it needs to know, beside the thread.
    task: Text<5000>,
}

/// It only checks the plan. The runs start with the step that records it.
pub fn delegate_tool() -> Operation {
    Operation::read(
        DELEGATE,
        "Hand parts of a job to other agents, who work side by side, and get their results.",
        check,
    )
    .agent_tool()
    .not_for_people()
}

async fn check(ctx: Ctx, who: Caller, input: Delegation) -> Result<Plan> {
    let (workspace, count) = (who.workspace.id, input.assignments.len());
    let (room, chain) = who
        .member
        .mandate
        .room
        .zip(who.member.mandate.chain)
        .ok_or_else(|| Error::forbidden("Only a hosted agent can delegate"))?;
    if !(1..=MAX_SPECIALISTS).contains(&count) {
        return Err(Error::invalid_field("assignments", format!("must hold 1 to {MAX_SPECIALISTS}")));
    }
    if !Tally::load(&ctx.store, workspace, chain.onward()).await?.admits(count) {
        return Err(Error::conflict(format!("That is too many runs: {}", Tally::rule())));
    }
    let assign = async |Assignment { agent: name, task }| {
        let absent = || Error::invalid(format!("{} is no other hosted or remote agent in this room", &*name));
        let agent = who
            .find_member(&ctx, &name)
            .await?
            .filter(|agent| agent.is_summoned() && agent.id != who.member.id)
            .ok_or_else(absent)?;
        EnteredRoom::load(&ctx.store, workspace, &agent, room).await?.ok_or_else(absent)?;
        Ok(Assigned {
            agent: agent.id,
            mention: agent.mention(),
            task: task.into(),
            run: RunId(ids::random()),
            earlier: None,
        })
    };
    try_join_all(input.assignments.into_iter().map(assign))
        .await
        .map(|parts| Plan { summary: input.plan.into(), parts })
}

pub(super) fn node(run: &Run, agent_id: MemberId) -> RunNode {
    let ended_at = run.state.has_ended().then_some(run.head.at);
    RunNode { run_id: run.id, agent_id, status: run.state.status(), started_at: run.created_at, ended_at }
}

impl Plan {
    /// If the manager is a retry that makes this call again, its specialists go on from where they were too.
    pub async fn resumed(mut self, ctx: &Ctx, manager: &Run, call: usize) -> Result<Self> {
        let mut forebear = manager.state.spec.fork.as_ref().map(|fork| fork.parent);
        while let Some(id) = forebear {
            let state = Run::require(&ctx.store, manager.workspace, id).await?.state;
            let Some((_, plan)) = state.plans.iter().find(|(made_by, _)| *made_by == call) else {
                forebear = state.spec.fork.as_ref().map(|fork| fork.parent);
                continue;
            };
            let pairs = self.parts.iter_mut().zip(&plan.parts);
            for (part, old) in pairs.filter(|(part, old)| (part.agent, &part.task) == (old.agent, &old.task)) {
                let run = Run::load(&ctx.store, manager.workspace, old.run).await?;
                part.earlier = Some(old.run);
                if run.is_some_and(|run| run.state.phase == Phase::Completed) {
                    part.run = old.run;
                }
            }
            break;
        }
        Ok(self)
    }

    pub(super) fn text(&self) -> String {
        let line = |part: &Assigned| format!("\n- {}: {}", part.mention, clip(&part.task.replace('\n', " "), 300));
        format!("{}\n{}", self.summary, String::from_iter(self.parts.iter().map(line)))
    }

    pub(super) fn card(&self, manager: &Run, summons: &Summons, started_at: Time) -> Card {
        let queued = |part: &Assigned| RunNode {
            run_id: part.run,
            agent_id: part.agent,
            status: RunStatus::Queued,
            started_at,
            ended_at: None,
        };
        Card::Plan(RunGraph {
            manager: node(manager, summons.agent),
            specialists: self.parts.iter().map(queued).collect(),
        })
    }

    /// The commit that starts the specialists, who answer the manager's own summons.
    pub(super) async fn start(&self, ctx: &Ctx, manager: &Run, summons: &Summons) -> Result<Commit> {
        let (workspace, chain) = (manager.workspace, summons.chain.onward());
        let mut commit = Commit::of([Tally::load(&ctx.store, workspace, chain).await?.count(self.parts.len())]);
        for part in self.parts.iter().filter(|part| part.earlier != Some(part.run)) {
            let summons = Summons { agent: part.agent, chain, ..*summons };
            let Some(mut submission) = engage(ctx, workspace, summons, part.run).await? else { continue };
            submission.spec.tools.retain(|tool| tool != DELEGATE);
            submission.spec.brief = Some(Brief { manager: manager.id, task: part.task.clone() });
            if let Some(earlier) = part.earlier
                && let Some(remains) = Remains::load(&ctx.store, workspace, earlier).await?
            {
                remains.pass_to(&mut submission);
            }
            commit.merge(launch(ctx, &submission).await?);
        }
        Ok(commit)
    }

    pub(super) fn results(&self, specialists: &[Option<Run>]) -> Value {
        let share = MAX_SHOWN_OUTPUT / self.parts.len() / 2;
        let result = |(part, run): (&Assigned, &Option<Run>)| match run
            .as_ref()
            .map(|run| (&run.state.phase, run.state.answer()))
        {
            Some((_, Some(answer))) => json!({"agent": part.mention, "answer": clip(&answer, share)}),
            Some((Phase::Failed(failure), _)) => json!({"agent": part.mention, "error": clip(&failure.message, share)}),
            _ => json!({"agent": part.mention, "error": "It was stopped before it could answer"}),
        };
        json!({"results": Vec::from_iter(self.parts.iter().zip(specialists).map(result))})
    }
}
