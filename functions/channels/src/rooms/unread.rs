//! How far each member has read in each room. Counts are worked out when they are asked for, so a post costs nothing.

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MessageId, Place, RoomId, WorkspaceId},
    input::{Limit, ListCursor},
    operation::{Change, Done, Method, Operation, Route},
    principal::{Caller, Principal},
    records::workspace::Member,
    store::{Key, More, Partition, Range, Write},
};

use super::{ROOM_IN_INPUT, enter, list};
use crate::messages::Feed;

/// How many of a room's messages are looked at for its count.
const COUNTED: usize = 100;
const ROOMS_AT_ONCE: usize = 16;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_unread", "For each of the caller's rooms, how many messages they have not read.", count)
            .route(Route::workspace(Method::Get, "/api/v1/me/unread"))
            .for_all_clients()
            .seldom_used(),
        Operation::write("mark_read", "Say how far the caller has read in a room.", mark)
            .route(Route::workspace(Method::Post, "/api/v1/channels/{channel_id}/read"))
            .for_all_clients()
            .seldom_used()
            .trace("channel", &["channelId"])
            .preload(ROOM_IN_INPUT),
    ]
}

/// The number of the last post that they have read.
fn bookmark(who: &Principal, room: RoomId) -> Key<u64> {
    bookmarks(who.workspace.id, &who.member).key(room)
}

fn bookmarks(workspace: WorkspaceId, member: &Member) -> Partition<u64> {
    Partition::new(format!("bookmarks#{workspace}#{}", member.tenure))
}

/// The bookmark of the room or the thread that holds a message, and the number that it has once that is read.
pub fn bookmark_over(workspace: WorkspaceId, member: &Member, place: Place) -> (Key<u64>, u64) {
    match place.reply {
        0 => (bookmarks(workspace, member).key(place.room), place.post),
        reply => (bookmarks(workspace, member).key(place.root().id()), reply),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    #[serde(default)]
    limit: Limit<100, 500>,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Unread {
    channel_id: RoomId,
    /// Others' top-level messages after `last_read_id`, among the room's newest 100.
    unread_count: usize,
    /// Whether older ones are unread too.
    unread_beyond_count: bool,
    last_read_id: Option<MessageId>,
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    channels: Vec<Unread>,
    #[serde(flatten)]
    more: More,
}

async fn count(ctx: Ctx, who: Caller, input: Count) -> Result<Counts> {
    let range = Range { beyond: input.cursor.map(Into::into), descending: false, limit: input.limit.get() };
    let (rooms, more) = list::page(&ctx, &who, range, false).await?;
    let ids = Vec::from_iter(rooms.iter().map(|room| room.id));
    let bookmarks = ctx.store.get_all(Vec::from_iter(ids.iter().map(|room| bookmark(&who, *room).address))).await?;
    let (ctx, who, bookmarks) = (&ctx, &who, &bookmarks);
    let count = |room| async move {
        count_in(ctx, who, room, bookmarks.get(bookmark(who, room))?.map_or(0, |row| row.data)).await
    };
    Ok(Counts { channels: stream::iter(ids).map(count).buffered(ROOMS_AT_ONCE).try_collect().await?, more })
}

async fn count_in(ctx: &Ctx, who: &Principal, room: RoomId, read: u64) -> Result<Unread> {
    let (feed, log) = (Feed::room(room), Feed::room(room).log(who.workspace.id));
    let waiting = log.head(&ctx.store).await?.seq.saturating_sub(read) as usize;
    let newest = match waiting {
        0 => Vec::new(),
        _ => log.window(&ctx.store, None, None, waiting.min(COUNTED)).await?.rows,
    };
    let unread = newest.iter().filter(|entry| !entry.value.is_deleted && entry.value.author != who.member.id);
    Ok(Unread {
        channel_id: room,
        unread_count: unread.count(),
        unread_beyond_count: newest.first().is_some_and(|oldest| oldest.seq > read + 1),
        last_read_id: (read > 0).then(|| feed.place(read).id()),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Mark {
    channel_id: RoomId,
    /// The last message read, which may be an earlier one than before. Without it, the newest.
    message_id: Option<MessageId>,
    /// Marks all of this thread instead of the room.
    thread_id: Option<MessageId>,
}

async fn mark(ctx: Ctx, who: Caller, input: Mark) -> Result<Change<Done>> {
    let room = enter(&ctx, &who, input.channel_id).await?;
    if let Some(place) = input.thread_id.map(MessageId::place) {
        if place.room != room.id {
            return Err(Error::not_found("Message"));
        }
        let reply = Feed::thread(place).log(room.workspace).head(&ctx.store).await?.seq;
        let (key, read) = bookmark_over(room.workspace, &who.member, Place { reply, ..place });
        return Ok(Change::done(Commit::of((reply > 0).then(|| Write::overwrite(key, &read)))));
    }
    let newest = Feed::room(room.id).log(room.workspace).head(&ctx.store).await?.seq;
    let read = match input.message_id.map(MessageId::place) {
        None => newest,
        Some(place) if place.room == room.id && (1..=newest).contains(&place.post) => place.post,
        Some(_) => return Err(Error::not_found("Message")),
    };
    Ok(Change::done(Commit::of([Write::overwrite(bookmark(&who, room.id), &read)])))
}
