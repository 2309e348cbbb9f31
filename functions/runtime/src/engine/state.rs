//! The fold of a run's facts.

use std::sync::Arc;

use trama_shared::{models::ModelName, records::runs::RunStatus, time::Time};

use super::{
    Budget, Fact, Failure, Fork, Spec, Stage, Task,
    calls::Calls,
    purse::Purse,
    reviews::{Limit, Reviews, Status, Subject},
};
use crate::{
    coding::Draft,
    external::Amount,
    fsm::Position,
    hosted::Plan,
    model::{Reply, Turn},
    reasoning::{Conclusion, Deliberation},
    usage::Spending,
    workflows::Progress,
};

/// What the run needs next.
#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    NeedsContext,
    Ready,
    AwaitsModel,
    HasReply,
    Calling,
    ModelFailed(Failure),
    Completed,
    Failed(Failure),
    Cancelled,
}

pub struct State {
    pub spec: Arc<Spec>,
    pub stage: Stage,
    pub phase: Phase,
    pub conversation: Vec<Turn>,
    pub reply: Option<Reply>,
    pub deliberation: Deliberation,
    pub calls: Calls,
    pub reviews: Reviews,
    pub flow: Progress,
    pub position: Position,
    pub reported: Amount,
    pub project: Option<Draft>,
    pub is_parked: bool,
    /// It has waited for a person, and has not yet resumed.
    pub is_suspended: bool,
    /// How often it has been woken.
    pub round: u32,
    pub leases: u32,
    /// Leases since the last outcome. Many of them mean that the run itself is what kills its workers.
    pub fruitless_leases: u32,
    /// Its budget and its deadline, with what people have added.
    pub allowance: Budget,
    pub deadline: Option<Time>,
    pub iterations: u64,
    pub spending: Spending,
    pub purse: Purse,
    /// By the number of the call that made each.
    pub plans: Vec<(usize, Plan)>,
    /// Whether the facts so far are copies of another run's.
    pub is_inheriting: bool,
}

impl State {
    pub fn new(spec: Arc<Spec>) -> Self {
        Self {
            stage: Stage::Idle,
            phase: Phase::NeedsContext,
            conversation: Vec::new(),
            reply: None,
            deliberation: Deliberation::default(),
            calls: Calls::default(),
            reviews: Reviews::default(),
            flow: Progress::of(&spec),
            position: Position::of(&spec),
            reported: Amount::default(),
            project: None,
            is_parked: false,
            is_suspended: false,
            round: 0,
            leases: 0,
            fruitless_leases: 0,
            allowance: spec.budget,
            deadline: spec.deadline,
            iterations: 0,
            spending: Spending::default(),
            purse: Purse::default(),
            plans: Vec::new(),
            is_inheriting: spec.fork.is_some(),
            spec,
        }
    }

