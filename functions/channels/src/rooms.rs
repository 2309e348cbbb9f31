//! Listing and making rooms, and who is in them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, MessageId, RoomId, WorkspaceId},
    input::{Line, ListCursor, ListLimit, Paging},
    operation::{Change, Done, Method, Operation, Preload, Route},
    principal::{Caller, Principal},
    records::{
        rooms::{EnteredRoom, Room, RoomName, Seat, Visibility},
        workspace::{Member, MemberView},
    },
    store::{More, Range, Store},
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_channels", "The rooms that the caller is in.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels"))
            .mcp_tool_for_agents_too()
            .agent_tool(),
        Operation::write("create_channel", "Make a room. Every member but guests is in a public one.", create)
            .action()
            .mcp_tool()
            .not_for_guests()
            .audit("channel", &["channelId", "visibility"]),
        Operation::read(
            "list_channel_members",
            "The people and agents in a room, and how to mention each.",
            list_members,
        )
        .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/members"))
        .mcp_tool_for_agents_too()
        .agent_tool()
        .preload(ROOM_IN_INPUT),
        Operation::write("add_channel_member", "Add a person or an agent to a room that the caller is in.", add_member)
            .action()
            .not_for_guests()
            .audit("channel", &["channelId", "memberId"])
            .preload(ROOM_IN_INPUT),
    ]
}

/// Reads, with the credential, the access to the room that `channelId` or `parentId` points to.
pub const ROOM_IN_INPUT: Preload = |proof, input| {
    let named = input["channelId"].as_str().and_then(|id| id.parse().ok());
    let room = named.or_else(|| Some(input["parentId"].as_str()?.parse::<MessageId>().ok()?.place().room));
    room.into_iter().flat_map(|room| EnteredRoom::evidence(proof.workspace, proof.member, room)).collect()
};

pub async fn enter(ctx: &Ctx, who: &Principal, room: RoomId) -> Result<EnteredRoom> {
    who.enter(ctx, room).await?.ok_or_else(|| Error::not_found("Channel"))
}

/// Keeps the pairs in which the member is in the room. It reads seats only where they decide.
pub async fn admitted<'a>(
    store: &Store,
    workspace: WorkspaceId,
    pairs: Vec<(&'a Room, &'a Member)>,
) -> Result<Vec<(&'a Room, &'a Member)>> {
    let closed = pairs.iter().filter(|(room, member)| !room.is_open_to(member));
    let seats: Vec<_> = closed.map(|(room, member)| Seat::of(workspace, room.id).key(member.id).address).collect();
    let seats = store.get_all(seats).await?;
    let verdict = |(room, member): (&'a Room, &'a Member)| {
        room.admits(workspace, member, &seats).map(|admits| admits.then_some((room, member)))
    };
    pairs.into_iter().map(verdict).filter_map(Result::transpose).collect()
}

/// Those of `members` who are in the room.
pub async fn present(store: &Store, workspace: WorkspaceId, room: &Room, members: &[Member]) -> Result<Vec<Member>> {
    let pairs = admitted(store, workspace, members.iter().map(|member| (room, member)).collect()).await?;
    Ok(pairs.into_iter().map(|(_, member)| member.clone()).collect())
}

