//! Filing a task, and changing one.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, RoomId, TaskId},
    input::{Choice, Line, Patch, Text},
    log::Log,
    operation::{Change, Method, Operation, Route},
    principal::{Caller, Principal},
    records::{
        handovers::Assignment,
        rooms::{EnteredRoom, Visibility},
        workspace::{Member, Role},
    },
    store::Range,
};

use super::{
    Assignee, Facet, Filed, PATH, TASK_PATH, Task, TaskKind, TaskName, TaskRef, TaskStatus, Traits, find_assignee,
    order, relist, tracker,
};

pub fn operations() -> Vec<Operation> {
    let common =
        |operation: Operation| operation.for_all_clients().agent_tool().trace("task", &["id", "ref"]).not_for_guests();
    vec![
        common(Operation::write("create_task", "File a task or an epic. Its assignee is told.", create).additive())
            .route(Route::workspace(Method::Post, PATH).status(201)),
        common(Operation::write(
            "update_task",
            "Change a task. What is left out stays, and null or an empty string clears a field.",
            update,
        ))
        .route(Route::workspace(Method::Patch, TASK_PATH)),
    ]
}

type Title = Line<300>;
type Body = Text<40_000>;

/// The fields that filing and changing share.
struct Fields {
    body: Patch<Body>,
    kind: Option<Choice<TaskKind>>,
    status: Option<Choice<TaskStatus>>,
    assignee: Patch<Assignee>,
    epic_id: Patch<TaskRef>,
    channel_id: Patch<RoomId>,
}

impl Fields {
    /// Checks and applies them. Gives the writes and the job that they call for beside the task's own.
    async fn apply(self, ctx: &Ctx, who: &Principal, number: u64, task: &mut Task) -> Result<Commit> {
        let (workspace, before, mut commit) = (who.workspace.id, task.traits, Commit::default());
        let (id, traits) = (TaskId::of(workspace, number), &mut task.traits);
        self.body.apply(&mut task.body);
        self.channel_id.apply(&mut traits.channel_id);
        traits.kind = self.kind.map_or(traits.kind, |choice| choice.0);
        traits.status = self.status.map_or(traits.status, |choice| choice.0);
        if traits.channel_id != before.channel_id {
            check_move(ctx, who, task.created_by, traits.channel_id).await?;
        }

        match self.epic_id {
            Patch::Keep => {}
            Patch::Clear => traits.epic_id = None,
            Patch::Set(name) => {
                let epic = Filed::visible(ctx, who, name, "Epic").await?;
                if epic.task.traits.kind != TaskKind::Epic || epic.row.seq == number {
                    return Err(Error::invalid_field("epicId", "must name an epic, and not this task itself"));
                }
                traits.epic_id = Some(TaskId::of(workspace, epic.row.seq));
                // Written as it is, so that it cannot be deleted in between.
                commit.write(Log::revise(&epic.row, Some(epic.task)));
            }
        }
        if traits.kind == TaskKind::Epic && traits.epic_id.is_some() {
            return Err(Error::invalid_field("epicId", "an epic cannot be part of another"));
        }
        if (before.kind, traits.kind) == (TaskKind::Epic, TaskKind::Task)
            && !ctx.store.query(&Facet::Epic(id).cards(workspace), Range::first(1)).await?.rows.is_empty()
        {
            return Err(Error::conflict("This epic still has tasks; take them out of it first"));
        }

        let assignee = match (self.assignee, traits.assignee) {
            (Patch::Set(name), _) => Some(find_assignee(ctx, who, &name).await?),
            (Patch::Keep, Some(id)) if traits.channel_id != before.channel_id => {
                Member::find(&ctx.store, workspace, id).await?
            }
            (Patch::Keep, _) => return Ok(commit),
            (Patch::Clear, _) => None,
        };
        traits.assignee = assignee.as_ref().map(|member| member.id);
        if let Some(assignee) = assignee {
            check_could_see(ctx, who, &assignee, traits.channel_id).await?;
            if before.assignee != Some(assignee.id) && assignee.id != who.member.id {
                let (title, room, assigner) = (task.title.clone(), traits.channel_id, who.member.id);
                commit.queue(
                    ctx,
                    workspace,
                    &Assignment {
                        task: id,
                        number,
                        title,
                        room,
                        assigner,
                        assignee: assignee.id,
                        mandate: who.member.mandate,
                    },
                );
            }
        }
        Ok(commit)
    }
}

