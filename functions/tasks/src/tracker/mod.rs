//! Tasks and epics. A workspace's tasks are one log, so a task's number is its place in it.
//!
//! Each task also has a small card in one list for each way to filter it, kept in the order of the tracker.

pub mod deletion;
mod list;
mod order;
mod write;

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, RoomId, TaskId, WorkspaceId},
    input::Line,
    log::{Entry, Log},
    operation::Operation,
    principal::Principal,
    records::workspace::Member,
    schema,
    search::{Corpus, Note},
    store::{Key, Partition, Row, Store, Write, to_json},
    time::Time,
};

use order::Rank;

const PATH: &str = "/api/v1/tasks";
const TASK_PATH: &str = "/api/v1/tasks/{task_id}";

pub fn operations() -> Vec<Operation> {
    let groups = [deletion::operations(), list::operations(), order::operations(), write::operations()];
    groups.into_iter().flatten().collect()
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
    #[serde(alias = "canceled")]
    Cancelled,
}

/// What tasks are filtered by.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
struct Traits {
    kind: TaskKind,
    status: TaskStatus,
    assignee: Option<MemberId>,
    epic_id: Option<TaskId>,
    /// A task in a room is seen only by that room's members.
    channel_id: Option<RoomId>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Task {
    title: String,
    body: Option<String>,
    traits: Traits,
    rank: Rank,
    created_by: MemberId,
    updated_at: Time,
}

#[derive(Serialize, Deserialize)]
struct Card {
    number: u64,
    traits: Traits,
    rank: Rank,
    /// Of the task's text, so that a page can be sized before it is loaded.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Facet {
    Epic(TaskId),
    Assignee(MemberId),
    Room(RoomId),
    Kind(TaskKind),
    Status(TaskStatus),
    All,
}

impl Facet {
    fn cards(self, workspace: WorkspaceId) -> Partition<Card> {
        Partition::new(format!("task-cards#{workspace}#{}", to_json(&self).replace(['{', '}', '"'], "")))
    }
}

impl Traits {
    fn facets(self) -> impl Iterator<Item = Facet> {
        let optional =
            [self.epic_id.map(Facet::Epic), self.assignee.map(Facet::Assignee), self.channel_id.map(Facet::Room)];
        optional.into_iter().flatten().chain([Facet::Kind(self.kind), Facet::Status(self.status), Facet::All])
    }
}

impl Task {
    fn text(&self) -> String {
        format!("{}\n{}", self.title, self.body.as_deref().unwrap_or_default())
    }

    fn card_keys(&self, workspace: WorkspaceId) -> Vec<Key<Card>> {
        self.traits.facets().map(|facet| facet.cards(workspace).key(&self.rank)).collect()
    }
}

/// A deleted task leaves an empty entry, so that its number is never given out again.
fn tracker(workspace: WorkspaceId) -> Log<Option<Task>> {
    Log::new(format!("tasks#{workspace}"))
}

/// A task that exists, as it was read.
struct Filed {
    row: Row<Entry<Option<Task>>>,
    task: Task,
}

impl Filed {
    /// Those of these numbers that have a task, in their order. It checks no access.
    async fn each(store: &Store, workspace: WorkspaceId, numbers: Vec<u64>) -> Result<Vec<Filed>> {
        let keys = Vec::from_iter(numbers.into_iter().map(|number| tracker(workspace).key(number)));
        let rows = store.get_rows(keys).await?.into_iter().flatten();
        Ok(rows.filter_map(|mut row| Some(Filed { task: row.data.value.take()?, row })).collect())
    }

    async fn visible(ctx: &Ctx, who: &Principal, name: TaskRef, what: &str) -> Result<Filed> {
        let numbers = Vec::from_iter(name.number_in(who.workspace.id));
        match Self::each(&ctx.store, who.workspace.id, numbers).await?.pop() {
            Some(filed) if can_see(ctx, who, filed.task.traits.channel_id).await? => Ok(filed),
            _ => Err(Error::not_found(what)),
        }
    }

    /// The commit that changes the task, or with none deletes it.
    async fn revise(&self, store: &Store, workspace: WorkspaceId, task: Option<Task>) -> Result<Commit> {
        let entry = Entry { seq: self.row.seq, at: self.row.at, value: task };
        let mut commit = relist(store, workspace, Some(&self.task), &entry).await?;
        commit.write(Write::replace(&self.row, &entry));
        Ok(commit)
    }
}

/// The commit that brings the cards and the search index into line with a task's new entry.
async fn relist(
    store: &Store,
    workspace: WorkspaceId,
    old: Option<&Task>,
    entry: &Entry<Option<Task>>,
) -> Result<Commit> {
    let (id, index) = (TaskId::of(workspace, entry.seq).0, Corpus::Tasks.of(workspace));
    let (had, mut commit) = (old.map(|old| old.card_keys(workspace)).unwrap_or_default(), Commit::default());
    let Some(task) = &entry.value else {
        commit.write_all(had.into_iter().map(Write::discard));
        index.note(&mut commit, &Note::of_deleted(id, entry.head()));
        return Ok(commit);
    };
    let (text, room) = (task.text(), task.traits.channel_id);
    let card = Card { number: entry.seq, traits: task.traits, rank: task.rank.clone(), bytes: to_json(&text).len() };
    commit.write_all(Write::relist(had, task.card_keys(workspace), &card));
    if old.is_none_or(|old| old.text() != text || old.traits.channel_id != room) {
        let author = Member::byline_of(store, workspace, task.created_by).await?;
        index.note(&mut commit, &Note::new(id, entry.head(), &text, room, author));
    }
    Ok(commit)
}

async fn can_see(ctx: &Ctx, who: &Principal, room: Option<RoomId>) -> Result<bool> {
    match room {
        Some(room) => Ok(who.enter(ctx, room).await?.is_some()),
        None => Ok(!who.is_shut_in()),
    }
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

/// Any of them, as a caller sends it.
#[derive(Clone, Copy)]
enum TaskRef {
    Id(TaskId),
    Number(u64),
}
schema!(for TaskRef: {"type": "string", "description": "A task's id, or `T-<number>`."});

impl TaskRef {
    fn number_in(self, workspace: WorkspaceId) -> Option<u64> {
        match self {
            TaskRef::Id(id) => id.number_in(workspace),
            TaskRef::Number(number) => Some(number),
        }
    }
}

impl FromStr for TaskRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().trim_start_matches(['T', 't']).trim_start_matches('-');
        let name = text.parse().map(TaskRef::Id).or_else(|_| digits.parse().map(TaskRef::Number));
        name.map_err(|_| "must be a task's id, or its number, such as T-12")
    }
}

impl<'de> Deserialize<'de> for TaskRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer)?.to_string().trim_matches('"').parse().map_err(de::Error::custom)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ATask {
    task_id: TaskRef,
}

/// A member's id, their handle, or `me`.
type Assignee = Line<60>;

async fn find_assignee(ctx: &Ctx, who: &Principal, name: &Assignee) -> Result<Member> {
    let unknown = || Error::invalid_field("assignee", "must be `me`, or the id or @handle of a member");
    who.find_member(ctx, name).await?.ok_or_else(unknown)
}
