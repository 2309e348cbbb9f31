//! Buying months of a plan, or packs of credits. Each is one payment through Stripe Checkout, and no card is kept.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    Commit, Ctx, Error, Kind, Result,
    ids::{self, OrderId, WorkspaceId},
    input::{Choice, Whole, clip},
    operation::{Change, Operation},
    outbound,
    principal::Caller,
    records::{
        budgets::Credits,
        funds::{Allowance, Plan},
    },
    store::{Key, Write},
};

use super::{MAX_MONTHS, from_one_to};

/// The key of the metadata that names the order. A customer can set none, unlike a `client_reference_id`.
pub const ORDER_FIELD: &str = "trama_order";
const MAX_QUANTITY: u32 = 1000;
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 256 * 1024;

pub fn operation() -> Operation {
    Operation::write(
        "create_checkout",
        "Get the link at which a person pays, once, for a plan's months or for packs of credits.",
        create,
    )
    .action()
    .for_admins()
    .provided("The operator sells it.")
    .audit("order", &["orderId", "plan", "seats", "months", "packs"])
}

/// What was on offer when it was made, whatever the operator's settings are when it is paid.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub workspace: WorkspaceId,
    /// With its months. A pack has none.
    pub plan: Option<(Plan, u32)>,
    /// For each of those months, or in all.
    pub credits: Credits,
    pub is_paid: bool,
    pub is_refunded: bool,
}

impl Order {
    pub fn key(id: OrderId) -> Key<Order> {
        Key::alone(format!("order#-#{id}"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wish {
    plan: Option<Choice<Plan>>,
    /// With a plan. Each brings its credits, which the whole workspace shares. The default is 1.
    seats: Option<Whole>,
    /// With a plan: from 1, which is the default, to 12.
    months: Option<Whole>,
    /// In place of a plan.
    packs: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    order_id: OrderId,
    url: String,
}

async fn create(ctx: Ctx, who: Caller, wish: Wish) -> Result<Change<Checkout>> {
    let (hosting, workspace, one) = (&ctx.settings.hosting, who.workspace.id, Whole(1));
    let (plan, count, each) = match wish {
        Wish { plan: Some(Choice(plan)), seats, months, packs: None } => {
            let months = from_one_to(MAX_MONTHS, "months", months.unwrap_or(one))?;
            (Some((plan, months)), from_one_to(MAX_QUANTITY, "seats", seats.unwrap_or(one))?, hosting.credits_of(plan))
        }
        Wish { plan: None, seats: None, months: None, packs: Some(packs) } => {
            (None, from_one_to(MAX_QUANTITY, "packs", packs)?, hosting.pack_credits)
        }
        _ => return Err(Error::invalid("Give either `plan`, with its `seats` and `months`, or `packs`")),
    };
    let price = hosting.stripe.prices.iter().find(|(sold, _)| *sold == plan.map(|(plan, _)| plan));
    let (_, price) = price.ok_or_else(|| Error::conflict("The operator does not sell this"))?;
    if !Allowance::load(&ctx, workspace).await?.is_an_outsiders() {
        return Err(Error::conflict("This workspace is the operator's own, and needs no plan"));
    }
    let credits = Credits::try_from(Whole(each.0 * u64::from(count)))
        .map_err(|problem| Error::invalid(format!("The credits {problem}")))?;
    let (id, order) = (OrderId(ids::random()), Order { workspace, plan, credits, is_paid: false, is_refunded: false });
    let url = open_session(&ctx, id, workspace, price, count * plan.map_or(1, |(_, months)| months)).await?;
    // Nobody has the link before the order is stored.
    Ok(Change { output: Checkout { order_id: id, url }, commit: Commit::of([Write::create(Order::key(id), &order)]) })
}

async fn open_session(ctx: &Ctx, order: OrderId, workspace: WorkspaceId, price: &str, quantity: u32) -> Result<String> {
    let (stripe, order) = (&ctx.settings.hosting.stripe, order.to_string());
    let key = stripe.key.as_ref().ok_or_else(|| Error::conflict("The operator has set no key for Stripe"))?;
    let back = format!("{}/w/{workspace}/settings/budgets", ctx.settings.public_url);
    let fields = [
        ("mode", "payment"),
        ("line_items[0][price]", price),
        ("line_items[0][quantity]", &quantity.to_string()),
        (&format!("metadata[{ORDER_FIELD}]"), &order),
        // The charge gets a copy of this, and so a refund names the order too.
        (&format!("payment_intent_data[metadata][{ORDER_FIELD}]"), &order),
        ("success_url", &format!("{back}?paid=1")),
        ("cancel_url", &back),
    ];
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = (ctx.http_client().await?.post(format!("{}/v1/checkout/sessions", stripe.api_url)))
        .bearer_auth(key.expose_secret())
        .header("content-type", "application/x-www-form-urlencoded")
        .header("idempotency-key", &order);
    let session = async {
        let response = request.body(form).timeout(TIME_TO_ANSWER).send().await.map_err(outbound::problem)?;
        let status = response.status();
        let session: Value =
            serde_json::from_slice(&outbound::bytes_of(response, MAX_ANSWER_BYTES).await?).unwrap_or_default();
        // Stripe's own message may quote part of the key.
        let reasons =
            Vec::from_iter(["type", "code", "param"].iter().filter_map(|field| session["error"][field].as_str()));
        let refusal = || format!("answered {status}, with no link ({})", clip(&reasons.join(", "), 200));
        session["url"].as_str().map(String::from).ok_or_else(refusal)
    };
    session.await.map_err(|problem| {
        Error::new(Kind::Upstream, format!("Stripe {problem}. Nothing was charged")).caused_by(anyhow::anyhow!(problem))
    })
}
