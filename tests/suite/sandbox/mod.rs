//! Coding runs, in real sandboxes. They need bubblewrap and git, so they run with `cargo test --workspace -- --ignored`.

mod guards;
mod microvm;
mod repositories;
mod runs;
mod warmth;

use serde_json::{Value, json};
use trama_tests::{App, GUEST_VARIABLE, model::Answer, text};

const TRAMA: &str = env!("CARGO_BIN_EXE_trama");
const SECRET: &str = "room-secret-7c1d2e3f";

/// With Zero to one and Warm workspaces on, and a secret in the room's `KEY`.
async fn workshop(variables: &[(&'static str, &str)]) -> App {
    let app = App::with(&[&[("TRAMA_SANDBOX", "on"), (GUEST_VARIABLE, TRAMA)], variables].concat()).await;
    switch(&app, json!({"zeroToOne": true, "warmWorkspaces": true})).await;
    app.owner.act("set_channel_env", json!({"channelId": app.room, "name": "KEY", "value": SECRET})).await.ok();
    let sandbox = app.owner.get("status").await.ok()["sandbox"].take();
    assert_eq!(sandbox["available"], true, "{sandbox}");
    app
}

async fn switch(app: &App, features: Value) {
    app.owner.act("update_workspace", json!({"features": features})).await.ok();
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}

struct Done {
    run: String,
    /// Of each call.
    results: Vec<Value>,
}

impl Done {
    async fn of(app: &App, answer: Value) -> Self {
        app.idle().await;
        let results = app.model.last_prompt().said_by("tool").iter().map(|result| result.parse().unwrap()).collect();
        Self { run: text(&answer["run_id"]), results }
    }

    #[track_caller]
    fn output(&self, call: usize) -> String {
        self.results[call]["output"].as_str().unwrap_or_else(|| panic!("{}", self.results[call])).trim().into()
    }

    #[track_caller]
    fn error(&self, call: usize) -> String {
        let error = &self.results[call]["error"];
        text(error.get("message").unwrap_or(error))
    }

    async fn events(&self, app: &App, r#type: &str) -> Vec<Value> {
        let events = app.owner.events(&json!(self.run)).await;
        let reported = events.as_array().unwrap().iter().map(|event| &event["payload"]);
        reported.filter(|event| event["type"] == r#type).map(|event| event["payload"].clone()).collect()
    }

    async fn was_warm(&self, app: &App) -> bool {
        self.events(app, "workspace.opened").await[0]["warm"] == true
    }
}

/// Has `@scout` make these calls, in a new thread.
async fn work(app: &App, calls: &[(&'static str, Value)]) -> Done {
    app.model.obey(calls);
    Done::of(app, app.owner.answer_to(&app.owner.say(&app.room, "@scout go").await).await).await
}

/// Has two runs, `a` and `b`, each make one call on a copy of the same files. Gives the messages that began them.
async fn together(app: &App, command_for: fn(&str) -> String) -> [String; 2] {
    app.model.script(move |prompt| {
        let command = command_for(&prompt.question().replace("@scout ", "")) + "; sleep 1";
        if prompt.said_by("tool").is_empty() {
            Answer::call(&[("shell", shell(&command).1.to_string())])
        } else {
            Answer::say("Done.")
        }
    });
    app.model.forget_prompts();
    app.model.pause(true);
    let asked = [app.owner.say(&app.room, "@scout a").await, app.owner.say(&app.room, "@scout b").await];
    app.model.has_been_asked(2).await;
    app.model.pause(false);
    for message in &asked {
        app.owner.answer_to(message).await;
    }
    asked
}

async fn prints(app: &App, command: &str) -> String {
    work(app, &[shell(command)]).await.output(0)
}

fn files_under(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
