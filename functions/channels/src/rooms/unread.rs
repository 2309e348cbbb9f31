//! How far each member has read in each room. Counts are worked out when they are asked for, so a post costs nothing.

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MessageId, Place, RoomId, WorkspaceId},
    input::{Flag, Limit, ListCursor, Nothing},
    operation::{Change, Done, Method, Operation, Route},
    principal::{Caller, Principal},
    records::{rooms::Room, workspace::Member},
    store::{Key, More, Partition, Range, Write},
};

use super::{ROOM_IN_INPUT, RoomView, list};
use crate::messages::Feed;

/// How many of a room's messages are looked at for its count.
const COUNTED: usize = 100;
/// Fewer than this are counted with one query.
const USUALLY_UNREAD: usize = 8;
const ROOMS_AT_ONCE: usize = 16;
const AT_HAND: usize = 40;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_unread", "For each of the caller's rooms, how many messages they have not read.", count)
            .route(Route::workspace(Method::Get, "/api/v1/me/unread"))
            .for_all_clients()
            .seldom_used(),
        Operation::read(
            "list_channels_at_hand",
            "Up to 40 of the caller's rooms, with their unread counts. Of more, those lately read.",
            at_hand,
        )
        .action(),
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
    let range = input.limit.ascending(input.cursor);
    let (rooms, more) = list::page(&ctx, &who, range, false).await?;
    Ok(Counts { channels: count_each(&ctx, &who, &rooms).await?, more })
}

async fn count_each(ctx: &Ctx, who: &Principal, rooms: &[Room]) -> Result<Vec<Unread>> {
    let ids = Vec::from_iter(rooms.iter().map(|room| room.id));
    let bookmarks = &ctx.store.get_all(Vec::from_iter(ids.iter().map(|room| bookmark(who, *room).address))).await?;
    let count = |room| async move {
        count_in(ctx, who, room, bookmarks.get(bookmark(who, room))?.map_or(0, |row| row.data)).await
    };
    stream::iter(ids).map(count).buffered(ROOMS_AT_ONCE).try_collect().await
}

/// The rooms that they have read, latest first.
fn lately_read(who: &Principal) -> Key<Vec<RoomId>> {
    Key::alone(format!("lately-read#{}#{}", who.workspace.id, who.member.tenure))
}

#[derive(Serialize, JsonSchema)]
struct AtHand {
    channels: Vec<RoomView>,
    unread: Vec<Unread>,
    /// Whether the caller has other rooms too.
    partial: bool,
}

/// A sidebar is drawn often, so its cost must not grow with the workspace.
async fn at_hand(ctx: Ctx, who: Caller, _: Nothing) -> Result<AtHand> {
    let ((mut rooms, more), lately) =
        futures::try_join!(list::page(&ctx, &who, Range::first(AT_HAND), false), ctx.store.get(lately_read(&who)))?;
    if let Some(lately) = lately.filter(|_| more.has_more) {
        let entered = who.enter_each(&ctx, lately.iter().copied().collect()).await?;
        rooms = entered.values().filter(|room| !room.is_archived).map(|room| Room::clone(room)).collect();
    }
    let unread = count_each(&ctx, &who, &rooms).await?;
    Ok(AtHand {
        channels: RoomView::each(&ctx.store, who.workspace.id, who.member.id, rooms).await?,
        unread,
        partial: more.has_more,
    })
}

async fn count_in(ctx: &Ctx, who: &Principal, room: RoomId, read: u64) -> Result<Unread> {
    let (feed, log) = (Feed::room(room), Feed::room(room).log(who.workspace.id));
    let next = log.forward(&ctx.store, read, USUALLY_UNREAD).await?;
    let newest = if next.more {
        let waiting = log.head(&ctx.store).await?.seq.saturating_sub(read) as usize;
        log.window(&ctx.store, None, None, waiting.min(COUNTED)).await?.rows
    } else {
        next.rows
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
    /// Whether to keep the mark where it is, if it is further on already.
    #[serde(default)]
    only_forward: Flag,
    /// Marks all of this thread instead of the room.
    thread_id: Option<MessageId>,
}

async fn mark(ctx: Ctx, who: Caller, input: Mark) -> Result<Change<Done>> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    if let Some(place) = input.thread_id.map(MessageId::place) {
        if place.room != room.id {
            return Err(Error::not_found("Message"));
        }
        let reply = Feed::thread(place).log(room.workspace).head(&ctx.store).await?.seq;
        let (key, read) = bookmark_over(room.workspace, &who.member, Place { reply, ..place });
        return Ok(Change::done(Commit::of((reply > 0).then(|| Write::overwrite(key, &read)))));
    }
    let (log, mark, lately) = (Feed::room(room.id).log(room.workspace), bookmark(&who, room.id), lately_read(&who));
    let (head, items) =
        futures::try_join!(log.head(&ctx.store), ctx.store.get_all([mark.address.clone(), lately.address.clone()]))?;
    let newest = head.seq;
    let read = match input.message_id.map(MessageId::place) {
        None => newest,
        Some(place) if place.room == room.id && (1..=newest).contains(&place.post) => place.post,
        Some(_) => return Err(Error::not_found("Message")),
    };
    let least = items.get(mark.clone())?.filter(|_| input.only_forward.0).map_or(0, |mark| mark.data);
    let mut commit = Commit::of([Write::overwrite(mark, &read.max(least))]);
    let rooms = items.get(lately.clone())?.map(|row| row.data).unwrap_or_default();
    // A room that is in no danger of dropping off the list is left where it is.
    if !rooms.iter().take(AT_HAND / 2).any(|known| *known == room.id) {
        let others = rooms.into_iter().filter(|known| *known != room.id);
        commit.write(Write::overwrite(lately, &[room.id].into_iter().chain(others).take(AT_HAND).collect()));
    }
    Ok(Change::done(commit))
}
