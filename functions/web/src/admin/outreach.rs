//! Finding people, and one person's notes and e-mail.

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Result, time::Time};

use super::{
    Delivery, Letter, frame,
    invitations::{self, Invite},
};
use crate::{
    page::Page,
    parts::{act, badge, check, field, opener, section, table, time},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Person {
    email: String,
    name: Option<String>,
    joined_at: Option<Time>,
    notes: Option<String>,
    follow_up_at: Option<Time>,
    blocks: Vec<String>,
}

impl Person {
    fn follow_up_on(&self) -> Option<String> {
        self.follow_up_at.map(Time::date)
    }
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let body = match view.param("email") {
        Some(email) => one(view.read("get_person", json!({"email": email})).await?),
        None => people(&view).await?,
    };
    Ok(frame(&view, "Outreach", body))
}

async fn people(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    struct Found {
        people: Vec<Person>,
        total: usize,
    }
    // Of `Ana <ana@example.com>`, the address.
    let typed = view.param("q").and_then(|typed| typed.trim().trim_end_matches('>').rsplit('<').next());
    let Found { people, total } = view.read("find_people", json!({"q": typed})).await?;
    let link = |email: &str| view.with(&[("email", Some(email))]);
    let rows = html! { @for person in &people { tr {
        td { a href=(link(&person.email)) { (person.name.as_ref().unwrap_or(&person.email)) } small { (person.email) } }
        td { @if let Some(at) = person.joined_at { (time(at)) } @else { "No account" } }
        td {
            (person.follow_up_on().unwrap_or_default())
            @if person.follow_up_at.is_some_and(|at| at <= view.app.ctx.now()) { " " (badge("due")) }
            @for block in &person.blocks { " " (badge(block)) }
        }
    } } };
    let body = html! {
        form.inline {
            input type="search" name="q" value=[typed] placeholder="A name, an address, or words of a note" aria-label="Find people";
            button { "Find" }
        }
        (table(&["Person", "Joined", "Follow-up"], "Nobody is found.", rows))
        @if total > people.len() { p.quiet { "These are " (people.len()) " of " (total) "." } }
        @if let Some(address) = typed.filter(|typed| total == 0 && typed.contains('@')) { p { a.button href=(link(address)) { "Open " (address) } } }
    };
    Ok(section("People", "", body))
}

#[derive(Deserialize)]
struct Entry {
    letter: Option<Letter>,
    delivery: Delivery,
}

#[derive(Deserialize)]
struct Record {
    #[serde(flatten)]
    person: Person,
    verified: bool,
    workspaces: Vec<String>,
    history: Vec<Entry>,
    invites: Vec<Invite>,
}

fn one(Record { person, verified, workspaces, history, invites }: Record) -> Markup {
    let (id, is_reachable) = (json!({"email": person.email}), person.blocks.is_empty());
    let details = html! {
        (field("Private notes", html! {
            textarea name="notes" rows="4" maxlength="4000" data-blank="null" { (person.notes.as_deref().unwrap_or_default()) }
        }))
        (field("Follow up on", html! { input type="date" name="followUpOn" data-blank="null" value=[person.follow_up_on()]; }))
        (check("doNotContact", None, person.blocks.iter().any(|block| block == "do_not_contact"), "Do not contact", ""))
    };
    let email = html! {
        (field("Subject", html! { input name="subject" required maxlength="200"; }))
        (field("Message", html! { textarea name="body" rows="6" required maxlength="10000" {} }))
    };
    html! {
        (section(person.name.as_ref().unwrap_or(&person.email), &workspaces.join(", "), html! {
            p {
                (person.email) " "
                (badge(if verified { "verified" } else if person.name.is_some() { "unverified" } else { "no_account" }))
                @for block in &person.blocks { " " (badge(block)) }
            }
            (act("update_person", id.clone()).edit_form("Save", details))
        }))
        (section("Write", "", html! {
            @if is_reachable {
                (act("review_outreach_email", id).form("Review email", email))
                p { (opener(invitations::DIALOG, "Gift a month")) }
            } @else { p { "Nothing is sent to this address." } }
        }))
        @if !history.is_empty() { (section("History", "", html! { @for entry in &history { (past(entry, is_reachable)) } })) }
        (invitations::creation("Gift a month", Some(&person.email), Some(&invites)))
    }
}

fn past(Entry { letter, delivery }: &Entry, is_reachable: bool) -> Markup {
    let (id, is_draft) = (json!({"deliveryAttemptId": delivery.delivery_attempt_id}), delivery.status == "draft");
    html! {
        article id={ "entry-" (delivery.delivery_attempt_id) } {
            @if let Some(letter) = letter { (letter.draw()) } @else { p { "An invitation to a gift" } }
            (delivery.draw())
            @if letter.is_some() { .buttons {
                @if is_reachable && (is_draft || delivery.can_be_retried()) {
                    (act("send_outreach_email", id.clone()).primary(if is_draft { "Send email" } else { "Retry" }))
                }
                @if is_draft { (act("discard_outreach_draft", id).danger("Discard")) }
            } }
        }
    }
}
