//! Runs that happen elsewhere. An external agent begins one for a message, reports what it does, and finishes it.
//!
//! A message and an agent have one run, whose answer is posted with its last step. So however often the agent is
//! restarted, it answers once.

pub mod adapter;
pub(crate) mod dispatch;
mod events;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_channels::{
    env::Redactor,
    messages::{self, MAX_BODY},
};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MessageId, RunId, WorkspaceId},
    input::{Line, Patch, Text},
    operation::{Change, Operation},
    principal::{Caller, Principal},
    records::{
        handovers::{Chain, Summons},
        runs::RunStatus,
    },
    redaction::redact,
    time::DAY,
};

pub use events::{Amount, Batch, KNOWN_TYPES, MAX_PER_REPORT, Redaction, Report, Reported};

use crate::{
    engine::{self, Fact, Failure, Pen, Run, Task, steer::Alarm},
    sessions::Submission,
    views,
};

/// Long enough for a laptop that is shut over a holiday.
const TIME_TO_ANSWER: Duration = Duration::from_secs(7 * DAY.as_secs());

pub fn operations() -> Vec<Operation> {
    let operations = [
        Operation::write(
            "start_agent_run",
            "Begin the run that answers a message which was addressed to this agent, or find that it has begun or ended.",
            start,
        ),
        Operation::write("report_run_events", "Add to the record of what this agent's run is doing.", report),
        Operation::write("finish_agent_run", "End this agent's run, and post its answer in the thread, once.", finish),
    ];
    operations
        .map(|operation| operation.mcp_tool_for_agents_too().not_for_people().additive().trace("run", &["runId"]))
        .into()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct External {
    pub summons: Summons,
    pub runtime: String,
    /// Whether Trama began it, by calling the agent's URL.
    pub is_dispatched: bool,
}

/// The answer continues the chain, but with the agent's own rights: Trama cannot see who it is acting for, nor,
/// before it is dispatched, whether its token is bound to the room.
pub(crate) fn submission(
    ctx: &Ctx,
    workspace: WorkspaceId,
    summons: Summons,
    runtime: String,
    is_dispatched: bool,
) -> Submission {
    let own = Summons {
        chain: Chain { person: summons.agent, is_shut_in: summons.chain.is_shut_in || is_dispatched, ..summons.chain },
        ..summons
    };
    let mut submission =
        Submission::summoned(workspace, &summons, Task::External(External { summons: own, runtime, is_dispatched }));
    submission.spec.deadline = Some(ctx.now() + if is_dispatched { DAY } else { TIME_TO_ANSWER });
    submission
}

/// Adds the jobs that a new run needs if it happens elsewhere.
pub(crate) fn watch_over(ctx: &Ctx, commit: &mut Commit, Submission { workspace, run, spec, .. }: &Submission) {
    let (Task::External(external), Some(deadline)) = (&spec.task, spec.deadline) else { return };
    commit.queue_at(*workspace, &Alarm { run: *run }, deadline);
    if external.is_dispatched {
        commit.queue(ctx, *workspace, &dispatch::Dispatch { run: *run });
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentRun")]
struct Standing {
    run_id: RunId,
    /// Anything but `running` means that there is nothing more to do for it.
    status: RunStatus,
}

impl Standing {
    fn of(run: &Run, commit: Commit) -> Change<Self> {
        Change { output: Self { run_id: run.id, status: run.state.status() }, commit }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Start {
    message_id: MessageId,
    /// What does the work, such as `claude` or `codex`.
    runtime: Option<Line<50>>,
}

async fn start(ctx: Ctx, who: Caller, input: Start) -> Result<Change<Standing>> {
    if who.member.is_remote {
        return Err(Error::conflict("A remote agent's runs begin with a dispatch; use its `dispatchRunId`"));
    }
    let (workspace, agent, message) = (who.workspace.id, who.member.id, input.message_id);
    let (_, chain) = futures::try_join!(
        messages::find(&ctx, &who, message),
        trama_channels::chain_of_summons(&ctx.store, workspace, message, agent)
    )?;
    let chain = chain.ok_or_else(|| Error::conflict("That message was not addressed to this agent"))?;
    let runtime = input.runtime.map_or("unknown".into(), |runtime| redact(&runtime).into());
    let chain = Chain { is_shut_in: who.is_shut_in(), ..chain };
    let submission = submission(&ctx, workspace, Summons { agent, message, chain }, runtime, false);
    if let Some(run) = Run::load_ends(&ctx.store, workspace, submission.run).await? {
        return Ok(Standing::of(&run, Commit::default()));
    }
    let mut commit = submission.enqueue(&ctx, Some(&engine::handler(None))).await?.1;
    watch_over(&ctx, &mut commit, &submission);
    Ok(Change { output: Standing { run_id: submission.run, status: RunStatus::Running }, commit })
}

/// Adds a step to one of the caller's own runs, unless that has ended.
async fn add(
    ctx: &Ctx,
    who: &Principal,
    id: RunId,
    facts: impl FnOnce(&Run, &Redactor) -> Result<Vec<Fact>>,
) -> Result<Change<Standing>> {
    let run = Run::load_ends(&ctx.store, who.workspace.id, id).await?.ok_or_else(views::missing)?;
    let room = match &run.state.spec.task {
        Task::External(External { summons, .. }) if summons.agent == who.member.id => summons.message.place().room,
        _ => return Err(views::missing()),
    };
    let (entered, redactor) = futures::try_join!(who.enter(ctx, room), Redactor::of(ctx, run.workspace, Some(room)))?;
    let facts = entered.ok_or_else(views::missing).and_then(|_| facts(&run, &redactor))?;
    if run.state.has_ended() || facts.is_empty() {
        return Ok(Standing::of(&run, Commit::default()));
    }
    let mut pen = Pen::new(run);
    pen.record(facts);
    Ok(Standing::of(&pen.run, pen.step(ctx, false, false).await?.0))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReportEvents {
    #[serde(alias = "dispatchRunId")]
    run_id: RunId,
    /// With none, the call only says whether the run has been cancelled.
    #[schemars(length(max = MAX_PER_REPORT))]
    events: Vec<Report>,
}

async fn report(ctx: Ctx, who: Caller, input: ReportEvents) -> Result<Change<Standing>> {
    let facts = |run: &Run, redactor: &Redactor| {
        let batch = Batch::new(input.events, run.state.reported, redactor)?;
        Ok(Vec::from_iter((!batch.events.is_empty()).then_some(Fact::Reported(batch))))
    };
    add(&ctx, &who, input.run_id, facts).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Finish {
    #[serde(alias = "dispatchRunId")]
    run_id: RunId,
    /// Markdown.
    #[serde(default)]
    answer: Patch<Text<MAX_BODY>>,
    /// In place of an answer, why there is none. It wakes nobody.
    #[serde(default)]
    error: Patch<Text<2000>>,
}

async fn finish(ctx: Ctx, who: Caller, input: Finish) -> Result<Change<Standing>> {
    let facts = |_: &Run, redactor: &Redactor| match (input.answer.value(), input.error.value()) {
        (Some(answer), None) => Ok(vec![Fact::Answered(redactor.redact(&answer)), Fact::Completed]),
        (None, Some(error)) => Ok(vec![Fact::Failed(Failure::new("agent_failed", redactor.redact(&error)))]),
        _ => Err(Error::invalid("Give either `answer` or `error`")),
    };
    add(&ctx, &who, input.run_id, facts).await
}
