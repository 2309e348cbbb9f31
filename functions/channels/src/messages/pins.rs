//! A room's pinned messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    ids::{MessageId, Place, RoomId, WorkspaceId},
    input::{Limit, ListCursor},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    store::{Key, More, Partition, Write},
    time::Time,
};

use super::{AMessage, Message, MessageView, find};
use crate::rooms;

pub(super) fn operations() -> Vec<Operation> {
    let common = |operation: Operation| {
        operation.for_all_clients().seldom_used().trace("message", &["messageId"]).preload(rooms::ROOM_IN_INPUT)
    };
    vec![
        common(Operation::write("pin_message", "Pin a message in its room.", |ctx, who, input| {
            set(ctx, who, input, true)
        })),
        common(Operation::write("unpin_message", "Take a pin away.", |ctx, who, input| set(ctx, who, input, false))),
        Operation::read("list_pins", "A room's pinned messages, newest first.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}/pins"))
            .for_all_clients()
            .seldom_used()
            .agent_tool()
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

pub(crate) fn of(workspace: WorkspaceId, room: RoomId) -> Partition<MessageId> {
    Partition::new(format!("pins#{workspace}#{room}"))
}

pub fn key(workspace: WorkspaceId, place: Place, posted_at: Time) -> Key<MessageId> {
    of(workspace, place.room).key(format_args!("{posted_at}#{:010}#{:010}", place.post, place.reply))
}

async fn set(ctx: Ctx, who: Caller, AMessage { message_id: id }: AMessage, is_pinned: bool) -> Result<Change<Done>> {
    let (room, entry) = find(&ctx, &who, id).await?;
    rooms::check_may_post(&room, &who.member)?;
    let key = key(room.workspace, id.place(), entry.at);
    let pin = if is_pinned { Write::overwrite(key, &id) } else { Write::discard(key) };
    let mut commit = Message { is_pinned, ..entry.value.clone() }.replacing(room.workspace, id, &entry);
    commit.write(pin);
    Ok(Change::done(commit))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    channel_id: RoomId,
    /// Few enough that the longest messages still fit in a response.
    #[serde(default)]
    limit: Limit<20, 20>,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Pins {
    messages: Vec<MessageView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, input: List) -> Result<Pins> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let range = input.limit.descending(input.cursor);
    let (ids, more) = ctx.store.list(&of(room.workspace, room.id), range).await?.split();
    let found = super::load(&ctx.store, room.workspace, ids).await?;
    Ok(Pins { messages: found.into_iter().map(|(place, entry)| MessageView::new(&ctx, place, entry)).collect(), more })
}
