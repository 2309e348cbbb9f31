//! The rooms that a member is in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    input::{Flag, ListCursor, ListLimit, Paging},
    operation::{Method, Operation, Route},
    principal::{Caller, Principal},
    records::rooms::{Room, admitted},
    store::{More, Range},
};

use super::{ARoom, ROOM_IN_INPUT, RoomView, dms, fill};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_channels", "The rooms that the caller is in, DMs included.", list)
            .route(Route::workspace(Method::Get, "/api/v1/channels"))
            .for_all_clients()
            .agent_tool(),
        Operation::read("get_channel", "One room.", get)
            .route(Route::workspace(Method::Get, "/api/v1/channels/{channel_id}"))
            .action()
            .preload(ROOM_IN_INPUT),
    ]
}

/// One page of the caller's rooms, in the order of their ids.
pub async fn page(ctx: &Ctx, who: &Principal, range: Range, with_archived: bool) -> Result<(Vec<Room>, More)> {
    let (store, workspace) = (&ctx.store, who.workspace.id);
    let read = |range: Range| async move {
        let ((mut rooms, more_channels), (dms, more_dms)) = futures::try_join!(
            async { Ok(store.list(&Room::channels(workspace), range.clone()).await?.split()) },
            dms::page(store, workspace, &who.member, range.clone()),
        )?;
        // Beyond where the shorter list stops, the other's rooms wait for the next page.
        let cursor = more_channels.cursor.into_iter().chain(more_dms.cursor).min();
        rooms.extend(dms);
        rooms.retain(|room| {
            (with_archived || !room.is_archived) && cursor.as_ref().is_none_or(|cursor| room.id.to_string() <= *cursor)
        });
        rooms.sort_by_key(|room| room.id);
        let visible = admitted(store, workspace, rooms.iter().map(|room| (room, &who.member)).collect()).await?;
        Ok((visible.into_iter().map(|(room, _)| room.clone()).collect(), cursor.into()))
    };
    fill(range, read, |room: &Room| room.id.to_string()).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    #[serde(default)]
    include_archived: Flag,
    #[serde(default)]
    limit: ListLimit,
    cursor: Option<ListCursor>,
}

#[derive(Serialize, JsonSchema)]
struct Rooms {
    channels: Vec<RoomView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, List { include_archived, limit, cursor }: List) -> Result<Rooms> {
    let (rooms, more) = page(&ctx, &who, Paging { limit, cursor }.range(), include_archived.0).await?;
    let mut channels = RoomView::each(&ctx.store, who.workspace.id, who.member.id, rooms).await?;
    channels.sort_by_cached_key(|room| (room.id.is_dm(), room.name.to_lowercase()));
    Ok(Rooms { channels, more })
}

async fn get(ctx: Ctx, who: Caller, input: ARoom) -> Result<RoomView> {
    RoomView::one(&ctx.store, &who, &who.require_room(&ctx, input.channel_id).await?).await
}
