//! What a message can carry beside its text. A card's text says the same, for clients that draw none.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    Commit, Result,
    ids::{MemberId, MessageId, RunId, WorkspaceId},
    log::Entry,
    records::runs::{ReviewStatus, RunStatus},
    store::{Row, Store},
    time::Time,
};

use super::{Message, MessageKind, Report};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Card {
    Report(Report),
    Progress(ProgressCard),
    Approval(ApprovalCard),
    Plan(RunGraph),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ProgressCard {
    pub status: RunStatus,
}

/// All that deciding its human task needs.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalCard {
    pub task_id: String,
    pub subject_hash: String,
    pub revision: u32,
    pub tool_id: Option<String>,
    /// Null where it is too long for a card. The human task has it.
    pub input: Value,
    pub needs_admin: bool,
    pub status: ReviewStatus,
    pub requested_by: MemberId,
    pub decided_by: Option<MemberId>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunGraph {
    pub manager: RunNode,
    pub specialists: Vec<RunNode>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunNode {
    pub run_id: RunId,
    pub agent_id: MemberId,
    pub status: RunStatus,
    pub started_at: Time,
    pub ended_at: Option<Time>,
}

impl Card {
    pub(super) fn kind(&self) -> MessageKind {
        match self {
            Card::Report(_) => MessageKind::Report,
            Card::Progress(_) => MessageKind::Progress,
            Card::Approval(_) => MessageKind::Approval,
            Card::Plan(_) => MessageKind::Plan,
        }
    }

    pub async fn load(store: &Store, workspace: WorkspaceId, id: MessageId) -> Result<Option<Row<Entry<Message>>>> {
        store.get(Message::key(workspace, id.place())).await
    }

    /// The commit that puts this in place of a card, and its text too if there is one. It is not marked as edited.
    pub fn over(
        self,
        workspace: WorkspaceId,
        id: MessageId,
        entry: &Row<Entry<Message>>,
        text: Option<String>,
    ) -> Commit {
        let body = text.unwrap_or_else(|| entry.value.body.clone());
        Message { body, card: Some(self.into()), ..entry.value.clone() }.replacing(workspace, id, entry)
    }

    pub async fn replace(self, store: &Store, workspace: WorkspaceId, id: MessageId, text: String) -> Result<Commit> {
        Ok(Self::load(store, workspace, id)
            .await?
            .map(|entry| self.over(workspace, id, &entry, Some(text)))
            .unwrap_or_default())
    }
}
