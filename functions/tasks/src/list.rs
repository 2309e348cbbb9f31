//! Listing tasks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    ids::{MemberId, RoomId, TaskId},
    input::{Limit, Line, Whole},
    log::Cursor,
    operation::{Method, Operation, Route},
    principal::Caller,
    records::rooms::EnteredRoom,
    store::More,
    time::Time,
};

use crate::{Assignee, Task, TaskKind, TaskName, TaskStatus, find_assignee, tracker};

/// How many tasks a filtered request looks through before it answers with a cursor.
const EXAMINED_PER_REQUEST: usize = 1000;

pub fn operation() -> Operation {
    Operation::read(
        "list_tasks",
        "Tasks and epics, newest first. Follow `cursor` while `hasMore`, even past a short page.",
        list,
    )
    .route(Route::workspace(Method::Get, "/api/v1/tasks"))
    .mcp_tool_for_agents_too()
    .agent_tool()
    .not_for_guests()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Filter {
    status: Option<TaskStatus>,
    kind: Option<TaskKind>,
    /// A member's id, their @handle, or `me`.
    assignee: Option<Assignee>,
    epic_id: Option<TaskId>,
    channel_id: Option<RoomId>,
    /// Words that must all be in the title or the body.
    q: Option<Line<200>>,
    #[serde(default)]
    limit: Limit<100, 200>,
    cursor: Option<Whole>,
}

impl Filter {
    fn is_set(&self) -> bool {
        let Self { status, kind, assignee, epic_id, channel_id, q, .. } = self;
        status.is_some()
            || kind.is_some()
            || assignee.is_some()
            || epic_id.is_some()
            || channel_id.is_some()
            || q.is_some()
    }

    fn passes(&self, task: &Task, assignee: Option<MemberId>) -> bool {
        let has_words = |words: &str| {
            let text = format!("{} {}", task.title, task.body.as_deref().unwrap_or_default()).to_lowercase();
            words.to_lowercase().split_whitespace().all(|word| text.contains(word))
        };
        self.status.is_none_or(|status| status == task.status)
            && self.kind.is_none_or(|kind| kind == task.kind)
            && assignee.is_none_or(|member| Some(member) == task.assignee)
            && self.epic_id.is_none_or(|epic| Some(epic) == task.epic_id)
            && self.channel_id.is_none_or(|room| Some(room) == task.channel_id)
            && self.q.as_deref().is_none_or(has_words)
    }
}

#[derive(Serialize, JsonSchema)]
struct TaskView {
    #[serde(flatten)]
    name: TaskName,
    #[serde(flatten)]
    task: Task,
    created_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Tasks {
    tasks: Vec<TaskView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, filter: Filter) -> Result<Tasks> {
    let (workspace, limit) = (who.workspace.id, filter.limit.get());
    let assignee = find_assignee(&ctx, &who, filter.assignee.clone()).await?;
    let (before, examined) =
        (filter.cursor.map(|number| Cursor::Seq(number.0)), if filter.is_set() { EXAMINED_PER_REQUEST } else { limit });
    let page = tracker(workspace).window(&ctx.store, None, before, examined).await?;
    let mut next = page.rows.first().map(|oldest| oldest.seq);
    let newest_first = page.rows.into_iter().rev().map(|row| row.data);
    let entries: Vec<_> = newest_first.filter(|entry| filter.passes(&entry.value, assignee)).collect();

    let rooms = entries.iter().filter_map(|entry| entry.value.channel_id);
    let evidence: Vec<_> = rooms.flat_map(|room| EnteredRoom::evidence(workspace, who.member.id, room)).collect();
    let evidence = who.read(&ctx, evidence).await?;
    let mut tasks = Vec::new();
    for entry in entries {
        if tasks.len() == limit {
            next = Some(entry.seq + 1);
            break;
        }
        let entered = entry.value.channel_id.map(|room| EnteredRoom::check(&evidence, workspace, &who.member, room));
        if entered.transpose()?.map_or(who.member.confined_to.is_none(), |room| room.is_some()) {
            tasks.push(TaskView { name: TaskName::new(workspace, entry.seq), task: entry.value, created_at: entry.at });
        }
    }
    Ok(Tasks { tasks, more: next.filter(|number| *number > 1).map(|number| number.to_string()).into() })
}
