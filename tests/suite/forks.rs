use serde_json::{Value, json};
use tokio::process::Command;
use trama_tests::{App, column, model::Answer, text};

use crate::runs::ask;

async fn fork(app: &App, run: &Value, request: Value) -> Value {
    app.owner.post(&format!("runtime/runs/{}/fork", text(run)), request).await.ok()["runId"].take()
}

/// The model files a task named by its instructions, and then says which model it is.
async fn filing() -> (App, Value) {
    let app = App::with(&[("TRAMA_MODELS", r#"[{"model": "openai/other"}]"#)]).await;
    app.model.script(|prompt| match prompt.said_by("tool").len() {
        0 => Answer::call(&[(
            "create_task",
            json!({"title": prompt.said_by("system").pop().unwrap_or("Plain".into())}).to_string(),
        )]),
        _ => Answer::say(text(&prompt.0["model"])),
    });
    let run =
        app.owner.ended(&app.owner.start_run("s", "k", ask("go", &["create_task"])).await.ok()).await["id"].take();
    (app, run)
}

#[tokio::test]
async fn a_fork_reuses_what_is_recorded_and_makes_no_write_unasked() {
    let (app, run) = filing().await;
    let tasks = async || column(&app.owner.get("tasks").await.ok()["tasks"], "title");
    let last_event = app.owner.events(&run).await.as_array().unwrap().len();
    let late = fork(&app, &run, json!({"fromSequence": last_event, "model": "other"})).await;
    let ended = app.owner.at_rest(&late).await;
    assert_eq!(
        (&ended["output"]["content"], &ended["usage"]["totalTokens"], app.model.prompts().len()),
        (&json!("other"), &json!(10), 3)
    );
    assert_eq!((&ended["parentRunId"], &app.owner.events(&late).await[1]["metadata"]["inheritedFrom"]), (&run, &run));

    let early = fork(&app, &run, json!({})).await;
    assert_eq!(app.owner.at_rest(&early).await["status"], "completed");
    assert!(column(&app.owner.events(&early).await, "type").contains(&"tool.call.reused".into()));
    let changed = fork(&app, &run, json!({"systemPrompt": "Fancy"})).await;
    assert_eq!(app.owner.pending_tasks(&changed).await[0]["metadata"]["input"]["title"], "Fancy");
    assert_eq!(tasks().await, ["Plain"]);
    app.owner.at_rest(&fork(&app, &run, json!({"repeatSideEffects": true})).await).await;
    assert_eq!(tasks().await, ["Plain"; 2]);
}

#[tokio::test]
async fn a_fork_of_a_chat_or_an_agent_has_its_context_and_answers_nowhere() {
    let app = App::start().await;
    let mut turns = Vec::new();
    for message in ["one", "two", "three"] {
        turns.push(app.owner.post("chat", json!({"sessionId": "s", "message": message})).await.ok()["runId"].take());
    }
    app.owner.at_rest(&fork(&app, &turns[1], json!({"message": "other"})).await).await;
    assert_eq!(app.model.last_prompt().said_by("user"), ["one", "other"]);
    assert_eq!(app.owner.get("memory/temp/s").await.ok()["messageCount"], 6);

    let ana = app.owner.invite("ana", "member").await;
    let room = ana.add_room("plans", "private").await;
    ana.seat(&room, &ana.add_agent("Aide").await).await;
    let message = ana.say(&room, "@aide hi").await;
    let path = format!("runtime/runs/{}/fork", text(&ana.answer_to(&message).await["run_id"]));
    let copy = ana.post(&path, json!({})).await.ok()["runId"].take();
    assert_eq!(ana.at_rest(&copy).await["output"]["content"], "You said: aide hi");
    assert_eq!(column(&ana.replies(&message).await, "body").len(), 1);
    app.owner.get(&format!("runtime/runs/{}", text(&copy))).await.refused(404, "RUN_NOT_FOUND");
}

#[tokio::test]
async fn runs_diff_tells_by_its_exit_status_whether_two_runs_did_the_same() {
    let (app, run) = filing().await;
    let same =
        app.owner.ended(&app.owner.start_run("s", "again", ask("go", &["create_task"])).await.ok()).await["id"].take();
    let other = fork(&app, &run, json!({"model": "other", "repeatSideEffects": true})).await;
    app.owner.at_rest(&other).await;
    let diff = async |b: &Value| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trama"));
        command
            .args(["runs", "diff", &text(&run), &text(b)])
            .env_clear()
            .env("TRAMA_URL", &app.url)
            .env("TRAMA_TOKEN", app.owner.token.as_ref().unwrap());
        let output = command.output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(diff(&same).await, (0, String::new()));
    let (status, printed) = diff(&other).await;
    assert!(
        status == 1 && printed.contains("+    \"content\": \"other\"") && !printed.contains("run.created"),
        "{printed}"
    );
    assert_eq!(diff(&json!(app.room)).await.0, 2);
}

#[tokio::test]
async fn no_chain_of_forks_sheds_a_runs_need_for_approval() {
    let (app, _) = filing().await;
    let mut request = ask("go", &["create_task"]);
    request["react"]["agentSpec"]["policyRefs"] = json!(["careful"]);
    let mut run = app.owner.start_run("s", "careful", request).await.ok()["targetRunId"].take();
    for _ in 0..3 {
        assert_eq!(app.owner.at_rest(&run).await["status"], "waiting_human");
        run = fork(&app, &run, json!({"repeatSideEffects": true})).await;
    }
    app.idle().await;
}
