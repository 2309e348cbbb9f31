//! The fold of a run's facts.

use std::collections::VecDeque;

use super::{Budget, Fact, Failure, React, Spec, Stage, Task};
use crate::model::{self, Reply, ToolCall, Turn, Usage};

/// What the run needs next.
#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    NeedsContext,
    /// The model refused the request, and may take it with less background.
    NeedsLessContext(Failure),
    NeedsModel,
    AwaitsModel,
    HasReply,
    /// Until every requested call has its outcome.
    AwaitsTools,
    MustFail(Failure),
    Completed,
    Failed(Failure),
}

#[derive(Clone)]
pub struct State {
    pub spec: Box<Spec>,
    pub stage: Stage,
    pub phase: Phase,
    pub conversation: Vec<Turn>,
    /// The size of the gathered part of it.
    pub context_bytes: usize,
    pub reply: Option<Reply>,
    pub pending_calls: VecDeque<ToolCall>,
    pub leases: u32,
    /// Leases since the last outcome. Many of them mean that the run itself is what kills its workers.
    pub fruitless_leases: u32,
    pub model_calls: u64,
    /// Tool calls with an outcome, rejections included.
    pub tool_calls: u64,
    pub usage: Usage,
}

impl State {
    pub fn new(spec: Box<Spec>) -> Self {
        Self {
            spec,
            stage: Stage::Idle,
            phase: Phase::NeedsContext,
            conversation: Vec::new(),
            context_bytes: 0,
            reply: None,
            pending_calls: VecDeque::new(),
            leases: 0,
            fruitless_leases: 0,
            model_calls: 0,
            tool_calls: 0,
            usage: Usage::default(),
        }
    }

    pub fn apply(&mut self, fact: &Fact) {
        match fact {
            Fact::Created(_) => {}
            Fact::Leased => (self.leases, self.fruitless_leases) = (self.leases + 1, self.fruitless_leases + 1),
            Fact::Moved(stage) => self.stage = *stage,
            Fact::ContextBuilt(context) => {
                (self.conversation, self.context_bytes) = (context.clone(), model::size(context));
                match &self.spec.task {
                    Task::React(react) => self.conversation.extend_from_slice(&react.turns),
                    Task::Chat { message } => self.conversation.push(Turn::User(message.clone())),
                    Task::Answer(_) => {}
                }
                self.phase = Phase::NeedsModel;
            }
            Fact::ModelRequested => self.phase = Phase::AwaitsModel,
            Fact::ModelAnswered(reply) => {
                self.conversation.push(Turn::Assistant { text: reply.text.clone(), calls: reply.calls.clone() });
                self.usage = self.usage.plus(reply.usage);
                self.model_calls += 1;
                (self.reply, self.phase, self.fruitless_leases) = (Some(reply.clone()), Phase::HasReply, 0);
            }
            Fact::ModelFailed(failure) if failure.code == Failure::REFUSED && self.context_bytes > 0 => {
                self.phase = Phase::NeedsLessContext(failure.clone());
            }
            Fact::ModelFailed(failure) => self.phase = Phase::MustFail(failure.clone()),
            Fact::ToolRequested(call) => {
                self.pending_calls.push_back(call.clone());
                self.phase = Phase::AwaitsTools;
            }
            Fact::ToolRejected(call, failure) => self.observe(call.id.clone(), Err(failure)),
            Fact::ToolFinished(outcome) => {
                if let Some(call) = self.pending_calls.pop_front() {
                    self.observe(call.id, outcome.as_ref());
                }
            }
            Fact::Completed => self.phase = Phase::Completed,
            Fact::Failed(failure) => self.phase = Phase::Failed(failure.clone()),
        }
    }

    fn observe(&mut self, call: String, outcome: Result<&String, &Failure>) {
        let text = outcome.map_or_else(|failure| serde_json::json!({"error": failure}).to_string(), Clone::clone);
        self.conversation.push(Turn::ToolResult { call, text });
        self.tool_calls += 1;
        (self.phase, self.fruitless_leases) = (Phase::AwaitsTools, 0);
    }

    /// How much of what was said before the model may be shown.
    pub fn background_bytes(&self) -> usize {
        const USUAL: usize = 16_000;
        if let Phase::NeedsLessContext(_) = self.phase { USUAL.min(self.context_bytes) / 4 } else { USUAL }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Completed | Phase::Failed(_))
    }

    pub fn react(&self) -> Option<&React> {
        match &self.spec.task {
            Task::React(react) => Some(react),
            _ => None,
        }
    }

    pub fn tools(&self) -> &[String] {
        self.react().map_or(&[], |react| &react.tools)
    }

    pub fn budget(&self) -> Budget {
        self.react().map(|react| react.budget).unwrap_or_default()
    }

    /// The model's last words, once the run has completed.
    pub fn answer(&self) -> Option<&Reply> {
        self.reply.as_ref().filter(|_| self.phase == Phase::Completed)
    }
}
