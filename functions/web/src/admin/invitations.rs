//! Gifts: the list, the form that prepares one, and one gift with its e-mail.

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Error, Result, time::Time};

use super::{Delivery, Letter, frame};
use crate::{
    page::Page,
    parts::{act, badge, count, dialog, field, hinted, opener, section, select, table, time, words},
    view::View,
};

pub const DIALOG: &str = "new-gift";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invite {
    invite_id: String,
    email: String,
    plan: String,
    months: u64,
    credits_per_month: u64,
    notes: Option<String>,
    status: String,
    accept_by: Time,
    gift_ends_at: Option<Time>,
    delivery: Option<Delivery>,
}

impl Invite {
    fn terms(&self) -> String {
        format!(
            "{} of {}, {} credits a month",
            count(self.months, "month", "months"),
            words(&self.plan),
            self.credits_per_month
        )
    }
}

pub fn list(invites: &[Invite]) -> Markup {
    let rows = html! { @for invite in invites { tr {
        td { a href={ "/admin/invitations?invite=" (invite.invite_id) } { (invite.email) } small { (invite.terms()) } }
        td { (badge(&invite.status)) }
        td { @if let Some(delivery) = &invite.delivery { (delivery.badge()) } @else { "Not sent" } }
    } } };
    table(&["To", "Gift", "E-mail"], "There are no invitations.", rows)
}

/// For one address it shows that one's invitations too.
pub fn creation(title: &str, email: Option<&str>, earlier: Option<&[Invite]>) -> Markup {
    let number = |name: &str, most: u32, usual: Option<u32>| html! { input type="number" name=(name) min="1" max=(most) value=[usual]; };
    let fields = html! {
        (field("E-mail address", html! { input name="email" type="email" required value=[email]; }))
        (field("Plan", select("plan", None, "max", [("max", "Max"), ("pro", "Pro")])))
        (field("Months", number("months", 12, Some(1))))
        (hinted("Credits a month", "Empty means the plan's for one seat.", number("creditsPerMonth", 50_000, None)))
        (field("Days to accept", number("acceptWithinDays", 90, Some(30))))
        (field("Subject", html! { input name="subject" maxlength="200"; }))
        (field("Note", html! { textarea name="note" rows="3" maxlength="4000" {} }))
    };
    let form = act("create_founder_invite", json!({}))
        .then("/admin/invitations?invite={inviteId}".into())
        .form("Preview", fields);
    dialog(
        DIALOG,
        title,
        html! { @if let Some(earlier) = earlier.filter(|all| !all.is_empty()) { (list(earlier)) } (form) },
    )
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let Some(id) = view.param("invite") else {
        let all: Vec<Invite> = view.items("list_founder_invites", "invites", json!({})).await?;
        let body =
            html! { p { (opener(DIALOG, "New invitation")) } (list(&all)) (creation("New invitation", None, None)) };
        return Ok(frame(
            &view,
            "Invitations",
            section("Invitations", "A gift starts when it is accepted. It needs no card, and does not renew.", body),
        ));
    };
    #[derive(Deserialize)]
    struct Preview {
        to: String,
        #[serde(flatten)]
        letter: Letter,
    }
    let Preview { to, letter } = view.read("preview_founder_invite", json!({"inviteId": id})).await?;
    let theirs: Vec<Invite> = view.items("get_person", "invites", json!({"email": to})).await?;
    let invite = theirs.iter().find(|invite| invite.invite_id == id).ok_or_else(|| Error::not_found("Invitation"))?;
    Ok(frame(&view, "Invitations", one(invite, &letter)))
}

fn one(invite: &Invite, letter: &Letter) -> Markup {
    let id = json!({"inviteId": invite.invite_id});
    let send = |more: &str, value: serde_json::Value| {
        act("send_founder_invite", json!({"inviteId": invite.invite_id, more: value}))
    };
    let months =
        html! { input type="number" name="months" min=(invite.months) max="12" required value=(invite.months); };
    let notes = html! { textarea name="notes" rows="4" maxlength="4000" data-blank="empty" { (invite.notes.as_deref().unwrap_or_default()) } };
    html! {
        (section(&invite.email, &invite.terms(), html! {
            p {
                (badge(&invite.status)) " "
                @if let Some(end) = invite.gift_ends_at { "Until " (time(end)) } @else if invite.status == "pending" { "To be accepted by " (time(invite.accept_by)) }
            }
            @if invite.gift_ends_at.is_none() { (letter.draw()) }
            @if let Some(delivery) = &invite.delivery { (delivery.draw()) }
            @if invite.status == "pending" { .buttons {
                @match &invite.delivery {
                    None => (act("send_founder_invite", id.clone()).primary("Send invitation")),
                    Some(last) if last.can_be_retried() => (send("deliveryAttemptId", json!(last.delivery_attempt_id)).primary("Retry")),
                    Some(_) => (send("resend", json!(true)).asking("Send a second e-mail?").button("Send again")),
                }
                (act("revoke_founder_invite", id.clone()).asking("End this invitation?").danger("Revoke"))
            } }
            @if invite.status == "active" {
                (act("extend_founder_gift", id.clone()).form("Extend", hinted("Months in all", "This month's credits are not refilled.", months)))
            }
        }))
        (section("Private notes", "", act("update_founder_invite_notes", id).form("Save notes", field("Notes", notes))))
    }
}
