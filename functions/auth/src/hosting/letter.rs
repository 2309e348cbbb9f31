//! A founder's e-mail, as text and as HTML. What they wrote is text in both.

use maud::{DOCTYPE, html};
use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::Context;

use super::{contacts::Contact, gifts::Gift};

#[derive(Serialize, JsonSchema)]
pub struct Letter {
    /// Null if the deployment sends no e-mail.
    pub from: Option<String>,
    pub subject: String,
    pub text: String,
    pub html: String,
}

impl Letter {
    pub fn of_note(ctx: &Context, contact: &Contact, subject: &str, body: &str) -> Self {
        Self::new(ctx, contact, subject, body, None)
    }

    pub fn of_gift(ctx: &Context, contact: &Contact, gift: &Gift) -> Self {
        let terms = format!(
            "{} has given you {}, with {} credits a month for one workspace. The gift starts when you accept it, which you can do \
            until {}. Credits that you do not use in a month lapse. No card is needed, and nothing renews.",
            gift.giver,
            Gift::describe(gift.plan, gift.months),
            gift.monthly.0,
            gift.expires_at.date(),
        );
        let body = Vec::from_iter(gift.note.as_deref().into_iter().chain([&*terms])).join("\n\n");
        Self::new(ctx, contact, &gift.subject, &body, Some(&gift.url(ctx)))
    }

    fn new(ctx: &Context, contact: &Contact, subject: &str, body: &str, link: Option<&str>) -> Self {
        let (body, unsubscribe) = (body.trim().replace("\r\n", "\n").replace('\r', "\n"), contact.unsubscribe_url(ctx));
        let invitation = link.map(|link| format!("\n\nAccept it here:\n{link}")).unwrap_or_default();
        let html = html! {
            (DOCTYPE)
            html { body {
                @for paragraph in body.split("\n\n") {
                    p { @for (n, line) in paragraph.lines().enumerate() { @if n > 0 { br; } (line) } } "\n"
                }
                @if let Some(link) = link { p { a href=(link) { "Accept your gift" } } "\n" }
                p { small { a href=(unsubscribe) { "Unsubscribe" } } }
            } }
        };
        Self {
            from: ctx.settings.hosting.outreach_from.clone().or_else(|| ctx.settings.mail_from.clone()),
            subject: subject.into(),
            text: format!("{body}{invitation}\n\nTo get no more e-mail like this:\n{unsubscribe}\n"),
            html: html.into_string(),
        }
    }
}
