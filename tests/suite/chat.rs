use futures::future::join_all;
use serde_json::json;
use trama_tests::{
    App, column,
    model::{Answer, Mishap},
    text,
};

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
        "run.created run.started entered:Idle →RunInitialized →ContextBuilt memory.read.requested \
         memory.read.completed context.build.completed →Reasoning \
         model.call.started model.call.completed →ActionSelected →PolicyChecked →Acting →ObservationRecorded \
         →Verifying →MemorySync →Completed memory.write.requested memory.write.validated \
         memory.write.committed memory.write.requested memory.write.validated memory.write.committed run.completed"
    );

    app.owner.post("chat", json!({"message": "yes", "sessionId": first["sessionId"]})).await.ok();
    let prompt = app.model.prompts().pop().unwrap();
    assert_eq!(column(&prompt.0["messages"], "content"), ["yes", "You said: yes", "yes"]);
    app.owner.post("chat", json!({"message": "yes", "sessionId": "another"})).await.ok();
    assert_eq!(column(&app.model.last_prompt().0["messages"], "content"), ["yes"]);
    let path = format!("chat/{}", text(&first["sessionId"]));
    assert_eq!(app.owner.get(&path).await.ok()[1]["id"], first["messageId"]);
    assert_eq!(app.owner.invite("ana", "admin").await.get(&path).await.ok(), json!([]));
}

#[tokio::test]
async fn concurrent_turns_on_two_servers_alternate_strictly() {
    let app = App::start().await;
    let other = app.add_server(-5000);
    let turn = async |n: usize| {
        let (client, question) =
            (app.owner.at([&app.url, &other.url][n % 2]), json!({"sessionId": "s", "message": n.to_string()}));
        let said = match n % 4 < 2 {
            true => text(&client.post("chat", question).await.ok()["content"]),
            false => client.stream(question).await.rest().await.0.concat(),
        };
        assert_eq!(said, format!("You said: {n}"));
    };
    join_all((0..20).map(turn)).await;
    app.idle().await;
    assert_eq!(
        Vec::from_iter(app.model.prompts().iter().map(|prompt| prompt.said_by("user").len())),
        Vec::from_iter(1..=20)
    );
    let history = app.owner.get("chat/s").await.ok();
    assert_eq!(column(&history, "role"), ["user", "assistant"].repeat(20));
    assert!(column(&history, "content").chunks(2).all(|pair| pair[1] == format!("You said: {}", pair[0])));
    assert_eq!(app.owner.get("usage/stats").await.ok()["summary"]["requestCount"], 20);
}

