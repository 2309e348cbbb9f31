//! Where a message is written. `assets/composer.js` adds completion, files and drafts.

use maud::{Markup, html};
use serde_json::json;
use trama_shared::ids::MessageId;

use crate::{
    model::Room,
    parts::{act, icon},
    view::View,
};

pub fn draw(view: &View, room: &Room, thread: Option<MessageId>) -> Markup {
    if room.archived || (room.read_only && !view.manages(room.created_by)) {
        return html! {
            p.closed {
                @if room.archived {
                    "This room is archived."
                } @else {
                    "Only its creator and admins post in this room."
                }
            }
        };
    }
    let id = thread.map_or_else(|| format!("compose-{}", room.id), |thread| format!("compose-{thread}"));
    let label = if thread.is_some() { "Reply in the thread".into() } else { format!("Message {}", room.title()) };
    let mut post = act("post_message", json!({"channelId": room.id, "parentId": thread}));
    // Whoever writes from far back in the history wants to see what they have sent.
    if ["before", "after", "m", "earlier", "later"].iter().any(|name| view.param(name).is_some()) {
        post = post.then(view.with(&[("t", thread.map(|id| id.to_string()).as_deref())]));
    }
    let fields = html! {
        ul.suggestions id={ (id) "-names" } role="listbox" aria-label="Mentions" hidden {}
        .uploads {}
        .entry {
            button.icon-button type="button" data-attach aria-label="Attach files" title="Attach files" {
                (icon("clip"))
            }
            input type="file" multiple hidden;
            textarea name="body" rows="1" placeholder=(label) aria-label=(label) aria-autocomplete="list" aria-controls={
                (id) "-names"
            } {}
            button.icon-button.primary aria-label="Send" title="Send" { (icon("send")) }
        }
        p.error role="alert" {}
    };
    html! { .composer id=(id) data-keep { (post.bare_form("", fields)) } }
}
