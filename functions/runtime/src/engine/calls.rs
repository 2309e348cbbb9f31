//! A run's calls of tools, from their being asked for to their outcomes. Every kind of run makes them this way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trama_shared::{input::clip, secrets::tagged_hash, time::Time};

use super::{
    Decision, Effect, Fact, Failure, State,
    reviews::{Gate, Reviews, Status, Subject},
    wait,
};
use crate::{
    coding::tools::OPEN_PULL_REQUEST,
    model::{ToolCall, Turn},
};

/// The most of a tool's output that a model is shown, in characters.
pub const MAX_SHOWN_OUTPUT: usize = 32_000;

/// The tool's JSON, or why it failed.
pub type Outcome = Result<String, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SideEffect {
    None,
    Read,
    Write,
    ExternalEffect,
    Irreversible,
}

/// What the tool and the workspace's policy say of one call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The hash of the tool's definition.
    pub revision: String,
    pub level: SideEffect,
    /// Whether making it twice is the same as making it once.
    pub is_repeatable: bool,
    /// Whether its output may hold what only the run's user can read.
    pub is_personal: bool,
    pub timeout_millis: u64,
    pub max_attempts: u32,
    pub gate: Option<Gate>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// There is no such tool for this run, or its user may not use it, or not with this input.
    Unauthorized(Failure),
    Denied(Failure),
    NeedsApproval(Terms),
    Allowed(Terms),
    /// The run that this one was forked from has made it.
    Reused(Terms, String),
}

#[derive(Clone, PartialEq)]
pub enum CallPhase {
    Unruled,
    AwaitsApproval,
    Allowed,
    Running,
    /// It was started and has no outcome, and is not safe to repeat.
    Lost,
    Delegated,
    Ended(Outcome),
}

pub struct Invocation {
    pub call: ToolCall,
    pub phase: CallPhase,
    pub terms: Option<Terms>,
    pub attempts: u32,
    /// Its latest human task.
    pub review: Option<usize>,
}

impl Invocation {
    pub fn is_write(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.level >= SideEffect::Write)
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        if let CallPhase::Ended(outcome) = &self.phase { Some(outcome) } else { None }
    }

    fn subject_hash(&self, terms: &Terms) -> String {
        tagged_hash(&json!({"toolId": self.call.name, "toolRevision": terms.revision, "input": self.call.input()}))
    }
}

#[derive(Default)]
pub struct Calls {
    pub all: Vec<Invocation>,
    /// Where the latest batch begins.
    batch_start: usize,
    /// Which of a fork's recorded effects have been used.
    reused: Vec<ToolCall>,
}

impl Calls {
    /// Those that were last asked for together, with their numbers.
    pub fn batch(&self) -> impl Iterator<Item = (usize, &Invocation)> + Clone {
        self.all.iter().enumerate().skip(self.batch_start)
    }

    pub fn in_phase(&self, phase: CallPhase) -> impl Iterator<Item = (usize, &Invocation)> {
        self.batch().filter(move |(_, invocation)| invocation.phase == phase)
    }

    /// A pull request is of the files as they are, so nobody is asked about one before the calls ahead of it have ended.
    pub fn due_for_ruling(&self) -> impl Iterator<Item = (usize, &Invocation)> {
        let next = self.batch().find(|(_, made)| made.outcome().is_none()).map(|(number, _)| number);
        self.in_phase(CallPhase::Unruled)
            .filter(move |(number, made)| made.call.name != OPEN_PULL_REQUEST || Some(*number) == next)
    }

    pub(super) fn results(&self) -> impl Iterator<Item = Turn> {
        self.batch().filter_map(|(_, invocation)| {
            let shown = |failure| json!({"error": failure}).to_string();
            let text = invocation.outcome()?.as_ref().map_or_else(shown, |output| clip(output, MAX_SHOWN_OUTPUT));
            Some(Turn::ToolResult { call: invocation.call.id.clone(), text })
        })
    }

    fn change(&mut self, number: usize, change: impl FnOnce(&mut Invocation)) {
        self.all.get_mut(number).map(change);
    }

