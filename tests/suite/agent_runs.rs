use serde_json::{Value, json};
use trama_runtime::external::adapter::{Adapter, Runtime};
use trama_shared::time::DAY;
use trama_tests::{App, Client, column, text};

async fn begun(app: &App) -> (Client, String, Value) {
    let (_, rex) = app.owner.connect_agent("rex", None).await;
    let message = app.owner.say(&app.room, "@rex go").await;
    let run = rex.tool("start_agent_run", json!({"messageId": message, "runtime": "codex"})).await["runId"].take();
    (rex, message, run)
}

#[tokio::test]
async fn an_external_run_keeps_redacted_events_and_answers_once() {
    let app = App::start().await;
    let (rex, message, run) = begun(&app).await;
    let secret = rex.token.clone().unwrap();
    let events = json!([
        {"type": "tool.call.completed", "payload": {"output": format!("TOKEN={secret}")}},
        {"type": "future.thing", "summary": "New"},
        {"type": "file.changed", "version": 2, "payload": {"diff": "x".repeat(70_000)}},
    ]);
    for _ in 0..2 {
        rex.tool("report_run_events", json!({"runId": run, "events": events, "requestId": "1"})).await;
    }
    let spoof = json!({"runId": run, "events": [{"type": "human.review.approved"}]});
    assert_eq!(rex.tool("report_run_events", spoof).await["error"]["code"], "invalid_request");
    let other = app.owner.connect_agent("other", None).await.1;
    assert_eq!(
        other.tool("finish_agent_run", json!({"runId": run, "answer": "Mine"})).await["error"]["code"],
        "not_found"
    );
    assert_eq!(other.tool("start_agent_run", json!({"messageId": message})).await["error"]["code"], "conflict");
    for answer in ["Done.", "Done again."] {
        assert_eq!(rex.tool("finish_agent_run", json!({"runId": run, "answer": answer})).await["status"], "completed");
    }
    assert_eq!(rex.tool("start_agent_run", json!({"messageId": message})).await["status"], "completed");
    let replies = app.owner.replies(&message).await;
    assert_eq!((column(&replies, "body"), &replies[0]["run_id"]), (vec!["Done.".into()], &run));

    let replay = app.owner.get(&format!("runs/{}/events", text(&run))).await.ok();
    assert_eq!(replay, other.tool("read_run_events", json!({"runId": run})).await);
    assert_eq!(
        json!([replay["runtime"], replay["lane"], replay["nextAfter"], replay["hasMore"]]),
        json!(["codex", "local", 6, false])
    );
    let outline = Vec::from_iter(
        replay["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| json!([event["type"], event["known"], event["redaction"]])),
    );
    let expected = json!([
        ["run.created", true, "none"],
        ["run.started", true, "none"],
        ["tool.call.completed", true, "redacted"],
        ["future.thing", false, "none"],
        ["file.changed", false, "withheld"],
        ["run.completed", true, "none"],
    ]);
    assert_eq!(json!(outline), expected);
    assert!(!app.dump().await.concat().contains(&secret));
    for view in ["fsm", "replay", "audit", "regression"] {
        assert_eq!(app.owner.view(&run, view).await["runId"], run);
    }
}

#[tokio::test]
async fn a_replay_comes_in_pages_that_keep_to_their_counts_and_bytes() {
    let app = App::start().await;
    let (rex, _, run) = begun(&app).await;
    let report = async |payloads: Vec<Value>| {
        let events =
            Vec::from_iter(payloads.into_iter().map(|payload| json!({"type": "check.completed", "payload": payload})));
        assert_eq!(rex.tool("report_run_events", json!({"runId": run, "events": events})).await["ok"], true);
    };
    for _ in 0..3 {
        report(vec![json!({}); 100]).await;
    }
    report(vec![json!("é".repeat(10_000)); 10]).await;
    report(vec![json!("\"".repeat(30_000)), json!("last")]).await;
    for (limit, count) in [(json!(null), 100), (json!(999), 200)] {
        assert_eq!(rex.tool("read_run_events", json!({"runId": run, "limit": limit})).await["nextAfter"], count);
    }
    let (mut after, mut all) = (json!(0), Vec::new());
    loop {
        let reply = rex
            .rpc(
                "tools/call",
                json!({"name": "read_run_events", "arguments": {"runId": run, "after": after, "limit": 200}}),
            )
            .await;
        assert!(reply.bytes.len() <= 128 * 1024);
        let page = &reply.body["result"]["structuredContent"];
        all.extend(page["events"].as_array().unwrap().clone());
        after = page["nextAfter"].clone();
        if page["hasMore"] == false {
            break;
        }
    }
    assert!(all.iter().map(|event| event["sequence"].as_u64().unwrap()).eq(1..=314));
    assert_eq!(
        json!([all[312]["payload"]["reason"], all[312]["redaction"], all[313]["payload"]]),
        json!(["replay_transport_budget", "withheld", "last"])
    );
    assert_eq!(rex.tool("read_run_events", json!({"runId": run, "after": 900})).await["nextAfter"], 900);
}

#[tokio::test]
async fn a_replay_is_for_the_rooms_current_members_and_never_near_a_guest() {
    let app = App::start().await;
    let (rex, _, run) = begun(&app).await;
    let code = async |client: &Client, run: &Value| {
        client.tool("read_run_events", json!({"runId": run})).await["error"]["code"].take()
    };
    let elsewhere = app.owner.add_room("design", "public").await;
    assert_eq!(code(&app.owner.connect_agent("bound", Some(&elsewhere)).await.1, &run).await, "not_found");
    let own = app.owner.execute("list_channels", json!({})).await.body["runId"].take();
    assert_eq!((code(&app.owner, &own).await, code(&rex, &own).await), (json!(null), json!("not_found")));
    let guest = app.owner.invite("gus", "guest").await;
    app.owner.seat(&app.room, &guest.id().await).await;
    assert_eq!(
        [code(&guest, &run).await, code(&rex, &run).await, code(&app.owner, &run).await],
        [json!("not_found"), json!("permission_required"), json!(null)]
    );
}

#[tokio::test]
async fn a_run_that_is_cancelled_or_abandoned_says_so_and_takes_no_answer() {
    let app = App::start().await;
    let (rex, message, run) = begun(&app).await;
    app.owner.post(&format!("runtime/runs/{}/cancel", text(&run)), json!({})).await.ok();
    assert_eq!(rex.tool("finish_agent_run", json!({"runId": run, "answer": "Late"})).await["status"], "cancelled");
    assert_eq!(column(&app.owner.replies(&message).await, "body"), ["I was stopped before I could answer."]);

    let (owner, message) = (app.owner.connect("read").await, app.owner.say(&app.room, "@rex again").await);
    rex.tool("start_agent_run", json!({"messageId": message})).await;
    app.clock.advance(DAY * 7);
    app.server.sweep().await;
    assert!(text(&owner.answer_to(&message).await["body"]).contains("did not finish in time"));
}

#[test]
fn each_coding_agents_output_becomes_the_same_events() {
    let cases = [
        (
            Runtime::Claude,
            json!([
                {"type": "system", "subtype": "init"},
                {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Write", "input": {}}]}},
                {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]}, "tool_use_result": {"filePath": "a.rs", "structuredPatch": []}},
                {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}},
                {"type": "result", "is_error": false, "result": "Done.", "usage": {"input_tokens": 3, "output_tokens": 2}},
            ]),
        ),
        (
            Runtime::Codex,
            json!([
                {"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "a.rs"}], "status": "completed"}},
                {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
                {"type": "turn.completed", "usage": {"input_tokens": 3, "output_tokens": 2}},
            ]),
        ),
        (
            Runtime::Cursor,
            json!([
                {"type": "user", "message": {"content": [{"type": "text", "text": "The prompt"}]}},
                {"type": "tool_call", "subtype": "started", "call_id": "1", "tool_call": {"writeToolCall": {"args": {"path": "a.rs"}}}},
                {"type": "tool_call", "subtype": "completed", "call_id": "1", "tool_call": {"writeToolCall": {"args": {"path": "a.rs"}, "result": {"success": {}}}}},
                {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}},
                {"type": "result", "is_error": false, "result": "Writing.Done."},
            ]),
        ),
        (
            Runtime::OpenCode,
            json!([
                {"type": "tool_use", "part": {"callID": "1", "tool": "write", "state": {"status": "completed", "input": {"filePath": "a.rs"}, "output": "ok"}}},
                {"type": "text", "part": {"text": "Done."}},
                {"type": "step_finish", "part": {"tokens": {"input": 3, "output": 2}}},
            ]),
        ),
    ];
    for (runtime, lines) in cases {
        let mut adapter = Adapter::new(runtime);
        adapter.read("A warning that is no JSON");
        lines.as_array().unwrap().iter().for_each(|line| adapter.read(&format!("{line}\r")));
        let events = json!(adapter.events);
        assert_eq!(
            column(&events, "type")[..4],
            ["tool.call.requested", "tool.call.completed", "file.changed", "model.call.completed"]
        );
        assert_eq!((&events[2]["payload"]["path"], adapter.outcome()), (&json!("a.rs"), Ok("Done.".into())));
    }
}

#[test]
fn what_an_agent_says_before_a_call_is_no_answer() {
    let mut adapter = Adapter::new(Runtime::OpenCode);
    adapter.read(r#"{"type": "text", "part": {"text": "I will write."}}"#);
    adapter
        .read(r#"{"type": "tool_use", "part": {"tool": "read", "state": {"status": "error", "error": "Rejected"}}}"#);
    assert_eq!(
        (json!(adapter.events)[2]["payload"]["error"].take(), adapter.outcome()),
        (json!("Rejected"), Err(None))
    );
}
