//! Each member's inbox: a log of references to the messages that were addressed to them.

pub mod assignments;
pub mod chains;
pub mod mentions;
pub mod notify;
mod poll;
pub mod reminders;
mod unread;
mod wake;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    ids::{MemberId, MessageId, WorkspaceId},
    log::Log,
    operation::Operation,
};

pub fn operations() -> Vec<Operation> {
    [poll::operations(), unread::operations(), wake::operations()].into_iter().flatten().collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Mention,
    Broadcast,
    Dm,
    Assignment,
    Approval,
    Automation,
}

#[derive(Serialize, Deserialize)]
struct Notification {
    message: MessageId,
    reason: Reason,
}

fn inbox(workspace: WorkspaceId, member: MemberId) -> Log<Notification> {
    Log::new(format!("inbox#{workspace}#{member}")).with_distinct_times()
}
