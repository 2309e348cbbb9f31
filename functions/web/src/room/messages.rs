//! Messages, in their room and quoted elsewhere.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::json;
use trama_channels::messages::MessageKind;
use trama_shared::{Result, http::file::PICTURES, ids::MessageId, input::clip, records::workspace::MemberKind};

use super::cards;
use crate::{
    markdown,
    model::{Attachment, Message, Reaction, Room},
    parts::{act, avatar, badge, count, dialog, field, icon, time, words},
    view::{Names, View},
};

/// An author's messages within this time share a heading.
const ONE_BREATH: Duration = Duration::from_secs(300);
const QUICK_REACTIONS: [&str; 12] = ["👍", "❤️", "🎉", "👀", "✅", "🙏", "😄", "🤔", "🚀", "🔥", "👎", "❓"];

pub struct Stream<'a> {
    pub view: &'a View,
    pub room: &'a Room,
    /// The message that the address leads to.
    pub target: Option<MessageId>,
}

fn link(view: &View, id: MessageId) -> String {
    view.url(format_args!("/c/{}?m={id}", id.place().room))
}

impl Stream<'_> {
    pub async fn draw(&self, messages: &[Message], is_room: bool) -> Result<Markup> {
        let names = self.view.names(Vec::from_iter(messages.iter().flat_map(cards::named))).await?;
        let follows = |before: &Message, message: &Message| {
            let is_plain = |message: &Message| message.kind == MessageKind::Message && !message.pinned;
            let is_alike = (before.author_id, &before.via) == (message.author_id, &message.via)
                && is_plain(before)
                && is_plain(message);
            is_alike && before.reply_count == 0 && message.created_at < before.created_at + ONE_BREATH
        };
        Ok(html! {
            @for (n, message) in messages.iter().enumerate() {
                (self.message(message, n > 0 && follows(&messages[n - 1], message), is_room, &names))
            }
        })
    }

    fn message(&self, message: &Message, follows: bool, is_room: bool, names: &Names) -> Markup {
        let (view, is_agent) = (self.view, message.author_kind == MemberKind::Agent);
        let thread = view.with(&[("t", Some(&message.id.to_string()))]);
        html! {
            article.message.follows[follows].target[self.target == Some(message.id)]
                id={ (if is_room { "m-" } else { "r-" }) (message.id) } tabindex="-1" {
                @if !follows { (avatar(message.author_id, &message.author, is_agent)) }
                .said {
                    .byline.unseen[follows] {
                        strong { (message.author) }
                        @if message.kind == MessageKind::Automation {
                            span.tag { "Automation" }
                        } @else if is_agent {
                            span.tag { "Agent" }
                        }
                        a href=(link(view, message.id)) tabindex="-1" { (time(message.created_at)) }
                        @if let Some(via) = &message.via { span { "via " (via) } }
                        @if message.pinned { span { (icon("pin")) "Pinned" } }
                    }
                    @if message.deleted {
                        p.quiet { "This message was deleted." }
                    } @else {
                        (cards::body(view, message, names))
                    }
                    @if message.edited_at.is_some() { small.quiet { "Edited" } }
                    @for file in &message.attachments { (self.attachment(file)) }
                    @if !message.reactions.is_empty() {
                        .reactions { @for reaction in &message.reactions { (self.reaction(message.id, reaction)) } }
                    }
                    @if let Some(at) = message.last_reply_at.filter(|_| is_room) {
                        a.thread-link href=(thread) {
                            @if message.reply_count > 0 {
                                (count(message.reply_count, "reply", "replies"))
                            } @else {
                                "Open the thread"
                            }
                            span.quiet { (time(at)) }
                        }
                    }
                }
                @if !message.deleted && !self.room.archived { (self.tools(message, is_room.then_some(thread))) }
            }
        }
    }

    fn tools(&self, message: &Message, thread: Option<String>) -> Markup {
        let (view, id) = (self.view, json!({"messageId": message.id}));
        let (is_mine, is_plain) = (message.author_id == view.me(), message.kind == MessageKind::Message);
        let opener = |dialog, symbol, label, fill: serde_json::Value| {
            html! {
                button.icon-button type="button" data-open=(dialog) data-fill=(fill) aria-label=(label) title=(label) {
                    (icon(symbol))
                }
            }
        };
        html! {
            .tools {
                (opener("react", "smile", "React", id.clone()))
                @if let Some(thread) = thread {
                    a.icon-button href=(thread) aria-label="Reply in a thread" title="Reply in a thread" {
                        (icon("reply"))
                    }
                }
                @if message.pinned {
                    (act("unpin_message", id.clone()).icon_button("pin", "Unpin"))
                } @else {
                    (act("pin_message", id.clone()).icon_button("pin", "Pin"))
                }
                button.icon-button type="button" data-copy-link=(link(view, message.id)) aria-label="Copy link"
                    title="Copy link" {
                    (icon("link"))
                }
                @if is_mine && is_plain {
                    (opener("edit", "edit", "Edit", json!({"messageId": message.id, "body": message.body})))
                }
                @if is_mine {
                    (act("delete_message", id).asking("Delete this message?").icon_button("trash", "Delete"))
                } @else if is_plain && message.author_kind == MemberKind::Agent && view.who.acts_as_admin() {
                    (act("retract_agent_response", id).asking("Retract this answer?").icon_button("trash", "Retract"))
                }
            }
        }
    }

    fn attachment(&self, file: &Attachment) -> Markup {
        let href = self.view.url(format_args!("/c/{}/files/{}", self.room.id, file.id));
        html! {
            @if PICTURES.contains(&file.content_type.as_str()) {
                a.picture href=(href) { img src=(href) alt=(file.name) loading="lazy"; }
            } @else {
                a.file href=(href) { (icon("doc")) (file.name) span.quiet { (file.size.div_ceil(1024)) " KB" } }
            }
        }
    }

    fn reaction(&self, id: MessageId, Reaction { emoji, member_ids }: &Reaction) -> Markup {
        let (operation, class) =
            if member_ids.contains(&self.view.me()) { ("remove_reaction", "mine") } else { ("add_reaction", "") };
        let face = html! {
            @if let Some(name) = emoji.strip_prefix(':') {
                img src=(self.view.url(format_args!("/emoji/{}", name.trim_end_matches(':')))) alt=(emoji);
            } @else {
                (emoji)
            }
            " " (member_ids.len())
        };
        act(operation, json!({"messageId": id, "emoji": emoji})).styled(class, None, face)
    }
}

