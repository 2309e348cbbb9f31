//! Messages. A room's top-level messages are one log, and each thread is another.

mod post;
mod read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    ids::{MemberId, MessageId, Place, RoomId, RunId, WorkspaceId},
    log::{Entry, Log},
    operation::Operation,
    records::workspace::MemberKind,
    store::Key,
    time::Time,
};

pub use post::{Draft, MAX_BODY, Voice, compose};

pub(crate) fn operations() -> Vec<Operation> {
    [post::operations(), read::operations()].into_iter().flatten().collect()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageKind {
    #[default]
    Message,
    /// Trama speaking, in an agent's name.
    Notice,
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub author: MemberId,
    pub author_name: String,
    pub author_kind: MemberKind,
    pub body: String,
    pub kind: MessageKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}

/// A room's top level, or one of its threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Feed {
    room: RoomId,
    /// The post that the thread hangs from.
    root: Option<u64>,
}

impl Feed {
    pub fn room(room: RoomId) -> Self {
        Self { room, root: None }
    }

    /// The thread that the message starts or is a reply in.
    pub fn thread(place: Place) -> Self {
        Self { room: place.room, root: Some(place.post) }
    }

    pub fn log(self, workspace: WorkspaceId) -> Log<Message> {
        Log::new(match self.root {
            None => format!("messages#{workspace}#{}", self.room),
            Some(root) => format!("replies#{workspace}#{}#{root}", self.room),
        })
    }

    pub fn place(self, seq: u64) -> Place {
        match self.root {
            None => Place { room: self.room, post: seq, reply: 0 },
            Some(post) => Place { room: self.room, post, reply: seq },
        }
    }
}

impl Message {
    pub fn key(workspace: WorkspaceId, place: Place) -> Key<Entry<Message>> {
        match place.reply {
            0 => Feed::room(place.room).log(workspace).key(place.post),
            reply => Feed::thread(place).log(workspace).key(reply),
        }
    }

    pub(crate) fn view(self, place: Place, created_at: Time) -> MessageView {
        MessageView {
            id: place.id(),
            channel_id: place.room,
            parent_id: place.parent(),
            kind: self.kind,
            body: self.body,
            author: self.author_name,
            author_id: self.author,
            author_kind: self.author_kind,
            via: self.via,
            run_id: self.run,
            created_at,
            edited_at: None,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub(crate) struct MessageView {
    pub id: MessageId,
    channel_id: RoomId,
    parent_id: Option<MessageId>,
    kind: MessageKind,
    /// Markdown.
    pub body: String,
    /// The author's display name.
    author: String,
    author_id: MemberId,
    author_kind: MemberKind,
    /// The client that posted it, if that was not a sign-in.
    via: Option<String>,
    /// The run that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    created_at: Time,
    edited_at: Option<Time>,
}
