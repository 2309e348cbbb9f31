//! Every id is a UUID with a type of its own.

use std::{collections::BTreeSet, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
pub use uuid::Uuid;

use crate::{input, secrets, time::Time};

macro_rules! id {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
        #[schemars(inline, description = "")]
        pub struct $name(pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.trim().parse().map(Self).map_err(|_| "must be a UUID")
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                input::parsed(deserializer)
            }
        }
    )*};
}

id! {
    WorkspaceId,
    /// A person's account, or an agent.
    MemberId,
    /// A sign-in, a connection, or a run that acts for someone.
    CredentialId,
    /// One unbroken stay of a member. Their seats and agents belong to it, so none outlasts a removal.
    Tenure,
    /// What a member's tokens belong to. A new tenure has a new one, and replacing it ends them all.
    Keyring,
    ActionId,
    InvitationId,
    JobId,
    RunId,
    TaskId,
    /// A doc or a folder.
    DocId,
    ProposalId,
    FileId,
    LinkId,
    AutomationId,
    ArtifactId,
    /// A founder's invitation. Ids sort by when they were made.
    GiftId,
    /// One e-mail from a founder, however often it is tried.
    DeliveryId,
    OrderId,
    /// A permanent conversation. Ids sort by when they were made.
    ConversationId,
    /// What the search index knows an author by.
    Byline,
    /// Its lowest bit says whether the room is a DM.
    RoomId,
    /// Spells the message's [`Place`], so finding a message needs no index and posting one is a single write.
    MessageId,
}

pub fn random() -> Uuid {
    Uuid::new_v4()
}

/// The same parts always give the same id, which makes repeated work collide with its first try.
pub fn derived(parts: &impl Serialize) -> Uuid {
    let digest = secrets::digest(parts);
    Uuid::new_v8(std::array::from_fn(|i| digest.as_ref()[i]))
}

/// Where a message is: entry `post` of its room's log, or entry `reply` of the thread under that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub room: RoomId,
    pub post: u64,
    /// Zero for a top-level message.
    pub reply: u64,
}

const ROOM_MASK: u64 = (1 << 60) - 1;
const POSITION_MASK: u64 = (1 << 62) - 1;
const SEQ_BITS: u32 = 31;
/// The most posts in a room, and replies in a thread, that an id can spell.
pub const MAX_POSITION: u64 = (1 << SEQ_BITS) - 1;

impl RoomId {
    pub fn random() -> Self {
        Self(pack(random().as_u64_pair().1 & ROOM_MASK & !1, 0))
    }

    /// The same members always arrive at the same DM, until one of them leaves the workspace.
    pub fn of_dm(members: impl IntoIterator<Item = Tenure>) -> Self {
        Self(pack(derived(&BTreeSet::from_iter(members)).as_u64_pair().1 & ROOM_MASK | 1, 0))
    }

    pub fn is_dm(self) -> bool {
        unpack(self.0).0 & 1 == 1
    }
}

impl Place {
    pub fn id(self) -> MessageId {
        MessageId(pack(unpack(self.room.0).0, self.post << SEQ_BITS | self.reply))
    }

    /// The top-level message of this one's thread: itself, unless it is a reply.
    pub fn root(self) -> Place {
        Place { reply: 0, ..self }
    }

    pub fn parent(self) -> Option<MessageId> {
        (self.reply > 0).then(|| self.root().id())
    }
}

impl MessageId {
    pub fn place(self) -> Place {
        let (room, position) = unpack(self.0);
        let place = Place { room: RoomId(pack(room, 0)), post: position >> SEQ_BITS, reply: position & MAX_POSITION };
        // An id that differs only in its version bits must not name the same message.
        if place.id() == self { place } else { Place { room: RoomId(self.0), post: 0, reply: 0 } }
    }
}

impl RunId {
    /// A message and an agent have one run.
    pub fn of_summons(workspace: WorkspaceId, message: MessageId, agent: MemberId) -> Self {
        Self(derived(&(workspace, message, agent)))
    }
}

/// A random id that sorts by its time.
pub fn timed(time: Time) -> Uuid {
    let noise = random().into_bytes();
    uuid::Builder::from_unix_timestamp_millis(time.millis() as u64, &std::array::from_fn(|i| noise[i + 6])).into_uuid()
}

impl TaskId {
    /// A task's id spells its number, as a message's spells its place.
    pub fn of(workspace: WorkspaceId, number: u64) -> Self {
        Self(pack(workspace.0.as_u64_pair().1 & ROOM_MASK, number))
    }

    pub fn number_in(self, workspace: WorkspaceId) -> Option<u64> {
        Some(unpack(self.0).1).filter(|number| Self::of(workspace, *number) == self)
    }
}

/// Fits a room and a position into a version 8 UUID. The halves are stirred into each other, reversibly,
/// so that ids still differ for clients that shorten them. Stored ids depend on this: never change it.
fn pack(room: u64, position: u64) -> Uuid {
    let high = (room ^ stir(position)) & ROOM_MASK;
    let low = (position ^ stir(high)) & POSITION_MASK;
    Uuid::from_u64_pair((high >> 12) << 16 | 0x8000 | high & 0xfff, 1 << 63 | low)
}

fn unpack(id: Uuid) -> (u64, u64) {
    let (first, second) = id.as_u64_pair();
    let high = (first >> 16) << 12 | first & 0xfff;
    let position = (second ^ stir(high)) & POSITION_MASK;
    ((high ^ stir(position)) & ROOM_MASK, position)
}

fn stir(bits: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let spread = (bits ^ bits >> 29).wrapping_mul(GOLDEN_RATIO);
    (spread ^ spread >> 32).wrapping_mul(GOLDEN_RATIO)
}