/// Each message's buttons fill these in.
pub fn dialogs() -> Markup {
    let id = html! { input type="hidden" name="messageId"; };
    let quick =
        html! { (id) @for emoji in QUICK_REACTIONS { button data-input=(json!({"emoji": emoji})) { (emoji) } } };
    let other = html! {
        (id) (field("Any other", html! { input name="emoji" required placeholder="An emoji, or :its_name:"; }))
    };
    let edit = html! { (id) textarea name="body" rows="5" aria-label="Message" data-sends {} };
    html! {
        (dialog("react", "React", html! {
            (act("add_reaction", json!({})).bare_form("emoji", quick))
            (act("add_reaction", json!({})).form("Add", other))
        }))
        (dialog("edit", "Edit your message", act("edit_message", json!({})).form("Save", edit)))
    }
}

/// Messages away from their rooms, each a link to its place.
pub async fn excerpts(view: &View, messages: &[Message]) -> Result<Markup> {
    let rooms =
        view.who.enter_each(&view.app.ctx, messages.iter().map(|message| message.id.place().room).collect()).await?;
    Ok(html! {
        .rows {
            @for message in messages {
                @let room = rooms.get(&message.id.place().room);
                article.excerpt.unread[message.unread] {
                    (avatar(message.author_id, &message.author, message.author_kind == MemberKind::Agent))
                    .said {
                        .byline {
                            a.cover href=(link(view, message.id)) {
                                strong { (message.author) }
                                @if let Some(room) = room.filter(|room| !room.id.is_dm()) { " in #" (room.name) }
                            }
                            (time(message.created_at))
                            @if let Some(reason) = &message.reason {
                                span.tag { @if reason == "dm" { "Direct" } @else { (words(reason)) } }
                            }
                            @if message.unread { span.unseen { "Unread" } }
                        }
                        @match (&message.snippet, &message.approval) {
                            (Some(snippet), _) => p { (snippet) },
                            (_, Some(card)) => p {
                                "Asks to use " code { (card.tool_id.as_deref().unwrap_or("more of its budget")) }
                                " " (badge(card.status))
                            },
                            _ => (markdown::message(&clip(&message.body, 600))),
                        }
                    }
                }
            }
        }
    })
}
