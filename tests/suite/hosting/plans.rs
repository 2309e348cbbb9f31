use std::time::Duration;

use axum::{Json, response::IntoResponse};
use futures::future::join_all;
use serde_json::{Value, json};
use trama_shared::time::DAY;
use trama_tests::{App, Client, OWNER_EMAIL, Site, stripe_signature, text};

use super::{Browser, balances, chat, host, register};

const OPEN: (&str, &str) = ("TRAMA_REGISTRATION", "open");
const SECRET: &str = "whsec_of_a_test";

async fn stranger(app: &App, name: &str) -> Client {
    app.anonymous.signed_in(register(app, name, None).await).connect("admin").await
}

/// How many turns are answered before one is refused.
async fn exhaust(client: &Client) -> usize {
    let mut answered = 0;
    loop {
        match chat(client).await {
            reply if reply.status == 200 => answered += 1,
            reply => break drop(reply.refused(403, "BUDGET_EXHAUSTED")),
        }
    }
    answered
}

#[tokio::test]
async fn a_team_that_hosts_for_itself_meets_no_plan() {
    let (app, founder) = host(&[("TRAMA_FREE_CREDITS", "0")]).await;
    let second = founder.act("create_workspace", json!({"name": "Other"})).await.ok()["workspaceId"].take();
    for client in [app.owner.clone(), app.owner.with_header("x-workspace-id", text(&second))] {
        chat(&client).await.ok();
        let plan = client.get("actions/get_plan").await.ok();
        assert_eq!(plan, json!({"metered": false, "balances": [], "offers": [], "waitingGifts": []}));
    }
    assert!(!Browser::of(&app, OWNER_EMAIL).await.page("/settings/budgets").await.contains("Plan"));
}

#[tokio::test]
async fn strangers_spend_only_the_free_allowance_whatever_workspaces_and_accounts_they_make() {
    let (app, founder) = host(&[OPEN, ("TRAMA_FREE_CREDITS", "30"), ("TRAMA_FREE_CREDITS_IN_ALL", "32")]).await;
    let ana = app.anonymous.signed_in(register(&app, "ana", None).await);
    ana.act("set_workspace_budget", json!({"monthlyCredits": 1_000_000})).await.ok();
    let second = ana.act("create_workspace", json!({"name": "More"})).await.ok()["workspaceId"].take();
    let anas = exhaust(&ana).await;
    assert!((1..=15).contains(&anas), "{anas}");
    assert_eq!(exhaust(&ana.with_header("x-workspace-id", text(&second))).await, 0);
    let others = exhaust(&stranger(&app, "bob").await).await + exhaust(&stranger(&app, "cyd").await).await;
    assert!(others > 0 && anas + others <= 22, "{anas} and {others}");
    assert_eq!(app.model.prompts().len(), anas + others);
    chat(&founder).await.ok();
}

#[tokio::test]
async fn a_stranger_gains_nothing_by_cutting_calls_off_or_by_naming_a_dearer_model() {
    let (app, _) = host(&[OPEN, ("TRAMA_FREE_CREDITS", "2000")]).await;
    let ana = stranger(&app, "ana").await;
    let left = async || ana.get("actions/get_plan").await.ok()["balances"][0]["remainingCredits"].as_f64().unwrap();
    ana.hire("big", json!({"model": "openai/dearer"})).await;
    ana.post("chat", json!({"agentId": "big", "message": "hi"})).await.refused(403, "BUDGET_EXHAUSTED");
    assert!(app.model.prompts().is_empty());

    app.model.pause(true);
    for is_cancelled in [false, true] {
        let (before, asked) = (left().await, app.model.prompts().len());
        let deadline = app.ctx.now() + Duration::from_secs(if is_cancelled { 60 } else { 3 });
        let request = json!({"react": {"messages": [{"role": "user", "content": "hi"}], "deadlineAt": deadline}});
        let run = ana.start_run(&asked.to_string(), "k", request).await.ok()["targetRunId"].take();
        app.model.has_been_asked(asked + 1).await;
        if is_cancelled {
            ana.post(&format!("runtime/runs/{}/cancel", text(&run)), json!({})).await.ok();
        }
        ana.at_rest(&run).await;
        let prompt = app.model.last_prompt().0;
        let allowed = prompt["max_completion_tokens"].as_f64().or(prompt["max_tokens"].as_f64()).unwrap();
        assert!(before - left().await > allowed / 10.0 - 0.01, "{before}, {allowed} and {}", left().await);
    }
    app.model.pause(false);
}

#[tokio::test]
async fn the_operator_can_call_any_workspace_their_own() {
    let (app, _) = host(&[OPEN, ("TRAMA_FREE_CREDITS", "0"), ("TRAMA_OWN_WORKSPACES", "*")]).await;
    chat(&stranger(&app, "ana").await).await.ok();
}

struct Shop {
    app: App,
    stripe: Site,
    ana: Client,
}

