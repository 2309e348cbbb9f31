use futures::future::join_all;
use serde_json::{Value, json};
use trama_tests::{
    App, Client, column, eventually,
    faults::Fault,
    model::{Answer, Mishap},
    text,
};

pub fn ask(content: &str, tools: &[&str]) -> Value {
    json!({"react": {"messages": [{"role": "user", "content": content}], "agentSpec": {"toolRefs": tools}}})
}

/// The events' types, with each move of the FSM as `→State`.
pub fn outline(events: &Value) -> String {
    let mut outline = String::new();
    for event in events.as_array().unwrap() {
        outline += &match event["type"].as_str().unwrap() {
            "fsm.state.entered" => format!("entered:{} ", text(&event["payload"]["stateId"])),
            other => format!("{other} "),
        };
    }
    outline.replace("fsm.transition.requested fsm.state.exited fsm.transition.accepted entered:", "→").trim().into()
}

#[tokio::test]
async fn a_run_uses_a_tool_and_its_events_tell_the_story_in_order() {
    let app = App::start().await;
    app.model.script(|prompt| match prompt.said_by("tool").pop() {
        None => Answer::call(&[("utility_hash", json!({"operation": "sha256_text", "text": "abc"}).to_string())]),
        Some(result) => Answer::say(text(&serde_json::from_str::<Value>(&result).unwrap()["digest"])),
    });
    let accepted = app.owner.start_run("s", "k", ask("hash abc", &["utility.hash"])).await;
    assert_eq!(accepted.status, 202);
    let run = app.owner.ended(&accepted.ok()).await;

    assert_eq!(run["output"]["content"], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_eq!(["inputTokens", "outputTokens", "totalTokens"].map(|count| &run["output"]["usage"][count]), [14, 6, 20]);
    assert_eq!(run["sessionId"], format!("user:{}:session:s", app.owner.id().await));
    let events = app.owner.events(&run["id"]).await;
    assert_eq!(
        outline(&events),
        "run.created run.started entered:Idle →RunInitialized →ContextBuilt context.build.completed \
         →Reasoning model.call.started model.call.completed →ActionSelected →PolicyChecked \
         tool.call.requested tool.authorization.checked tool.policy.checked tool.call.approved tool.call.started \
         tool.output.validated tool.call.completed →Acting →ObservationRecorded →Verifying →MemorySync \
         →Reasoning model.call.started model.call.completed →ActionSelected →Verifying →MemorySync →Completed run.completed"
    );
    let later = app.owner.get(&format!("runtime/runs/{}/events?after=10", text(&run["id"]))).await.ok();
    assert_eq!(later.as_array().unwrap()[..], events.as_array().unwrap()[10..]);
}

#[tokio::test]
async fn events_can_be_followed_as_they_happen() {
    let app = App::start().await;
    app.model.pause(true);
    let run = app.owner.start_run("s", "k", json!({"input": "hi"})).await.ok()["targetRunId"].take();
    app.model.has_been_asked(1).await;
    let seen = app.owner.events(&run).await.as_array().unwrap().len();
    assert_eq!(app.owner.get(&format!("runtime/runs/{}?wait_ms=10", text(&run))).await.ok()["status"], "running");

    let path = format!("runtime/runs/{}/events?after={seen}&wait_ms=25000", text(&run));
    let (news, ()) = tokio::join!(app.owner.get(&path), async { app.model.pause(false) });
    assert_eq!(news.ok()[0]["type"], "model.call.completed");
}

#[tokio::test]
async fn one_key_starts_one_run() {
    let app = App::on_dynamodb().await;
    app.server.faults.inject(3, &Fault::ALL, 0.2);
    let replies = join_all((0..8).map(|_| app.owner.start_run("s", "k", ask("once", &[])))).await;
    let commands = Value::from_iter(replies.into_iter().map(|reply| reply.ok()));
    assert_eq!(column(&commands, "status").iter().filter(|status| *status != "reused").count(), 1);
    assert!(column(&commands, "targetRunId").iter().all(|run| *run == commands[0]["targetRunId"]));
    app.owner.start_run("s", "k", ask("another", &[])).await.refused(409, "RUNTIME_IDEMPOTENCY_CONFLICT");
    app.owner.ended(&commands[0]).await;
    assert_eq!(app.model.prompts().len(), 1);
}

#[tokio::test]
async fn a_sessions_runs_take_turns_while_other_sessions_go_side_by_side() {
    let app = App::start().await;
    app.model.pause(true);
    for (session, name) in [("a", "a1"), ("a", "a2"), ("a", "a3"), ("b", "b1"), ("c", "c1"), ("d", "d1")] {
        app.owner.start_run(session, name, ask(name, &[])).await.ok();
    }
    app.model.has_been_asked(4).await;
    let statuses = async |query: &str| {
        column(&app.owner.get(&format!("runtime/sessions/a/commands?{query}")).await.ok(), "status")
    };
    assert_eq!(statuses("").await, ["claimed", "queued", "queued"]);
    assert_eq!(statuses("status=Queued,%20failed&limit=1").await, ["queued"]);

    app.model.pause(false);
    assert_eq!(statuses("fromSequence=3&wait_ms=25000").await, ["applied"]);
    let in_session_a =
        app.model.prompts().into_iter().map(|prompt| prompt.question()).filter(|name| name.starts_with('a'));
    assert_eq!(Vec::from_iter(in_session_a), ["a1", "a2", "a3"]);
}

#[tokio::test]
async fn a_model_gets_only_the_tools_and_the_rights_that_it_was_given() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let private = app.owner.add_room("plans", "private").await;
    let calls = [
        ("create_task", json!({"title": "x"}).to_string()),
        ("read_channel", "{oops".into()),
        ("read_channel", json!({"channelId": private}).to_string()),
    ];
    app.model.script(
        move |prompt| if prompt.said_by("tool").is_empty() { Answer::call(&calls) } else { Answer::say("No luck.") },
    );
    ana.ended(&ana.start_run("s", "k", ask("go", &["read_channel"])).await.ok()).await;

    let prompt = app.model.prompts().pop().unwrap();
    assert_eq!(prompt.0["tools"].as_array().unwrap().len(), 1);
    let results = prompt.said_by("tool");
    assert!(
        results[0].contains("not given that tool")
            && results[1].contains("not a JSON object")
            && results[2].contains("Channel not found")
    );
    assert_eq!(ana.get("tasks").await.ok()["tasks"], json!([]));
    app.owner.start_run("s", "k", ask("go", &["create_connection"])).await.refused(400, "TOOL_NOT_FOUND");
}

