//! Messages. A room's top-level messages are one log, and each thread is another.

pub mod cards;
mod compose;
mod edit;
pub(crate) mod files;
mod link;
pub mod pins;
mod post;
mod reactions;
mod read;
mod reports;
mod search;
mod view;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    doorbell::Topic,
    ids::{Byline, MemberId, MessageId, Place, RoomId, RunId, TaskId, WorkspaceId},
    log::{Entry, Head, Log},
    operation::Operation,
    principal::Principal,
    records::{
        rooms::EnteredRoom,
        workspace::{Member, MemberKind},
    },
    search::Note,
    store::{Key, Row, Store},
    time::Time,
};

use cards::Card;
pub use compose::{Composer, Draft, Voice, compose};
use files::Attachment;
pub use post::MAX_BODY;
pub use reactions::Reaction;
pub use reports::Report;
pub(crate) use view::MessageView;

pub(crate) fn operations() -> Vec<Operation> {
    let groups = [
        edit::operations(),
        files::operations(),
        link::operations(),
        pins::operations(),
        post::operations(),
        reactions::operations(),
        read::operations(),
        reports::operations(),
        search::operations(),
    ];
    groups.into_iter().flatten().collect()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageKind {
    #[default]
    Message,
    /// Trama speaking, in an agent's name.
    Notice,
    /// Its author has assigned a task.
    Assignment,
    /// A card that asks for a person's review.
    Report,
    /// An automation has fired, and this is what it asks.
    Automation,
    /// These three are a run's cards. They count as no replies, and search does not find them.
    Progress,
    Approval,
    Plan,
}

impl MessageKind {
    pub fn is_of_a_run(self) -> bool {
        matches!(self, Self::Progress | Self::Approval | Self::Plan)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A field that is not in use takes no room, since reads and writes are charged by size.
#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    pub author: MemberId,
    pub author_name: String,
    pub author_kind: MemberKind,
    pub body: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: MessageKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_deleted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_pinned: bool,
    /// Those that are not deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replies: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_reply_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reactions: Vec<Reaction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    card: Option<Box<Card>>,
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

    /// The log that holds the message, and its number there.
    fn holding(place: Place) -> (Self, u64) {
        if place.reply == 0 { (Self::room(place.room), place.post) } else { (Self::thread(place), place.reply) }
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
    pub fn new(author: &Member, body: String) -> Self {
        Self::by(author.id, author.name.clone(), author.kind, body)
    }

    pub fn by(author: MemberId, author_name: String, author_kind: MemberKind, body: String) -> Self {
        Self {
            author,
            author_name,
            author_kind,
            body,
            kind: MessageKind::Message,
            via: None,
            run: None,
            task: None,
            edited_at: None,
            is_deleted: false,
            is_pinned: false,
            replies: 0,
            last_reply_at: None,
            reactions: Vec::new(),
            attachments: Vec::new(),
            card: None,
        }
    }

    pub fn key(workspace: WorkspaceId, place: Place) -> Key<Entry<Message>> {
        let (feed, seq) = Feed::holding(place);
        feed.log(workspace).key(seq)
    }

    /// The commit that puts this in place of a message, and tells whoever has its room open.
    fn replacing(self, workspace: WorkspaceId, id: MessageId, entry: &Row<Entry<Message>>) -> Commit {
        let mut commit = Commit::of([Log::revise(entry, self)]);
        commit.ping(Topic::Room(workspace, id.place().room));
        commit
    }

    pub(crate) fn awaits_approval(&self) -> bool {
        matches!(self.card.as_deref(), Some(Card::Approval(card)) if card.status == trama_shared::records::runs::ReviewStatus::Pending)
    }

    /// A deleted message still shows, empty, while its thread has replies.
    fn is_shown(&self) -> bool {
        !self.is_deleted || self.replies > 0
    }

    fn searchable_text(&self) -> String {
        self.attachments.iter().fold(self.body.clone(), |text, file| text + "\n" + &file.name)
    }

    pub fn note(&self, place: Place, posted: Head, author: Byline) -> Note {
        Note::new(place.id().0, posted, &self.searchable_text(), Some(place.room), author)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AMessage {
    message_id: MessageId,
}

/// A message that is not deleted, in a room that the caller is in.
pub async fn find(ctx: &Ctx, who: &Principal, id: MessageId) -> Result<(EnteredRoom, Row<Entry<Message>>)> {
    let missing = || Error::not_found("Message");
    let room = who.enter(ctx, id.place().room).await?.ok_or_else(missing)?;
    let entry = ctx.store.get(Message::key(room.workspace, id.place())).await?;
    Ok((room, entry.filter(|entry| !entry.value.is_deleted).ok_or_else(missing)?))
}

/// Those of the messages that are not deleted, in their order. It checks no access.
async fn load(store: &Store, workspace: WorkspaceId, ids: Vec<MessageId>) -> Result<Vec<(Place, Entry<Message>)>> {
    let rows = store.get_rows(ids.iter().map(|id| Message::key(workspace, id.place())).collect()).await?;
    let found = ids.iter().zip(rows).filter_map(|(id, row)| Some((id.place(), row?.data)));
    Ok(found.filter(|(_, entry)| !entry.value.is_deleted).collect())
}
