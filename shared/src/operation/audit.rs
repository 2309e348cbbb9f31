//! The append-only record of control-plane actions.
//!
//! It is ordered by time and is not a [`crate::log::Log`], which would make a workspace's writers take turns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Operation;
use crate::{
    ids::{ActionId, CredentialId, MemberId, WorkspaceId},
    principal::Principal,
    store::{Partition, Write},
    time::Time,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActionRecord {
    pub action_id: ActionId,
    pub command: String,
    pub actor_id: MemberId,
    pub credential_id: CredentialId,
    /// Only the fields that the operation's declaration allows.
    pub target: Map<String, Value>,
    pub created_at: Time,
}

impl ActionRecord {
    pub fn of(workspace: WorkspaceId) -> Partition<ActionRecord> {
        Partition::new(format!("actions#{workspace}"))
    }
}

pub(super) fn record(
    operation: &Operation,
    who: &Principal,
    action: ActionId,
    values: [&Value; 2],
    now: Time,
) -> Write {
    let field =
        |name: &&str| values.iter().find_map(|value| value.get(name)).map(|value| (name.to_string(), value.clone()));
    let record = ActionRecord {
        action_id: action,
        command: operation.name.into(),
        actor_id: who.member.id,
        credential_id: who.proof.credential,
        target: operation.audited.iter().filter_map(field).collect(),
        created_at: now,
    };
    Write::create(ActionRecord::of(who.workspace.id).key(format_args!("{now}#{action}")), &record)
}
