use std::time::Duration;

use serde_json::json;
use trama_tests::{App, OWNER_EMAIL, PASSWORD, Setup, column, model::Answer, text};

#[tokio::test]
async fn row_26_an_api_key_does_only_what_its_permissions_say() {
    let app = App::start().await;
    let (reader, writer) =
        (app.owner.api_key(json!({"permissions": ["chat:read"]})).await, app.owner.api_key(json!({})).await);
    let question = json!({"sessionId": "s", "message": "hi"});
    assert!(reader.post("chat", question.clone()).await.refused(403, "AUTH_PERMISSION_DENIED").contains("chat:write"));
    writer.post("chat", question).await.ok();
    assert_eq!(column(&reader.get("chat/s").await.ok(), "role"), ["user", "assistant"]);
    writer.get("auth/me").await.refused(401, "AUTH_TOKEN_MISSING");
    for bad in ["oa_0123456789abcdef_nonsense", "", "__"] {
        app.anonymous.with_header("x-api-key", bad).get("chat/s").await.refused(401, "AUTH_API_KEY_INVALID");
    }
}

#[tokio::test]
async fn an_api_key_expires_or_is_revoked_and_stays_in_the_list() {
    let app = App::start().await;
    app.owner.post("auth/api-key", json!({"expiresAt": "2020-01-01T00:00:00Z"})).await.refused(400, "VALIDATION_ERROR");
    let soon = app.ctx.now() + Duration::from_secs(60);
    let expiring = app.owner.api_key(json!({"name": "expiring", "expiresAt": soon})).await;
    app.clock.advance(Duration::from_secs(1));
    let made = app.owner.post("auth/api-key", json!({"name": "revoked"})).await.ok();
    let (key_id, key) = (text(&made["keyId"]), text(&made["apiKey"]));
    assert!(
        key.starts_with(&format!("{key_id}_"))
            && key_id.len() == 19
            && made["permissions"] == json!(["chat:read", "chat:write"])
    );
    app.anonymous.with_token(&key).get("chat/s").await.refused(401, "AUTH_TOKEN_INVALID");
    expiring.get("chat/s").await.ok();

    app.owner.send("DELETE", &format!("auth/api-key/{key_id}"), "").await.ok();
    app.anonymous.with_header("x-api-key", key).get("chat/s").await.refused(401, "AUTH_API_KEY_INVALID");
    app.clock.advance(Duration::from_secs(60));
    expiring.get("chat/s").await.refused(401, "AUTH_API_KEY_EXPIRED");
    let keys = app.owner.get("auth/api-keys").await.ok();
    assert_eq!(column(&keys, "name"), ["expiring", "revoked"]);
    assert_eq!(
        json!([keys[0]["isActive"], keys[1]["isActive"], keys[0]["lastUsedAt"].is_string(), keys[1]["lastUsedAt"]]),
        json!([false, false, true, null])
    );
}

#[tokio::test]
async fn each_connection_has_its_latest_use_and_its_trace() {
    let app = App::start().await;
    let (script, other) =
        (app.owner.connect("write").await.with_header("x-hilos-client", "my-script"), app.owner.connect("write").await);
    app.owner.say(&app.room, "by hand").await;
    let message = script.say(&app.room, "a private thought").await;
    app.clock.advance(Duration::from_secs(1));
    script.post("chat", json!({"message": "another"})).await.ok();
    other.post("tasks", json!({"title": "a third"})).await.ok();

    let connections = app.owner.get("actions/list_connections").await.ok()["connections"].take();
    let used =
        connections.as_array().unwrap().iter().find(|connection| connection["lastClient"] == "my-script").unwrap();
    let trace = app
        .owner
        .get(&format!("actions/list_activity?connectionId={}", text(&used["connectionId"])))
        .await
        .ok()["actions"]
        .take();
    assert_eq!(column(&trace, "command"), ["chat", "post_message"]);
    assert_eq!(trace[1]["target"], json!({"channelId": app.room, "messageId": message}));
    assert_eq!(column(&app.owner.get("actions/list_activity").await.ok()["actions"], "command").len(), 3);
    assert_eq!(
        column(&app.owner.get("actions/list_actions").await.ok()["actions"], "command"),
        ["create_connection"; 2]
    );
}

#[tokio::test]
async fn revocation_demotion_and_removal_hold_before_a_receipt_replays() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "admin").await;
    let (id, token) = (ana.id().await, ana.connect("admin").await);
    let invite = json!({"role": "member", "requestId": "r"});
    let invitation = token.act("create_invitation", invite.clone()).await.ok();
    ana.act("create_invitation", invite.clone()).await.ok();

    let rename = json!({"agentId": app.owner.add_agent("rex").await, "name": "max", "requestId": "r"});
    token.act("update_agent", rename.clone()).await.ok();

    app.owner.act("set_member_role", json!({"userId": id, "role": "member"})).await.ok();
    token.act("update_agent", rename).await.refused(403, "permission_required");
    token.act("create_invitation", invite.clone()).await.refused(403, "permission_required");
    let form = json!({"email": "eve@example.com", "username": "eve", "password": PASSWORD, "inviteToken": invitation["token"]});
    app.anonymous.post("auth/register", form).await.refused(403, "REGISTRATION_DISABLED");

    app.owner.act("set_member_role", json!({"userId": id, "role": "admin"})).await.ok();
    assert_eq!(token.act("create_invitation", invite.clone()).await.ok()["receipt"]["replayed"], true);
    let connection = ana.get("actions/list_connections").await.ok()["connections"][0]["connectionId"].take();
    ana.act("revoke_connection", json!({"connectionId": connection})).await.ok();
    token.act("create_invitation", invite.clone()).await.refused(401, "unauthorized");

    app.owner.act("remove_member", json!({"userId": id})).await.ok();
    ana.act("create_invitation", invite).await.refused(404, "not_found");
}

