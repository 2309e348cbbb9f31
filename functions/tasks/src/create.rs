//! Filing a task.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{RoomId, TaskId},
    input::{Line, Text},
    operation::{Change, Method, Operation, Route},
    principal::{Caller, Principal},
};

use crate::{Assignee, Task, TaskKind, TaskName, TaskStatus, find_assignee, tracker};

const MAX_BODY: usize = 40_000;

pub fn operation() -> Operation {
    Operation::write("create_task", "File a task or an epic.", create)
        .route(Route::workspace(Method::Post, "/api/v1/tasks").status(201))
        .mcp_tool_for_agents_too()
        .agent_tool()
        .trace("task", &["id", "ref"])
        .not_for_guests()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Create {
    title: Line<300>,
    /// Markdown.
    #[schemars(length(max = MAX_BODY))]
    body: Option<String>,
    kind: Option<TaskKind>,
    /// `todo` unless it says otherwise.
    status: Option<TaskStatus>,
    /// A member's id, their @handle, or `me`.
    assignee: Option<Assignee>,
    epic_id: Option<TaskId>,
    /// Only this room's members will see the task.
    channel_id: Option<RoomId>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<TaskName>> {
    let (workspace, kind) = (who.workspace.id, input.kind.unwrap_or_default());
    let body = input.body.filter(|body| !body.trim().is_empty()).map(Text::<MAX_BODY>::try_from).transpose();
    let body = body.map_err(|problem| Error::invalid_field("body", problem))?.map(Into::into);
    let channel_id = input.channel_id.or(who.member.confined_to);
    if !can_see(&ctx, &who, channel_id).await? {
        return Err(Error::not_found("Channel"));
    }
    if let Some(epic) = input.epic_id {
        check_epic(&ctx, &who, epic, kind).await?;
    }
    let task = Task {
        title: input.title.into(),
        body,
        kind,
        status: input.status.unwrap_or_default(),
        assignee: find_assignee(&ctx, &who, input.assignee).await?,
        epic_id: input.epic_id,
        channel_id,
        created_by: who.member.id,
    };
    let tracker = tracker(workspace);
    let (entry, write) = tracker.append_at(tracker.head(&ctx.store).await?, ctx.now(), task);
    Ok(Change { output: TaskName::new(workspace, entry.seq), commit: Commit::of([write]) })
}

async fn can_see(ctx: &Ctx, who: &Principal, room: Option<RoomId>) -> Result<bool> {
    match room {
        Some(room) => Ok(who.enter(ctx, room).await?.is_some()),
        None => Ok(who.member.confined_to.is_none()),
    }
}

async fn check_epic(ctx: &Ctx, who: &Principal, id: TaskId, child: TaskKind) -> Result<()> {
    let missing = || Error::not_found("Epic");
    let number = id.number_in(who.workspace.id).ok_or_else(missing)?;
    let epic = ctx.store.get(tracker(who.workspace.id).key(number)).await?.ok_or_else(missing)?.data.value;
    if !can_see(ctx, who, epic.channel_id).await? {
        return Err(missing());
    }
    match (epic.kind, child) {
        (TaskKind::Epic, TaskKind::Task) => Ok(()),
        (TaskKind::Task, _) => Err(Error::invalid_field("epicId", "names a task, not an epic")),
        (_, TaskKind::Epic) => Err(Error::invalid_field("epicId", "an epic cannot be part of another")),
    }
}
