//! The inbox as a person reads it: newest first, and with what they have not yet seen marked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::{Place, WorkspaceId},
    input::{Flag, Limit},
    log::{Cursor, Entry},
    operation::{Change, Done, Operation},
    principal::Caller,
    records::{rooms::EnteredRoom, workspace::Member},
    store::{Key, PAGE_BYTES, Row, Store, Write},
    time::Time,
};

use super::{Notification, Reason, inbox};
use crate::{
    messages::{Message, MessageView},
    rooms::unread::bookmark_over,
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read(
            "read_inbox",
            "What was addressed to the caller, newest first, and whether they have read it.",
            read,
        )
        .action(),
        Operation::write(
            "mark_inbox",
            "Say that the caller knows of all that is in their inbox, so that no e-mail reminds them.",
            mark,
        )
        .action()
        .trace("inbox", &[]),
    ]
}

/// Entries' numbers, up to which the inbox has been read, and its person told of it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Marks {
    read: u64,
    pub told: u64,
}

impl Marks {
    pub fn key(workspace: WorkspaceId, member: &Member) -> Key<Marks> {
        Key::alone(format!("inbox-marks#{workspace}#{}", member.id))
    }
}

pub(super) struct Item {
    pub entry: Entry<Notification>,
    pub message: Entry<Message>,
    pub is_unread: bool,
}

/// Those of the entries that the member may still read.
pub(super) async fn items(
    store: &Store,
    workspace: WorkspaceId,
    member: &Member,
    entries: Vec<Row<Entry<Notification>>>,
) -> Result<Vec<Item>> {
    let needs = |place: Place| {
        let own = [Message::key(workspace, place).address, bookmark_over(workspace, member, place).0.address];
        own.into_iter().chain(EnteredRoom::evidence(workspace, member.id, place.room))
    };
    let wanted = entries.iter().flat_map(|entry| needs(entry.value.message.place()));
    let marks = Marks::key(workspace, member);
    let found = store.get_all(Vec::from_iter(wanted.chain([marks.address.clone()]))).await?;
    let (read, mut items) = (found.get(marks)?.map_or(0, |marks| marks.read), Vec::new());
    for entry in entries {
        let place = entry.value.message.place();
        let (bookmark, number) = bookmark_over(workspace, member, place);
        if EnteredRoom::check(&found, workspace, member, place.room)?.is_some()
            && let Some(message) =
                found.get(Message::key(workspace, place))?.filter(|message| !message.value.is_deleted)
        {
            let is_unread = entry.seq > read && found.get(bookmark)?.is_none_or(|bookmark| bookmark.data < number);
            items.push(Item { entry: entry.data, message: message.data, is_unread });
        }
    }
    Ok(items)
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The `cursor` of the page before.
    cursor: Option<Time>,
    #[serde(default)]
    limit: Limit<30, 50>,
}

#[derive(Serialize, JsonSchema)]
struct InboxItem {
    #[serde(flatten)]
    message: MessageView,
    reason: Reason,
    /// Until its room, its thread or the inbox is marked as read.
    unread: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct InboxPage {
    mentions: Vec<InboxItem>,
    has_more: bool,
    cursor: Option<Time>,
}

async fn read(ctx: Ctx, who: Caller, input: Read) -> Result<InboxPage> {
    let (workspace, mut bytes) = (who.workspace.id, 0);
    let window = inbox(workspace, who.member.id)
        .window(&ctx.store, None, input.cursor.map(Cursor::Time), input.limit.get())
        .await?;
    let mut page =
        InboxPage { mentions: Vec::new(), has_more: window.more, cursor: window.rows.first().map(|oldest| oldest.at) };
    for Item { entry, message, is_unread } in
        items(&ctx.store, workspace, &who.member, window.rows).await?.into_iter().rev()
    {
        let message = MessageView::new(&ctx, entry.value.message.place(), message);
        bytes += message.weight();
        page.mentions.push(InboxItem { message, reason: entry.value.reason, unread: is_unread });
        if bytes >= PAGE_BYTES {
            (page.has_more, page.cursor) = (true, Some(entry.at));
            break;
        }
    }
    Ok(page)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mark {
    /// Whether it all counts as read, too.
    #[serde(default)]
    read: Flag,
}

async fn mark(ctx: Ctx, who: Caller, input: Mark) -> Result<Change<Done>> {
    let (key, log) = (Marks::key(who.workspace.id, &who.member), inbox(who.workspace.id, who.member.id));
    let (found, head) = futures::try_join!(ctx.store.get(key.clone()), log.head(&ctx.store))?;
    let read = if input.read.0 { head.seq } else { found.as_ref().map_or(0, |marks| marks.read) };
    Ok(Change::done(Commit::of([Write::save(key, found.as_ref(), &Marks { read, told: head.seq })])))
}
