//! What the operator allows the workspace. A team that hosts Trama for itself has none of it, and sees nothing.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, time::Time};

use crate::{
    parts::{act, count, field, section, select, table, time, words},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    balances: Vec<Balance>,
    offers: Vec<Offer>,
    waiting_gifts: Vec<Gift>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Balance {
    source: String,
    plan: Option<String>,
    credits: u64,
    remaining_credits: f64,
    lapses_at: Option<Time>,
    ends_at: Option<Time>,
}

#[derive(Deserialize)]
struct Offer {
    plan: Option<String>,
    credits: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gift {
    invite_id: String,
    from: String,
    plan: String,
    months: u64,
    credits_per_month: u64,
}

pub async fn draw(view: &View) -> Result<Markup> {
    let Plan { balances, offers, waiting_gifts } = view.read("get_plan", json!({})).await?;
    let rows = html! { @for balance in &balances { tr {
        td {
            (words(&balance.source)) @if let Some(plan) = &balance.plan { ": " (words(plan)) }
            @if let Some(end) = balance.ends_at { small { "Until " (time(end)) } }
        }
        td { ((balance.remaining_credits * 100.0).floor() / 100.0) " of " (balance.credits) }
        td { @if let Some(at) = balance.lapses_at { (time(at)) } @else { "Never" } }
    } } };
    Ok(html! {
        @if !waiting_gifts.is_empty() { (section("A gift for you", "", gifts(view, &waiting_gifts).await?)) }
        @if !balances.is_empty() {
            (section("Plan", "A credit is one US cent of what models cost. A month's credits are not carried over.", html! {
                @if view.param("paid").is_some() { p role="status" { "What you have bought appears here once Stripe confirms the payment." } }
                (table(&["Credits", "Left", "Lapse"], "", rows))
            }))
        }
        @if !offers.is_empty() && view.may("create_checkout") {
            (section("Buy", "You pay once, at Stripe. Nothing renews by itself.", shop(&offers)))
        }
    })
}

/// For a newcomer, who has left this page to confirm their address.
pub async fn reminder(view: &View) -> Result<Markup> {
    let waiting: Vec<Gift> = view.items("get_plan", "waitingGifts", json!({})).await?;
    Ok(
        html! { @if !waiting.is_empty() { p { a.button href=(view.url("/settings/budgets")) { "A gift is waiting for you" } } } },
    )
}

async fn gifts(view: &View, waiting: &[Gift]) -> Result<Markup> {
    let account: Value = view.read("get_account", json!({})).await?;
    Ok(html! {
        @for gift in waiting {
            p {
                (gift.from) " has given you " (count(gift.months, "month", "months")) " of " (words(&gift.plan)) ", with "
                (gift.credits_per_month) " credits a month for one workspace. It starts when you accept it."
            }
            @if view.may("accept_founder_gift") {
                p { (act("accept_founder_gift", json!({"inviteId": gift.invite_id})).primary(&format!("Accept it for {}", view.who.workspace.name))) }
            }
        }
        @if account["emailVerified"] != true {
            p { "First confirm your address, with the link that was sent to it. " (act("send_verification", json!({})).button("Send the link again")) }
        }
    })
}

fn shop(offers: &[Offer]) -> Markup {
    let number =
        |name: &str, most: u32| html! { input type="number" name=(name) min="1" max=(most) value="1" required; };
    let describe = |offer: &Offer| {
        offer
            .plan
            .clone()
            .map(|plan| (plan.clone(), format!("{}: {} credits a seat each month", words(&plan), offer.credits)))
    };
    let (plans, buy) =
        (Vec::from_iter(offers.iter().filter_map(describe)), || act("create_checkout", json!({})).then("{url}".into()));
    html! {
        @if !plans.is_empty() {
            (buy().form("Buy a plan", html! {
                (field("Plan", select("plan", None, "", plans)))
                (field("Seats", number("seats", 1000)))
                (field("Months", number("months", 12)))
            }))
        }
        @if let Some(pack) = offers.iter().find(|offer| offer.plan.is_none()) {
            (buy().form("Buy credits", field(&format!("Packs of {} credits, which never lapse", pack.credits), number("packs", 1000))))
        }
    }
}