#[tokio::test]
async fn a_run_asks_a_person_at_its_budget_or_deadline() {
    let app = App::start().await;
    app.model.script(|_| Answer::call(&[("list_channels", "{}".into())]));
    let cases = [
        ("budget", json!({"iterations": 2}), "iteration_budget_exhausted", 2),
        ("budget", json!({"iterations": 9, "modelCalls": 3}), "model_call_budget_exhausted", 3),
        ("budget", json!({"toolCalls": 0}), "tool_call_budget_exhausted", 1),
        ("budget", json!({"totalTokens": 15}), "token_budget_exhausted", 2),
        ("deadlineAt", json!("2020-01-01T00:00:00+02:00"), "deadline_exceeded", 0),
    ];
    for (field, value, code, model_calls) in cases {
        let mut request = ask("loop", &["list_channels"]);
        request["react"][field] = value;
        app.model.forget_prompts();
        let run = app.owner.start_run("s", code, request).await.ok()["targetRunId"].take();
        let task = app.owner.pending_tasks(&run).await.remove(0);
        assert_eq!(
            (&task["kind"], &task["reason"], app.model.prompts().len()),
            (&json!("policy"), &json!(code), model_calls)
        );
        app.owner.decide(&task, "approved").await.ok();
        let task = app.owner.pending_tasks(&run).await.remove(0);
        assert!(app.model.prompts().len() > model_calls, "an approval lets it go on");
        app.owner.decide(&task, "rejected").await.ok();
        assert_eq!(app.owner.at_rest(&run).await["error"]["code"], "HUMAN_TASK_REJECTED");
    }
}

