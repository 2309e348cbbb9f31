use futures::future::join_all;
use serde_json::json;
use trama_tests::{App, column, faults::Fault};

#[tokio::test]
async fn row_12_one_key_has_one_effect_for_one_command_and_connection() {
    let app = App::on_dynamodb().await;
    app.server.faults.inject(12, &[Fault::Delay], 0.5);
    let keyed = app.owner.with_key("k");
    let calls = join_all((0..10).map(|_| keyed.act("create_channel", json!({"name": "design"})))).await;
    let replies = Vec::from_iter(calls.into_iter().map(|reply| reply.ok()));
    assert!(replies.iter().all(|reply| (&reply["channelId"], &reply["receipt"]["actionId"])
        == (&replies[0]["channelId"], &replies[0]["receipt"]["actionId"])));
    assert_eq!(replies.iter().filter(|reply| reply["receipt"]["replayed"] == false).count(), 1);

    assert!(
        keyed
            .act("create_channel", json!({"name": "other"}))
            .await
            .refused(409, "conflict")
            .contains("different request")
    );
    keyed.post("tasks", json!({"title": "Another command"})).await.ok();
    app.owner.connect("write").await.with_key("k").act("create_channel", json!({"name": "other"})).await.ok();
    assert_eq!(column(&app.owner.get("channels").await.ok()["channels"], "name"), ["design", "general", "other"]);
}

#[tokio::test]
async fn request_id_and_the_header_are_the_same_key() {
    let app = App::start().await;
    let path = format!("channels/{}/messages", app.room);
    let first = app.owner.post(&path, json!({"body": "once", "requestId": "r"})).await.ok();
    let again = app.owner.with_key("r").post(&path, json!({"body": "once"})).await.ok();
    assert_eq!(again["id"], first["id"]);
    assert_eq!(again["receipt"], json!({"actionId": first["receipt"]["actionId"], "requestId": "r", "replayed": true}));
    app.owner
        .with_key("s")
        .post(&path, json!({"body": "once", "requestId": "r"}))
        .await
        .refused(400, "invalid_request");
}

#[tokio::test]
async fn a_secret_is_in_the_first_response_and_in_no_replay_or_record() {
    let app = App::start().await;
    let create =
        || app.owner.act("create_invitation", json!({"role": "member", "email": "ana@example.com", "requestId": "r"}));
    let (first, replay) = (create().await.ok(), create().await.ok());
    assert!(first["token"].is_string() && replay["invitationId"] == first["invitationId"]);
    assert!(!replay.to_string().contains("inv_"));

    let actions = app.owner.get("actions/list_actions").await.ok()["actions"].take();
    assert_eq!(column(&actions, "command"), ["create_invitation"]);
    assert_eq!(actions[0]["target"], json!({"invitationId": first["invitationId"], "role": "member"}));
}

#[tokio::test]
async fn a_repeated_delete_still_gets_its_receipt() {
    let app = App::start().await;
    let made = app.owner.act("create_connection", json!({"name": "old", "scopes": ["workspace:read"]})).await.ok();
    let revoke = || app.owner.act("revoke_connection", json!({"connectionId": made["connectionId"], "requestId": "r"}));
    revoke().await.ok();
    assert_eq!(revoke().await.ok()["receipt"]["replayed"], true);
}
