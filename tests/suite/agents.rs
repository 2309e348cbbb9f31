use serde_json::json;
use trama_tests::{App, Delivery, column, model::Answer, text};

#[tokio::test]
async fn scout_answers_in_the_thread_from_the_rooms_context() {
    let app = App::start().await;
    app.owner.say(&app.room, "The release is on Friday.").await;
    let question = "  **@scout** when is it?\n";
    let message = app.owner.say(&app.room, question).await;
    let answer = app.owner.answer_to(&message).await;

    assert_eq!(
        (&answer["author"], &answer["author_kind"], &answer["parent_id"]),
        (&json!("Scout"), &json!("agent"), &json!(message))
    );
    assert_eq!(answer["body"], "You said:   **scout** when is it?\n");
    let prompt = &app.model.prompts()[0];
    assert_eq!((&prompt.0["model"], prompt.said_by("user")), (&json!("scripted"), vec![question.to_owned()]));
    assert!(prompt.said_by("system")[0].contains("The release is on Friday."));
    let run = app.owner.get(&format!("runtime/runs/{}", text(&answer["run_id"]))).await.ok();
    assert_eq!((&run["status"], &run["output"]["content"]), (&json!("completed"), &answer["body"]));
}

#[tokio::test]
async fn a_second_mention_in_a_thread_waits_and_sees_the_first_answer() {
    let app = App::start().await;
    app.model.pause(true);
    let root = app.owner.say(&app.room, "@scout one").await;
    app.model.has_been_asked(1).await;
    app.owner.reply(&app.room, &root, "@scout two").await;
    app.model.pause(false);
    app.idle().await;

    assert_eq!(
        column(&app.owner.replies(&root).await, "body"),
        ["@scout two", "You said: scout one", "You said: scout two"]
    );
    assert!(app.model.prompts()[1].said_by("system")[0].contains("You said: scout one"));
}

#[tokio::test]
async fn an_agent_has_its_own_handle_instructions_and_model() {
    let app = App::start().await;
    let input =
        json!({"name": "Code Reviewer #2", "kind": "hosted", "instructions": "Be terse.", "model": "openai/large"});
    assert_eq!(app.owner.act("create_agent", input.clone()).await.ok()["handle"], "code-reviewer-2");
    app.owner.act("create_agent", input).await.refused(409, "conflict");
    app.owner.answer_to(&app.owner.say(&app.room, "@code-reviewer-2 look").await).await;
    let prompt = &app.model.prompts()[0];
    assert!(prompt.0["model"] == "large" && prompt.said_by("system")[0].contains("Be terse."));
}

#[tokio::test]
async fn with_no_model_the_agent_says_how_to_configure_one() {
    let app = App::with(&[("TRAMA_MODEL", "")]).await;
    let answer = app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await;
    assert!(text(&answer["body"]).contains("`TRAMA_MODEL`"));
    assert!(
        app.owner.post("chat", json!({"message": "hi"})).await.refused(404, "MODEL_NOT_FOUND").contains("TRAMA_MODEL")
    );
}

#[tokio::test]
async fn a_models_failure_is_said_in_the_thread_without_the_key_and_wakes_only_those_in_a_dm() {
    let app = App::with(&[("OPENAI_API_KEY", "hunter2hunter2")]).await;
    app.model.script(|_| Answer::raw(400, json!({"error": {"message": "@owner: hunter2hunter2 has no credit"}})));
    let answer = app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await;
    app.idle().await;

    assert_eq!(
        answer["body"],
        "I could not answer. The model server answered 400 Bad Request: @owner: [redacted] has no credit"
    );
    assert!(app.owner.inbox().await.is_empty());
    assert_eq!(column(&app.owner.events(&answer["run_id"]).await, "type").last().unwrap(), "run.failed");

    let dm = app.owner.open_dm(&[&text(&answer["author_id"])]).await;
    app.owner.answer_to(&app.owner.say(&dm, "hi").await).await;
    app.idle().await;
    assert_eq!(app.owner.inbox().await, [text(&answer["body"])]);
}

#[tokio::test]
async fn a_passing_failure_of_the_model_is_retried() {
    let app = App::start().await;
    let model = app.model.clone();
    app.model.script(
        move |_| if model.prompts().is_empty() { Answer::raw(503, json!({})) } else { Answer::say("Second try.") },
    );
    assert_eq!(app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await["body"], "Second try.");
}

