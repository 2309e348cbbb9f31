use serde_json::json;
use trama_tests::{App, column};

#[tokio::test]
async fn a_bad_body_is_refused_in_each_envelope_with_its_cause() {
    let app = App::start().await;
    let nested = |depth: usize| format!(r#"{{"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1)).into_bytes();
    let cases = [
        (b"{\"body\": ".to_vec(), 400, "not valid JSON"),
        (b"{\"body\": \"caf\xe9\"}".to_vec(), 400, "UTF-8"),
        (b"[1]".to_vec(), 400, "JSON object"),
        (nested(65), 400, "64 levels"),
        (nested(200_000), 400, "64 levels"),
        (vec![b' '; 4 * 1024 * 1024 + 1], 413, "4 MB"),
    ];
    for (path, code) in
        [(format!("channels/{}/messages", app.room), "invalid_request"), ("chat".into(), "VALIDATION_ERROR")]
    {
        for (body, status, cause) in cases.clone() {
            let message = app.owner.send("POST", &path, body).await.refused(status, code);
            assert!(message.contains(cause), "{message}");
        }
    }
    assert_eq!(
        app.owner
            .send("POST", &format!("channels/{}/messages", app.room), nested(64))
            .await
            .refused(400, "invalid_request"),
        "body: is required"
    );
}

#[tokio::test]
async fn a_field_at_fault_is_named_as_the_caller_spelled_it() {
    let app = App::start().await;
    let path = format!("channels/{}/messages", app.room);
    let cases = [
        (json!({}), "body: is required"),
        (json!({"body": " \n"}), "body: must not be empty"),
        (json!({"body": "é".repeat(40_001)}), "body: must be at most 40000 characters"),
        (json!({"body": "hi", "parent_id": "7"}), "parent_id: must be a UUID"),
    ];
    for (body, message) in cases {
        assert_eq!(app.owner.post(&path, body).await.refused(400, "invalid_request"), message);
    }
    assert_eq!(
        app.owner.get("me/mentions?wait_ms=soon").await.refused(400, "invalid_request"),
        "wait_ms: must be a whole number, zero or more"
    );
    assert_eq!(
        app.owner.act("add_channel_member", json!({"channelId": app.room})).await.refused(400, "invalid_request"),
        "memberId: is required"
    );
    assert_eq!(app.owner.get(&path).await.ok()["messages"], json!([]));
}

#[tokio::test]
async fn input_as_people_save_and_type_it_means_the_same() {
    let app = App::start().await;
    let untidy = app.anonymous.with_header("authorization", format!("bearer   {}", app.owner.token.as_ref().unwrap()));
    let path = format!("channels/{}/messages", app.room.to_uppercase());
    untidy.send("POST", &path, "\u{feff}{\r\n  \"body\": \"hi\"\r\n}\r\n").await.ok();
    assert_eq!(
        column(&untidy.get(&format!("{path}?limit=%2099999999999999999999999&before=")).await.ok()["messages"], "body"),
        ["hi"]
    );
}

#[tokio::test]
async fn what_no_route_serves_is_a_json_error() {
    let app = App::start().await;
    app.anonymous.get("/api/v2/nothing").await.refused(404, "not_found");
    app.owner.act("no_such_action", json!({})).await.refused(404, "not_found");
    app.owner.send("DELETE", "me", "").await.refused(405, "invalid_request");
    app.owner.get("channels/general/messages").await.refused(404, "not_found");
    app.owner.get("runtime/runs/7").await.refused(404, "RUN_NOT_FOUND");
    app.anonymous.get("channels").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_failing_store_is_a_503_that_gives_nothing_away() {
    let app = App::start().await;
    app.server.traps.refuse(|call| call.reads("members#"));
    assert_eq!(app.owner.get("me").await.refused(503, "internal"), "The store did not answer");
    assert_eq!(app.anonymous.get("/health").await.ok()["status"], "healthy");
}

#[tokio::test]
async fn a_body_of_countless_small_values_is_refused_and_text_that_looks_like_one_is_not() {
    let app = App::start().await;
    let dense = json!(vec![json!({"a": 0}); 60_000]);
    let refusal = app.anonymous.post("auth/login", json!({"x": dense})).await;
    assert!(refusal.status == 400 && refusal.body.to_string().contains("100000 values"));
    app.owner.make("create_doc", json!({"title": "\\", "body": format!("{}{dense}", "[".repeat(70))})).await;
}
