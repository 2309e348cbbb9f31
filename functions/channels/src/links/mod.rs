//! The repositories, branches and pull requests that a room is about.

mod github;
mod live;
mod repository;
mod webhook;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, LinkId, MemberId, RoomId, WorkspaceId},
    input::{Line, Whole},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    records::workspace::Role,
    schema,
    store::{Partition, Range, Store, Write},
    time::Time,
};

use crate::rooms::{self, ARoom, ROOM_IN_INPUT};
use live::Live;
pub use repository::{Linked, PullRequest, Repository};

const MAX_PER_ROOM: usize = 100;

pub(crate) fn operations() -> Vec<Operation> {
    let change = |operation: Operation| {
        operation.for_all_clients().not_for_guests().trace("link", &["channelId", "id"]).preload(ROOM_IN_INPUT)
    };
    let own = vec![
        Operation::read("get_links", "The repositories, branches and pull requests that are linked to a room.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/links"))
            .for_all_clients()
            .agent_tool()
            .preload(ROOM_IN_INPUT),
        change(Operation::write("link_pr", "Link a GitHub pull request to a room.", link_pr).additive()),
        change(Operation::write(
            "link_repo",
            "Link a GitHub repository, or one of its branches, to a room.",
            link_repo,
        ))
        .seldom_used(),
        change(Operation::write("remove_link", "Take a link off a room.", remove)).seldom_used(),
    ];
    own.into_iter().chain(github::operations()).chain([webhook::operation()]).collect()
}

/// `owner/name`, which is also taken from the repository's address.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Line<300>")]
pub struct Repo(pub(crate) String);
schema!(for Repo: {"type": "string", "description": "`owner/name`."});

impl TryFrom<Line<300>> for Repo {
    type Error = &'static str;

    fn try_from(text: Line<300>) -> Result<Self, Self::Error> {
        let name = text.trim_start_matches("https://github.com/").trim_end_matches('/').trim_end_matches(".git");
        let is_part = |part: &str| {
            !part.trim_matches('.').is_empty() && part.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
        };
        let is_name = name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name));
        is_name.then(|| Self(name.into())).ok_or("must be a repository's `owner/name`")
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Target {
    Repo,
    Branch { branch: String },
    Pr { pr_number: u64 },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    id: LinkId,
    repo_full_name: Repo,
    #[serde(flatten)]
    target: Target,
    linked_by: MemberId,
    created_at: Time,
    /// Null until GitHub is connected, and has been asked.
    #[serde(default)]
    live: Option<Live>,
}

/// Leads from a repository to the rooms that have a link into it.
fn rooms_of(workspace: WorkspaceId, repo: &Repo) -> Partition<(RoomId, LinkId)> {
    Partition::new(format!("repo-links#{workspace}#{}", repo.0.to_lowercase()))
}

pub(crate) async fn erase_all(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<()> {
    let all = store.all(&of(workspace, room)).await?;
    store
        .commit_each(
            all.iter().map(|link| Write::discard(rooms_of(workspace, &link.repo_full_name).key(link.id))).collect(),
        )
        .await?;
    store.clear(&of(workspace, room)).await
}

fn of(workspace: WorkspaceId, room: RoomId) -> Partition<Link> {
    Partition::new(format!("links#{workspace}#{room}"))
}

#[derive(Serialize, JsonSchema)]
struct Links {
    /// Repositories first, and then the newest.
    links: Vec<Link>,
}

async fn list(ctx: Ctx, who: Caller, input: ARoom) -> Result<Links> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let rows = ctx.store.query(&of(room.workspace, room.id), Range::ALL).await?.rows;
    let mut links = live::refreshed(&ctx, room.workspace, rows).await?;
    // It was fetched with the workspace's token, which may read more than a guest should.
    if who.member.role == Role::Guest || who.is_shut_in() {
        links.iter_mut().for_each(|link| link.live = None);
    }
    links.sort_by_key(|link| (!matches!(link.target, Target::Repo), std::cmp::Reverse(link.created_at)));
    Ok(Links { links })
}

/// Linking the same thing again changes nothing.
async fn add(ctx: &Ctx, who: &Caller, room: RoomId, repo: Repo, target: Target) -> Result<Change<Link>> {
    let room = rooms::enter_to_post(ctx, who, room).await?;
    let (id, links) = (LinkId(ids::derived(&(room.id, repo.0.to_lowercase(), &target))), of(room.workspace, room.id));
    let present = ctx.store.all(&links).await?;
    if let Some(link) = present.iter().find(|link| link.id == id) {
        return Ok(Change { output: link.clone(), commit: Commit::default() });
    }
    if present.len() >= MAX_PER_ROOM {
        return Err(Error::conflict(format!("A room has at most {MAX_PER_ROOM} links; remove one first")));
    }
    let link = Link { id, repo_full_name: repo, target, linked_by: who.member.id, created_at: ctx.now(), live: None };
    let listed = Write::overwrite(rooms_of(room.workspace, &link.repo_full_name).key(id), &(room.id, id));
    Ok(Change { commit: Commit::of([Write::create(links.key(id), &link), listed]), output: link })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LinkPr {
    channel_id: RoomId,
    repo_full_name: Repo,
    pr_number: Whole,
}

async fn link_pr(ctx: Ctx, who: Caller, input: LinkPr) -> Result<Change<Link>> {
    if !(1..=u64::from(u32::MAX)).contains(&input.pr_number.0) {
        return Err(Error::invalid_field("prNumber", "must be a pull request's number, from 1"));
    }
    add(&ctx, &who, input.channel_id, input.repo_full_name, Target::Pr { pr_number: input.pr_number.0 }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct LinkRepo {
    channel_id: RoomId,
    repo_full_name: Repo,
    branch: Option<Line<250>>,
}

async fn link_repo(ctx: Ctx, who: Caller, input: LinkRepo) -> Result<Change<Link>> {
    if input.branch.as_ref().is_some_and(|branch| branch.starts_with('.') || branch.contains([' ', '\\'])) {
        return Err(Error::invalid_field("branch", "is no name that git allows"));
    }
    let target = input.branch.map_or(Target::Repo, |branch| Target::Branch { branch: branch.into() });
    add(&ctx, &who, input.channel_id, input.repo_full_name, target).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Remove {
    channel_id: RoomId,
    id: LinkId,
}

async fn remove(ctx: Ctx, who: Caller, input: Remove) -> Result<Change<Done>> {
    let room = rooms::enter_to_post(&ctx, &who, input.channel_id).await?;
    let link =
        ctx.store.get(of(room.workspace, room.id).key(input.id)).await?.ok_or_else(|| Error::not_found("Link"))?;
    Ok(Change::done(Commit::of([
        Write::delete(&link),
        Write::discard(rooms_of(room.workspace, &link.repo_full_name).key(link.id)),
    ])))
}
