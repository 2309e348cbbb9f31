//! What a workspace has to spend, and what it could have.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx, Result,
    input::Nothing,
    operation::Operation,
    principal::Caller,
    records::{
        budgets::{Books, Credits, in_credits},
        funds::{Plan, Pot},
    },
    time::Time,
};

use super::acceptance::{self, Waiting};
use crate::account::Account;

pub fn operation() -> Operation {
    Operation::read("get_plan", "The credits that the operator allows this workspace, and what is on offer.", get)
        .action()
        .not_for_guests()
        .preload(Account::OF_CALLER)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Source {
    Free,
    Gift,
    Paid,
    /// Packs, which never lapse.
    Purchased,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Credits")]
struct Balance {
    source: Source,
    plan: Option<Plan>,
    credits: Credits,
    spent_credits: f64,
    remaining_credits: f64,
    /// When what is left of these lapses.
    lapses_at: Option<Time>,
    /// When the plan ends, with the months that are paid for ahead.
    ends_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
struct Offer {
    /// Null for a pack.
    plan: Option<Plan>,
    /// For a seat and a month, or in a pack.
    credits: Credits,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PlanView {
    /// Whether model calls stop once the balances are spent. The operator's own workspaces go on.
    metered: bool,
    /// In the order in which they are spent.
    balances: Vec<Balance>,
    offers: Vec<Offer>,
    /// To the caller's own address.
    waiting_gifts: Vec<Waiting>,
}

async fn get(ctx: Ctx, who: Caller, _: Nothing) -> Result<PlanView> {
    let (month, hosting) = (ctx.now().start_of_month(), &ctx.settings.hosting);
    let (books, account) =
        futures::try_join!(Books::open(&ctx, who.workspace.id, &[], month), Account::of(&ctx, &who))?;
    let (pots, waiting_gifts) = futures::try_join!(books.pots(&ctx), acceptance::waiting_for(&ctx, &account))?;
    let (allowance, metered) = (&books.allowance, books.allowance.is_an_outsiders());
    let balance = |(pot, credits, spent, left)| {
        let term = if let Pot::Term { id, month } = pot { allowance.term(id).zip(Some(month)) } else { None };
        let (source, lapses_at, ends_at) = match (pot, term) {
            (_, Some((term, month))) if term.is_gift => {
                (Source::Gift, Some(term.since.plus_months(month + 1)), Some(term.ends_at()))
            }
            (_, Some((term, month))) => {
                (Source::Paid, Some(term.since.plus_months(month + 1)), allowance.funds.paid_until(term))
            }
            (Pot::Free(_), _) => (Source::Free, Some(month.plus_months(1)), None),
            _ => (Source::Purchased, None, None),
        };
        let (plan, spent_credits, remaining_credits) =
            (term.map(|(term, _)| term.plan), in_credits(spent), in_credits(left));
        Balance { source, plan, credits, spent_credits, remaining_credits, lapses_at, ends_at }
    };
    let offer = |(plan, _): &(Option<Plan>, _)| Offer {
        plan: *plan,
        credits: plan.map_or(hosting.pack_credits, |plan| hosting.credits_of(plan)),
    };
    let offers = hosting.stripe.prices.iter().filter(|_| metered).map(offer).collect();
    Ok(PlanView { metered, balances: pots.into_iter().map(balance).collect(), offers, waiting_gifts })
}
