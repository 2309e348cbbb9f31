use futures::future::join_all;
use serde_json::json;
use trama_tests::{App, column, model::Answer, text};

use crate::runs::outline;

#[tokio::test]
async fn a_turn_is_a_run_and_the_next_one_remembers_it() {
    let app = App::start().await;
    let first =
        app.owner.post("chat", json!({"message": " yes \n", "model": "default", "provider": "openai"})).await.ok();
    assert_eq!(
        (&first["content"], &first["model"], &first["finishReason"]),
        (&json!("You said: yes"), &json!("scripted"), &json!("stop"))
    );
    assert_eq!(
        outline(&app.owner.events(&first["runId"]).await),
        "run.created run.started entered:Idle →RunInitialized →ContextBuilt context.build.completed →Reasoning \
         model.call.started model.call.completed →ActionSelected →PolicyChecked →Acting →ObservationRecorded \
         →Verifying →MemorySync →Completed run.completed"
    );

    app.owner.post("chat", json!({"message": "yes", "sessionId": first["sessionId"]})).await.ok();
    let prompt = app.model.prompts().pop().unwrap();
    assert_eq!(column(&prompt.0["messages"], "content"), ["yes", "You said: yes", "yes"]);
    let path = format!("chat/{}", text(&first["sessionId"]));
    assert_eq!(app.owner.get(&path).await.ok()[1]["id"], first["messageId"]);
    assert_eq!(app.owner.invite("ana", "admin").await.get(&path).await.ok(), json!([]));
}

#[tokio::test]
async fn concurrent_turns_on_two_servers_alternate_strictly() {
    let app = App::start().await;
    let other = app.add_server(-5000);
    let turn = async |n: usize| {
        let client = app.owner.at([&app.server.url, &other.url][n % 2]);
        assert_eq!(
            client.post("chat", json!({"sessionId": "s", "message": n.to_string()})).await.ok()["content"],
            format!("You said: {n}")
        );
    };
    join_all((0..12).map(turn)).await;
    app.idle().await;
    assert_eq!(
        Vec::from_iter(app.model.prompts().iter().map(|prompt| prompt.said_by("user").len())),
        Vec::from_iter(1..=12)
    );
    assert_eq!(column(&app.owner.get("chat/s").await.ok(), "role"), ["user", "assistant"].repeat(12));
}

#[tokio::test]
async fn a_failed_turn_names_its_cause_and_leaves_the_session_usable() {
    let app = App::start().await;
    let question = json!({"sessionId": "s", "message": "hi"});
    for (answer, cause) in [
        ((401, json!({"error": "sk-ab...yz is wrong"})), "OPENAI_API_KEY"),
        ((200, json!("nonsense")), "not a chat completion"),
    ] {
        app.model.script(move |_| Answer::raw(answer.0, answer.1.clone()));
        let message = app.owner.post("chat", question.clone()).await.refused(502, "LLM_ERROR");
        assert!(message.contains(cause) && !message.contains("sk-"), "{message}");
    }
    app.model.script(|_| Answer::say("Back."));
    app.owner.post("chat", question).await.ok();
    assert_eq!(column(&app.owner.get("chat/s").await.ok(), "content"), ["hi", "Back."]);
}

#[tokio::test]
async fn a_turn_is_finished_when_its_caller_leaves_and_a_repeat_gets_the_answer() {
    let app = App::start().await;
    let (client, question) = (app.owner.with_key("k"), json!({"message": "hi"}));
    app.model.pause(true);
    tokio::select! {
        _ = client.post("chat", question.clone()) => panic!("the model has not answered"),
        () = app.model.has_been_asked(1) => app.model.pause(false),
    }
    assert_eq!(client.post("chat", question).await.ok()["content"], "You said: hi");
    assert_eq!(app.model.prompts().len(), 1);
}

#[tokio::test]
async fn chat_refuses_with_the_runtime_apis_codes() {
    let app = App::start().await;
    app.anonymous.post("chat", json!({"message": "hi"})).await.refused(401, "UNAUTHORIZED");
    app.owner.post("chat", json!({"message": " "})).await.refused(400, "INVALID_MESSAGE");
    app.owner.post("chat", json!({})).await.refused(400, "INVALID_MESSAGE");
    app.owner.post("chat", json!({"message": "hi", "model": "gpt-nope"})).await.refused(404, "MODEL_NOT_FOUND");
    app.owner.connect("read").await.post("chat", json!({"message": "hi"})).await.refused(403, "AUTH_PERMISSION_DENIED");
}
