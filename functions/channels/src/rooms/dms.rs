//! Direct messages: a private room whose members never change.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    operation::{Change, Operation},
    principal::Caller,
    records::{
        rooms::{Room, Seat, Visibility},
        workspace::Member,
    },
    store::{More, Partition, Range, Store, Write},
};

pub const MAX_MEMBERS: usize = 20;

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::write("open_dm", "The DM between the caller and these members. It is made if there is none.", open)
            .beyond_a_room()
            .additive()
            .for_all_clients()
            .not_for_guests()
            .trace("channel", &["channelId"]),
    ]
}

fn of(workspace: WorkspaceId, member: &Member) -> Partition<RoomId> {
    Partition::new(format!("dms#{workspace}#{}", member.tenure))
}

/// One page of a member's DMs, in the order of their ids.
pub(super) async fn page(
    store: &Store,
    workspace: WorkspaceId,
    member: &Member,
    range: Range,
) -> Result<(Vec<Room>, More)> {
    let (ids, more) = store.list(&of(workspace, member), range).await?.split();
    Ok((store.get_each(ids.into_iter().map(|id| Room::key(workspace, id)).collect()).await?, more))
}

/// The DM between these members, whether or not it has been made.
pub fn between(members: &[Member]) -> Room {
    let id = RoomId::of_dm(members.iter().map(|member| member.tenure));
    Room {
        participants: members.iter().map(|member| member.id).collect(),
        ..Room::new(id, String::new(), Visibility::Private)
    }
}

pub fn create(workspace: WorkspaceId, room: &Room, members: &[Member]) -> Vec<Write> {
    let admit = |member| {
        [Seat::grant(workspace, room.id, member), Write::overwrite(of(workspace, member).key(room.id), &room.id)]
    };
    members.iter().flat_map(admit).chain(room.create(workspace)).collect()
}

/// The DM's id, and the commit that makes it if it is new.
pub(crate) async fn find_or_create(
    store: &Store,
    workspace: WorkspaceId,
    members: &[Member],
) -> Result<(RoomId, Commit)> {
    let room = between(members);
    let is_new = store.get(Room::key(workspace, room.id)).await?.is_none();
    Ok((room.id, Commit::of(if is_new { create(workspace, &room, members) } else { Vec::new() })))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Open {
    /// Up to 19 others. The caller's own id alone gives a room for notes.
    #[schemars(length(min = 1, max = MAX_MEMBERS))]
    member_ids: Vec<MemberId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Opened {
    channel_id: RoomId,
}

async fn open(ctx: Ctx, who: Caller, input: Open) -> Result<Change<Opened>> {
    let (workspace, is_empty) = (who.workspace.id, input.member_ids.is_empty());
    let ids = BTreeSet::from_iter(input.member_ids.into_iter().chain([who.member.id]));
    if is_empty || ids.len() > MAX_MEMBERS {
        return Err(Error::invalid_field("memberIds", format!("must name 1 to {} others", MAX_MEMBERS - 1)));
    }
    let mut members = ctx.store.get_each(ids.iter().map(|id| Member::key(workspace, *id)).collect()).await?;
    members.retain(|member| !member.is_archived);
    if members.len() < ids.len() {
        return Err(Error::not_found("Member"));
    }
    let (channel_id, commit) = find_or_create(&ctx.store, workspace, &members).await?;
    Ok(Change { output: Opened { channel_id }, commit })
}
