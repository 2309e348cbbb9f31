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
    store::PAGE_BYTES,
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
        .for_all_clients()
        .agent_tool()
        .preload(rooms::ROOM_IN_INPUT),
        Operation::read("get_thread", "A message and its newest replies, oldest first.", get_thread)
            .route(Route::workspace(Method::Get, "/api/v1/threads/{parent_id}"))
            .saying_if_found()
            .for_all_clients()
            .agent_tool()
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

type WindowSize = Limit<30, 200>;

/// After this many entries, nearly all of them deleted, a request answers with a cursor.
const EXAMINED_PER_REQUEST: usize = 5000;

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
pub struct Onward {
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
    let (mut messages, onward) = shown(ctx, room, feed, after, before, size.get()).await?;
    MessageView::show_graphs(&ctx.store, room, &mut messages).await?;
    Ok((messages, Onward { cursor: onward.cursor.or(given), ..onward }))
}

/// A window of the log, oldest first, which reads on past deleted messages until it is full.
pub async fn shown(
    ctx: &Ctx,
    room: &EnteredRoom,
    feed: Feed,
    mut after: Option<Cursor>,
    mut before: Option<Cursor>,
    limit: usize,
) -> Result<(Vec<MessageView>, Onward)> {
    let (log, is_forward) = (feed.log(room.workspace), after.is_some());
    let (mut messages, mut bytes, mut examined, mut reached) = (Vec::new(), 0, 0, None);
    // One more than is wanted, to know whether any is left.
    let mut size = limit + 1;
    let has_more = 'reading: loop {
        let mut page = log.window(&ctx.store, after, before, size).await?;
        if !is_forward {
            page.rows.reverse();
        }
        let Some(edge) = page.rows.last().map(|entry| entry.seq) else { break page.more };
        examined += page.rows.len();
        for entry in page.rows.into_iter().filter(|entry| entry.value.is_shown()) {
            if messages.len() == limit || bytes >= PAGE_BYTES {
                break 'reading true;
            }
            let message = MessageView::new(ctx, feed.place(entry.seq), entry.data);
            (bytes, reached) = (bytes + message.weight(), Some(message.id));
            messages.push(message);
        }
        if !page.more {
            break false;
        }
        if examined >= EXAMINED_PER_REQUEST {
            reached = Some(feed.place(edge).id());
            break true;
        }
        *(if is_forward { &mut after } else { &mut before }) = Some(Cursor::Seq(edge));
        size *= 4;
    };
    if !is_forward {
        messages.reverse();
    }
    Ok((messages, Onward { has_more, cursor: reached }))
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
    let room = who.require_room(&ctx, input.channel_id).await?;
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
    let root = root.filter(|root| root.value.is_shown()).ok_or_else(missing)?.data;
    Ok(Thread { found: true, root: MessageView::new(&ctx, place, root), replies, onward })
}