#[tokio::test]
async fn a_run_is_its_users_and_the_admins_to_read() {
    let app = App::start().await;
    let (ana, ben) = (app.owner.invite("ana", "member").await, app.owner.invite("ben", "member").await);
    let path = format!(
        "runtime/runs/{}",
        text(&ana.ended(&ana.start_run("s", "k", json!({"input": {"q": 1}})).await.ok()).await["id"])
    );
    assert_eq!(app.owner.get(&path).await.ok()["input"], json!({"q": 1}));
    ben.get(&path).await.refused(404, "RUN_NOT_FOUND");
    app.owner.connect("write").await.get(&path).await.refused(404, "RUN_NOT_FOUND");
    assert_eq!(ben.get("runtime/sessions/s/commands").await.ok(), json!([]));
}

#[tokio::test]
async fn a_message_larger_than_an_item_reaches_the_model_whole() {
    let app = App::start().await;
    app.model.script(|_| Answer::say("Read."));
    let content = "é".repeat(1_000_000);
    assert_eq!(
        app.owner.ended(&app.owner.start_run("s", "k", ask(&content, &[])).await.ok()).await["status"],
        "completed"
    );
    assert!(app.model.prompts()[0].question() == content);
}

#[tokio::test]
async fn a_bad_command_is_refused_before_it_is_queued() {
    let app = App::start().await;
    let cases = [
        (json!({}), "`react` or `input`"),
        (json!({"input": 1, "colour": "red"}), "unknown field `colour`"),
        (json!({"react": {"messages": []}}), "react.messages"),
        (json!({"react": {"messages": [{"role": "tool", "content": "x"}]}}), "react.messages[0].role"),
        (
            json!({"react": {"messages": [{"role": "user", "content": "x"}], "budget": {"iterations": 0}}}),
            "react.budget.iterations",
        ),
    ];
    for (request, cause) in cases {
        let message = app.owner.start_run("s", "k", request).await.refused(400, "INVALID_SESSION_COMMAND");
        assert!(message.contains(cause), "{message}");
    }
    let unkeyed = app.owner.post("runtime/sessions/s/commands/start-run", json!({"input": 1})).await;
    assert!(unkeyed.refused(400, "INVALID_SESSION_COMMAND").contains("Idempotency-Key"));
    assert_eq!(app.owner.get("runtime/sessions/s/commands").await.ok(), json!([]));
}

#[tokio::test]
async fn a_deadline_cuts_a_model_call_short() {
    let app = App::start().await;
    app.clock.freeze();
    app.model.pause(true);
    let mut request = ask("slow", &[]);
    request["react"]["deadlineAt"] = json!(app.ctx.now() + std::time::Duration::from_millis(50));
    let run = app.owner.start_run("s", "k", request).await.ok()["targetRunId"].take();
    let task = app.owner.pending_tasks(&run).await.remove(0);
    assert_eq!(task["reason"], "deadline_exceeded");
    app.model.pause(false);
    app.owner.decide(&task, "approved").await.ok();
    assert_eq!(app.owner.at_rest(&run).await["status"], "completed");
}

#[tokio::test]
async fn cancelling_stops_a_run_whether_it_runs_or_waits_its_turn_and_the_session_goes_on() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.model.answer_with([Answer::say("Never.").with_mishap(0, Mishap::Stall)]);
    let mut runs = Vec::new();
    for name in ["running", "queued", "last"] {
        runs.push(ana.start_run("s", name, ask(name, &[])).await.ok()["targetRunId"].take());
    }
    app.model.has_been_asked(1).await;
    let cancel = async |client: &Client, run: &Value| {
        client.post(&format!("runtime/runs/{}/cancel", text(run)), json!({"reason": "Enough"})).await
    };
    assert_eq!(cancel(&ana.with_key("k"), &runs[1]).await.ok()["disposition"], "applied");
    assert_eq!(cancel(&ana.with_key("k"), &runs[1]).await.ok()["disposition"], "reused");
    assert_eq!(ana.get(&format!("runtime/runs/{}", text(&runs[2]))).await.ok()["status"], "queued");
    cancel(&app.owner, &runs[0]).await.ok();
    assert_eq!(ana.at_rest(&runs[2]).await["status"], "completed");
    assert!(outline(&ana.events(&runs[0]).await).ends_with("model.call.started →Cancelled run.cancelled"));
    assert_eq!(app.model.prompts().len(), 2);
    cancel(&ana, &runs[2]).await.refused(409, "RUNTIME_RUN_CONFLICT");

    assert_eq!(ana.pages("runtime/runs?limit=1&status=cancelled", "data").await.as_array().unwrap().len(), 2);
    assert_eq!(column(&app.owner.get("runtime/runs?all=true").await.ok(), "id").len(), 3);
    assert_eq!(app.owner.get("runtime/runs").await.ok(), json!([]));
    assert_eq!(app.owner.invite("ben", "member").await.get("runtime/runs?all=true").await.ok(), json!([]));
}

