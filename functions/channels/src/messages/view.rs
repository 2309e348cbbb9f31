//! A message as callers see it.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Context, Result,
    ids::{MemberId, MessageId, Place, RoomId, RunId, TaskId},
    log::Entry,
    records::{rooms::EnteredRoom, workspace::MemberKind},
    store::Store,
    time::Time,
};

use super::{
    Message, MessageKind, Report,
    cards::{ApprovalCard, Card, ProgressCard, RunGraph},
    files::AttachmentView,
    reactions::ReactionView,
};
use crate::rooms::members;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct MessageView {
    pub id: MessageId,
    channel_id: RoomId,
    parent_id: Option<MessageId>,
    kind: MessageKind,
    /// Markdown.
    body: String,
    /// The author's display name when they posted.
    author: String,
    author_id: MemberId,
    author_kind: MemberKind,
    /// The client that posted it, if that was not a sign-in.
    via: Option<String>,
    /// The run that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    /// The task that it assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Box<Report>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<ProgressCard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Box<ApprovalCard>>,
    /// On a plan, in a read of its room or thread, unless the room has a guest.
    #[serde(rename = "runGraph", skip_serializing_if = "Option::is_none")]
    run_graph: Option<Box<RunGraph>>,
    #[serde(skip)]
    unshown_graph: Option<Box<RunGraph>>,
    pub created_at: Time,
    edited_at: Option<Time>,
    /// A deleted message is shown, empty, while its thread has replies.
    deleted: bool,
    pinned: bool,
    reply_count: u64,
    last_reply_at: Option<Time>,
    reactions: Vec<ReactionView>,
    attachments: Vec<AttachmentView>,
}

impl MessageView {
    pub fn new(ctx: &Context, place: Place, Entry { at, value: message, .. }: Entry<Message>) -> Self {
        let mut view = Self {
            id: place.id(),
            channel_id: place.room,
            parent_id: place.parent(),
            kind: message.kind,
            body: message.body,
            author: message.author_name,
            author_id: message.author,
            author_kind: message.author_kind,
            via: message.via,
            run_id: message.run,
            task_id: message.task,
            report: None,
            progress: None,
            approval: None,
            run_graph: None,
            unshown_graph: None,
            created_at: at,
            edited_at: message.edited_at,
            deleted: message.is_deleted,
            pinned: message.is_pinned,
            reply_count: message.replies,
            last_reply_at: message.last_reply_at,
            reactions: message.reactions.into_iter().map(Into::into).collect(),
            attachments: message.attachments.into_iter().map(|file| file.view(ctx, place.room)).collect(),
        };
        match message.card.map(|card| *card) {
            Some(Card::Report(report)) => view.report = Some(report.into()),
            Some(Card::Progress(progress)) => view.progress = Some(progress),
            Some(Card::Approval(approval)) => view.approval = Some(approval.into()),
            Some(Card::Plan(graph)) => view.unshown_graph = Some(graph.into()),
            None => {}
        }
        view
    }

    pub async fn show_graphs(store: &Store, room: &EnteredRoom, messages: &mut [Self]) -> Result<()> {
        if messages.iter().any(|message| message.unshown_graph.is_some())
            && !members::has_guests(store, room.workspace, room.id).await?
        {
            messages.iter_mut().for_each(|message| message.run_graph = message.unshown_graph.take());
        }
        Ok(())
    }

    /// About how many bytes of a response it takes.
    pub fn weight(&self) -> usize {
        const FIELDS: usize = 500;
        let reactions = self.reactions.iter().map(|reaction| reaction.count * 40).sum::<usize>();
        let escapes = self.body.bytes().filter(u8::is_ascii_control).count();
        FIELDS * (1 + self.attachments.len())
            + reactions
            + (self.body.len() + 5 * escapes) * (1 + usize::from(self.kind != MessageKind::Message))
    }
}
