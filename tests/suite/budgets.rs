use futures::future::join_all;
use serde_json::{Value, json};
use trama_shared::time::DAY;
use trama_tests::{
    App, column,
    model::{Answer, Mishap, Prompt, wire},
    text,
};

const PRICED: (&str, &str) = ("TRAMA_MODELS", r#"[{"model": "openai/scripted", "price": {"input": 3, "output": 15}}]"#);
/// Of a scripted answer: 7 tokens in and 3 out.
const CALL: u64 = 7 * 3000 + 3 * 15_000;

/// As long an answer as the request allows, to a prompt of a token for each three bytes.
fn dearest(prompt: &Prompt) -> Answer {
    let most =
        ["max_completion_tokens", "max_tokens"].iter().find_map(|field| prompt.0[field].as_u64()).unwrap_or(4096);
    let usage = json!({"prompt_tokens": prompt.0.to_string().len() / 3, "completion_tokens": most});
    let events = vec![
        wire::choice(json!({"content": "Long."}), Some("stop")),
        wire::data(json!({"choices": [], "usage": usage})),
        wire::data("[DONE]"),
    ];
    Answer::bytes(wire::EVENT_STREAM, events)
}

async fn of_room(app: &App) -> Value {
    app.owner.get(&format!("channels/{}/budget", app.room)).await.ok()
}

#[tokio::test]
async fn a_call_is_charged_exactly_to_its_workspace_room_and_agent() {
    let app = App::with(&[PRICED]).await;
    let rex = app.owner.add_agent("rex").await;
    app.owner.say(&app.room, "@rex @scout hi").await;
    app.owner.post("chat", json!({"message": "hi"})).await.ok();
    app.idle().await;
    let workspace = app.owner.get("actions/get_workspace_budget").await.ok();
    let agent = app.owner.get(&format!("actions/get_agent?agentId={rex}")).await.ok()["budget"].take();
    assert_eq!(
        [&workspace, &of_room(&app).await, &agent].map(|budget| budget["spentNanoUsd"].clone()),
        [3 * CALL, 2 * CALL, CALL]
    );
    assert_eq!(
        json!([workspace["monthlyCredits"], workspace["reservedCredits"], agent["monthlyCredits"]]),
        json!([5000, 0.0, null])
    );
}

#[tokio::test]
async fn a_model_with_no_price_counts_by_tokens() {
    let app = App::start().await;
    app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await;
    assert_eq!(of_room(&app).await["spentCredits"], 10.0 / 10_000.0);
}

#[tokio::test]
async fn fifty_runs_at_once_on_two_servers_never_pass_a_nearly_empty_budget() {
    let app = App::with(&[PRICED]).await;
    let other = app.add_server(0);
    app.model.script(dearest);
    app.owner.put(&format!("channels/{}/budget", app.room), json!({"monthlyCredits": 30})).await.ok();
    let clients = [app.owner.clone(), app.owner.at(&other.url)];
    let posts = join_all((0..50).map(|n| clients[n % 2].say(&app.room, "@scout hi"))).await;
    app.idle().await;

    let answers = join_all(posts.iter().map(async |post| text(&app.owner.answer_to(post).await["body"]))).await;
    let answered = answers.iter().filter(|answer| *answer == "Long.").count();
    let budget = of_room(&app).await;
    assert!(
        (20.0..=30.0).contains(&budget["spentCredits"].as_f64().unwrap()) && budget["reservedCredits"] == 0.0,
        "{budget}"
    );
    assert_eq!(app.model.prompts().len(), answered);
    assert_eq!(answers.iter().filter(|answer| answer.contains("This room has too little")).count(), 50 - answered);
}

#[tokio::test]
async fn an_empty_workspace_budget_stops_chat_and_runs_and_admins_hear_once_at_80_percent() {
    let app = App::with(&[PRICED, ("TRAMA_MONTHLY_CREDITS", "20")]).await;
    let (ana, bob) = (
        app.owner.invite("ana", "admin").await.connect("read").await,
        app.owner.invite("bob", "member").await.connect("write").await,
    );
    let owner = app.owner.connect("admin").await;
    app.model.script(dearest);
    let mut reply = bob.post("chat", json!({"message": "hi"})).await;
    while reply.status == 200 {
        reply = bob.post("chat", json!({"message": "hi"})).await;
    }
    assert!(reply.refused(403, "BUDGET_EXHAUSTED").contains("set_workspace_budget"));
    let question = json!({"input": "A question as long as that chat has become. ".repeat(500)});
    assert_eq!(bob.ended(&bob.start_run("s", "k", question).await.ok()).await["status"], "failed");
    app.idle().await;
    for admin in [&owner, &ana] {
        let inbox = admin.inbox().await;
        assert!(inbox.len() == 1 && inbox[0].contains("of its 20 credits"), "{inbox:?}");
    }
    assert!(bob.inbox().await.is_empty());

    app.clock.advance(DAY * 31);
    bob.post("chat", json!({"message": "A new month"})).await.ok();
}

#[tokio::test]
async fn an_agents_budget_stops_it_alone_and_only_an_admin_lifts_it() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let rex = ana.hire("rex", json!({"monthlyCredits": 0})).await;
    let message = ana.say(&app.room, "@rex @scout hi").await;
    app.idle().await;
    let mut answers = column(&ana.replies(&message).await, "body");
    answers.sort();
    assert!(answers[0].contains("This agent has too little") && answers[1].starts_with("You said"), "{answers:?}");
    let lift = json!({"agentId": rex, "monthlyCredits": null});
    ana.act("update_agent", lift.clone()).await.refused(403, "permission_required");
    app.owner.act("update_agent", lift).await.ok();
    assert!(text(&ana.answer_to(&ana.say(&app.room, "@rex hi").await).await["body"]).starts_with("You said"));
    for bad in [json!({}), json!({"monthlyCredits": -1}), json!({"monthlyCredits": 1.5})] {
        app.owner.put(&format!("channels/{}/budget", app.room), bad).await.refused(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_run_at_rest_holds_nothing_and_a_call_that_is_cut_off_is_not_free() {
    let app = App::with(&[PRICED]).await;
    app.owner.hire("rex", json!({"tools": ["create_task"]})).await;
    app.owner.set_policy("create_task", "required").await;
    app.model.obey(&[("create_task", json!({"title": "One"}))]);
    app.owner.card(&app.owner.say(&app.room, "@rex").await, "approval").await;
    assert_eq!(of_room(&app).await["reservedCredits"], 0.0);

    let spent = async || of_room(&app).await["spentCredits"].as_f64().unwrap();
    app.model.pause(true);
    let card = app.owner.card(&app.owner.say(&app.room, "@rex").await, "progress").await;
    app.model.has_been_asked(2).await;
    assert!(of_room(&app).await["reservedCredits"].as_f64() > Some(0.0));
    app.owner.post(&format!("runtime/runs/{}/cancel", text(&card["run_id"])), json!({})).await.ok();
    app.idle().await;
    assert_eq!(of_room(&app).await["reservedCredits"], 0.0);
    // Each try counts for 1,000 tokens of answer, at $15 a million, and for its prompt.
    assert!((1.5..2.0).contains(&spent().await));

    app.model.pause(false);
    app.model.script(|_| Answer::says_and_calls(&["One", "Two"], &[]).with_mishap(1, Mishap::Cut));
    app.owner.answer_to(&app.owner.say(&app.room, "@rex").await).await;
    assert!((4.0 * 1.5..4.0 * 2.0).contains(&spent().await));
}
