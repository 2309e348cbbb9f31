//! Running Trama for others.

mod gifts;
mod mail;
mod plans;

use serde_json::{Value, json};
use trama_shared::ids;
use trama_tests::{
    App, Browser, Client, PASSWORD, Reply, Setup,
    scene::{prepare_gift, verify_email},
    text,
};

const ANA: &str = "ana@example.com";
/// A scripted answer, of 7 tokens in and 3 out, then costs 0.3 credits.
const PRICED: (&str, &str) =
    ("TRAMA_MODELS", r#"[{"model": "openai/scripted", "price": {"input": 0, "output": 1000}}]"#);

/// With the founder's personal token, which outlasts any change of the clock.
async fn host(variables: &[(&'static str, &str)]) -> (App, Client) {
    let app = App::with(&[&[Setup::WITH_MAIL, PRICED], variables].concat()).await;
    let founder = app.owner.connect("admin").await;
    (app, founder)
}

async fn once(client: &Client, action: &str, mut input: Value) -> Reply {
    input["requestId"] = json!(ids::random());
    client.act(action, input).await
}

async fn register(app: &App, name: &str, gift: Option<&str>) -> Reply {
    let form =
        json!({"email": format!("{name}@example.com"), "username": name, "password": PASSWORD, "giftToken": gift});
    app.anonymous.post("auth/register", form).await
}

/// What is left of each source of credits, as `gift 99.3`.
async fn balances(client: &Client) -> String {
    let plan = client.get("actions/get_plan").await.ok();
    let one =
        |balance: &Value| format!("{} {:.1}", text(&balance["source"]), balance["remainingCredits"].as_f64().unwrap());
    Vec::from_iter(plan["balances"].as_array().unwrap().iter().map(one)).join(", ")
}

async fn chat(client: &Client) -> Reply {
    client.post("chat", json!({"message": "hi", "sessionId": ids::random()})).await
}

async fn on_page(browser: &Browser, operation: &str, input: Value) -> Reply {
    browser.post(&format!("/do/{operation}"), input).await
}
