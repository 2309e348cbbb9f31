//! Adding messages to the end of a room or a thread, with the jobs that follow from them.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Commit, Ctx, Error, Result,
    doorbell::Topic,
    ids::{FileId, MAX_POSITION, MemberId, MessageId, RunId, TaskId},
    log::{Entry, Head, Log},
    operation::Change,
    records::{
        handovers::Chain,
        rooms::{EnteredRoom, Visibility},
        workspace::Member,
    },
    search::Corpus,
    store::Row,
    time::Time,
};

use super::{Card, Feed, Message, MessageKind, Report, files, link};
use crate::{
    automations::triggers::Said,
    inbox::{Reason, chains, notify::Notify},
};

/// Who is speaking, which decides whom a message may wake.
pub enum Voice {
    Member {
        via: Option<String>,
        files: Vec<FileId>,
    },
    /// An agent's answer to a message that was at this point of a chain.
    Answer {
        run: RunId,
        chain: Chain,
    },
    /// Why a run gave no answer. It wakes nobody, so failures cannot feed each other.
    Failure {
        run: RunId,
    },
    Notice,
    /// A notice that the room's people are told of.
    Alert,
    Report(Report),
    /// This and the rest wake those that they name here, and nobody whom their text does.
    Card {
        run: RunId,
        card: Card,
        deciders: Vec<MemberId>,
    },
    Assignment {
        task: TaskId,
        assignee: MemberId,
    },
    /// With no chain, it begins one.
    Automation {
        agent: MemberId,
        on_behalf_of: MemberId,
        chain: Option<Chain>,
    },
}

pub struct Draft<'a> {
    pub author: &'a Member,
    pub body: String,
    /// Any message of the thread to reply in.
    pub parent: Option<MessageId>,
    pub voice: Voice,
}

#[derive(Serialize, JsonSchema)]
pub struct Posted {
    pub id: MessageId,
    /// The same as `id`, under the name that MCP clients read.
    #[serde(rename = "messageId")]
    message_id: MessageId,
    url: String,
    created_at: Time,
}

pub async fn compose(ctx: &Ctx, room: &EnteredRoom, draft: Draft<'_>) -> Result<Change<Posted>> {
    let mut composer = Composer::open(ctx, room, draft.parent).await?;
    let output = composer.add(draft.author, draft.body, draft.voice).await?;
    Ok(Change { output, commit: composer.finish() })
}

/// For several messages that are to commit together.
pub struct Composer<'a> {
    ctx: &'a Ctx,
    room: &'a EnteredRoom,
    feed: Feed,
    head: Head,
    root: Option<Row<Entry<Message>>>,
    replies: u64,
    commit: Commit,
}

impl<'a> Composer<'a> {
    pub async fn open(ctx: &'a Ctx, room: &'a EnteredRoom, parent: Option<MessageId>) -> Result<Self> {
        let (feed, head, root) = find_end(ctx, room, parent).await?;
        Ok(Self { ctx, room, feed, head, root, replies: 0, commit: Commit::default() })
    }

    pub async fn add(&mut self, author: &Member, body: String, voice: Voice) -> Result<Posted> {
        if self.head.seq >= MAX_POSITION {
            return Err(Error::conflict(format!("A room or a thread holds at most {MAX_POSITION} messages")));
        }
        let (ctx, workspace, place) = (self.ctx, self.room.workspace, self.feed.place(self.head.seq + 1));
        let (id, mut message) = (place.id(), Message::new(author, body));
        let (notify, chain) = self.voice(id, author, &mut message, voice).await?;
        let is_heard = self.room.has_message_triggers && message.kind == MessageKind::Message;
        if notify.is_some() || is_heard {
            let chain = match chain {
                Some(chain) => chain,
                None => chains::of(ctx, workspace, author, id).await?,
            };
            if let Some(notify) = notify {
                notify.schedule(ctx, &mut self.commit, workspace, chain);
            }
            if is_heard && !chain.is_automated {
                self.commit.queue(ctx, workspace, &Said { message: id, chain });
            }
        }
        let (entry, write) = self.feed.log(workspace).append_at(self.head, ctx.now(), message);
        self.commit.write(write);
        self.head = entry.head();
        if !entry.value.kind.is_of_a_run() {
            self.replies += 1;
            Corpus::Messages
                .of(workspace)
                .note(&mut self.commit, &entry.value.note(place, entry.head(), author.byline()));
        }
        Ok(Posted { id, message_id: id, url: link::url(ctx, workspace, id), created_at: entry.at })
    }

