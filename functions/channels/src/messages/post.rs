//! Posting. With no mention in it, a post is one conditional put.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MAX_POSITION, MessageId, RoomId, RunId},
    input::Text,
    log::Head,
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    records::{rooms::EnteredRoom, summons::Chain, workspace::Member},
    time::Time,
};

use super::{Feed, Message, MessageKind};
use crate::{inbox::notify, rooms};

pub const MAX_BODY: usize = 40_000;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "post_message",
            "Post Markdown to a room or a thread. @handle notifies a person or summons an agent.",
            post,
        )
        .route(Route::workspace(Method::Post, "/api/v1/channels/{channel_id}/messages").status(201))
        .mcp_tool_for_agents_too()
        .agent_tool()
        .trace("message", &["channelId", "messageId"])
        .preload(rooms::ROOM_IN_INPUT),
    ]
}

/// Who is speaking, which decides whom a message may wake.
pub enum Voice {
    Person {
        via: Option<String>,
    },
    /// A hosted agent's answer to a message that was at this point of a chain.
    Answer {
        run: RunId,
        chain: Chain,
    },
    /// Why a run gave no answer. It wakes nobody, so failures cannot feed each other.
    Failure {
        run: RunId,
    },
    Notice,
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
    id: MessageId,
    /// The same as `id`, under the name that MCP clients read.
    #[serde(rename = "messageId")]
    message_id: MessageId,
    url: String,
    created_at: Time,
}

/// The writes that add a message to the end of its log, and the job that tells those it mentions.
pub async fn compose(ctx: &Ctx, room: &EnteredRoom, draft: Draft<'_>) -> Result<Change<Posted>> {
    let (feed, head) = find_end(ctx, room, draft.parent).await?;
    if head.seq >= MAX_POSITION {
        return Err(Error::conflict(format!("A room or a thread holds at most {MAX_POSITION} messages")));
    }
    let (id, author) = (feed.place(head.seq + 1).id(), draft.author);
    let (kind, via, run, chain) = match draft.voice {
        Voice::Person { via } => {
            (MessageKind::Message, via, None, Some(Chain { origin: id, person: author.id, hops: 0 }))
        }
        Voice::Answer { run, chain } => {
            (MessageKind::Message, None, Some(run), Some(Chain { hops: chain.hops + 1, ..chain }))
        }
        Voice::Failure { run } => (MessageKind::Message, None, Some(run), None),
        Voice::Notice => (MessageKind::Notice, None, None, None),
    };
    let message = Message {
        author: author.id,
        author_name: author.name.clone(),
        author_kind: author.kind,
        body: draft.body,
        kind,
        via,
        run,
    };
    let (entry, write) = feed.log(room.workspace).append_at(head, ctx.now(), message);
    let mut commit = Commit::of([write]);
    if let Some(chain) = chain {
        notify::schedule(ctx, &mut commit, room.workspace, id, &entry.value, chain);
    }
    let url = format!("{}/w/{}/c/{}?m={id}", ctx.settings.public_url, room.workspace, room.id);
    Ok(Change { output: Posted { id, message_id: id, url, created_at: entry.at }, commit })
}

async fn find_end(ctx: &Ctx, room: &EnteredRoom, parent: Option<MessageId>) -> Result<(Feed, Head)> {
    let Some(parent) = parent.map(MessageId::place) else {
        let feed = Feed::room(room.id);
        return Ok((feed, feed.log(room.workspace).head(&ctx.store).await?));
    };
    let missing = || Error::not_found("Parent message");
    if parent.room != room.id {
        return Err(missing());
    }
    let (feed, key) = (Feed::thread(parent), Message::key(room.workspace, parent));
    let log = feed.log(room.workspace);
    let (head, parent) = futures::try_join!(log.head(&ctx.store), ctx.store.get(key))?;
    // No reply is older than what it answers, whatever this writer's clock says.
    Ok((feed, Head { at: head.at.max(parent.ok_or_else(missing)?.at), ..head }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Post {
    channel_id: RoomId,
    body: Text<MAX_BODY>,
    /// Reply in this message's thread.
    parent_id: Option<MessageId>,
}

async fn post(ctx: Ctx, who: Caller, input: Post) -> Result<Change<Posted>> {
    let room = rooms::enter(&ctx, &who, input.channel_id).await?;
    // What an agent's client says of itself can name its host, which is for its owner alone.
    let via =
        who.notes.client.clone().or_else(|| (!who.is_signed_in()).then(|| "API".into())).filter(|_| !who.is_agent());
    let draft =
        Draft { author: &who.member, body: input.body.into(), parent: input.parent_id, voice: Voice::Person { via } };
    compose(&ctx, &room, draft).await
}
