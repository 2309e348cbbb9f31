//! Posting. With no mention in it, a post is two conditional puts: itself, and its note for search.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Ctx, Error, Result,
    ids::{FileId, MessageId, RoomId},
    input::Text,
    operation::{Change, Method, Operation, Route},
    principal::Caller,
};

use super::{Draft, Voice, compose, compose::Posted, files};
use crate::rooms;

pub const MAX_BODY: usize = 40_000;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::write(
            "post_message",
            "Post Markdown to a room or a thread. @handle notifies a person or summons an agent.",
            post,
        )
        .additive()
        .route(Route::workspace(Method::Post, "/api/v1/channels/{channel_id}/messages").status(201))
        .for_all_clients()
        .agent_tool()
        .trace("message", &["channelId", "messageId"])
        .preload(rooms::ROOM_IN_INPUT),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Post {
    channel_id: RoomId,
    /// It may be left out only where there are files.
    #[schemars(length(max = MAX_BODY))]
    body: Option<String>,
    /// Reply in this message's thread.
    parent_id: Option<MessageId>,
    /// Files that the caller has uploaded to this room, and not yet posted.
    #[schemars(length(max = files::MAX_PER_MESSAGE))]
    file_ids: Option<Vec<FileId>>,
}

/// A message's text, which may be blank only beside a file.
pub(super) fn checked_body(body: String, has_files: bool) -> Result<String> {
    if has_files && body.trim().is_empty() {
        return Ok(String::new());
    }
    Text::<MAX_BODY>::try_from(body).map(Into::into).map_err(|problem| Error::invalid_field("body", problem))
}

async fn post(ctx: Ctx, who: Caller, input: Post) -> Result<Change<Posted>> {
    let files = input.file_ids.unwrap_or_default();
    let body = match input.body {
        None if files.is_empty() => return Err(Error::invalid_field("body", "is required")),
        body => checked_body(body.unwrap_or_default(), !files.is_empty())?,
    };
    let room = rooms::enter_to_post(&ctx, &who, input.channel_id).await?;
    // What an agent's client says of itself can name its host, which is for its owner alone.
    let via =
        who.notes.client.clone().or_else(|| (!who.is_signed_in()).then(|| "API".into())).filter(|_| !who.is_agent());
    compose(
        &ctx,
        &room,
        Draft { author: &who.member, body, parent: input.parent_id, voice: Voice::Member { via, files } },
    )
    .await
}
