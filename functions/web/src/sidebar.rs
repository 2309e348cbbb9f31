//! The way to everything, with what is unread.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{
    Result,
    doorbell::Topic,
    ids::{MessageId, RoomId},
};

use crate::{
    model::{Message, Room},
    page::bell,
    parts::{act, avatar, check, dialog, field, icon, select},
    view::View,
};

/// The inbox's count stops here.
const COUNTED: usize = 10;

#[derive(Deserialize)]
struct AtHand {
    channels: Vec<Room>,
    unread: Vec<Unread>,
    partial: bool,
}

#[derive(Deserialize)]
struct Unread {
    channel_id: RoomId,
    unread_count: usize,
    last_read_id: Option<MessageId>,
}

fn link(view: &View, path: &str, symbol: Markup, name: &str, unread: usize, most: usize) -> Markup {
    let href = view.url(path);
    let is_current = view.path == href || (!path.is_empty() && view.path.starts_with(&href));
    html! {
        a.unread[unread > 0] href=(href) aria-current=[is_current.then_some("page")] {
            (symbol) span.name { (name) }
            @if unread > 0 { span.count { (unread.min(most)) @if unread > most { "+" } span.unseen { " unread" } } }
        }
    }
}

pub async fn draw(view: &View) -> Result<Markup> {
    let (AtHand { channels: mut rooms, unread, partial }, inbox): (_, Vec<Message>) = futures::try_join!(
        view.read("list_channels_at_hand", json!({})),
        view.items("read_inbox", "mentions", json!({"limit": COUNTED})),
    )?;
    rooms.sort_by_cached_key(|room| room.name.to_lowercase());
    let (workspace, me) = (&view.who.workspace, &view.who.member);
    let is_open =
        |room: RoomId| view.param("room").is_some_and(|open| open.parse() == Ok(room)) && view.path.contains("/c/");
    let room_link = |room: &Room| {
        let found = unread.iter().find(|unread| unread.channel_id == room.id && !is_open(room.id));
        link(
            view,
            &format!("/c/{}", room.id),
            room.symbol(),
            &room.name,
            found.map_or(0, |found| found.unread_count),
            99,
        )
    };
    let last_read = unread
        .iter()
        .find(|unread| is_open(unread.channel_id) && unread.unread_count > 0)
        .and_then(|unread| unread.last_read_id);
    let waiting = inbox.iter().filter(|message| message.unread).count();
    let place = |path, symbol, name| link(view, path, icon(symbol), name, 0, 0);
    Ok(html! {
        nav #sidebar popover aria-label="Workspace" data-waiting=(waiting) data-last-read=[last_read] {
            a.workspace href=(view.url("/settings/workspace")) { (workspace.name) }
            form.find role="search" action=(view.url("/search")) {
                (icon("search"))
                input #find type="search" name="q" placeholder="Search" aria-label="Search" aria-keyshortcuts="Control+K";
            }
            .places {
                (place("", "home", "Home"))
                (link(view, "/inbox", icon("inbox"), "Inbox", waiting, COUNTED - 1))
                @if !view.is_guest() {
                    (place("/docs", "doc", "Docs")) (place("/tasks", "task", "Tasks")) (place("/runs", "run", "Runs"))
                }
                .group {
                    "Rooms" @if view.may("create_channel") {
                        button.icon-button type="button" data-open="new-room" aria-label="New room" { (icon("plus")) }
                    }
                }
                @for room in rooms.iter().filter(|room| !room.id.is_dm()) { (room_link(room)) }
                @if partial { a href=(view.url("#rooms")) { (icon("search")) span.name.quiet { "All rooms" } } }
                .group {
                    "Direct messages" a.icon-button href=(view.url("?people=1"))
                    aria-label="New direct message" { (icon("plus")) }
                }
                @for room in rooms.iter().filter(|room| room.id.is_dm()) { (room_link(room)) }
            }
            a.me href=(view.url("/settings/profile")) {
                (avatar(me.id, &me.name, false)) span.name { (me.name) } (icon("settings")) span.unseen { "Settings" }
            }
            (bell(
                view,
                Topic::Inbox(workspace.id, me.id),
                if view.path.contains("/c/") { "sidebar" } else { "sidebar main" },
            )?)
            @if !view.is_guest() { (bell(view, Topic::Commons(workspace.id), "sidebar")?) }
            @if let Some(newest) = inbox.first().filter(|_| waiting > 0) {
                (act("mark_inbox", json!({})).when_seen(newest.id))
            }
        }
    })
}

/// They stand outside the sidebar, which a phone hides.
pub fn dialogs(view: &View) -> Markup {
    let visibilities = [("public", "Public: everyone but guests"), ("private", "Private: only those who are added")];
    let fields = html! {
        (field("Name", html! { input name="name" required maxlength="80" placeholder="launch-plans"; }))
        (field("Topic", html! { input name="topic"; }))
        (field("Who can see it", select("visibility", None, "public", visibilities)))
        (check("readOnly", None, false, "Announcements only", "Only you and admins can post."))
    };
    dialog(
        "new-room",
        "New room",
        act("create_channel", json!({})).then(view.url("/c/{channelId}")).form("Create room", fields),
    )
}
