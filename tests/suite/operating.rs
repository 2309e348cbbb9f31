//! What an operator does with the real binary.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use trama_tests::{Client, OWNER_EMAIL, PASSWORD, PNG, Process, column, github_signature, model::Model, text};

const BINARY: &str = env!("CARGO_BIN_EXE_trama");

async fn start(data: &Path, more: &[(&'static str, String)]) -> Process {
    let owner = [("TRAMA_OWNER_EMAIL", OWNER_EMAIL.to_owned()), ("TRAMA_OWNER_PASSWORD", PASSWORD.into())];
    Process::start(BINARY, data, &[&owner, more].concat()).await.unwrap()
}

async fn sign_in(server: &Process) -> Client {
    server.client().log_in(OWNER_EMAIL).await
}

#[tokio::test]
async fn a_backup_of_a_busy_server_holds_all_that_was_acknowledged_before_it() {
    let place = TempDir::new().unwrap();
    let [data, live, stopped] = ["data", "live", "stopped"].map(|name| place.path().join(name));
    let back_up = async |to: &Path| Process::run(BINARY, &[&"backup", &to, &"--data", &data]).await;
    let server = start(&data, &[("TRAMA_RATE_LIMIT", "off".into())]).await;
    let owner = sign_in(&server).await;
    let (room, busy) = (owner.general().await, owner.add_room("busy", "public").await);
    let (file, large) = (owner.upload(&room, "a.png", PNG).await, "word ".repeat(100_000));
    owner.post(&format!("channels/{room}/messages"), json!({"file_ids": [file]})).await.ok();
    let doc = owner.make("create_doc", json!({"title": "Large", "body": large})).await;
    tokio::select! {
        outcome = back_up(&live) => outcome.unwrap(),
        _ = async { loop { owner.say(&busy, "more").await; } } => unreachable!(),
    };
    assert!(back_up(&live).await.unwrap_err().contains("exists already"));
    assert!(back_up(&data.join("a/b")).await.unwrap_err().contains("outside the data folder"));
    owner.say(&room, "later").await;
    server.kill().await;
    back_up(&stopped).await.unwrap();

    for (backup, count) in [(live, 1), (stopped, 2)] {
        let server = start(&backup, &[]).await;
        let owner = owner.at(&server.url);
        let messages = owner.get(&format!("channels/{room}/messages")).await.ok()["messages"].take();
        assert_eq!(column(&messages, "id").len(), count);
        assert_eq!(owner.get(&text(&messages[0]["attachments"][0]["url"])[server.url.len()..]).await.bytes, PNG);
        assert!(owner.get(&format!("docs/{doc}")).await.body.to_string().contains(large.trim()));
    }
}

#[tokio::test]
async fn a_new_key_ends_sign_ins_and_keeps_tokens_and_what_is_encrypted() {
    let data = TempDir::new().unwrap();
    let rotate = async || Process::run(BINARY, &[&"rotate-key", &"--data", &data.path()]).await;
    let server = start(data.path(), &[]).await;
    let signed_in = sign_in(&server).await;
    let (token, workspace) = (signed_in.connect("admin").await, signed_in.workspace().await);
    let secret = text(&token.act("connect_github", json!({})).await.ok()["webhookSecret"]);
    assert!(rotate().await.unwrap_err().contains("stop it"));
    server.stop().await;
    rotate().await.unwrap();
    rotate().await.unwrap();

    let server = start(data.path(), &[]).await;
    assert_eq!(
        [signed_in.at(&server.url).get("me").await.status, token.at(&server.url).get("me").await.status],
        [401, 200]
    );
    let github = server
        .client()
        .with_header("x-github-event", "ping")
        .with_header("x-hub-signature-256", github_signature(&secret, "{}"));
    github.send("POST", &format!("github/{workspace}"), "{}").await.ok();
}

#[tokio::test]
async fn the_json_log_names_each_request_and_run_and_holds_no_text_or_token() {
    let (data, model) = (TempDir::new().unwrap(), Model::start().await);
    let server = start(data.path(), &[&model.variables()[..], &[("TRAMA_LOG", "json".into())]].concat()).await;
    let owner = sign_in(&server).await;
    let run = owner.answer_to(&owner.say(&owner.general().await, "@scout confidential").await).await["run_id"].take();
    let refusal = server.client().post("hooks/confidential?q=confidential", json!({})).await;
    tokio::time::sleep(Duration::from_millis(100)).await;

    let (_, log) = server.stop().await;
    let lines = Vec::from_iter(log.lines().map(|line| line.parse::<Value>().unwrap()));
    let request =
        lines.iter().find(|line| line["request"] == refusal.headers["x-request-id"].to_str().unwrap()).unwrap();
    assert_eq!(json!([request["route"], request["status"]]), json!(["/api/v1/hooks/{token}", refusal.status]));
    assert!(lines.iter().any(|line| line["run"] == run && line["ended"] == true), "{log}");
    assert!(!log.contains("confidential") && !log.contains(&owner.token.unwrap()));
}

#[tokio::test]
async fn the_doctor_passes_a_sound_deployment_and_names_what_is_wrong_with_another() {
    let (data, model) = (TempDir::new().unwrap(), Model::start().await);
    let examine = async |variables: &[_]| {
        let server = start(data.path(), variables).await;
        let token = sign_in(&server).await.connect("write").await.token.unwrap();
        let findings = Process::run(BINARY, &[&"doctor", &server.url, &"--token", &token]).await;
        server.stop().await;
        findings
    };
    let findings = examine(&model.variables()).await.unwrap();
    assert_eq!(findings.lines().filter(|line| line.starts_with("ok ")).count(), 7, "{findings}");

    let findings = examine(&[("TRAMA_WAKE_URL", "ws://127.0.0.1:1".into())]).await.unwrap_err();
    let failed = findings.lines().filter_map(|line| line.strip_prefix("FAILED ")?.split(' ').next());
    assert_eq!(Vec::from_iter(failed), ["status", "streaming", "run", "doorbell"], "{findings}");
}
