//! Rooms, and the one rule for who may enter one.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workspace::{Member, Role};
use crate::{
    Error, Result,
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

/// A channel or a DM. Its id says which.
#[derive(Clone, Serialize, Deserialize)]
pub struct Room {
    pub id: RoomId,
    /// Empty for a DM, which goes by its members' names.
    pub name: String,
    pub visibility: Visibility,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creator: Option<MemberId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_archived: bool,
    /// Only its creator and admins post.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_read_only: bool,
    /// So that a post need not read the room's automations to know.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_message_triggers: bool,
    /// Those whom a DM is between. Their seats decide who may enter it, as in any private room.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub participants: Vec<MemberId>,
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
    pub fn fold(name: &str) -> String {
        name.replace(is_invisible, "").to_lowercase()
    }

    pub fn key(workspace: WorkspaceId, name: &str) -> Key<RoomName> {
        Partition::new(format!("room-names#{workspace}")).key(format_args!("#{}", Self::fold(name)))
    }
}

impl Seat {
    /// A seat from before a member was removed is void, also once they have joined again.
    pub fn is_of(&self, member: &Member) -> bool {
        (self.member, self.tenure) == (member.id, member.tenure)
    }

    pub fn of(workspace: WorkspaceId, room: RoomId) -> Partition<Seat> {
        Partition::new(format!("seats#{workspace}#{room}"))
    }

    pub fn grant(workspace: WorkspaceId, room: RoomId, member: &Member) -> Write {
        Write::overwrite(Self::of(workspace, room).key(member.id), &Seat { member: member.id, tenure: member.tenure })
    }
}

impl Room {
    pub const MAX_NAME: usize = 80;

    pub fn new(id: RoomId, name: String, visibility: Visibility) -> Self {
        Self {
            id,
            name,
            visibility,
            topic: None,
            icon: None,
            creator: None,
            is_archived: false,
            is_read_only: false,
            has_message_triggers: false,
            participants: Vec::new(),
        }
    }

    /// DMs are kept apart, so that listing one's rooms does not read everyone's.
    pub fn channels(workspace: WorkspaceId) -> Partition<Room> {
        Partition::new(format!("rooms#{workspace}"))
    }

    pub fn key(workspace: WorkspaceId, id: RoomId) -> Key<Room> {
        if id.is_dm() { Key::alone(format!("dm#{workspace}#{id}")) } else { Self::channels(workspace).key(id) }
    }

    /// The key that holds its name, if that has to be unique.
    pub fn name_key(&self, workspace: WorkspaceId) -> Option<Key<RoomName>> {
        (self.visibility == Visibility::Public).then(|| RoomName::key(workspace, &self.name))
    }

    pub fn create(&self, workspace: WorkspaceId) -> Vec<Write> {
        let name = self.name_key(workspace).map(|key| Write::create(key, &RoomName { room: self.id }));
        name.into_iter().chain([Write::create(Self::key(workspace, self.id), self)]).collect()
    }

    /// Whether the member is in this room without having been added to it.
    pub fn is_open_to(&self, member: &Member) -> bool {
        self.visibility == Visibility::Public && member.role > Role::Guest
    }

    /// The rule. `items` must cover the member's seat unless the room [`Self::is_open_to`] them.
    pub fn admits(&self, workspace: WorkspaceId, member: &Member, items: &Items) -> Result<bool> {
        if member.is_archived || member.mandate.room.is_some_and(|room| room != self.id) {
            return Ok(false);
        }
        let is_theirs = |seat: Row<Seat>| seat.is_of(member);
        Ok(self.is_open_to(member) || items.get(Seat::of(workspace, self.id).key(member.id))?.is_some_and(is_theirs))
    }

    pub fn check_not_archived(&self) -> Result<()> {
        if self.is_archived { Err(Error::conflict("This room is archived; restore it first")) } else { Ok(()) }
    }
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

/// A room that a member has been found to be in. Holding one proves that the check was made.
pub struct EnteredRoom {
    pub workspace: WorkspaceId,
    row: Row<Room>,
}

impl EnteredRoom {
    /// What [`Self::check`] needs to have been read.
    pub fn evidence(workspace: WorkspaceId, member: MemberId, room: RoomId) -> [Address; 2] {
        [Room::key(workspace, room).address, Seat::of(workspace, room).key(member).address]
    }

    /// Gives nothing alike for a room that is missing and for one that is closed to the member.
    pub fn check(items: &Items, workspace: WorkspaceId, member: &Member, room: RoomId) -> Result<Option<Self>> {
        let Some(row) = items.get(Room::key(workspace, room))? else { return Ok(None) };
        Ok(row.admits(workspace, member, items)?.then_some(Self { workspace, row }))
    }

    pub fn row(&self) -> &Row<Room> {
        &self.row
    }

    pub async fn load(store: &Store, workspace: WorkspaceId, member: &Member, room: RoomId) -> Result<Option<Self>> {
        Self::check(&store.get_all(Self::evidence(workspace, member.id, room)).await?, workspace, member, room)
    }
}

impl Deref for EnteredRoom {
    type Target = Room;

    fn deref(&self) -> &Room {
        &self.row
    }
}
