//! The FSM that the engine moves every run through, unless the run brings its own.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const ID: &str = "fsm.react.runtime.default";
pub const VERSION: &str = "0.0.0";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Idle,
    RunInitialized,
    ContextBuilt,
    Reasoning,
    ActionSelected,
    PolicyChecked,
    Acting,
    ObservationRecorded,
    Verifying,
    MemorySync,
    HumanReview,
    Recovering,
    Compensating,
    Quarantined,
    Completed,
    Failed,
    Cancelled,
}

use Stage::*;

pub const TERMINAL: [Stage; 3] = [Completed, Failed, Cancelled];
const WORKING: [Stage; 10] = [
    Idle,
    RunInitialized,
    ContextBuilt,
    Reasoning,
    ActionSelected,
    PolicyChecked,
    Acting,
    ObservationRecorded,
    Verifying,
    MemorySync,
];

impl Stage {
    pub fn all() -> impl Iterator<Item = Stage> {
        WORKING.into_iter().chain([HumanReview, Recovering, Compensating, Quarantined]).chain(TERMINAL)
    }

    /// The edges of a run in which nothing goes wrong.
    pub fn usual_edges() -> impl Iterator<Item = (Stage, Stage)> {
        let is_usual = |stage: &Stage| WORKING.contains(stage) || [HumanReview, Completed].contains(stage);
        Self::all()
            .filter(is_usual)
            .flat_map(move |from| from.successors().into_iter().filter(is_usual).map(move |to| (from, to)))
    }

    pub fn successors(self) -> Vec<Stage> {
        let own: &[Stage] = match self {
            Idle => &[RunInitialized],
            RunInitialized => &[ContextBuilt],
            ContextBuilt => &[Reasoning],
            Reasoning => &[ActionSelected],
            ActionSelected => &[PolicyChecked, Verifying, HumanReview],
            PolicyChecked => &[Acting, HumanReview],
            Acting => &[ObservationRecorded, HumanReview],
            ObservationRecorded => &[Verifying, HumanReview],
            Verifying => &[Reasoning, PolicyChecked, MemorySync, Completed, HumanReview],
            MemorySync => &[ContextBuilt, Reasoning, PolicyChecked, Completed, HumanReview],
            HumanReview => &[Acting, ObservationRecorded, Reasoning, Completed, Failed, Cancelled],
            Recovering => return [&WORKING[..], &[Compensating, HumanReview, Quarantined, Failed, Cancelled]].concat(),
            Compensating => &[Recovering, HumanReview, Quarantined, Failed],
            Quarantined => &[HumanReview, Failed, Cancelled],
            Completed | Failed | Cancelled => &[],
        };
        let exits = [Recovering, Compensating, Quarantined, Failed, Cancelled];
        own.iter().copied().chain(exits.into_iter().filter(|_| WORKING.contains(&self))).collect()
    }

    /// The stages that lead from this one to `goal`, which is the last of them. Where there is no edge, the way is
    /// through `Recovering`.
    pub fn way_to(self, goal: Stage) -> Vec<Stage> {
        match self {
            _ if self == goal => Vec::new(),
            _ if self.successors().contains(&goal) => vec![goal],
            HumanReview => vec![Reasoning].into_iter().chain(Reasoning.way_to(goal)).collect(),
            _ => vec![Recovering, goal],
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
