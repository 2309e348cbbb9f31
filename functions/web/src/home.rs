//! A workspace's front page, and the links into its settings that are made from its address.

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::json;
use trama_shared::{Result, records::workspace::MemberKind};

use crate::{
    page::Page,
    parts::{act, avatar, section},
    runs::approvals,
    settings,
    view::View,
    welcome::{self, Onboarding},
};

pub async fn page(view: Arc<View>) -> Result<Page> {
    if let Some(wanted) = view.param("settings") {
        return Ok(Page::Elsewhere(view.url(format_args!("/settings/{}", settings::known_or_first(wanted)))));
    }
    if view.param("people").is_some() {
        return people(&view).await;
    }
    let is_setting_up = view.param("setup").is_some() || view.param("setupGoal").is_some();
    let onboarding = async {
        if view.is_guest() { Ok(None) } else { view.read::<Onboarding>("get_onboarding", json!({})).await.map(Some) }
    };
    let (rooms, onboarding, waiting) = futures::try_join!(view.rooms(), onboarding, approvals::waiting(&view))?;
    if is_setting_up && onboarding.as_ref().is_some_and(|onboarding| onboarding.finished_at.is_none()) {
        return Ok(Page::Elsewhere(view.url("/welcome")));
    }
    let body = html! {
        .greeting {
            h2 { "Hello, " (view.who.member.name) }
            p.quiet { (view.who.workspace.description.as_deref().unwrap_or("Here is where things stand.")) }
        }
        (waiting)
        @if let Some(onboarding) = onboarding.filter(|onboarding| is_setting_up || !onboarding.is_set_up(&view)) {
            (settings::plan::reminder(&view).await?)
            (welcome::checklist(&view, &onboarding, &rooms))
        }
        (section("Rooms", "", html! {
            @if rooms.len() > 12 {
                p { input type="search" data-filter="rooms" placeholder="Find a room" aria-label="Find a room"; }
            }
            #rooms.tiles {
                @for room in &rooms {
                    a.tile href=(view.url(format_args!("/c/{}", room.id))) {
                        strong { (room.symbol()) (room.name) }
                        span.quiet {
                            (room.topic.as_deref()
                                .unwrap_or(if room.id.is_dm() { "Direct message" } else { "No topic yet" }))
                        }
                    }
                }
            }
            @if rooms.is_empty() { p.none { "You have not been added to a room yet." } }
        }))
    };
    Ok(Page::plain("Home", html! { @if !view.is_guest() { a.button href=(view.url("/welcome")) { "Welcome" } } }, body))
}

async fn people(view: &View) -> Result<Page> {
    let members = view.members().await?;
    let choices: Markup = html! {
        input type="search" data-filter="people" placeholder="Find a person or an agent"
            aria-label="Find a person or an agent" autofocus;
        #people.choices {
            @for member in members.iter().filter(|member| !member.archived && member.id != view.me()) {
                label.check {
                    input type="checkbox" name="memberIds" value=(member.id);
                    (avatar(member.id, &member.name, member.kind == MemberKind::Agent))
                    span { (member.name) " " span.quiet { (member.mention) } }
                }
            }
        }
    };
    Ok(Page::plain(
        "New message",
        html! {},
        act("open_dm", json!({})).then(view.url("/c/{channelId}")).form("Open the conversation", choices),
    ))
}