    pub fn apply(&mut self, fact: &Fact) {
        self.calls.apply(fact, &self.reviews);
        match fact {
            Fact::Created(_) | Fact::CallRuled(..) | Fact::CallStarted(_) | Fact::CallLost(_) => {}
            Fact::Forked => self.spec.clone().fork.iter().for_each(|fork| self.diverge(fork)),
            Fact::Leased => {
                self.abandon_call();
                (self.leases, self.fruitless_leases) = (self.leases + 1, self.fruitless_leases + 1)
            }
            Fact::Moved(stage) => self.stage = *stage,
            Fact::ContextBuilt(context) => {
                (self.conversation, self.phase) = ([context, &self.opening()[..]].concat(), Phase::Ready)
            }
            Fact::ThoughtsRequested { deadline, .. } => drop(self.deliberation.deadline.get_or_insert(*deadline)),
            Fact::Thought(reply) => {
                self.spend(reply);
                self.deliberation.thoughts.push(reply.text.clone());
            }
            Fact::Concluded(conclusion) => self.conclude(conclusion),
            Fact::ModelRequested => self.phase = Phase::AwaitsModel,
            Fact::ModelAnswered(reply) => {
                self.spend(reply);
                self.hear(reply.clone());
            }
            Fact::ModelFailed(failure) => (self.phase, self.purse.stake) = (Phase::ModelFailed(failure.clone()), 0),
            Fact::CallsOpened(_) => self.phase = Phase::Calling,
            Fact::CallEnded { .. } => self.fruitless_leases = 0,
            Fact::Reserved(hold) => self.purse = Purse { hold: hold.clone(), ..Purse::default() },
            Fact::Staked(amount) => self.purse.stake = *amount,
            Fact::Forfeited(tries) => self.forfeit(*tries),
            Fact::Delegated(call, plan) => self.plans.push((*call, plan.clone())),
            Fact::CallsClosed => {
                self.conversation.extend(self.calls.results());
                self.phase = Phase::Ready;
            }
            Fact::ReviewRequested(request) => self.reviews.open(request),
            Fact::ReviewDecided(number, verdict) => match self.reviews.close(*number, verdict) {
                Some(Subject::Limit(limit)) if verdict.status == Status::Approved => self.lift(limit),
                Some(Subject::State) => self.position.clear(),
                _ => {}
            },
            Fact::Parked => (self.is_parked, self.is_suspended) = (true, self.reviews.is_any_pending()),
            Fact::Woken => {
                (self.is_parked, self.round, self.fruitless_leases, self.purse) =
                    (false, self.round + 1, 0, Purse::default())
            }
            Fact::Resumed => self.is_suspended = false,
            Fact::Flow(fact) => {
                self.flow.apply(fact, &self.spec, &self.calls);
                (self.phase, self.fruitless_leases) = (Phase::Ready, 0);
            }
            Fact::Process(fact) => self.position.apply(fact),
            Fact::Project(fact) => Draft::apply(&mut self.project, fact),
            Fact::Reported(batch) => self.reported = batch.so_far,
            Fact::Answered(text) => self.reply = Some(Reply { text: text.clone(), ..Reply::default() }),
            Fact::Completed => self.end(Phase::Completed),
            Fact::Failed(failure) => self.end(Phase::Failed(failure.clone())),
            Fact::Cancelled { .. } => self.end(Phase::Cancelled),
        }
    }

    /// The task's own turns.
    fn opening(&self) -> Vec<Turn> {
        match &self.spec.task {
            Task::React(turns) => turns.clone(),
            Task::Workflow(flow) => flow.messages.clone(),
            Task::Chat(chat) => chat.turns(Vec::new()),
            Task::Answer(_) | Task::External(_) | Task::Tool(_) | Task::Process(_) => Vec::new(),
        }
    }

    fn spend(&mut self, reply: &Reply) {
        if let Some(model) = self.model().cloned() {
            self.spending.add(model, reply);
        }
        (self.fruitless_leases, self.purse.spent) = (0, self.purse.spent.saturating_add(reply.charge()));
        self.purse.stake = 0;
    }

    fn forfeit(&mut self, tries: u64) {
        let amount = (self.purse.stake * tries).min(self.purse.left());
        (self.purse.spent, self.spending.charge) = (self.purse.spent + amount, self.spending.charge + amount);
    }

    /// The provider bills a call that was cut off by a crash or a cancellation all the same.
    fn abandon_call(&mut self) {
        self.forfeit(1);
        self.purse.stake = 0;
    }

    fn hear(&mut self, reply: Reply) {
        let Reply { text, calls, thoughts, .. } = reply.clone();
        self.conversation.push(Turn::Assistant { text, calls, thoughts });
        (self.reply, self.phase, self.iterations) = (Some(reply), Phase::HasReply, self.iterations + 1);
    }

    fn conclude(&mut self, conclusion: &Conclusion) {
        self.deliberation.conclusion = Some(conclusion.clone());
        match conclusion {
            Conclusion::Answer(text) => {
                self.hear(Reply { text: text.clone(), finish_reason: "stop".into(), ..Reply::default() })
            }
            Conclusion::Notes(notes) => {
                let notes = format!("Your own notes on the last question, which the user has not seen:\n{notes}");
                self.conversation.insert(Turn::split_prompt(&self.conversation).0.len(), Turn::Background(notes));
            }
            Conclusion::Nothing => {}
        }
    }