#[tokio::test]
async fn a_failed_turn_names_its_cause_and_leaves_the_session_usable() {
    let app = App::start().await;
    let question = json!({"sessionId": "s", "message": "hi"});
    for (answer, cause) in [
        ((401, json!({"error": "sk-ab...yz is wrong"})), "OPENAI_API_KEY"),
        ((200, json!("nonsense")), "not in its provider's format"),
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

#[tokio::test]
async fn other_sessions_do_not_wait_for_a_slow_one() {
    let app = App::start().await;
    app.model.answer_with([Answer::say("Slow.").with_mishap(0, Mishap::Stall)]);
    let slow = app.owner.stream(json!({"sessionId": "slow", "message": "hi"})).await;
    app.model.has_been_asked(1).await;
    app.owner.post("chat", json!({"sessionId": "other", "message": "hi"})).await.ok();
    app.owner.invite("ana", "member").await.post("chat", json!({"sessionId": "slow", "message": "hi"})).await.ok();
    app.model.go_on();
    assert_eq!(slow.rest().await.0, ["Slow."]);
}

#[tokio::test]
async fn tools_act_with_the_callers_rights_and_a_key_gets_none_of_the_workspace() {
    let app = App::start().await;
    let (ana, secret) = (app.owner.invite("ana", "member").await, app.owner.add_room("secret", "private").await);
    let post = |room: &str| ("post_message", json!({"channelId": room, "body": "From chat"}).to_string());
    app.model.answer_with([Answer::says_and_calls(&["On it."], &[post(&app.room), post(&secret)])]);
    let answer = ana.post("chat", json!({"sessionId": "s", "message": "Post it"})).await.ok();
    assert_eq!(
        (text(&answer["content"]), column(&answer["toolCalls"], "name")),
        ("On it.\n\nDone.".into(), vec!["post_message".to_owned(); 2])
    );
    assert!(app.model.last_prompt().said_by("tool")[1].contains("not found"));
    assert_eq!(column(&ana.get(&format!("channels/{}/messages", app.room)).await.ok()["messages"], "author"), ["ana"]);

    ana.post("chat", json!({"sessionId": "s", "message": "And now?"})).await.ok();
    assert_eq!(app.model.last_prompt().said_by("tool").len(), 2);

    app.model.answer_with([Answer::call(&[post(&app.room)])]);
    ana.api_key(json!({})).await.post("chat", json!({"message": "Post it"})).await.ok();
    let prompt = app.model.last_prompt();
    assert!(
        prompt.0["tools"]
            .as_array()
            .unwrap()
            .iter()
            .all(|tool| text(&tool["function"]["name"]).starts_with("utility_") || tool["function"]["name"] == "search")
    );
    assert!(prompt.said_by("tool")[0].contains("TOOL_NOT_FOUND"));
}

#[tokio::test]
async fn an_agents_profile_gives_its_instructions_and_its_model() {
    let app = App::start().await;
    app.owner
        .act(
            "create_agent",
            json!({"name": "Poet", "kind": "hosted", "instructions": "Rhyme.", "model": "openai/lyrical"}),
        )
        .await
        .ok();
    assert_eq!(app.owner.post("chat", json!({"message": "hi", "agentId": "poet"})).await.ok()["model"], "lyrical");
    assert_eq!(app.model.last_prompt().said_by("system"), ["Rhyme."]);
    assert_eq!(app.owner.post("chat", json!({"message": "hi", "agentId": "default"})).await.ok()["model"], "scripted");
    app.owner.post("chat", json!({"message": "hi", "agentId": "nobody"})).await.refused(404, "AGENT_NOT_FOUND");
}

#[tokio::test]
async fn a_long_history_is_fitted_to_the_window_and_keeps_its_newest_part() {
    let app = App::with(&[("TRAMA_MODELS", r#"[{"model": "openai/scripted", "contextWindow": 1000}]"#)]).await;
    for n in 0..10 {
        app.owner.post("chat", json!({"sessionId": "s", "message": format!("{n} {}", "x".repeat(300))})).await.ok();
    }
    let asked = String::from_iter(app.model.last_prompt().said_by("user").iter().map(|text| &text[..1]));
    assert_eq!(asked, "6789");
    assert_eq!(app.owner.get("memory/temp/s").await.ok()["messageCount"], 20);
}

#[tokio::test]
async fn a_model_whose_window_is_not_known_is_asked_again_with_less() {
    let app = App::start().await;
    app.model.script(|prompt| match prompt.0.to_string().len() > 2000 {
        true => Answer::raw(400, json!({"error": {"message": "The request exceeds the available context size"}})),
        false => Answer::say("Fits."),
    });
    for _ in 0..8 {
        app.owner.post("chat", json!({"sessionId": "s", "message": "x".repeat(400)})).await.ok();
    }
    assert!(app.model.last_prompt().said_by("user").len() > 1);
    let cause =
        app.owner.post("chat", json!({"sessionId": "s", "message": "x".repeat(4000)})).await.refused(400, "LLM_ERROR");
    assert!(cause.contains("context size"), "{cause}");
}

#[tokio::test]
async fn a_question_about_a_text_longer_than_the_window_sees_its_start() {
    let app = App::with(&[("TRAMA_MODELS", r#"[{"model": "openai/scripted", "contextWindow": 2000}]"#)]).await;
    for message in ["long ".repeat(800), "And then?".into()] {
        app.owner.post("chat", json!({"sessionId": "s", "message": message})).await.ok();
    }
    assert!(app.model.last_prompt().said_by("user")[0].starts_with("long long"));
}

#[tokio::test]
async fn a_failed_turn_says_what_it_had_changed() {
    let app = App::start().await;
    app.model.answer_with([
        Answer::call(&[("create_task", json!({"title": "x"}).to_string())]),
        Answer::raw(404, json!({})),
    ]);
    assert!(
        app.owner.post("chat", json!({"message": "hi"})).await.refused(502, "LLM_ERROR").ends_with("with: create_task")
    );
}

#[tokio::test]
async fn deleting_a_session_cancels_the_turn_that_waits_for_approval() {
    let app = App::start().await;
    app.owner.set_policy("list_channels", "required").await;
    app.model.answer_with([Answer::call(&[("list_channels", "{}".into())])]);
    let turn = json!({"sessionId": "s", "message": "hi"});
    let waiting = app.owner.post("chat", turn.clone()).await.ok()["runId"].take();
    app.owner.send("DELETE", "chat/s", "").await.ok();
    assert_eq!(app.owner.post("chat", turn).await.ok()["content"], "Done.");
    assert_eq!(app.owner.at_rest(&waiting).await["status"], "cancelled");
}
