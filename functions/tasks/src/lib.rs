//! The tracker. A workspace's tasks are one log, so a task's number is its place in it.

mod create;
mod list;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, RoomId, TaskId, WorkspaceId},
    input::Line,
    log::Log,
    operation::Operation,
    principal::Principal,
    records::workspace::{Handle, Member},
};

pub fn operations() -> Vec<Arc<Operation>> {
    [create::operation(), list::operation()].map(Arc::new).into()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TaskKind {
    #[default]
    Task,
    Epic,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TaskStatus {
    Backlog,
    #[default]
    Todo,
    InProgress,
    InReview,
    Done,
    Cancelled,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Task {
    title: String,
    body: Option<String>,
    kind: TaskKind,
    status: TaskStatus,
    assignee: Option<MemberId>,
    epic_id: Option<TaskId>,
    /// A task in a room is seen only by that room's members.
    channel_id: Option<RoomId>,
    created_by: MemberId,
}

fn tracker(workspace: WorkspaceId) -> Log<Task> {
    Log::new(format!("tasks#{workspace}"))
}

/// The three ways to name a task.
#[derive(Serialize, JsonSchema)]
struct TaskName {
    id: TaskId,
    number: u64,
    /// `T-<number>`.
    r#ref: String,
}

impl TaskName {
    fn new(workspace: WorkspaceId, number: u64) -> Self {
        Self { id: TaskId::of(workspace, number), number, r#ref: format!("T-{number}") }
    }
}

/// A member's id, their handle, or `me`.
type Assignee = Line<60>;

async fn find_assignee(ctx: &Ctx, who: &Principal, assignee: Option<Assignee>) -> Result<Option<MemberId>> {
    let Some(name) = assignee.map(|name| Handle::fold(&name)) else { return Ok(None) };
    let found = match name.parse() {
        _ if name == "me" => Some(who.member.id),
        Ok(id) => Member::find(&ctx.store, who.workspace.id, id).await?.map(|member| member.id),
        Err(_) => ctx
            .store
            .get(Handle::key(who.workspace.id, name.trim_start_matches('@')))
            .await?
            .map(|handle| handle.member),
    };
    found.map(Some).ok_or_else(|| Error::invalid_field("assignee", "must be `me`, or the id or @handle of a member"))
}
