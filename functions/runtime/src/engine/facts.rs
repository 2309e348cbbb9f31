//! What a ledger holds. These are stored, so a change to one is a change of the table's format.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{ids::MemberId, records::budgets::Hold, time::Time};

use super::{
    Spec, Stage,
    calls::{Outcome, Ruling},
    reviews::{Request, Verdict},
};
use crate::{
    coding::ProjectFact,
    external::Batch,
    fsm::ProcessFact,
    hosted::Plan,
    model::{Reply, ToolCall, Turn},
    reasoning::Conclusion,
    workflows::FlowFact,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    /// What may not be left out of the prompt is more than the model can take.
    pub const TOO_LONG: &str = "prompt_too_long";
    pub const OVER_BUDGET: &str = "budget_exhausted";
    pub const PAST_DEADLINE: &str = "deadline_exceeded";

    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

/// Calls and reviews are numbered from 0, through the whole run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Created(Arc<Spec>),
    /// The facts before this are copies of another run's.
    Forked,
    /// A worker took the run. Any worker before it can no longer append.
    Leased,
    Moved(Stage),
    /// What the model is shown before the task's own turns.
    ContextBuilt(Vec<Turn>),

    /// What it held is settled, and it holds this from here on. Coming to rest settles it too.
    Reserved(Option<Hold>),
    /// What the coming call of a model is charged if it never reports its usage.
    Staked(u64),
    /// This many tries of it broke off partway.
    Forfeited(u64),
    /// A reasoning strategy asks the model this many questions at once.
    ThoughtsRequested {
        count: usize,
        deadline: Time,
    },
    Thought(Reply),
    Concluded(Conclusion),
    ModelRequested,
    ModelAnswered(Reply),
    ModelFailed(Failure),

    CallsOpened(Vec<ToolCall>),
    CallRuled(usize, Ruling),
    CallStarted(usize),
    CallEnded {
        call: usize,
        outcome: Outcome,
        tries: u32,
    },
    /// It timed out, and may have had its effect.
    CallLost(usize),
    /// The call has started other runs, and ends when they all have.
    Delegated(usize, Plan),
    CallsClosed,

    ReviewRequested(Box<Request>),
    ReviewDecided(usize, Box<Verdict>),
    /// The run has no job from here on.
    Parked,
    /// It has one again.
    Woken,
    /// What it waited for is settled.
    Resumed,

    Flow(FlowFact),
    Process(ProcessFact),
    Project(ProjectFact),
    /// These two are the word of an external agent, a harness or a sandbox.
    Reported(Batch),
    Answered(String),

    Completed,
    Failed(Failure),
    Cancelled {
        by: Option<MemberId>,
        reason: Option<String>,
        key: Option<String>,
    },
}
