//! Who is in a room.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::{ListCursor, ListLimit, Paging},
    operation::{Change, Done, Method, Operation, Route},
    principal::{Caller, Principal},
    records::{
        MemberView,
        rooms::{EnteredRoom, Room, Seat, Visibility, present},
        workspace::{Member, Role},
    },
    store::{More, Range, Store, Write},
};

use super::{ROOM_IN_INPUT, check_manages, enter_channel, fill};

pub fn operations() -> Vec<Operation> {
    let recorded =
        |operation: Operation| operation.action().audit("channel", &["channelId", "memberId"]).preload(ROOM_IN_INPUT);
    vec![
        Operation::read("list_channel_members", "The people and agents in a room, and how to mention each.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/members"))
            .for_all_clients()
            .agent_tool()
            .preload(ROOM_IN_INPUT),
        recorded(Operation::write(
            "add_channel_member",
            "Add a person or an agent to a room that the caller is in.",
            add,
        ))
        .not_for_guests(),
        recorded(Operation::write("remove_channel_member", "Take a member out of a room, or leave it.", remove))
            .provided("The member is the caller or their agent; or the caller made the room, or is an admin in it."),
    ]
}

/// Guests are in a room only by their seats.
pub async fn has_guests(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<bool> {
    let seats = store.all(&Seat::of(workspace, room)).await?;
    let seated = store.get_each(seats.iter().map(|seat| Member::key(workspace, seat.member)).collect()).await?;
    Ok(seated.iter().any(|member| member.role == Role::Guest && seats.iter().any(|seat| seat.is_of(member))))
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

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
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

async fn list(ctx: Ctx, who: Caller, List { channel_id, limit, cursor }: List) -> Result<Members> {
    let room = who.require_room(&ctx, channel_id).await?;
    let read = |range| occupants(&ctx.store, room.workspace, &room, range);
    let (members, more) = fill(Paging { limit, cursor }.range(), read, |member| member.id.to_string()).await?;
    Ok(Members { members: MemberView::sorted(&ctx, who.workspace.id, members).await?, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Membership {
    channel_id: RoomId,
    member_id: MemberId,
}

impl Membership {
    async fn load(&self, ctx: &Ctx, who: &Principal) -> Result<(EnteredRoom, Member)> {
        let room = enter_channel(ctx, who, self.channel_id).await?;
        let member = Member::find(&ctx.store, room.workspace, self.member_id).await?;
        let is_known = |member: &Member| who.member.role > Role::Guest || member.id == who.member.id;
        Ok((room, member.filter(is_known).ok_or_else(|| Error::not_found("Member"))?))
    }
}

async fn add(ctx: Ctx, who: Caller, input: Membership) -> Result<Change<Done>> {
    let (room, member) = input.load(&ctx, &who).await?;
    room.check_not_archived()?;
    Ok(Change::done(Commit::of([Seat::grant(room.workspace, room.id, &member)])))
}

async fn remove(ctx: Ctx, who: Caller, input: Membership) -> Result<Change<Done>> {
    let (room, member) = input.load(&ctx, &who).await?;
    if member.id != who.member.id && !member.is_owned_by(&who.member) {
        check_manages(&who, &room)?;
    }
    if room.is_open_to(&member) {
        return Err(Error::conflict("Every member but guests is in a public room; make it private first"));
    }
    Ok(Change::done(Commit::of([Write::discard(Seat::of(room.workspace, room.id).key(member.id))])))
}
