//! Reading a window of a room or of a thread.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{MessageId, RoomId},
    input::{self, Limit},
    log::Cursor,
    operation::{Method, Operation, Route},
    principal::Caller,
    records::rooms::EnteredRoom,
    schema,
    time::Time,
};

use super::{Feed, Message, MessageView};
use crate::rooms;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read(
            "read_channel",
            "A room's newest top-level messages, oldest first. Replies are in their threads.",
            read_channel,
        )
        .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/messages"))
        .mcp_tool_for_agents_too()
        .agent_tool()
        .preload(rooms::ROOM_IN_INPUT),
        Operation::read("get_thread", "A message and its newest replies, oldest first.", get_thread)
            .route(Route::workspace(Method::Get, "/api/v1/threads/{parent_id}"))
            .mcp_tool_for_agents_too()
            .agent_tool()
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

type WindowSize = Limit<30, 200>;

enum Bound {
    Message(MessageId),
    Time(Time),
}
schema!(for Bound: {"type": "string", "description": "A `cursor`, a message id, or a time."});

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bound = text.parse().map(Bound::Message).or_else(|_| text.parse().map(Bound::Time));
        bound.map_err(|_| "must be a cursor, a message id, or a time with its zone, such as 2027-01-31T09:30:00.000Z")
    }
}

impl<'de> Deserialize<'de> for Bound {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::parsed(deserializer)
    }
}

impl Bound {
    fn cursor(self, feed: Feed, field: &str) -> Result<Cursor> {
        let place = match self {
            Bound::Time(time) => return Ok(Cursor::Time(time)),
            Bound::Message(id) => id.place(),
        };
        if feed == Feed::thread(place) {
            Ok(Cursor::Seq(place.reply))
        } else if feed == Feed::room(place.room) {
            Ok(Cursor::Seq(place.post))
        } else {
            Err(Error::invalid_field(field, "is not a message of this room or thread"))
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Onward {
    /// Whether there are older messages or, when reading with `after`, newer ones.
    has_more: bool,
    /// Send it as `before` for older messages or, when reading with `after`, as the next `after`.
    cursor: Option<MessageId>,
}

async fn window(
    ctx: &Ctx,
    room: &EnteredRoom,
    feed: Feed,
    after: Option<Bound>,
    before: Option<Bound>,
    size: WindowSize,
) -> Result<(Vec<MessageView>, Onward)> {
    let given = if let Some(Bound::Message(id)) = after { Some(id) } else { None };
    let after = after.map(|bound| bound.cursor(feed, "after")).transpose()?;
    let before = before.map(|bound| bound.cursor(feed, "before")).transpose()?;
    let page = feed.log(room.workspace).window(&ctx.store, after, before, size.get()).await?;
    let entries = page.rows.into_iter().map(|row| row.data);
    let messages: Vec<_> = entries.map(|entry| entry.value.view(feed.place(entry.seq), entry.at)).collect();
    let edge = if after.is_some() { messages.last() } else { messages.first() };
    let onward = Onward { has_more: page.more, cursor: edge.map(|message| message.id).or(given) };
    Ok((messages, onward))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReadChannel {
    channel_id: RoomId,
    #[serde(default)]
    limit: WindowSize,
    #[serde(alias = "cursor")]
    before: Option<Bound>,
    after: Option<Bound>,
}

#[derive(Serialize, JsonSchema)]
struct Messages {
    messages: Vec<MessageView>,
    #[serde(flatten)]
    onward: Onward,
}

async fn read_channel(ctx: Ctx, who: Caller, input: ReadChannel) -> Result<Messages> {
    let room = rooms::enter(&ctx, &who, input.channel_id).await?;
    let (messages, onward) = window(&ctx, &room, Feed::room(room.id), input.after, input.before, input.limit).await?;
    Ok(Messages { messages, onward })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GetThread {
    /// The thread's first message, or any reply in it.
    parent_id: MessageId,
    #[serde(default)]
    limit: WindowSize,
    #[serde(alias = "cursor")]
    before: Option<Bound>,
    after: Option<Bound>,
}

#[derive(Serialize, JsonSchema)]
struct Thread {
    found: bool,
    root: MessageView,
    replies: Vec<MessageView>,
    #[serde(flatten)]
    onward: Onward,
}

async fn get_thread(ctx: Ctx, who: Caller, input: GetThread) -> Result<Thread> {
    let (place, missing) = (input.parent_id.place().root(), || Error::not_found("Message"));
    let room = who.enter(&ctx, place.room).await?.ok_or_else(missing)?;
    let (root, (replies, onward)) = futures::try_join!(
        ctx.store.get(Message::key(room.workspace, place)),
        window(&ctx, &room, Feed::thread(place), input.after, input.before, input.limit),
    )?;
    let root = root.ok_or_else(missing)?.data;
    Ok(Thread { found: true, root: root.value.view(place, root.at), replies, onward })
}
