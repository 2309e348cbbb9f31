//! Reading tasks: one, a filtered list, or a search.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, RoomId, TaskId, Uuid, WorkspaceId},
    input::{Choice, Limit, Line},
    operation::{Method, Operation, Route},
    principal::{Caller, Principal},
    search::{Corpus, Hit, Loaded, Query, QueryText},
    store::{More, PAGE_BYTES, Range},
    time::Time,
};

use super::{
    ATask, Assignee, Facet, Filed, PATH, Rank, TASK_PATH, TaskKind, TaskName, TaskRef, TaskStatus, Traits,
    find_assignee,
};

/// After this many cards, a request with several filters answers with a cursor.
const EXAMINED_PER_REQUEST: usize = 20_000;

pub fn operations() -> Vec<Operation> {
    let common = |operation: Operation| operation.for_all_clients().agent_tool().not_for_guests();
    vec![
        common(Operation::read(
            "list_tasks",
            "Tasks and epics in the tracker's order, or with `q` newest first.",
            list,
        ))
        .route(Route::workspace(Method::Get, PATH)),
        common(Operation::read("get_task", "One task or epic with its body, by its id or as `T-<n>`.", get))
            .route(Route::workspace(Method::Get, TASK_PATH)),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Task")]
struct TaskView {
    #[serde(flatten)]
    name: TaskName,
    title: String,
    body: Option<String>,
    #[serde(flatten)]
    traits: Traits,
    created_by: MemberId,
    created_at: Time,
    updated_at: Time,
    /// In a search, plain text from around the first match.
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
}

fn view(workspace: WorkspaceId, Filed { row, task }: Filed, snippet: Option<String>) -> TaskView {
    TaskView {
        name: TaskName::new(workspace, row.seq),
        title: task.title,
        body: task.body,
        traits: task.traits,
        created_by: task.created_by,
        created_at: row.at,
        updated_at: task.updated_at,
        snippet,
    }
}

async fn get(ctx: Ctx, who: Caller, input: ATask) -> Result<TaskView> {
    Ok(view(who.workspace.id, Filed::visible(&ctx, &who, input.task_id, "Task").await?, None))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Filter {
    status: Option<Choice<TaskStatus>>,
    kind: Option<Choice<TaskKind>>,
    /// A member's id, their @handle, or `me`.
    assignee: Option<Assignee>,
    epic_id: Option<TaskRef>,
    channel_id: Option<RoomId>,
    /// Words, "phrases in quotes", `in:room` and `from:handle`.
    q: Option<QueryText>,
    #[serde(default)]
    limit: Limit<100, 200>,
    cursor: Option<Line<1000>>,
}

impl Filter {
    /// The one that is likely to hold the fewest tasks comes first.
    async fn facets(&self, ctx: &Ctx, who: &Principal) -> Result<Vec<Facet>> {
        let assignee = match &self.assignee {
            // An id is taken as it is, so that the tasks of someone who has left can be found.
            Some(name) => Some(if let Ok(id) = name.parse() { id } else { find_assignee(ctx, who, name).await?.id }),
            None => None,
        };
        let epic = self.epic_id.map(|epic| match epic {
            TaskRef::Id(id) => id,
            TaskRef::Number(number) => TaskId::of(who.workspace.id, number),
        });
        let kind = |wanted| self.kind.filter(|kind| kind.0 == wanted).map(|kind| Facet::Kind(kind.0));
        let facets = [
            epic.map(Facet::Epic),
            kind(TaskKind::Epic),
            assignee.map(Facet::Assignee),
            self.channel_id.or(who.member.mandate.room.filter(|_| who.is_shut_in())).map(Facet::Room),
            self.status.map(|status| Facet::Status(status.0)),
            kind(TaskKind::Task),
            Some(Facet::All),
        ];
        Ok(facets.into_iter().flatten().collect())
    }
}

/// Keeps what passes the filters and may be seen by the caller.
async fn sift<T>(
    ctx: &Ctx,
    who: &Principal,
    facets: &[Facet],
    mut all: Vec<T>,
    traits: fn(&T) -> Traits,
) -> Result<Vec<T>> {
    all.retain(|one| facets.iter().all(|wanted| traits(one).facets().any(|facet| facet == *wanted)));
    let rooms = who.enter_each(ctx, all.iter().filter_map(|one| traits(one).channel_id).collect()).await?;
    all.retain(|one| traits(one).channel_id.map_or(!who.is_shut_in(), |room| rooms.contains_key(&room)));
    Ok(all)
}

#[derive(Serialize, JsonSchema)]
struct Tasks {
    tasks: Vec<TaskView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, filter: Filter) -> Result<Tasks> {
    let (facets, limit) = (filter.facets(&ctx, &who).await?, filter.limit.get());
    match &filter.q {
        Some(typed) if let Some(Ok(number)) = typed.trim().to_uppercase().strip_prefix("T-").map(str::parse) => {
            let named = Filed::each(&ctx.store, who.workspace.id, vec![number]).await?;
            Ok(Tasks { tasks: views(&ctx, &who, &facets, named).await?, more: None.into() })
        }
        Some(typed) => search(&ctx, &who, &facets, typed, filter.cursor.as_deref(), limit).await,
        None => in_order(&ctx, &who, &facets, filter.cursor.map(Into::into), limit).await,
    }
}

async fn in_order(
    ctx: &Ctx,
    who: &Principal,
    facets: &[Facet],
    mut beyond: Option<String>,
    limit: usize,
) -> Result<Tasks> {
    let (workspace, cards) = (who.workspace.id, facets[0].cards(who.workspace.id));
    let (mut numbers, mut bytes, mut examined, mut size, mut reached) = (Vec::new(), 0, 0, limit + 1, None);
    let cursor = 'reading: loop {
        let (page, more) = ctx.store.query(&cards, Range { beyond, descending: true, limit: size }).await?.split();
        examined += page.len();
        for card in sift(ctx, who, facets, page, |card| card.traits).await? {
            if numbers.len() == limit || bytes >= PAGE_BYTES {
                break 'reading reached.map(|rank: Rank| rank.to_string());
            }
            numbers.push(card.number);
            (bytes, reached) = (bytes + card.bytes, Some(card.rank));
        }
        if more.cursor.is_none() || examined >= EXAMINED_PER_REQUEST {
            break more.cursor;
        }
        // A little more than should fill the page, at the rate so far.
        let likely = (limit + 2 - numbers.len()) * examined / (numbers.len() + 1);
        (beyond, size) = (more.cursor, (likely + likely / 4 + 8).min(examined * 4));
    };
    // Sifted again, since a task may have changed since its card was read.
    let found = Filed::each(&ctx.store, workspace, numbers).await?;
    Ok(Tasks { tasks: views(ctx, who, facets, found).await?, more: cursor.into() })
}

async fn views(ctx: &Ctx, who: &Principal, facets: &[Facet], found: Vec<Filed>) -> Result<Vec<TaskView>> {
    let shown = sift(ctx, who, facets, found, |filed| filed.task.traits).await?;
    Ok(shown.into_iter().map(|filed| view(who.workspace.id, filed, None)).collect())
}

async fn search(
    ctx: &Ctx,
    who: &Principal,
    facets: &[Facet],
    typed: &QueryText,
    cursor: Option<&str>,
    limit: usize,
) -> Result<Tasks> {
    let (workspace, query) = (who.workspace.id, &Query::parse(ctx, who, typed).await?);
    let cursor = cursor.map(str::parse).transpose().map_err(|problem: &str| Error::invalid_field("cursor", problem))?;
    let load = |ids: Vec<Uuid>| async move {
        let numbers = ids.into_iter().filter_map(|id| TaskId(id).number_in(workspace)).collect();
        let mut found = Filed::each(&ctx.store, workspace, numbers).await?;
        found.retain(|filed| query.passes_filters(filed.task.traits.channel_id, filed.task.created_by));
        let loaded =
            |filed: Filed| Loaded { id: TaskId::of(workspace, filed.row.seq).0, text: filed.task.text(), thing: filed };
        Ok(sift(ctx, who, facets, found, |filed| filed.task.traits).await?.into_iter().map(loaded).collect())
    };
    let (hits, more) = Corpus::Tasks.of(workspace).search(ctx, query, (cursor, limit), load).await?;
    Ok(Tasks {
        tasks: hits.into_iter().map(|Hit { thing, snippet }| view(workspace, thing, Some(snippet))).collect(),
        more,
    })
}