    /// `reviews` are as they were before the fact.
    pub(super) fn apply(&mut self, fact: &Fact, reviews: &Reviews) {
        match fact {
            Fact::CallsOpened(calls) => {
                self.batch_start = self.all.len();
                let open =
                    |call| Invocation { call, phase: CallPhase::Unruled, terms: None, attempts: 0, review: None };
                self.all.extend(calls.iter().cloned().map(open));
            }
            Fact::CallRuled(number, ruling) => {
                let (phase, terms) = match ruling.clone() {
                    Ruling::Unauthorized(failure) | Ruling::Denied(failure) => (CallPhase::Ended(Err(failure)), None),
                    Ruling::NeedsApproval(terms) => (CallPhase::AwaitsApproval, Some(terms)),
                    Ruling::Allowed(terms) => (CallPhase::Allowed, Some(terms)),
                    Ruling::Reused(terms, output) => {
                        self.reused.extend(self.all.get(*number).map(|invocation| invocation.call.clone()));
                        (CallPhase::Ended(Ok(output)), Some(terms))
                    }
                };
                self.change(*number, |call| (call.phase, call.terms) = (phase, terms.or(call.terms.take())));
            }
            Fact::CallStarted(number) => {
                self.change(*number, |call| (call.phase, call.attempts) = (CallPhase::Running, call.attempts + 1))
            }
            Fact::CallEnded { call, outcome, tries } => {
                self.change(*call, |call| {
                    (call.phase, call.attempts) = (CallPhase::Ended(outcome.clone()), call.attempts + tries - 1)
                });
            }
            Fact::Delegated(number, _) => self.change(*number, |call| call.phase = CallPhase::Delegated),
            Fact::CallLost(number) => self.change(*number, |call| call.phase = CallPhase::Lost),
            Fact::ReviewRequested(request) => {
                if let Subject::Call(number) | Subject::LostCall(number) = request.subject {
                    self.change(number, |call| {
                        (call.phase, call.review) = (CallPhase::AwaitsApproval, Some(reviews.all.len()))
                    });
                }
            }
            Fact::ReviewDecided(review, verdict) if verdict.status == Status::Approved => {
                let number = reviews.all.get(*review).and_then(|review| review.call());
                number.into_iter().for_each(|number| self.change(number, |call| call.phase = CallPhase::Unruled));
            }
            // Time has passed, so what has not been made is ruled on again.
            Fact::Leased => self.all[self.batch_start..].iter_mut().for_each(|call| match call.phase {
                CallPhase::Running if call.terms.as_ref().is_some_and(|terms| !terms.is_repeatable) => {
                    call.phase = CallPhase::Lost
                }
                CallPhase::Running | CallPhase::Allowed => call.phase = CallPhase::Unruled,
                _ => {}
            }),
            _ => {}
        }
    }
}

/// The facts for one call, given its terms as they are now. An approval counts only if it was for exactly these.
pub fn rule(state: &State, number: usize, terms: Result<Terms, Ruling>, now: Time) -> Vec<Fact> {
    let (invocation, ruled) = (&state.calls.all[number], |ruling| Fact::CallRuled(number, ruling));
    let mut terms = match terms {
        Ok(terms) => terms,
        Err(refusal) => return vec![ruled(refusal)],
    };
    if terms.level >= SideEffect::Write {
        if let Some(output) = recorded_output(state, &invocation.call) {
            return vec![ruled(Ruling::Reused(terms, output))];
        }
        if state.spec.writes_need_approval || state.spec.fork.as_ref().is_some_and(|fork| !fork.repeats_effects) {
            terms.gate.get_or_insert_with(|| Gate::because("This run asks before each change that it makes"));
        }
    }
    let (hash, review) = (invocation.subject_hash(&terms), invocation.review.map(|number| &state.reviews.all[number]));
    let approval = review.filter(|review| review.request.hash == hash).and_then(|review| review.verdict.as_ref());
    match terms.gate.clone() {
        Some(gate) if !approval.is_some_and(|approval| approval.is_by_admin || !gate.needs_admin) => {
            vec![ruled(Ruling::NeedsApproval(terms)), gate.ask(state, Subject::Call(number), hash, now)]
        }
        _ => vec![ruled(Ruling::Allowed(terms))],
    }
}

fn recorded_output(state: &State, call: &ToolCall) -> Option<String> {
    let is_same = |other: &ToolCall| other.name == call.name && other.input() == call.input();
    let mut recorded = state.spec.fork.as_ref()?.effects.iter().filter(|(made, _)| is_same(made));
    recorded.nth(state.calls.reused.iter().filter(|made| is_same(made)).count()).map(|(_, output)| output.clone())
}

/// What to do next about the open calls. With nothing, they have all ended.
pub(crate) fn advance(state: &State, now: Time) -> Option<Decision> {
    let calls = &state.calls;
    if let Some((number, lost @ Invocation { terms: Some(terms), .. })) = calls.in_phase(CallPhase::Lost).next() {
        let reason =
            "The call was interrupted, and may or may not have had its effect. Approving makes it again".into();
        let gate = Gate { reason, ..terms.gate.clone().unwrap_or_default() };
        return Some(Decision::note([gate.ask(state, Subject::LostCall(number), lost.subject_hash(terms), now)]));
    }
    if calls.due_for_ruling().next().is_some() {
        return Some(Decision { facts: Vec::new(), effect: Effect::RuleOnCalls });
    }
    if calls.in_phase(CallPhase::Delegated).next().is_some() {
        return Some(if state.reviews.is_any_pending() {
            wait(state)
        } else {
            Decision { facts: vec![Fact::Parked], effect: Effect::Park }
        });
    }
    // A call may count on those before it, so it waits with them.
    let first_gated =
        calls.batch().find(|(_, made)| matches!(made.phase, CallPhase::AwaitsApproval | CallPhase::Unruled));
    let first_gated = first_gated.map_or(usize::MAX, |(number, _)| number);
    let mut ready = calls.in_phase(CallPhase::Allowed).filter(|(number, _)| *number < first_gated);
    let Some((number, first)) = ready.next() else { return (first_gated < usize::MAX).then(|| wait(state)) };
    // Reads go side by side, and each write by itself.
    let beside = ready.take_while(|(_, call)| !first.is_write() && !call.is_write()).map(|(number, _)| number);
    Some(Decision {
        facts: [number].into_iter().chain(beside).map(Fact::CallStarted).collect(),
        effect: Effect::CallTools,
    })
}