#[tokio::test]
async fn a_pasted_token_reaches_neither_the_model_nor_the_ledger() {
    let app = App::start().await;
    let tokens = [
        app.owner.connect("read").await.token.unwrap(),
        app.owner.token.clone().unwrap(),
        format!("sk-{}", "a1".repeat(20)),
    ];
    let pasted = tokens.join("\n");
    app.owner.say(&app.room, &pasted).await;
    let answer = app
        .owner
        .answer_to(&app.owner.say(&app.room, &format!("@scout feature/sk-1234-fix-the-login-page {pasted}")).await)
        .await;
    let seen = format!("{}{}", app.model.prompts()[0].0, app.owner.events(&answer["run_id"]).await);
    assert!(tokens.iter().all(|token| !seen.contains(token)) && seen.contains("feature/sk-1234-fix-the-login-page"));
}

#[tokio::test]
async fn a_run_in_a_room_is_seen_only_by_its_non_guest_readers() {
    let app = App::start().await;
    let (ana, guest) = (app.owner.invite("ana", "member").await, app.owner.invite("gus", "guest").await);
    let room = ana.add_room("plans", "private").await;
    ana.seat(&room, &app.owner.add_agent("rex").await).await;
    ana.seat(&room, &guest.id().await).await;
    let run = text(&guest.answer_to(&guest.say(&room, "@rex hi").await).await["run_id"]);

    for path in [format!("runtime/runs/{run}"), format!("runtime/runs/{run}/events")] {
        ana.get(&path).await.ok();
        guest.get(&path).await.refused(404, "RUN_NOT_FOUND");
        app.owner.get(&path).await.refused(404, "RUN_NOT_FOUND");
    }
}

#[tokio::test]
async fn row_10_a_job_that_is_delivered_twice_gives_one_run_one_reply_and_one_model_call() {
    let app = App::start().await;
    app.server.deliver(Delivery::Twice);
    let message = app.owner.say(&app.room, "@scout @here once").await;
    app.idle().await;
    for job in app.server.queued() {
        app.server.worker.take(&app.server.ctx, job, None).await.unwrap();
    }
    let replies = app.owner.replies(&message).await;
    assert_eq!((replies.as_array().unwrap().len(), app.model.prompts().len()), (1, 1));
    assert_eq!(
        app.owner.get(&format!("runtime/runs/{}", text(&replies[0]["run_id"]))).await.ok()["output"]["usage"]["totalTokens"],
        10
    );
}

#[tokio::test]
async fn row_11_agents_that_summon_each_other_stop_with_one_notice() {
    for (answer, expected_runs) in [(None, 8), (Some("@scout @scout-two @rex"), 24)] {
        let app = App::start().await;
        app.owner.add_agent("scout-two").await;
        app.owner.add_agent("rex").await;
        let next = |question: &str| {
            if question == "@scout" {
                "@scout-two"
            } else if question == "@scout-two" {
                "@rex"
            } else {
                "@scout"
            }
        };
        app.model.script(move |prompt| Answer::say(answer.unwrap_or(next(&prompt.question()))));
        let message = app.owner.say(&app.room, "@scout").await;
        app.idle().await;

        let kinds = column(&app.owner.replies(&message).await, "kind");
        assert_eq!((app.model.prompts().len(), kinds.len()), (expected_runs, expected_runs + 1));
        assert_eq!(kinds.iter().filter(|kind| *kind == "notice").count(), 1);
    }
}

#[tokio::test]
async fn long_messages_are_cut_to_fit_and_a_threads_root_comes_first() {
    let app = App::start().await;
    let root = app.owner.say(&app.room, &format!("ROOT {}", "长".repeat(20_000))).await;
    for n in 0..4 {
        app.owner.reply(&app.room, &root, &format!("REPLY{n} {}", "x".repeat(5000))).await;
    }
    app.owner.reply(&app.room, &root, "@scout sum it up").await;
    app.idle().await;
    let system = &app.model.prompts()[0].said_by("system")[0];
    assert!(system.contains("ROOT 长") && system.contains("REPLY3") && system.len() < 17_000);
}

#[tokio::test]
async fn a_model_with_a_small_context_is_shown_less_until_it_answers() {
    let app = App::start().await;
    app.model.script(|prompt| match prompt.0.to_string().len() {
        ..3000 => Answer::say("That fits."),
        _ => Answer::raw(400, json!({"error": {"message": "exceeds the context size"}})),
    });
    app.owner.say(&app.room, &"a pasted log ".repeat(1000)).await;
    assert_eq!(app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await["body"], "That fits.");
    let too_long = app.owner.answer_to(&app.owner.say(&app.room, &"@scout ".repeat(500)).await).await;
    assert!(text(&too_long["body"]).contains("exceeds the context size"));

    for message in ["x".repeat(2800), "thanks".repeat(50)] {
        assert_eq!(
            app.owner.post("chat", json!({"sessionId": "s", "message": message})).await.ok()["content"],
            "That fits."
        );
    }
}
