//! The run's logic, with no input but its state and the time.

use serde_json::json;
use trama_shared::{secrets::tagged_hash, time::Time};

use super::{
    Fact, Failure, Phase, Stage, State, Task, agent, calls,
    reviews::{Gate, Limit, Review, Subject},
};
use crate::{coding, fsm, model::ToolCall, workflows};

const MAX_FRUITLESS_LEASES: u32 = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// None: decide again.
    Nothing,
    /// This and the next only read, so nothing need be committed before them.
    GatherContext,
    RuleOnCalls,
    /// Ask the model each of these.
    Think(Vec<String>),
    CallModel,
    CallTools,
    /// Commit the facts, and leave the run until someone wakes it.
    Park,
    /// Commit the last facts together with the run's result.
    Finish,
}

pub struct Decision {
    /// To be recorded first: the moves that lead to the effect, and the intent to perform it.
    pub facts: Vec<Fact>,
    pub effect: Effect,
}

impl Decision {
    pub(crate) fn note(facts: impl IntoIterator<Item = Fact>) -> Self {
        Self { facts: facts.into_iter().collect(), effect: Effect::Nothing }
    }
}

/// Moves through the stages, by the harness's own edges, and then records the facts.
pub(crate) fn through(
    state: &State,
    stages: &[Stage],
    then: impl IntoIterator<Item = Fact>,
    effect: Effect,
) -> Decision {
    let stages = if matches!(state.spec.task, Task::Process(_) | Task::External(_)) { &[] } else { stages };
    let froms = [state.stage].into_iter().chain(stages.iter().copied());
    let moves = froms.zip(stages).flat_map(|(from, to)| from.way_to(*to)).map(Fact::Moved);
    Decision { facts: moves.chain(then).collect(), effect }
}

fn resuming(state: &State, mut decision: Decision) -> Decision {
    decision.facts.splice(..0, state.is_suspended.then_some(Fact::Resumed));
    decision
}

pub(crate) fn fail(state: &State, failure: Failure) -> Decision {
    resuming(state, through(state, &[Stage::Failed], [Fact::Failed(failure)], Effect::Finish))
}

/// Completes a run that has acted.
pub(crate) fn close(state: &State) -> Decision {
    use Stage::*;
    through(state, &[ObservationRecorded, Verifying, MemorySync, Completed], [Fact::Completed], Effect::Finish)
}

pub(crate) fn wait(state: &State) -> Decision {
    through(state, &[Stage::HumanReview], [Fact::Parked], Effect::Park)
}

/// A run from `start-run` asks whether it may go on. Any other has someone waiting for its answer, and fails.
pub(super) fn reach(state: &State, limit: Limit, now: Time) -> Decision {
    if !matches!(state.spec.task, Task::React(_)) {
        return fail(state, limit.failure());
    }
    let reason = limit.failure().code;
    let used = json!({"reason": reason, "iterations": state.iterations, "toolCalls": state.calls.all.len(), "leases": state.leases});
    Decision::note([Gate::because(reason).ask(state, Subject::Limit(limit), tagged_hash(&used), now)])
}

pub fn decide(state: &State, now: Time) -> Decision {
    if state.has_ended() {
        return Decision { facts: Vec::new(), effect: Effect::Finish };
    }
    if let Some(refusal) = state.reviews.all.iter().find_map(Review::refusal) {
        return fail(state, refusal);
    }
    if state.reviews.pending().any(|(_, review)| review.call().is_none()) {
        return wait(state);
    }
    if state.fruitless_leases > MAX_FRUITLESS_LEASES {
        return reach(state, Limit::Progress, now);
    }
    if let Some(decision) = (state.phase == Phase::Calling).then(|| calls::advance(state, now)).flatten() {
        return decision;
    }
    if state.is_suspended {
        return Decision::note([Fact::Resumed]);
    }
    match &state.spec.task {
        Task::Process(process) => fsm::decide(state, process, now),
        Task::External(_) if state.is_overdue(now) => {
            fail(state, Failure::new("abandoned", "The agent did not finish in time"))
        }
        Task::External(_) => wait(state),
        _ if state.phase == Phase::NeedsContext => through(state, &[Stage::RunInitialized], [], Effect::GatherContext),
        Task::Tool(call) => use_tool(state, call),
        Task::Workflow(flow) => workflows::decide(state, flow),
        Task::Answer(answer) if answer.has_a_harness() => coding::harness::decide(state),
        Task::React(_) | Task::Chat(_) | Task::Answer(_) => agent::decide(state, now),
    }
}

fn use_tool(state: &State, call: &ToolCall) -> Decision {
    use Stage::*;
    match state.calls.all.first().and_then(|invocation| invocation.outcome()) {
        Some(Ok(_)) => close(state),
        Some(Err(failure)) => fail(state, failure.clone()),
        None => through(
            state,
            &[Reasoning, ActionSelected, PolicyChecked, Acting],
            [Fact::CallsOpened(vec![call.clone()])],
            Effect::Nothing,
        ),
    }
}
