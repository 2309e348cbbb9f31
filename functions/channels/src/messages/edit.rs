//! Editing and deleting. A deleted message leaves an empty entry, so that the log keeps its numbers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{MessageId, Place},
    log::{Entry, Log},
    operation::{Change, Done, Method, Operation, Route},
    principal::Caller,
    records::{
        rooms::EnteredRoom,
        workspace::{Member, MemberKind},
    },
    search::{Corpus, Note},
    store::{Row, Write},
    time::Time,
};

use super::{AMessage, MAX_BODY, Message, MessageKind, files, find, link, pins, post::checked_body};
use crate::{
    inbox::{chains, notify::Notify},
    rooms,
};

pub fn operations() -> Vec<Operation> {
    let path = "/api/v1/messages/{message_id}";
    vec![
        Operation::write(
            "edit_message",
            "Replace the text of one's own message. It notifies only those not yet told.",
            edit,
        )
        .route(Route::workspace(Method::Patch, path))
        .for_all_clients()
        .trace("message", &["messageId"])
        .preload(rooms::ROOM_IN_INPUT),
        Operation::write("delete_message", "Delete one's own message, with its files. Replies to it stay.", delete)
            .route(Route::workspace(Method::Delete, path))
            .for_all_clients()
            .trace("message", &["messageId"])
            .preload(rooms::ROOM_IN_INPUT),
        Operation::write("retract_agent_response", "Delete an ordinary message of an agent's.", retract)
            .action()
            .not_for_guests()
            .provided("The caller owns the agent, or is an admin with the admin scope.")
            .audit("message", &["messageId"])
            .preload(rooms::ROOM_IN_INPUT),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Edit {
    message_id: MessageId,
    #[schemars(length(max = MAX_BODY))]
    body: String,
}

#[derive(Serialize, JsonSchema)]
struct Edited {
    id: MessageId,
    url: String,
    edited_at: Option<Time>,
}

async fn edit(ctx: Ctx, who: Caller, Edit { message_id: id, body }: Edit) -> Result<Change<Edited>> {
    let (room, entry) = find(&ctx, &who, id).await?;
    if entry.value.author != who.member.id || entry.value.kind != MessageKind::Message {
        return Err(Error::forbidden("Only its author can edit a message, and only an ordinary one"));
    }
    rooms::check_may_post(&room, &who.member)?;
    let body = checked_body(body, !entry.value.attachments.is_empty())?;
    let (mut edited_at, mut commit) = (entry.value.edited_at, Commit::default());
    if body != entry.value.body {
        edited_at = Some(ctx.now().max(edited_at.unwrap_or(entry.at)));
        let message = Message { body, edited_at, ..entry.value.clone() };
        Corpus::Messages
            .of(room.workspace)
            .note(&mut commit, &message.note(id.place(), entry.head(), who.member.byline()));
        if let Some(notify) = Notify::addressees(id, &message) {
            notify.schedule(
                &ctx,
                &mut commit,
                room.workspace,
                chains::of(&ctx, room.workspace, &who.member, id).await?,
            );
        }
        commit.merge(message.replacing(room.workspace, id, &entry));
    }
    Ok(Change { output: Edited { id, url: link::url(&ctx, room.workspace, id), edited_at }, commit })
}

async fn delete(ctx: Ctx, who: Caller, input: AMessage) -> Result<Change<Done>> {
    let (room, entry) = find(&ctx, &who, input.message_id).await?;
    if entry.value.author != who.member.id {
        return Err(Error::forbidden("Only its author can delete a message; an agent's is retracted instead"));
    }
    if entry.value.kind.is_of_a_run() {
        return Err(Error::forbidden("A run's card cannot be deleted"));
    }
    erase(&ctx, &room, input.message_id.place(), entry).await
}

async fn retract(ctx: Ctx, who: Caller, input: AMessage) -> Result<Change<Done>> {
    let (room, entry) = find(&ctx, &who, input.message_id).await?;
    if (entry.value.author_kind, entry.value.kind) != (MemberKind::Agent, MessageKind::Message) {
        return Err(Error::forbidden("Only an agent's ordinary message can be retracted"));
    }
    let agent = Member::find(&ctx.store, room.workspace, entry.value.author).await?;
    who.require_admin_unless(agent.is_some_and(|agent| agent.is_owned_by(&who.member)), "the agent's owner")?;
    erase(&ctx, &room, input.message_id.place(), entry).await
}

async fn erase(ctx: &Ctx, room: &EnteredRoom, place: Place, entry: Row<Entry<Message>>) -> Result<Change<Done>> {
    let (workspace, old) = (room.workspace, &entry.value);
    let empty = Message::by(old.author, old.author_name.clone(), old.author_kind, String::new());
    let tombstone = Message { is_deleted: true, replies: old.replies, last_reply_at: old.last_reply_at, ..empty };
    let mut commit = tombstone.replacing(workspace, place.id(), &entry);
    Corpus::Messages.of(workspace).note(&mut commit, &Note::of_deleted(place.id().0, entry.head()));
    commit.write_all(old.is_pinned.then(|| Write::discard(pins::key(workspace, place, entry.at))));
    files::detach(ctx, &mut commit, room, &old.attachments);
    if place.reply > 0
        && let Some(root) = ctx.store.get(Message::key(workspace, place.root())).await?
    {
        commit.write(Log::revise(&root, Message { replies: root.value.replies - 1, ..root.value.clone() }));
    }
    Ok(Change::done(commit))
}
