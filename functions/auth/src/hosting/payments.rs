//! Stripe's webhook. An order is only ever marked paid, and only ever marked refunded, and it counts while it is the
//! one and not the other. So events may come twice, and in any order.

use aws_lc_rs::hmac;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use trama_shared::{
    Commit, Ctx, Error, Result,
    http::file::Bytes,
    ids::OrderId,
    input,
    operation::{Anyone, Change, Done, Form, Method, Operation, Route},
    records::funds::{Funds, Term},
    store::Write,
    time::Time,
};

use super::checkout::{ORDER_FIELD, Order};

/// As in Stripe's own libraries. Each new try of an event is signed afresh.
const TOLERANCE_SECONDS: u64 = 300;

pub fn operation() -> Operation {
    let route = Route::workspace(Method::Post, "/api/v1/stripe/events").form(Form::Upload);
    Operation::write("receive_stripe_event", "Where Stripe sends its events, signed.", receive)
        .route(route.with_headers(&["Stripe-Signature"]))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    stripe_signature: String,
    content: Bytes,
}

/// While a secret is being replaced, there is a signature by each.
fn is_signed(ctx: &Ctx, Delivery { stripe_signature, content }: &Delivery) -> Option<bool> {
    let secret = ctx.settings.hosting.stripe.webhook_secret.as_ref()?;
    let values =
        |name: &'static str| stripe_signature.split(',').filter_map(move |pair| pair.trim().strip_prefix(name));
    let time = values("t=").next()?;
    let (key, signed) = (
        hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes()),
        [time.as_bytes(), b".", content].concat(),
    );
    let is_fresh = time.parse::<i64>().ok()?.abs_diff(ctx.now().seconds()) <= TOLERANCE_SECONDS;
    Some(
        is_fresh
            && values("v1=")
                .take(4)
                .filter_map(|digits| hex::decode(digits).ok())
                .any(|tag| hmac::verify(&key, &signed, &tag).is_ok()),
    )
}

async fn receive(ctx: Ctx, _: Anyone, delivery: Delivery) -> Result<Change<Done>> {
    if is_signed(&ctx, &delivery) != Some(true) {
        return Err(Error::forbidden(
            "Stripe-Signature is not by this deployment's secret, or is more than five minutes old",
        ));
    }
    let event: Value =
        serde_json::from_slice(&delivery.content).map_err(|_| Error::invalid("The event is not JSON"))?;
    let (kind, object) = (event["type"].as_str().unwrap_or_default(), &event["data"]["object"]);
    // A bank debit completes its session unpaid, and is paid days later.
    let pays = ["checkout.session.completed", "checkout.session.async_payment_succeeded"].contains(&kind)
        && ["paid", "no_payment_required"].iter().any(|status| object["payment_status"] == *status);
    let refunds = kind == "charge.refunded" && object["refunded"] == true;
    // The operator's Stripe account may sell other things too.
    let Ok(id) = input::read::<OrderId>(&object["metadata"][ORDER_FIELD]) else {
        return Ok(Change::done(Commit::default()));
    };
    let is_news = |order: &Order| (pays && !order.is_paid) || (refunds && !order.is_refunded);
    let Some(row) = ctx.store.get(Order::key(id)).await?.filter(|order| is_news(order)) else {
        return Ok(Change::done(Commit::default()));
    };
    let order = Order { is_paid: row.is_paid || pays, is_refunded: row.is_refunded || refunds, ..row.data.clone() };
    let change = |funds: &mut Funds| match (row.is_paid, order.is_refunded) {
        (false, false) => grant(funds, id, &order, ctx.now()),
        (true, true) => withdraw(funds, id, &order, ctx.now()),
        _ => {}
    };
    let funded = Funds::change(&ctx.store, order.workspace, change).await?;
    Ok(Change::done(Commit::of([Write::replace(&row, &order), funded])))
}

fn grant(funds: &mut Funds, id: OrderId, order: &Order, now: Time) {
    let Some((plan, months)) = order.plan else { return funds.purchased += order.credits.0 };
    let term = Term { id: id.0, plan, is_gift: false, monthly: order.credits, since: now, months };
    funds.add(Term { since: funds.paid_until(&term).map_or(now, |end| end.max(now)), ..term }, now);
}

fn withdraw(funds: &mut Funds, id: OrderId, order: &Order, now: Time) {
    match order.plan {
        Some(_) => funds.withdraw(id.0, now),
        None => funds.purchased = funds.purchased.saturating_sub(order.credits.0),
    }
}