#[tokio::test]
async fn a_queued_run_loses_its_tools_with_the_token_that_started_it() {
    let app = App::start().await;
    let (token, post) =
        (app.owner.connect("write").await, json!({"channelId": app.room, "body": "too late"}).to_string());
    app.model.script(move |prompt| {
        prompt.said_by("tool").pop().map_or_else(|| Answer::call(&[("post_message", post.clone())]), Answer::say)
    });
    app.model.pause(true);
    let request = json!({"react": {"messages": [{"role": "user", "content": "go"}], "agentSpec": {"toolRefs": ["post_message"]}}});
    let command = token.start_run("s", "k", request).await.ok();
    let connection = app.owner.get("actions/list_connections").await.ok()["connections"][0]["connectionId"].take();
    app.owner.act("revoke_connection", json!({"connectionId": connection})).await.ok();
    app.model.pause(false);

    assert!(text(&app.owner.ended(&command).await["output"]["content"]).contains("TOOL_ACCESS_DENIED"));
    assert_eq!(app.owner.get(&format!("channels/{}/messages", app.room)).await.ok()["messages"], json!([]));
}

#[tokio::test]
async fn no_secret_is_stored_even_by_calls_that_keep_receipts() {
    let app = App::with(&[Setup::WITH_MAIL, Setup::RATE_LIMITED]).await;
    let (owner, visitor, new_password) = (app.owner.with_key("k"), app.anonymous.with_key("k"), "a brand new password");
    let agent = owner.act("create_agent", json!({"name": "rex", "kind": "external"})).await.ok();
    let invitation = owner.act("create_invitation", json!({"role": "member"})).await.ok();
    let register = json!({"email": "ana@example.com", "username": "ana", "password": PASSWORD, "inviteToken": invitation["token"]});
    let calls = [
        (&owner, "actions/create_connection", json!({"name": "x", "scopes": ["workspace:admin"]}), "token"),
        (&owner, "actions/create_agent_token", json!({"agentId": agent["agentId"]}), "token"),
        (&owner, "auth/api-key", json!({}), "apiKey"),
        (&app.owner.connect("admin").await.with_key("k"), "actions/create_workspace", json!({"name": "x"}), "token"),
        (&visitor, "auth/register", register, "refreshToken"),
    ];
    let mut secrets = vec![PASSWORD.into(), new_password.into(), text(&invitation["token"])];
    for (client, path, input, field) in calls {
        secrets.push(text(&client.post(path, input.clone()).await.ok()[field]));
        assert_eq!(client.post(path, input).await.ok().get(field), None, "{path}");
    }
    owner.post("auth/change-password", json!({"currentPassword": PASSWORD, "newPassword": new_password})).await.ok();
    visitor.post("auth/forgot-password", json!({"email": OWNER_EMAIL})).await.ok();
    app.idle().await;
    secrets.extend(app.outbox().tokens(OWNER_EMAIL, "reset"));

    let stored = app.dump().await.concat();
    assert!(secrets.len() == 9 && stored.contains("$argon2id$") && stored.contains("receipt#"));
    assert!(secrets.iter().all(|secret| !stored.contains(secret)) && !stored.contains("eyJ0"));
}

#[tokio::test]
async fn a_refresh_that_is_repeated_under_its_key_keeps_the_sign_in() {
    let app = App::start().await;
    let first = app.anonymous.post("auth/login", json!({"email": OWNER_EMAIL, "password": PASSWORD})).await.ok();
    let refresh = async |key: &str| {
        app.anonymous.with_key(key).post("auth/refresh", json!({"refreshToken": first["refreshToken"]})).await
    };
    refresh("k").await.ok();
    let renewed = app.anonymous.signed_in(refresh("k").await);
    renewed.get("me").await.ok();
    refresh("another").await.refused(401, "INVALID_TOKEN");
    renewed.get("me").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_narrow_token_cannot_revoke_a_wider_one_and_what_it_makes_is_traced_to_it() {
    let app = App::start().await;
    let wide = app.owner.act("create_connection", json!({"name": "wide", "scopes": ["workspace:admin"]})).await.ok();
    let narrow = app.anonymous.with_token(text(&wide["token"])).connect("write").await;
    narrow
        .act("revoke_connection", json!({"connectionId": wide["connectionId"]}))
        .await
        .refused(403, "permission_required");
    let listed = narrow.get("actions/list_connections").await.ok()["connections"].take();
    assert!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .all(|connection| (connection["name"] == "wide") != (connection["createdBy"] == wide["connectionId"]))
    );
    narrow.post("auth/api-key", json!({"expires_at": "2030-01-01T00:00:00Z"})).await.refused(400, "VALIDATION_ERROR");
}