async fn check_move(ctx: &Ctx, who: &Principal, creator: MemberId, to: Option<RoomId>) -> Result<()> {
    let Some(room) = to else { return who.check_not_shut_in() };
    let room = who.require_room(ctx, room).await?;
    // To everyone else, that is the same as deleting it.
    match room.visibility == Visibility::Public || creator == who.member.id || who.acts_as_admin() {
        true => Ok(()),
        false => Err(Error::forbidden("Moving a task into a private room needs the one who filed it, or an admin")),
    }
}

async fn check_could_see(ctx: &Ctx, who: &Principal, assignee: &Member, room: Option<RoomId>) -> Result<()> {
    let is_in_room = match room {
        Some(room) => EnteredRoom::load(&ctx.store, who.workspace.id, assignee, room).await?.is_some(),
        None => !assignee.is_archived,
    };
    match is_in_room && assignee.role > Role::Guest {
        true => Ok(()),
        false => {
            Err(Error::invalid_field("assignee", "could not see this task: a guest, archived, or not in its room"))
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    title: Title,
    /// Markdown.
    #[serde(default)]
    body: Patch<Body>,
    kind: Option<Choice<TaskKind>>,
    /// `todo` unless it says otherwise.
    status: Option<Choice<TaskStatus>>,
    /// A member's id, their @handle, or `me`.
    #[serde(default)]
    assignee: Patch<Assignee>,
    #[serde(default)]
    epic_id: Patch<TaskRef>,
    /// Only this room's members will see the task.
    channel_id: Option<RoomId>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<TaskName>> {
    let Create { title, body, kind, status, assignee, epic_id, channel_id } = input;
    let (workspace, tracker, now) = (who.workspace.id, tracker(who.workspace.id), ctx.now());
    let (head, rank) = futures::try_join!(tracker.head(&ctx.store), order::top(&ctx.store, workspace))?;
    let mut task = Task {
        title: title.into(),
        body: None,
        traits: Traits::default(),
        rank,
        created_by: who.member.id,
        updated_at: now,
    };
    let channel_id = channel_id.or(who.member.mandate.room).map_or(Patch::Keep, Patch::Set);
    let mut commit =
        Fields { body, kind, status, assignee, epic_id, channel_id }.apply(&ctx, &who, head.seq + 1, &mut task).await?;
    let (entry, write) = tracker.append_at(head, now, Some(task));
    commit.write(write);
    commit.merge(relist(&ctx.store, workspace, None, &entry).await?);
    Ok(Change { output: TaskName::new(workspace, entry.seq), commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Update {
    task_id: TaskRef,
    #[serde(default)]
    title: Patch<Title>,
    #[serde(default)]
    body: Patch<Body>,
    kind: Option<Choice<TaskKind>>,
    status: Option<Choice<TaskStatus>>,
    /// A member's id, their @handle, or `me`.
    #[serde(default)]
    assignee: Patch<Assignee>,
    #[serde(default)]
    epic_id: Patch<TaskRef>,
    #[serde(default)]
    channel_id: Patch<RoomId>,
}

async fn update(ctx: Ctx, who: Caller, input: Update) -> Result<Change<TaskName>> {
    let Update { task_id, title, body, kind, status, assignee, epic_id, channel_id } = input;
    let (workspace, filed) = (who.workspace.id, Filed::visible(&ctx, &who, task_id, "Task").await?);
    let mut task = Task { updated_at: ctx.now().max(filed.task.updated_at), ..filed.task.clone() };
    match title {
        Patch::Keep => {}
        Patch::Clear => return Err(Error::invalid_field("title", "must not be empty")),
        Patch::Set(title) => task.title = title.into(),
    }
    let mut commit = Fields { body, kind, status, assignee, epic_id, channel_id }
        .apply(&ctx, &who, filed.row.seq, &mut task)
        .await?;
    commit.merge(filed.revise(&ctx.store, workspace, Some(task)).await?);
    Ok(Change { output: TaskName::new(workspace, filed.row.seq), commit })
}