/// One page of a room's members, in the order of their ids.
pub async fn occupants(
    store: &Store,
    workspace: WorkspaceId,
    room: &Room,
    range: Range,
) -> Result<(Vec<Member>, More)> {
    if room.visibility == Visibility::Public {
        let (members, more) = store.list(&Member::of(workspace), range).await?.split();
        return Ok((present(store, workspace, room, &members).await?, more));
    }
    let (seats, more) = store.list(&Seat::of(workspace, room.id), range).await?.split();
    let seated = store.get_each(seats.iter().map(|seat| Member::key(workspace, seat.member)).collect()).await?;
    Ok((present(store, workspace, room, &seated).await?, more))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RoomKind {
    Channel,
}

#[derive(Serialize, JsonSchema)]
struct RoomView {
    id: RoomId,
    name: String,
    kind: RoomKind,
    visibility: Visibility,
    room_icon: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Rooms {
    channels: Vec<RoomView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<Rooms> {
    let read = |range| async {
        let (rooms, more) = ctx.store.list(&Room::of(who.workspace.id), range).await?.split();
        let visible =
            admitted(&ctx.store, who.workspace.id, rooms.iter().map(|room| (room, &who.member)).collect()).await?;
        Ok((visible.into_iter().map(|(room, _)| room.clone()).collect(), more))
    };
    let (mut rooms, more) = fill(paging.range(), read, |room: &Room| room.id.to_string()).await?;
    rooms.sort_by_cached_key(|room| room.name.to_lowercase());
    let view =
        |Room { id, name, visibility }| RoomView { id, name, kind: RoomKind::Channel, visibility, room_icon: None };
    Ok(Rooms { channels: rooms.into_iter().map(view).collect(), more })
}

/// Reads on past what the caller may not see, so that neither a short page nor its cursor gives that away.
async fn fill<T, F>(
    Range { mut beyond, limit, .. }: Range,
    read: impl Fn(Range) -> F,
    id: impl Fn(&T) -> String,
) -> Result<(Vec<T>, More)>
where
    F: Future<Output = Result<(Vec<T>, More)>>,
{
    let mut found = Vec::new();
    loop {
        let (page, more) = read(Range { beyond, descending: false, limit: limit.max(200) + 1 }).await?;
        found.extend(page);
        beyond = more.cursor;
        if found.len() > limit || beyond.is_none() {
            let cursor = (found.len() > limit).then(|| id(&found[limit - 1]));
            found.truncate(limit);
            return Ok((found, cursor.into()));
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Line<80>,
    /// Public unless it says otherwise. A private room holds its creator and those added to it.
    visibility: Option<Visibility>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Created {
    channel_id: RoomId,
    name: String,
    visibility: Visibility,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Created>> {
    let (workspace, name) = (who.workspace.id, input.name.trim_start_matches('#').trim_start());
    if name.is_empty() {
        return Err(Error::invalid_field("name", "must not be empty"));
    }
    let room = Room { id: RoomId::random(), name: name.into(), visibility: input.visibility.unwrap_or_default() };
    if room.visibility == Visibility::Public && ctx.store.get(RoomName::key(workspace, name)).await?.is_some() {
        return Err(Error::conflict(format!("A room named {name} already exists")));
    }
    let mut commit = Commit::of(room.create(workspace));
    commit.write(Seat::grant(workspace, room.id, &who.member));
    Ok(Change { output: Created { channel_id: room.id, name: room.name, visibility: room.visibility }, commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListMembers {
    channel_id: RoomId,
    #[serde(default)]
    limit: ListLimit,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Members {
    members: Vec<MemberView>,
    #[serde(flatten)]
    more: More,
}

async fn list_members(
    ctx: Ctx,
    who: Caller,
    ListMembers { channel_id, limit, cursor }: ListMembers,
) -> Result<Members> {
    let room = enter(&ctx, &who, channel_id).await?;
    let read = |range| occupants(&ctx.store, room.workspace, &room, range);
    let (members, more) = fill(Paging { limit, cursor }.range(), read, |member| member.id.to_string()).await?;
    Ok(Members { members: MemberView::sorted(members), more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AddMember {
    channel_id: RoomId,
    member_id: MemberId,
}

async fn add_member(ctx: Ctx, who: Caller, input: AddMember) -> Result<Change<Done>> {
    let room = enter(&ctx, &who, input.channel_id).await?;
    let member =
        Member::find(&ctx.store, room.workspace, input.member_id).await?.ok_or_else(|| Error::not_found("Member"))?;
    Ok(Change { output: Done {}, commit: Commit::of([Seat::grant(room.workspace, room.id, &member)]) })
}
