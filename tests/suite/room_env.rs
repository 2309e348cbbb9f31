use serde_json::json;
use trama_tests::{App, column, model::Answer, text};

const SECRET: &str = "plant\"ed-9f8e7d6c5b4a";
/// The part of it that no escaping changes.
const TRACE: &str = "9f8e7d6c5b4a";

#[tokio::test]
async fn values_are_written_behind_the_switch_and_never_read() {
    let app = App::start().await;
    let path = format!("channels/{}/env", app.room);
    let set = async |name: &str, value: &str| app.owner.put(&path, json!({"name": name, "value": value})).await;
    assert!(set("A", SECRET).await.refused(403, "permission_required").contains("Zero to one"));
    app.owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    for (name, value) in [("A", SECRET), ("B", SECRET), ("C", "another")] {
        set(name, value).await.ok();
    }
    set("1 x", "v").await.refused(400, "invalid_request");
    let prints = column(&app.owner.get(&path).await.ok()["env"], "fingerprint");
    assert!(prints[0] == prints[1] && prints[0] != prints[2]);
    app.owner.send("DELETE", &format!("{path}?name=B"), "").await.ok();
    assert_eq!(column(&app.owner.get(&path).await.ok()["env"], "name"), ["A", "C"]);
}

#[tokio::test]
async fn a_planted_secret_is_in_no_response_ledger_or_table_item() {
    let app = App::start().await;
    app.owner.act("update_workspace", json!({"features": {"zeroToOne": true}})).await.ok();
    let input = json!({"channelId": app.room, "name": "KEY", "value": SECRET});
    let mut seen = vec![app.owner.with_key("k").act("set_channel_env", input).await.ok()];
    seen.push(app.owner.with_key("g").act("connect_github", json!({"token": TRACE})).await.ok());

    // A model that has somehow learnt it, and an external agent that prints it.
    app.model.answer_with([
        Answer::says_and_calls(&[SECRET], &[("search_messages", json!({"query": SECRET}).to_string())]),
        Answer::say(SECRET),
    ]);
    let answer = app.owner.answer_to(&app.owner.say(&app.room, "@scout hi").await).await;
    let (_, rex) = app.owner.connect_agent("rex", None).await;
    let run =
        rex.tool("start_agent_run", json!({"messageId": app.owner.say(&app.room, "@rex hi").await})).await["runId"]
            .take();
    let events = json!([{"type": "tool.call.completed", "summary": SECRET, "payload": {"output": SECRET}}]);
    rex.tool("report_run_events", json!({"runId": run, "events": events})).await;
    assert_eq!(rex.tool("finish_agent_run", json!({"runId": run, "answer": SECRET})).await["status"], "completed");
    app.idle().await;

    for run in [&answer["run_id"], &run] {
        seen.extend([app.owner.events(run).await, app.owner.get(&format!("runs/{}/events", text(run))).await.ok()]);
    }
    seen.extend([answer, app.owner.get(&format!("channels/{}/env", app.room)).await.ok()]);
    let everything = [seen.iter().map(ToString::to_string).collect(), app.dump().await].concat();
    assert_eq!(Vec::from_iter(everything.iter().filter(|item| item.contains(TRACE))), Vec::<&String>::new());
}
