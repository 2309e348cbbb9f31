//! A room: its messages, its composer, and one panel beside them.

mod cards;
mod composer;
mod messages;
mod panels;

use std::sync::Arc;

use maud::{Markup, html};
pub use messages::excerpts;
use serde_json::json;
use trama_shared::{
    Error, Result,
    doorbell::Topic,
    ids::{MessageId, Place, RoomId},
};

use crate::{
    model::{Message, Room},
    page::{Page, bar, bell},
    parts::{act, empty, icon, onward},
    view::View,
};
use messages::Stream;

const SHOWN: usize = 50;

/// Which part of a room or a thread is shown.
struct Window {
    messages: Vec<Message>,
    /// What `before` and `after` would be for the parts on either side.
    older: Option<String>,
    newer: Option<String>,
}

impl Window {
    /// `bounds` are the names of this log's two parameters. With neither, it is the end, or else what is around `target`.
    async fn load(
        view: &View,
        operation: &str,
        field: &str,
        log: serde_json::Value,
        bounds: [&str; 2],
        target: Option<MessageId>,
    ) -> Result<Self> {
        let read = async |bound: &str, at: Option<&str>, limit: usize| {
            let mut input = log.clone();
            (input[bound], input["limit"]) = (json!(at), json!(limit));
            view.list::<Message>(operation, field, input).await
        };
        let edge = |message: Option<&Message>| message.map(|message| message.id.to_string());
        if let Some(after) = view.param(bounds[1]) {
            let page = read("after", Some(after), SHOWN).await?;
            return Ok(Self { older: edge(page.items.first()), newer: page.next, messages: page.items });
        }
        let newer = match (view.param(bounds[0]), target) {
            (Some(before), _) => Some(before.to_owned()),
            (None, Some(target)) => {
                let following = read("after", Some(&target.to_string()), SHOWN / 2).await?;
                following.next.and(edge(following.items.last()))
            }
            (None, None) => None,
        };
        let page = read("before", newer.as_deref(), SHOWN).await?;
        Ok(Self { older: page.next, newer: newer.and(edge(page.items.last())), messages: page.items })
    }

    fn around(&self, link: impl Fn(usize, &str) -> String, content: Markup) -> Markup {
        html! {
            .feed tabindex="0" { div {
                (onward(self.older.as_ref().map(|at| link(0, at)), "Earlier messages"))
                (content)
                (onward(self.newer.as_ref().map(|at| link(1, at)), "Later messages"))
            } }
        }
    }
}

/// One that is unread and too far back to be shown. Reading the room from its end would pass over it.
async fn missed_mention(view: &View, window: &Window) -> Result<Option<MessageId>> {
    let is_plain_visit = !view.is_redraw && view.params.keys().all(|name| name == "workspace" || name == "room");
    let Some(first) = window.messages.first().filter(|_| is_plain_visit && window.older.is_some()) else {
        return Ok(None);
    };
    let inbox: Vec<Message> = view.items("read_inbox", "mentions", json!({"limit": SHOWN})).await?;
    let is_missed =
        |Place { room, post, reply }| room == first.id.place().room && reply == 0 && post < first.id.place().post;
    Ok(inbox.iter().rfind(|mention| mention.unread && is_missed(mention.id.place())).map(|mention| mention.id))
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let id: RoomId = view.param("room").and_then(|id| id.parse().ok()).ok_or_else(|| Error::not_found("Room"))?;
    let here = |text: &str| text.parse().ok().filter(|message: &MessageId| message.place().room == id);
    let message = |name| view.param(name).map(|text| here(text).ok_or_else(|| Error::not_found("Message"))).transpose();
    let target = message("m")?;
    let thread = message("t")?.or(target.and_then(|target| target.place().parent()));
    let (bounds, root) = (["before", "after"], thread.or(target).map(|id| id.place().root().id()));
    let (room, window): (Room, _) = futures::try_join!(
        view.read("get_channel", json!({"channelId": id})),
        Window::load(&view, "read_channel", "messages", json!({"channelId": id}), bounds, root),
    )?;
    if let Some(missed) = missed_mention(&view, &window).await? {
        return Ok(Page::Elsewhere(view.with(&[("m", Some(&missed.to_string()))])));
    }
    let stream = Stream { view: &view, room: &room, target };
    let (feed, panel) = futures::try_join!(stream.draw(&window.messages, true), panels::draw(&stream, thread))?;
    let intro = match room.id.is_dm() {
        true => empty("person", &room.name, "This conversation is between you alone."),
        false => empty(
            "hash",
            &format!("This is the start of {}", room.title()),
            "Write something, or put an agent to work with @.",
        ),
    };
    let heading =
        html! { h1 { (room.symbol()) (room.name) } @if let Some(topic) = &room.topic { p.topic { (topic) } } };
    let tab = |name, symbol, label| {
        html! {
            a.icon-button href=(view.with(&[("panel", Some(name))])) aria-label=(label) title=(label) { (icon(symbol)) }
        }
    };
    let actions = html! {
        (tab("pins", "pin", "Pinned messages"))
        @if view.who.workspace.features.zero_to_one { (tab("apps", "app", "Apps")) }
        (tab("members", "people", "Members"))
        @if !room.id.is_dm() { (tab("about", "settings", "About this room")) }
    };
    let content = html! {
        #room.pane data-room=(room.id) {
            (bar(heading, actions))
            (window.around(|bound, at| view.with(&[(bounds[bound], Some(at))]), html! {
                @if window.older.is_none() { (intro) } (feed)
            }))
            @if window.newer.is_some() {
                p.onward { a href=(view.with(&[("latest", Some("1"))])) { "Jump to the latest" } }
            }
            (composer::draw(&view, &room, None))
            (bell(&view, Topic::Room(view.who.workspace.id, room.id), "main")?)
            @let newest = window.messages.last().map(|message| message.id);
            (act("mark_read", json!({"channelId": room.id, "messageId": newest, "onlyForward": true}))
                .when_seen(json!(newest)))
        }
        (panel)
        (messages::dialogs())
    };
    Ok(Page::Screen { title: room.title(), content })
}
