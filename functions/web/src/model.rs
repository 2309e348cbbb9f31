//! What several pages read of the operations' outputs.

use maud::{Markup, html};
use serde::Deserialize;
use trama_channels::messages::{
    MessageKind,
    cards::{ApprovalCard, ProgressCard, RunGraph},
};
use trama_shared::{
    ids::{MemberId, MessageId, RoomId, RunId},
    records::{rooms::Visibility, workspace::MemberKind},
    time::Time,
};

use crate::parts::icon;

#[derive(Deserialize)]
pub struct Room {
    pub id: RoomId,
    pub name: String,
    pub visibility: Visibility,
    pub topic: Option<String>,
    pub room_icon: Option<String>,
    pub archived: bool,
    pub read_only: bool,
    pub created_by: Option<MemberId>,
}

impl Room {
    pub fn title(&self) -> String {
        format!("{}{}", if self.id.is_dm() { "" } else { "#" }, self.name)
    }

    pub fn symbol(&self) -> Markup {
        match self.room_icon.as_deref().and_then(|spec| spec.strip_prefix("emoji:")?.split(':').next()) {
            Some(glyph) => html! { span.glyph aria-hidden="true" { (glyph) } },
            None if self.id.is_dm() => icon("person"),
            None if self.visibility == Visibility::Private => icon("lock"),
            None => icon("hash"),
        }
    }
}

#[derive(Deserialize)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub mention: String,
    pub kind: MemberKind,
    pub role: String,
    pub owner_id: Option<MemberId>,
    #[serde(default)]
    pub hosted: bool,
    #[serde(default)]
    pub remote: bool,
    #[serde(default)]
    pub archived: bool,
    pub status: Option<Status>,
}

#[derive(Deserialize)]
pub struct Status {
    pub emoji: Option<String>,
    pub text: Option<String>,
}

#[derive(Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub kind: MessageKind,
    pub body: String,
    pub author: String,
    pub author_id: MemberId,
    pub author_kind: MemberKind,
    pub via: Option<String>,
    pub run_id: Option<RunId>,
    pub task_id: Option<String>,
    pub report: Option<Report>,
    pub progress: Option<ProgressCard>,
    pub approval: Option<ApprovalCard>,
    #[serde(rename = "runGraph")]
    pub run_graph: Option<RunGraph>,
    pub created_at: Time,
    pub edited_at: Option<Time>,
    pub deleted: bool,
    pub pinned: bool,
    pub reply_count: u64,
    pub last_reply_at: Option<Time>,
    pub reactions: Vec<Reaction>,
    pub attachments: Vec<Attachment>,
    /// In a search.
    pub snippet: Option<String>,
    /// These two in an inbox.
    pub reason: Option<String>,
    #[serde(default)]
    pub unread: bool,
}

#[derive(Deserialize)]
pub struct Reaction {
    pub emoji: String,
    pub member_ids: Vec<MemberId>,
}

#[derive(Deserialize)]
pub struct Attachment {
    pub id: String,
    pub name: String,
    pub content_type: String,
    pub size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub decision: Option<Decision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub kind: String,
    pub note: Option<String>,
    pub user_id: MemberId,
}

#[derive(Deserialize)]
pub struct Template {
    pub slug: String,
    pub name: String,
    pub description: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub monthly_credits: Option<u64>,
    pub spent_nano_usd: u64,
    pub resets_at: Time,
}
