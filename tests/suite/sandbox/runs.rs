use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use trama_tests::{column, model::Answer, text};

use super::{Done, SECRET, prints, shell, switch, work, workshop};

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn files_are_written_edited_and_checked_and_the_ledger_tells_of_it_without_secrets() {
    let app = workshop(&[]).await;
    let edit =
        |old: &str| ("edit_file", json!({"path": "/work/project/src/a b.txt", "oldText": old, "newText": "1\n2"}));
    let calls = [
        ("write_file", json!({"path": "src/a b.txt", "content": "one\r\ntwo\r\nthree\r\n"})),
        edit("one\ntwo"),
        edit("absent"),
        ("read_file", json!({"path": "./src//a b.txt", "fromLine": 2})),
        ("read_file", json!({"path": "../home/x"})),
        ("read_file", json!({"path": "src"})),
        shell("echo 'echo $KEY; exit 3' > test.sh; mkdir -p node_modules/x; touch node_modules/x/y; sh test.sh | tail"),
        shell("rm test.sh; cat tests.py; seq 100000"),
    ];
    let done = work(&app, &calls).await;
    assert_eq!(done.results[3], json!({"content": "2\r\nthree\r\n"}));
    assert!(done.error(2).contains("0 times") && done.error(4).contains("within") && done.error(5).contains("no file"));
    assert_eq!(done.results[6], json!({"exitCode": 3, "output": "[redacted]\n"}));
    assert!(done.output(7).contains("bytes left out") && done.output(7).ends_with("100000"));

    let changes = json!(done.events(&app, "file.changed").await);
    assert_eq!(column(&changes, "path"), ["src/a b.txt", "src/a b.txt", "test.sh", "test.sh"]);
    assert_eq!(column(&changes, "change"), ["added", "modified", "added", "deleted"]);
    let checks = done.events(&app, "check.completed").await;
    assert!(checks.len() == 1 && checks[0]["passed"] == false, "{checks:?}");
    assert!(app.dump().await.iter().all(|item| !item.contains(SECRET)));
    assert!(app.owner.get(&format!("channels/{}/env", app.room)).await.ok()["env"][0]["last_used_at"].is_string());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_tools_are_only_for_hosted_agents_of_full_members_with_the_switch_on() {
    let app = workshop(&[]).await;
    assert!(app.owner.execute("shell", json!({"command": "true"})).await.status >= 400);
    app.owner.post("chat", json!({"message": "hi"})).await.ok();
    assert!(!app.model.last_prompt().0.to_string().contains("write_file"));

    switch(&app, json!({"zeroToOne": false})).await;
    assert!(work(&app, &[shell("true")]).await.error(0).contains("not given"));
    switch(&app, json!({"zeroToOne": true})).await;
    assert_eq!(prints(&app, "echo yes").await, "yes");
    app.owner.seat(&app.room, &app.owner.invite("gus", "guest").await.id().await).await;
    assert!(work(&app, &[shell("true")]).await.error(0).contains("not given"));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn files_outlast_a_wait_for_approval_and_a_crash_in_the_middle_of_a_command() {
    let app = workshop(&[]).await;
    app.owner.set_policy("shell", "required").await;
    app.model
        .obey(&[("write_file", json!({"path": "log", "content": "a"})), shell("printf b >> log; sleep 1; cat log")]);
    let message = app.owner.say(&app.room, "@scout go").await;
    app.owner.decide_card(&app.owner.card(&message, "approval").await, "approved", false).await.ok();
    let is_running = async || (app.owner.card(&message, "progress").await["body"] == "Using `shell`…").then_some(());
    trama_tests::eventually("the command to start", is_running).await;
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    app.server.crash();

    let server = app.add_server(0);
    trama_shared::job::reclaim(&server.ctx).await.unwrap();
    let done = Done::of(&app, app.owner.at(&server.url).answer_to(&message).await).await;
    assert_eq!(done.output(1), "ab");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_retry_goes_on_with_the_files_of_the_run_that_failed() {
    let app = workshop(&[]).await;
    switch(&app, json!({"warmWorkspaces": false})).await;
    let call = |command: &str| Answer::call(&[("shell", shell(command).1.to_string())]);
    app.model.answer_with([call("echo once >> log"), Answer::raw(400, json!({})), call("cat log")]);
    let message = app.owner.say(&app.room, "@scout go").await;
    let failure = app.owner.answer_to(&message).await;
    app.owner.post(&format!("runs/{}/retry", text(&failure["run_id"])), json!({})).await.ok();
    assert_eq!(Done::of(&app, failure).await.output(1), "once");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_app_is_saved_opened_and_revised_but_never_with_a_secret() {
    let app = workshop(&[]).await;
    switch(&app, json!({"warmWorkspaces": false})).await;
    let save = || ("save_app", json!({"title": "Timer", "folder": "t", "site": "dist"}));
    let make = "mkdir -p t/dist t/node_modules; cd t; echo 1 > dist/index.html; echo $KEY > .env; touch src node_modules/x; ln -s /etc/passwd p";
    let first = work(&app, &[save(), shell(make), save(), save(), shell("echo $KEY > t/dist/k.js"), save()]).await;
    assert_eq!((&first.results[2]["version"], &first.results[3]["version"]), (&json!(1), &json!(1)));
    assert!(
        first.results[0]["error"].is_object() && first.error(5).contains("dist/k.js holds one of the room's secrets")
    );

    let open = ("open_app", json!({"title": "TIMER", "folder": "t"}));
    let second = work(&app, &[open, shell("echo 2 >> t/dist/index.html"), save()]).await;
    assert_eq!(second.results[0]["files"], json!(["dist/index.html", "src"]));
    assert_eq!(
        (&second.results[2]["artifactId"], &second.results[2]["version"]),
        (&first.results[2]["artifactId"], &json!(2))
    );
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_harness_leads_the_run_after_approval_and_its_events_are_recorded() {
    let tools = tempfile::tempdir().unwrap();
    let script = r#"#!/bin/sh
grep -o 'mend it' > asked
echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Bash","input":{"command":"'$KEY'"}}]}}'
echo '{"type":"result","is_error":false,"result":"Mended."}'
"#;
    std::fs::write(tools.path().join("claude"), script).unwrap();
    std::fs::set_permissions(tools.path().join("claude"), PermissionsExt::from_mode(0o755)).unwrap();
    let app = workshop(&[
        ("TRAMA_SANDBOX_TOOLS", tools.path().to_str().unwrap()),
        ("TRAMA_SANDBOX_NETWORK", "model.invalid"),
    ])
    .await;
    let member = app.owner.invite("ana", "member").await;
    member
        .act("create_agent", json!({"name": "x", "kind": "hosted", "harness": "claude"}))
        .await
        .refused(403, "permission_required");

    for (harness, expected) in [("Claude", "Mended."), ("codex", "has not installed")] {
        app.owner.hire(harness, json!({"harness": harness})).await;
        let message = app.owner.say(&app.room, &format!("@{harness} mend it")).await;
        app.owner.decide_card(&app.owner.card(&message, "approval").await, "approved", false).await.ok();
        let answer = app.owner.answer_to(&message).await;
        assert!(text(&answer["body"]).contains(expected), "{answer}");
        if harness == "Claude" {
            let done = Done { run: text(&answer["run_id"]), results: Vec::new() };
            assert_eq!(done.events(&app, "tool.call.requested").await[0]["input"]["command"], "[redacted]");
            assert_eq!(done.events(&app, "file.changed").await[0]["path"], "asked");
        }
    }
    assert!(app.model.prompts().is_empty());
}
