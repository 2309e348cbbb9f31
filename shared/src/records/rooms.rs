//! Rooms, and the one rule for who may enter one.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workspace::{Member, Role};
use crate::{
    Result,
    ids::{MemberId, RoomId, Tenure, WorkspaceId},
    store::{Address, Items, Key, Partition, Row, Store, Write},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[default]
    Public,
    Private,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Room {
    pub id: RoomId,
    pub name: String,
    pub visibility: Visibility,
}

/// Makes a public room's name unique. Private names may repeat, or a refusal would give them away.
#[derive(Serialize, Deserialize)]
pub struct RoomName {
    pub room: RoomId,
}

/// Says that a member was added to a room.
#[derive(Serialize, Deserialize)]
pub struct Seat {
    pub member: MemberId,
    tenure: Tenure,
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

impl RoomName {
    pub fn key(workspace: WorkspaceId, name: &str) -> Key<RoomName> {
        Partition::new(format!("room-names#{workspace}"))
            .key(format_args!("#{}", name.replace(is_invisible, "").to_lowercase()))
    }
}

impl Seat {
    pub fn of(workspace: WorkspaceId, room: RoomId) -> Partition<Seat> {
        Partition::new(format!("seats#{workspace}#{room}"))
    }

    pub fn grant(workspace: WorkspaceId, room: RoomId, member: &Member) -> Write {
        Write::overwrite(Self::of(workspace, room).key(member.id), &Seat { member: member.id, tenure: member.tenure })
    }
}

impl Room {
    pub fn of(workspace: WorkspaceId) -> Partition<Room> {
        Partition::new(format!("rooms#{workspace}"))
    }

    pub fn create(&self, workspace: WorkspaceId) -> Vec<Write> {
        let mut writes = vec![Write::create(Self::of(workspace).key(self.id), self)];
        if self.visibility == Visibility::Public {
            writes.push(Write::create(RoomName::key(workspace, &self.name), &RoomName { room: self.id }));
        }
        writes
    }

    /// Whether the member is in this room without having been added to it.
    pub fn is_open_to(&self, member: &Member) -> bool {
        self.visibility == Visibility::Public && member.role > Role::Guest
    }

    /// The rule. `items` must cover the member's seat unless the room [`Self::is_open_to`] them.
    pub fn admits(&self, workspace: WorkspaceId, member: &Member, items: &Items) -> Result<bool> {
        if member.is_archived || member.confined_to.is_some_and(|room| room != self.id) {
            return Ok(false);
        }
        let is_theirs = |seat: Row<Seat>| seat.tenure == member.tenure;
        Ok(self.is_open_to(member) || items.get(Seat::of(workspace, self.id).key(member.id))?.is_some_and(is_theirs))
    }
}

/// A room that a member has been found to be in. Holding one proves that the check was made.
pub struct EnteredRoom {
    pub workspace: WorkspaceId,
    room: Room,
}

impl EnteredRoom {
    /// What [`Self::check`] needs to have been read.
    pub fn evidence(workspace: WorkspaceId, member: MemberId, room: RoomId) -> [Address; 2] {
        [Room::of(workspace).key(room).address, Seat::of(workspace, room).key(member).address]
    }

    /// Gives nothing alike for a room that is missing and for one that is closed to the member.
    pub fn check(items: &Items, workspace: WorkspaceId, member: &Member, room: RoomId) -> Result<Option<Self>> {
        let Some(room) = items.get(Room::of(workspace).key(room))? else { return Ok(None) };
        Ok(room.admits(workspace, member, items)?.then_some(Self { workspace, room: room.data }))
    }

    pub async fn load(store: &Store, workspace: WorkspaceId, member: &Member, room: RoomId) -> Result<Option<Self>> {
        Self::check(&store.get_all(Self::evidence(workspace, member.id, room)).await?, workspace, member, room)
    }
}

impl Deref for EnteredRoom {
    type Target = Room;

    fn deref(&self) -> &Room {
        &self.room
    }
}