impl Shop {
    async fn open() -> Self {
        let stripe = Site::start(|_| Some(Json(json!({"url": "https://checkout.example/1"})).into_response())).await;
        let (app, _) = host(&[
            OPEN,
            ("TRAMA_PLANS", "on"),
            ("TRAMA_FREE_CREDITS", "0"),
            ("TRAMA_STRIPE_PRICES", "pro=price_pro, pack=price_pack"),
            ("STRIPE_API_URL", &stripe.url),
            ("STRIPE_SECRET_KEY", "sk_of_a_test"),
            ("STRIPE_WEBHOOK_SECRET", SECRET),
        ])
        .await;
        Self { ana: stranger(&app, "ana").await, app, stripe }
    }

    async fn order(&self, wish: Value) -> Value {
        self.ana.act("create_checkout", wish).await.ok()["orderId"].take()
    }

    async fn deliver(&self, kind: &str, order: &Value, secret: &str, age: i64) -> u16 {
        let (kind, status) = kind.split_once(' ').unwrap_or((kind, "paid"));
        let object =
            json!({"payment_status": status, "refunded": kind == REFUNDED, "metadata": {"trama_order": order}});
        let body = json!({"type": kind, "data": {"object": object}}).to_string();
        let signature = stripe_signature(secret, self.app.ctx.now().seconds() - age, &body);
        self.app.anonymous.with_header("stripe-signature", signature).send("POST", "stripe/events", body).await.status
    }

    async fn hears(&self, kind: &str, order: &Value) {
        assert_eq!(self.deliver(kind, order, SECRET, 0).await, 200);
    }
}

const PAID: &str = "checkout.session.completed";
const PENDING: &str = "checkout.session.completed unpaid";
const CLEARED: &str = "checkout.session.async_payment_succeeded";
const REFUNDED: &str = "charge.refunded";

#[tokio::test]
async fn a_plan_is_one_payment_and_lapses_while_packs_stay() {
    let shop = Shop::open().await;
    let plan = shop.order(json!({"plan": "Pro", "seats": 3, "months": 2})).await;
    let (headers, form) = shop.stripe.requests.lock()[0].clone();
    assert_eq!(headers["authorization"], "Bearer sk_of_a_test");
    assert!(
        form.starts_with("mode=payment&") && form.contains("=price_pro&") && form.contains("quantity%5D=6&"),
        "{form}"
    );
    assert_eq!(shop.ana.act("create_checkout", json!({"plan": "max"})).await.status, 409);
    assert_eq!(
        [shop.deliver(PAID, &plan, "a guess", 0).await, shop.deliver(PAID, &plan, SECRET, 400).await],
        [403, 403]
    );
    assert_eq!(exhaust(&shop.ana).await, 0);

    shop.hears(PAID, &plan).await;
    shop.hears(PAID, &shop.order(json!({"packs": 2})).await).await;
    chat(&shop.ana).await.ok();
    assert_eq!(balances(&shop.ana).await, "paid 5999.7, purchased 2000.0");
    shop.app.clock.advance(DAY * 63);
    chat(&shop.ana).await.ok();
    shop.app.clock.advance(DAY * 63);
    assert_eq!(balances(&shop.ana).await, "free 0.0, purchased 1999.7");
    assert_eq!(shop.stripe.requests.lock().len(), 2);
}

#[tokio::test]
async fn stripes_events_count_once_in_whatever_order_and_however_often_they_come() {
    let shop = Shop::open().await;
    let at_once = shop.order(json!({"packs": 1})).await;
    join_all((0..8).map(|_| shop.hears(PAID, &at_once))).await;
    shop.hears(PAID, &json!("another product's")).await;
    let cases: [(&[&str], u32); 5] = [
        (&[PENDING], 1000),
        (&[PAID, REFUNDED, REFUNDED, PAID], 1000),
        (&[REFUNDED, PAID], 1000),
        (&[PENDING, CLEARED, CLEARED], 2000),
        (&[CLEARED, PENDING, PAID], 3000),
    ];
    for (events, credits) in cases {
        let order = shop.order(json!({"packs": 1})).await;
        for kind in events {
            shop.hears(kind, &order).await;
        }
        assert_eq!(balances(&shop.ana).await, format!("free 0.0, purchased {credits}.0"), "{events:?}");
    }
}

#[tokio::test]
async fn refunding_the_first_of_two_months_starts_the_second() {
    let shop = Shop::open().await;
    let orders = [shop.order(json!({"plan": "pro"})).await, shop.order(json!({"plan": "pro"})).await];
    for (kind, order) in [(PAID, &orders[0]), (PAID, &orders[1]), (REFUNDED, &orders[0])] {
        shop.hears(kind, order).await;
    }
    assert_eq!(balances(&shop.ana).await, "paid 2000.0");
    shop.app.clock.advance(DAY * 32);
    assert_eq!(balances(&shop.ana).await, "free 0.0");
}
