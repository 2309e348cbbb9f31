//! What waits for the person: approvals, and what was addressed to them.

use std::sync::Arc;

use maud::html;
use serde_json::json;
use trama_shared::Result;

use crate::{
    model::Message,
    page::Page,
    parts::{act, empty, onward, section},
    room::excerpts,
    runs::approvals,
    view::View,
};

pub async fn page(view: Arc<View>) -> Result<Page> {
    let listed = view.list::<Message>("read_inbox", "mentions", json!({"cursor": view.param("cursor")}));
    let (inbox, waiting) = futures::try_join!(listed, approvals::waiting(&view))?;
    let body = html! {
        (waiting)
        @if !inbox.items.is_empty() {
            (section("For you", "", excerpts(&view, &inbox.items).await?))
        } @else if waiting.0.is_empty() {
            (empty("inbox", "Nothing for you yet", "Mentions, direct messages, assignments and approvals arrive here."))
        }
        (onward(inbox.next.map(|cursor| view.with(&[("cursor", Some(&cursor))])), "Older"))
    };
    let has_unread = inbox.items.iter().any(|message| message.unread);
    Ok(Page::plain(
        "Inbox",
        html! { @if has_unread { (act("mark_inbox", json!({"read": true})).button("Mark all as read")) } },
        body,
    ))
}