    fn lift(&mut self, limit: Limit) {
        let (allowance, budget) = (&mut self.allowance, self.spec.budget);
        match limit {
            Limit::Iterations | Limit::ModelCalls => {
                allowance.iterations += budget.iterations;
                allowance.model_calls += budget.model_calls;
            }
            Limit::ToolCalls => {
                allowance.tool_calls +=
                    budget.tool_calls.max(self.reply.as_ref().map_or(0, |reply| reply.calls.len() as u64))
            }
            Limit::Tokens => allowance.total_tokens = self.spending.usage.total_tokens + budget.total_tokens,
            Limit::Deadline => self.deadline = None,
            Limit::Progress => self.fruitless_leases = 0,
        }
    }

    /// From here on the fork goes its own way, and pays for itself.
    fn diverge(&mut self, fork: &Fork) {
        (self.is_inheriting, self.round, self.leases, self.fruitless_leases) = (false, 0, 0, 0);
        (self.spending, self.iterations, self.deadline) = (Spending::default(), 0, None);
        (self.purse, self.plans) = (Purse::default(), Vec::new());
        self.allowance =
            Budget { tool_calls: self.spec.budget.tool_calls + self.calls.all.len() as u64, ..self.spec.budget };
        if let Some(prompt) = &fork.system_prompt {
            self.conversation.retain(|turn| !matches!(turn, Turn::System(_)));
            self.conversation.insert(0, Turn::System(prompt.clone()));
        }
        if let (Some(message), Some(question)) =
            (&fork.message, self.conversation.iter_mut().rfind(|turn| matches!(turn, Turn::User(_))))
        {
            *question = Turn::User(message.clone());
        }
        // A retry goes on with the same model and prompt, and may be between a call and its result.
        if self.spec.summons().is_none() {
            self.conversation.iter_mut().for_each(Turn::forget_thoughts);
        }
    }

    fn end(&mut self, phase: Phase) {
        self.abandon_call();
        self.reviews.withdraw_all();
        (self.phase, self.is_parked) = (phase, false);
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Completed | Phase::Failed(_) | Phase::Cancelled)
    }

    pub fn awaits_a_person(&self) -> bool {
        self.is_parked && self.reviews.is_any_pending()
    }

    /// Whether nothing more will happen by itself.
    pub fn is_at_rest(&self) -> bool {
        self.has_ended() || self.is_parked
    }

    /// The same, unless what it waits for is other runs, or an external agent.
    pub fn is_settled(&self) -> bool {
        self.has_ended() || self.awaits_a_person() || (self.is_parked && self.spec.summons().is_none())
    }

    pub fn status(&self) -> RunStatus {
        match self.phase {
            Phase::Completed => RunStatus::Completed,
            Phase::Failed(_) => RunStatus::Failed,
            Phase::Cancelled => RunStatus::Cancelled,
            _ if self.awaits_a_person() => RunStatus::WaitingHuman,
            _ if self.leases == 0 && !matches!(self.spec.task, Task::External(_)) => RunStatus::Queued,
            _ => RunStatus::Running,
        }
    }

    /// Whether a clock that a parked run was waiting for has run out.
    pub fn is_overdue(&self, now: Time) -> bool {
        let is_abandoned =
            matches!(self.spec.task, Task::External(_)) && self.deadline.is_some_and(|deadline| now >= deadline);
        is_abandoned || self.position.is_overdue(now)
    }

    /// The name of where it is, in its own FSM or in the harness.
    pub fn fsm_state(&self) -> String {
        self.position.state.clone().unwrap_or_else(|| self.stage.to_string())
    }

    /// The model of its next call.
    pub fn model(&self) -> Option<&ModelName> {
        match &self.spec.task {
            Task::Workflow(flow) => flow.model_of(&self.flow).ok(),
            _ => self.spec.model.as_ref(),
        }
    }

    /// What the model has said at each of its turns in a chat, or in any other run at its last.
    pub fn sayings(&self) -> Vec<&str> {
        let texts = self.conversation.iter().filter_map(|turn| match turn {
            Turn::Assistant { text, .. } if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        match self.spec.task {
            Task::Chat(_) => texts.collect(),
            _ => self.reply.iter().map(|reply| reply.text.as_str()).collect(),
        }
    }

    pub fn said(&self) -> String {
        self.sayings().join(super::audience::BREAK)
    }

    pub fn answer(&self) -> Option<String> {
        (self.phase == Phase::Completed).then(|| self.said())
    }
}