    /// Marks the message. Gives whom it wakes, and its chain unless that is its author's own.
    async fn voice(
        &mut self,
        id: MessageId,
        author: &Member,
        message: &mut Message,
        voice: Voice,
    ) -> Result<(Option<Notify>, Option<Chain>)> {
        let own = Chain::begun_by(id, author.id);
        Ok(match voice {
            Voice::Member { via, files } => {
                message.via = via;
                message.attachments = files::attach(self.ctx, &mut self.commit, self.room, author, id, &files).await?;
                (Notify::addressees(id, message), None)
            }
            Voice::Answer { run, chain } => {
                message.run = Some(run);
                (Notify::addressees(id, message), Some(chain.onward()))
            }
            Voice::Failure { run } => {
                message.run = Some(run);
                (Notify::of_a_dm(id, message), Some(Chain { is_automated: true, ..own }))
            }
            Voice::Notice | Voice::Alert => {
                message.kind = MessageKind::Notice;
                (Notify::addressees(id, message).filter(|_| matches!(voice, Voice::Alert)), Some(own))
            }
            Voice::Report(report) => {
                (message.kind, message.card) = (MessageKind::Report, Some(Card::Report(report).into()));
                (Notify::addressees(id, message), None)
            }
            Voice::Card { run, card, deciders } => {
                (message.kind, message.run, message.card) = (card.kind(), Some(run), Some(card.into()));
                (Notify::only(id, message, deciders, Reason::Approval), Some(own))
            }
            Voice::Assignment { task, assignee } => {
                (message.kind, message.task) = (MessageKind::Assignment, Some(task));
                (Notify::only(id, message, vec![assignee], Reason::Assignment), None)
            }
            Voice::Automation { agent, on_behalf_of, chain } => {
                message.kind = MessageKind::Automation;
                let chain = Chain { person: on_behalf_of, is_automated: true, ..chain.unwrap_or(own) };
                (Notify::only(id, message, vec![agent], Reason::Automation), Some(chain))
            }
        })
    }

    pub fn finish(mut self) -> Commit {
        self.commit.ping(Topic::Room(self.room.workspace, self.room.id));
        if self.root.is_none() && self.room.visibility == Visibility::Public {
            self.commit.ping(Topic::Commons(self.room.workspace));
        }
        self.commit.write_all(self.root.map(|root| {
            let (replies, last_reply_at) = (root.value.replies + self.replies, Some(self.head.at));
            Log::revise(&root, Message { replies, last_reply_at, ..root.value.clone() })
        }));
        self.commit
    }
}

/// The log to add to and its end, and for a reply the post that its thread hangs from.
async fn find_end(
    ctx: &Ctx,
    room: &EnteredRoom,
    parent: Option<MessageId>,
) -> Result<(Feed, Head, Option<Row<Entry<Message>>>)> {
    let Some(parent) = parent.map(MessageId::place) else {
        let feed = Feed::room(room.id);
        return Ok((feed, feed.log(room.workspace).head(&ctx.store).await?, None));
    };
    let missing = || Error::not_found("Parent message");
    if parent.room != room.id {
        return Err(missing());
    }
    let (feed, keys) = (Feed::thread(parent), [parent, parent.root()].map(|place| Message::key(room.workspace, place)));
    let log = feed.log(room.workspace);
    let (head, items) =
        futures::try_join!(log.head(&ctx.store), ctx.store.get_all(keys.each_ref().map(|key| key.address.clone())))?;
    let [parent, root] = keys.map(|key| items.get(key)?.filter(|entry| entry.value.is_shown()).ok_or_else(missing));
    // No reply is older than what it answers, whatever this writer's clock says.
    Ok((feed, Head { at: head.at.max(parent?.at), ..head }, Some(root?)))
}
