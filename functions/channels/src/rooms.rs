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
        workspace::{Member, MemberKind, Role},
    },
    store::{More, Range, Store},
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_channels", "The rooms that the caller is in.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels"))
            .mcp_tool()
            .agent_tool(),
        Operation::write("create_channel", "Make a room. Every member but guests is in a public one.", create)
            .action()
            .mcp_tool()
            .not_for_guests()
            .audit(&["channelId", "visibility"]),
        Operation::read(
            "list_channel_members",
            "The people and agents in a room, and how to mention each.",
            list_members,
        )
        .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/members"))
        .mcp_tool()
        .agent_tool()
        .preload(ROOM_IN_INPUT),
        Operation::write("add_channel_member", "Add a person or an agent to a room that the caller is in.", add_member)
            .action()
            .not_for_guests()
            .audit(&["channelId", "memberId"])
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
    Ok((store.get_each(seats.iter().map(|seat| Member::key(workspace, seat.member)).collect()).await?, more))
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
    let (rooms, more) = ctx.store.list(&Room::of(who.workspace.id), paging.range()).await?.split();
    let visible =
        admitted(&ctx.store, who.workspace.id, rooms.iter().map(|room| (room, &who.member)).collect()).await?;
    let view = |room: &Room| RoomView {
        id: room.id,
        name: room.name.clone(),
        kind: RoomKind::Channel,
        visibility: room.visibility,
        room_icon: None,
    };
    let mut channels: Vec<_> = visible.into_iter().map(|(room, _)| view(room)).collect();
    channels.sort_by_cached_key(|room| room.name.to_lowercase());
    Ok(Rooms { channels, more })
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
    commit.write(Seat::grant(workspace, room.id, who.member.id));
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
struct MemberView {
    id: MemberId,
    name: String,
    kind: MemberKind,
    role: Role,
    mention: String,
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
    let (mut members, more) = occupants(&ctx.store, room.workspace, &room, Paging { limit, cursor }.range()).await?;
    members.sort_by(|a, b| a.handle.cmp(&b.handle));
    let view = |member: Member| MemberView {
        mention: member.mention(),
        id: member.id,
        name: member.name,
        kind: member.kind,
        role: member.role,
    };
    Ok(Members { members: members.into_iter().map(view).collect(), more })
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
    Ok(Change { output: Done {}, commit: Commit::of([Seat::grant(room.workspace, room.id, member.id)]) })
}
