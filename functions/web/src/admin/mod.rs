//! The founders' pages.

pub mod invitations;
pub mod outreach;

use maud::{Markup, html};
use serde::Deserialize;
use trama_shared::time::Time;

use crate::{
    page::Page,
    parts::{badge, tabs, time},
    view::View,
};

fn frame(view: &View, title: &str, body: Markup) -> Page {
    let pages = [("Invitations", "/admin/invitations"), ("Outreach", "/admin/outreach")];
    let all = pages.map(|(name, path)| (name, path.to_owned(), view.path == path));
    Page::wide(&format!("Admin · {title}"), html! {}, html! { .settings { (tabs("Admin", all)) .column { (body) } } })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    delivery_attempt_id: String,
    status: String,
    error: Option<String>,
    feedback: Option<String>,
    warning: Option<String>,
    updated_at: Time,
}

impl Delivery {
    fn can_be_retried(&self) -> bool {
        ["failed", "unconfirmed"].contains(&&*self.status)
    }

    /// "Accepted" would read as the recipient's answer.
    fn badge(&self) -> Markup {
        badge(if self.status == "accepted" { "sent" } else { &self.status })
    }

    fn draw(&self) -> Markup {
        html! {
            p {
                (self.badge()) " " @if let Some(feedback) = &self.feedback { (badge(feedback)) " " }
                span.quiet { (time(self.updated_at)) }
                @if self.status == "accepted" && self.feedback.is_none() { " The provider has taken it, which does not say that it has arrived." }
                @if let Some(error) = &self.error { " " (error) "." }
                @if let Some(warning) = self.warning.as_ref().filter(|_| self.can_be_retried()) { " " (warning) }
            }
        }
    }
}

#[derive(Deserialize)]
struct Letter {
    from: Option<String>,
    subject: String,
    text: String,
}

impl Letter {
    fn draw(&self) -> Markup {
        html! { pre.letter { "From: " (self.from.as_deref().unwrap_or("nobody, since no sender is set")) "\nSubject: " (self.subject) "\n\n" (self.text) } }
    }
}
