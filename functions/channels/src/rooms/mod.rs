//! Channels and DMs: making, changing and listing them, and who is in them.

pub(crate) mod deletion;
pub mod dms;
mod icon;
mod list;
pub mod members;
mod settings;
pub(crate) mod unread;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MemberId, MessageId, RoomId, WorkspaceId},
    operation::{Operation, Preload},
    principal::Principal,
    records::{
        rooms::{EnteredRoom, Room, Visibility},
        workspace::{Member, Role},
    },
    store::{More, Range, Store},
};

const MANAGER: &str = "The caller made the room, or is an admin in it with the admin scope.";

pub(crate) fn operations() -> Vec<Operation> {
    let groups = [
        deletion::operations(),
        dms::operations(),
        list::operations(),
        members::operations(),
        settings::operations(),
        unread::operations(),
    ];
    groups.into_iter().flatten().collect()
}

/// Reads, with the credential, the access to the room that `channelId`, `parentId` or `messageId` points to.
pub const ROOM_IN_INPUT: Preload = |proof, input| {
    let named = input["channelId"].as_str().and_then(|id| id.parse().ok());
    let of_message = |field| Some(input[field].as_str()?.parse::<MessageId>().ok()?.place().room);
    let room = named.or_else(|| of_message("parentId")).or_else(|| of_message("messageId"));
    room.into_iter().flat_map(|room| EnteredRoom::evidence(proof.workspace, proof.member, room)).collect()
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ARoom {
    pub channel_id: RoomId,
}

pub(crate) async fn enter_to_post(ctx: &Ctx, who: &Principal, room: RoomId) -> Result<EnteredRoom> {
    let room = who.require_room(ctx, room).await?;
    check_may_post(&room, &who.member).map(|()| room)
}

async fn enter_channel(ctx: &Ctx, who: &Principal, room: RoomId) -> Result<EnteredRoom> {
    match who.require_room(ctx, room).await? {
        room if room.id.is_dm() => Err(Error::conflict("A DM has no settings, and its members do not change")),
        room => Ok(room),
    }
}

fn check_manages(who: &Principal, room: &Room) -> Result<()> {
    who.require_admin_unless(room.creator == Some(who.member.id) && who.member.role > Role::Guest, "the room's creator")
}

pub fn check_may_post(room: &Room, member: &Member) -> Result<()> {
    room.check_not_archived()?;
    match room.is_read_only && room.creator != Some(member.id) && member.role < Role::Admin {
        true => Err(Error::forbidden("This room is read-only: only its creator and admins post in it")),
        false => Ok(()),
    }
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
    let (mut found, mut size) = (Vec::new(), limit + 1);
    loop {
        let (page, more) = read(Range { beyond, descending: false, limit: size }).await?;
        found.extend(page);
        (beyond, size) = (more.cursor, (size * 4).min(2000));
        if found.len() > limit || beyond.is_none() {
            let cursor = (found.len() > limit).then(|| id(&found[limit - 1]));
            found.truncate(limit);
            return Ok((found, cursor.into()));
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RoomKind {
    Channel,
    Dm,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Channel")]
pub(crate) struct RoomView {
    id: RoomId,
    /// A DM goes by the names of its other members.
    name: String,
    kind: RoomKind,
    visibility: Visibility,
    topic: Option<String>,
    room_icon: Option<String>,
    /// The icon's own colour, or else a steady one drawn from the id.
    room_color: String,
    archived: bool,
    read_only: bool,
    created_by: Option<MemberId>,
    /// Those whom a DM is between.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    member_ids: Vec<MemberId>,
}

impl RoomView {
    pub async fn each(store: &Store, workspace: WorkspaceId, viewer: MemberId, rooms: Vec<Room>) -> Result<Vec<Self>> {
        let participants = rooms.iter().flat_map(|room| &room.participants);
        let members = store.get_all(Vec::from_iter(participants.map(|id| Member::key(workspace, *id).address))).await?;
        let view = |mut room: Room| {
            if room.id.is_dm() {
                let others = room.participants.iter().filter(|id| **id != viewer || room.participants.len() == 1);
                let others = members.each(others.map(|id| Member::key(workspace, *id)).collect())?;
                let mut names = Vec::from_iter(others.into_iter().map(|member| member.name));
                names.sort();
                room.name = if names.is_empty() { "Former member".into() } else { names.join(", ") };
            }
            Ok(Self::of(room))
        };
        rooms.into_iter().map(view).collect()
    }

    pub async fn one(store: &Store, who: &Principal, room: &EnteredRoom) -> Result<Self> {
        Ok(Self::each(store, room.workspace, who.member.id, vec![Room::clone(room)]).await?.remove(0))
    }

    fn of(room: Room) -> Self {
        Self {
            id: room.id,
            kind: if room.id.is_dm() { RoomKind::Dm } else { RoomKind::Channel },
            room_color: icon::colour(&room).into(),
            name: room.name,
            visibility: room.visibility,
            topic: room.topic,
            room_icon: room.icon,
            archived: room.is_archived,
            read_only: room.is_read_only,
            created_by: room.creator,
            member_ids: room.participants,
        }
    }
}