#[tokio::test]
async fn a_dead_letter_is_shown_and_cancelling_it_frees_its_session() {
    let app = App::start().await;
    app.server.traps.refuse(|call| call.writes("model_requested"));
    let stuck = app.owner.start_run("s", "stuck", json!({"input": "hi"})).await.ok();
    eventually("a dead letter", async || {
        app.owner.get("runtime/sessions/s/commands?status=dead_letter").await.ok().get(0).cloned()
    })
    .await;
    app.server.traps.clear();
    let next = app.owner.start_run("s", "next", json!({"input": "hi"})).await.ok();
    app.owner.post(&format!("runtime/runs/{}/cancel", text(&stuck["targetRunId"])), json!({})).await.ok();
    assert_eq!(app.owner.ended(&next).await["status"], "completed");
}

#[tokio::test]
async fn an_admin_sees_what_a_members_run_did_but_not_what_it_read_in_private() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let room = ana.add_room("diary", "private").await;
    ana.say(&room, "CONFIDENTIAL").await;
    let read = ana.execute("read_channel", json!({"channelId": room})).await.body;
    let chat = ana.post("chat", json!({"message": "CONFIDENTIAL"})).await.ok();
    let mut paths = vec![format!("tool-invocations/{}", text(&read["invocationId"]))];
    for run in [&read["runId"], &chat["runId"]] {
        paths.extend(["", "/events", "/replay", "/regression"].map(|view| format!("runtime/runs/{}{view}", text(run))));
    }
    for path in paths {
        let shows = async |client: &Client| client.get(&path).await.ok().to_string().contains("CONFIDENTIAL");
        assert_eq!((shows(&ana).await, shows(&app.owner).await), (true, false), "{path}");
    }
    assert_eq!(column(&app.owner.get("runtime/runs?all=true").await.ok(), "kind"), ["tool"]);
    app.owner
        .post(&format!("runtime/runs/{}/fork", text(&chat["runId"])), json!({}))
        .await
        .refused(403, "AUTH_PERMISSION_DENIED");
}

#[tokio::test]
async fn the_projections_agree_with_the_events() {
    let app = App::start().await;
    app.model.answer_with([Answer::call(&[("list_channels", "{}".into()), ("unknown", "{}".into())])]);
    let run = app.owner.post("chat", json!({"message": "hi"})).await.ok()["runId"].take();
    let [events, fsm, replay, audit, regression] =
        join_all(["events", "fsm", "replay", "audit", "regression"].map(|view| app.owner.view(&run, view)))
            .await
            .try_into()
            .unwrap();
    assert_eq!((&replay["events"], &regression["eventTypes"]), (&events, &json!(column(&events, "type"))));
    assert!(
        fsm["statePath"] == replay["statePath"] && fsm["statePath"][0] == "Idle" && fsm["currentState"] == "Completed"
    );
    assert_eq!(column(&replay["toolCalls"], "type"), ["tool.call.rejected", "tool.call.completed"]);
    assert_eq!(column(&regression["toolCalls"], "status"), ["completed", "failed"]);
    assert_eq!(["toolCallCount", "policyDecisionCount", "memoryWriteCount"].map(|count| &audit[count]), [2; 3]);
    assert_eq!(
        (&audit["eventCount"], &replay["finalOutput"]["content"]),
        (&json!(events.as_array().unwrap().len()), &json!("Done."))
    );
}
