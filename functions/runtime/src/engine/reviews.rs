//! Human tasks: what a run asks a person, and what they say.

use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use trama_shared::records::runs::ReviewStatus as Status;
use trama_shared::{
    ids::MemberId,
    time::{DAY, Time},
};

use super::{Fact, Failure, State};

const USUAL_LIFE: Duration = Duration::from_secs(14 * DAY.as_secs());

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Whether to make this call.
    Call(usize),
    /// Whether to make this call again, although it may have had its effect.
    LostCall(usize),
    /// Whether to go on beyond a limit.
    Limit(Limit),
    /// Whether a custom FSM may leave its state.
    State,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Iterations,
    ModelCalls,
    ToolCalls,
    Tokens,
    Deadline,
    Progress,
}

impl Limit {
    pub fn failure(self) -> Failure {
        let used_up = |code, what| Failure::new(code, format!("The run used up its budget of {what}"));
        match self {
            Limit::Iterations => used_up("iteration_budget_exhausted", "iterations"),
            Limit::ModelCalls => used_up("model_call_budget_exhausted", "model calls"),
            Limit::ToolCalls => used_up("tool_call_budget_exhausted", "tool calls"),
            Limit::Tokens => used_up("token_budget_exhausted", "tokens"),
            Limit::Deadline => Failure::new(Failure::PAST_DEADLINE, "The run passed its deadline"),
            Limit::Progress => Failure::new("non_progress", "The run was interrupted again and again at the same step"),
        }
    }
}

/// On what terms a person is asked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub reason: String,
    pub needs_admin: bool,
    pub life_millis: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub subject: Subject,
    /// Of all that an approval covers.
    pub hash: String,
    pub reason: String,
    pub needs_admin: bool,
    pub fsm_state: String,
    pub state_attempt: u32,
    pub at: Time,
    pub expires_at: Time,
}

impl Gate {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub fn ask(self, state: &State, subject: Subject, hash: String, now: Time) -> Fact {
        let Self { reason, needs_admin, life_millis } = self;
        let expires_at = now + life_millis.map_or(USUAL_LIFE, Duration::from_millis);
        let (fsm_state, state_attempt) = (state.fsm_state(), state.position.attempt);
        Fact::ReviewRequested(
            Request { subject, hash, reason, needs_admin, fsm_state, state_attempt, at: now, expires_at }.into(),
        )
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub by: Option<MemberId>,
    pub is_by_admin: bool,
    pub reason: Option<String>,
    /// The retry key that it came with.
    pub key: Option<String>,
    pub at: Time,
}

#[derive(Clone)]
pub struct Review {
    pub request: Request,
    pub status: Status,
    pub verdict: Option<Verdict>,
}

impl Review {
    pub fn call(&self) -> Option<usize> {
        if let Subject::Call(call) | Subject::LostCall(call) = self.request.subject { Some(call) } else { None }
    }

    /// Why its run must fail, if it must.
    pub fn refusal(&self) -> Option<Failure> {
        let reason =
            self.verdict.as_ref().and_then(|verdict| verdict.reason.as_ref()).map(|reason| format!(": {reason}"));
        let code = if self.call().is_some() { "TOOL_APPROVAL_REJECTED" } else { "HUMAN_TASK_REJECTED" };
        match self.status {
            Status::Rejected => Some(Failure::new(code, format!("A person said no{}", reason.unwrap_or_default()))),
            Status::Expired => Some(Failure::new("HUMAN_TASK_EXPIRED", "Nobody decided in time")),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Reviews {
    pub all: Vec<Review>,
}

impl Reviews {
    pub(super) fn open(&mut self, request: &Request) {
        self.all.push(Review { request: request.clone(), status: Status::Pending, verdict: None });
    }

    pub(super) fn close(&mut self, number: usize, verdict: &Verdict) -> Option<Subject> {
        let review = self.all.get_mut(number)?;
        (review.status, review.verdict) = (verdict.status, Some(verdict.clone()));
        Some(review.request.subject)
    }

    pub(super) fn withdraw_all(&mut self) {
        self.all
            .iter_mut()
            .filter(|review| review.status == Status::Pending)
            .for_each(|review| review.status = Status::Cancelled);
    }

    pub fn pending(&self) -> impl Iterator<Item = (usize, &Review)> {
        self.all.iter().enumerate().filter(|(_, review)| review.status == Status::Pending)
    }

    pub fn is_any_pending(&self) -> bool {
        self.pending().next().is_some()
    }

    /// The facts for those whose time is up.
    pub fn expiries(&self, now: Time) -> Vec<Fact> {
        let verdict =
            Verdict { status: Status::Expired, by: None, is_by_admin: false, reason: None, key: None, at: now };
        let overdue = self.pending().filter(|(_, review)| review.request.expires_at <= now);
        overdue.map(|(number, _)| Fact::ReviewDecided(number, verdict.clone().into())).collect()
    }
}
