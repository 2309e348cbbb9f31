use axum::{http::StatusCode, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trama_tests::{App, Site, eventually, signature, text};

const ON_LOOPBACK: (&str, &str) = ("TRAMA_PRIVATE_HOSTS", "127.0.0.1");

async fn remote(app: &App, url: &str) -> trama_tests::Reply {
    app.owner.act("create_agent", json!({"name": "rex", "kind": "remote", "url": url})).await
}

#[tokio::test]
async fn a_remote_agent_gets_a_signed_dispatch_and_reports_to_that_run_alone() {
    let (app, site) = (App::with(&[ON_LOOPBACK]).await, Site::start(|_| Some(().into_response())).await);
    let made = remote(&app, &format!("{}/hook?key=in-the-url", site.url)).await.ok();
    let rex = app.owner.with_token(text(
        &app.owner.act("create_agent_token", json!({"agentId": made["agentId"]})).await.ok()["token"],
    ));
    let message = app.owner.say(&app.room, "@rex go").await;
    let (headers, body) = eventually("a dispatch", async || site.requests.lock().pop()).await;

    let (secret, header) = (text(&made["dispatchSecret"]), |name: &str| headers[name].to_str().unwrap());
    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(signature(&key, &signed))));
    let dispatch: Value = body.parse().unwrap();
    assert_eq!(json!([dispatch["messageId"], dispatch["body"]]), json!([message, "@rex go"]));

    let hosted = app.owner.card(&app.owner.say(&app.room, "@scout hi").await, "progress").await["run_id"].take();
    let report = async |run: &Value| {
        rex.tool("report_run_events", json!({"runId": run, "events": [{"type": "file.changed"}]})).await
    };
    assert_eq!(report(&hosted).await["error"]["code"], "not_found");
    assert!(report(&dispatch["dispatchRunId"]).await.get("error").is_none());
    rex.tool("finish_agent_run", json!({"runId": dispatch["dispatchRunId"], "answer": "Done."})).await;
    assert_eq!(app.owner.answer_to(&message).await["body"], "Done.");
    assert_eq!(app.owner.card(&message, "progress").await["progress"]["status"], "completed");
    app.idle().await;
    let stored = app.dump().await.concat();
    assert!(!stored.contains(&secret) && !stored.contains("in-the-url"));
}

#[tokio::test]
async fn a_url_that_fails_is_tried_again_and_then_said_in_the_thread() {
    let site = Site::start(|_| Some(StatusCode::BAD_GATEWAY.into_response())).await;
    remote(&App::start().await, &site.url).await.refused(400, "invalid_request");
    let app = App::with(&[ON_LOOPBACK]).await;
    remote(&app, &site.url).await.ok();
    let answer = app.owner.answer_to(&app.owner.say(&app.room, "@rex go").await).await;
    assert!(text(&answer["body"]).contains("502"));
    assert_eq!(site.visits.lock().len(), 5);
}

#[tokio::test]
async fn a_remote_agent_cannot_delete_its_card_and_its_secret_reaches_no_model() {
    let site = Site::start(|_| Some(().into_response())).await;
    let app = App::with(&[("TRAMA_PRIVATE_HOSTS", "127.0.0.1")]).await;
    let (id, agent) = app.owner.connect_agent("rex", None).await;
    let secret =
        text(&app.owner.act("update_agent", json!({"agentId": id, "url": site.url})).await.ok()["dispatchSecret"]);
    let card = app.owner.card(&app.owner.say(&app.room, "@rex hi").await, "progress").await;
    let refusal = agent.tool("delete_message", json!({"messageId": card["id"]})).await;
    assert_eq!(refusal["error"]["message"], "A run's card cannot be deleted");
    app.owner.answer_to(&app.owner.say(&app.room, &format!("@scout is {secret} right?")).await).await;
    assert!(!app.model.last_prompt().0.to_string().contains(&secret));
}
