//! What a run was asked to do. It is stored as the run's first fact, and never changes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    ids::{MemberId, MessageId, RoomId, RunId},
    input::Line,
    models::ModelName,
    principal::Proof,
    records::{budgets::Account, handovers::Summons},
    secrets::Fingerprint,
    time::Time,
};

use crate::{
    external::External,
    fsm::Process,
    hosted::{Answer, Brief},
    model::{Cache, ToolCall, Turn},
    reasoning::Reasoning,
    sessions::Session,
    workflows::Flow,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    /// The person on whose behalf it runs.
    pub user: MemberId,
    pub session: Session,
    /// Its place in the session's command log, if it takes its turn there.
    pub command: Option<u64>,
    /// Tells a repeat of the request from another one under the same key.
    pub request: Option<Fingerprint>,
    /// With none, a run that needs one fails and says how to configure it.
    pub model: Option<ModelName>,
    /// The credential that started the run. Its tools have that one's rights, and end with it.
    pub proof: Option<Proof>,
    /// The room whose readers alone may see the run.
    pub room: Option<RoomId>,
    /// Whether it is part of a chat, whose words are its user's alone.
    pub is_private: bool,
    pub tools: Vec<String>,
    pub writes_need_approval: bool,
    pub skills: Vec<SkillUse>,
    pub reasoning: Option<Reasoning>,
    pub budget: Budget,
    pub deadline: Option<Time>,
    pub labels: Labels,
    pub fork: Option<Fork>,
    /// The agent whose budget it is charged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<MemberId>,
    /// Its progress card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<MessageId>,
    /// For a specialist, what its manager has asked of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brief: Option<Brief>,
    pub task: Task,
}

impl Spec {
    pub fn new(user: MemberId, session: Session, task: Task) -> Self {
        Self {
            user,
            session,
            command: None,
            request: None,
            model: None,
            proof: None,
            room: None,
            is_private: matches!(task, Task::Chat(_)),
            tools: Vec::new(),
            writes_need_approval: false,
            skills: Vec::new(),
            reasoning: None,
            budget: Budget::default(),
            deadline: None,
            labels: Labels::default(),
            fork: None,
            agent: None,
            card: None,
            brief: None,
            task,
        }
    }

    /// Whether it waits for its session's earlier runs.
    pub fn takes_turns(&self) -> bool {
        self.fork.is_none()
            && self.brief.is_none()
            && !matches!(self.task, Task::Tool(_) | Task::Workflow(_) | Task::External(_))
    }

    /// The message that it answers, if it is an agent's.
    pub fn summons(&self) -> Option<&Summons> {
        match &self.task {
            Task::Answer(Answer { summons, .. }) | Task::External(External { summons, .. }) => Some(summons),
            _ => None,
        }
    }

    pub fn accounts(&self) -> Vec<Account> {
        [Some(Account::Workspace), self.room.map(Account::Room), self.agent.map(Account::Agent)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn chat(&self) -> Option<&Chat> {
        if let Task::Chat(chat) = &self.task { Some(chat) } else { None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Go on from these turns, reasoning and using tools until there is an answer.
    React(Vec<Turn>),
    /// One turn of a chat session.
    Chat(Chat),
    /// A hosted agent's answer in a room.
    Answer(Answer),
    /// An external agent's, which reports what it does.
    External(External),
    Tool(ToolCall),
    Workflow(Flow),
    /// A custom FSM, which its owner moves.
    Process(Process),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Chat {
    pub message: String,
    pub instructions: Option<String>,
    pub cache: Option<Cache>,
    pub is_streamed: bool,
}

/// What the request said of the run. Guards read `input` and `metadata`, skills' triggers read `metadata.intent`, and
/// `agent` selects prompts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Labels {
    pub input: Option<Value>,
    pub metadata: Option<Value>,
    pub agent: Option<String>,
    pub workflow: Option<Reference>,
    pub pack: Option<Reference>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    pub id: Line<200>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Line<50>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Line<200>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SkillUse {
    pub skill_id: String,
    pub version: String,
    pub content_hash: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fork {
    pub parent: RunId,
    /// The last of the parent's events that it has too.
    pub sequence: u64,
    /// The writes that the parent made after that, with their outputs.
    pub effects: Vec<(ToolCall, String)>,
    /// Whether it may write without asking.
    pub repeats_effects: bool,
    pub system_prompt: Option<String>,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Budget {
    pub iterations: u64,
    pub model_calls: u64,
    pub tool_calls: u64,
    pub total_tokens: u64,
}

impl Budget {
    pub const CEILING: Budget = Budget { iterations: 64, model_calls: 64, tool_calls: 64, total_tokens: 1_000_000 };
}

impl Default for Budget {
    fn default() -> Self {
        Budget { iterations: 16, model_calls: 16, tool_calls: 16, ..Self::CEILING }
    }
}

impl Chat {
    pub(crate) fn turns(&self, earlier: Vec<Turn>) -> Vec<Turn> {
        let system = self.instructions.clone().map(Turn::System);
        system.into_iter().chain(earlier).chain([Turn::User(self.message.clone())]).collect()
    }
}
