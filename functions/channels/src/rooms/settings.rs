//! Making a channel, and changing it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::RoomId,
    input::{Choice, Line, Patch},
    operation::{Change, Operation},
    principal::{Caller, Principal},
    records::rooms::{EnteredRoom, Room, RoomName, Seat, Visibility},
    store::{Row, Write},
};

use super::{ARoom, MANAGER, ROOM_IN_INPUT, RoomView, check_manages, enter_channel, icon::Icon};

pub fn operations() -> Vec<Operation> {
    let managed = |operation: Operation| {
        let recorded = operation.audit("channel", &["channelId", "visibility", "readOnly"]);
        recorded.action().not_for_guests().provided(MANAGER).preload(ROOM_IN_INPUT)
    };
    vec![
        Operation::write("create_channel", "Make a room. Every member but guests is in a public one.", create)
            .additive()
            .action()
            .mcp_tool()
            .not_for_guests()
            .audit("channel", &["channelId", "visibility"]),
        managed(Operation::write("update_channel", "Change a room. What is left out stays as it is.", update)),
        managed(Operation::write(
            "archive_channel",
            "Close a room to new messages and take it off lists. It can still be read and searched.",
            |ctx, who, room| set_archived(ctx, who, room, true),
        )),
        managed(Operation::write("restore_channel", "Open an archived room again.", |ctx, who, room| {
            set_archived(ctx, who, room, false)
        })),
    ]
}

type Name = Line<{ Room::MAX_NAME }>;
type Topic = Line<250>;

fn bare(name: &Name) -> Result<String> {
    let name = name.trim_start_matches('#').trim_start();
    if RoomName::fold(name).is_empty() {
        Err(Error::invalid_field("name", "must not be empty"))
    } else {
        Ok(name.into())
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Saved {
    channel_id: RoomId,
    #[serde(flatten)]
    room: RoomView,
}

/// Writes the room, moves its claim on a public name, and keeps the caller in it if it has just become private.
async fn save(ctx: &Ctx, who: &Principal, before: Option<&Row<Room>>, room: Room) -> Result<Change<Saved>> {
    let workspace = who.workspace.id;
    let (had, has) = (before.and_then(|room| room.name_key(workspace)), room.name_key(workspace));
    let mut commit = Commit::of([Write::save(Room::key(workspace, room.id), before, &room)]);
    if had.as_ref().map(|key| &key.address) != has.as_ref().map(|key| &key.address) {
        if let Some(key) = has {
            if ctx.store.get(key.clone()).await?.is_some() {
                return Err(Error::conflict(format!("A room named {} already exists; it may be archived", room.name)));
            }
            commit.write(Write::create(key, &RoomName { room: room.id }));
        }
        commit.write_all(had.map(Write::discard));
    }
    if before.is_none_or(|before| before.visibility != room.visibility) {
        commit.write(Seat::grant(workspace, room.id, &who.member));
    }
    Ok(Change { output: Saved { channel_id: room.id, room: RoomView::of(room) }, commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    name: Name,
    /// Public unless it says otherwise. A private room holds its creator and those added to it.
    visibility: Option<Choice<Visibility>>,
    #[serde(default)]
    topic: Patch<Topic>,
    #[serde(default)]
    room_icon: Patch<Icon>,
    /// Then only its creator and admins post.
    read_only: Option<bool>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<Saved>> {
    let visibility = input.visibility.map(|choice| choice.0).unwrap_or_default();
    let mut room = Room::new(RoomId::random(), bare(&input.name)?, visibility);
    (room.creator, room.is_read_only) = (Some(who.member.id), input.read_only.unwrap_or_default());
    input.topic.apply(&mut room.topic);
    input.room_icon.apply(&mut room.icon);
    save(&ctx, &who, None, room).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Update {
    channel_id: RoomId,
    name: Option<Name>,
    /// Making a room public shows all of its history. Making one private keeps the caller and those who were
    /// added to it, and needs an admin.
    visibility: Option<Choice<Visibility>>,
    #[serde(default)]
    topic: Patch<Topic>,
    #[serde(default)]
    room_icon: Patch<Icon>,
    read_only: Option<bool>,
}

async fn managed(ctx: &Ctx, who: &Principal, room: RoomId) -> Result<EnteredRoom> {
    let room = enter_channel(ctx, who, room).await?;
    check_manages(who, &room).map(|()| room)
}

async fn update(ctx: Ctx, who: Caller, input: Update) -> Result<Change<Saved>> {
    let before = managed(&ctx, &who, input.channel_id).await?;
    let mut room = Room::clone(&before);
    room.name = input.name.as_ref().map(bare).transpose()?.unwrap_or(room.name);
    room.visibility = input.visibility.map_or(room.visibility, |choice| choice.0);
    room.is_read_only = input.read_only.unwrap_or(room.is_read_only);
    input.topic.apply(&mut room.topic);
    input.room_icon.apply(&mut room.icon);
    // No admin could undo it: a private room is closed to them too.
    if (before.visibility, room.visibility) == (Visibility::Public, Visibility::Private) && !who.acts_as_admin() {
        return Err(Error::forbidden("Making a public room private needs an admin with the scope \"workspace:admin\""));
    }
    save(&ctx, &who, Some(before.row()), room).await
}

async fn set_archived(ctx: Ctx, who: Caller, input: ARoom, is_archived: bool) -> Result<Change<Saved>> {
    let before = managed(&ctx, &who, input.channel_id).await?;
    save(&ctx, &who, Some(before.row()), Room { is_archived, ..Room::clone(&before) }).await
}
