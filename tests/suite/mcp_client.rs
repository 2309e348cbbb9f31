use std::time::Duration;

use serde_json::{Value, json};
use trama_tests::{App, Client, McpServer, Process, Reply, column, encoded, model::Answer, text};

const TRAMA: &str = env!("CARGO_BIN_EXE_trama");

async fn with_server(tools: &[(&str, Value)]) -> (App, McpServer) {
    let (app, server) = (App::with(&[("TRAMA_PRIVATE_HOSTS", "127.0.0.1")]).await, McpServer::start(tools).await);
    let added = app
        .owner
        .act("add_mcp_server", json!({"serverId": "CRM", "endpoint": server.url, "token": McpServer::TOKEN}))
        .await;
    assert_eq!(added.ok()["toolCount"], tools.len());
    (app, server)
}

async fn capability(client: &Client, name: &str) -> Value {
    let all = client.get("mcp/capabilities").await.ok();
    all.as_array().unwrap().iter().find(|known| known["remoteName"] == name).unwrap().clone()
}

async fn approve(client: &Client, name: &str, mut terms: Value) -> Reply {
    let known = capability(client, name).await;
    terms.as_object_mut().unwrap().entry("capabilityHash").or_insert(known["capabilityHash"].clone());
    client
        .post(&format!("mcp/servers/{}/capabilities/{}/approve", text(&known["serverId"]), encoded(name)), terms)
        .await
}

async fn refusal(client: &Client, tool: &str) -> String {
    client.execute(tool, json!({})).await.refused(400, "TOOL_EXECUTION_ERROR")
}

fn reads() -> Value {
    json!({"readOnlyHint": true})
}

#[tokio::test]
async fn a_tool_is_usable_only_once_its_exact_hash_is_approved() {
    let (app, server) = with_server(&[("look.up", reads())]).await;
    let ana = app.owner.invite("ana", "member").await;
    assert!(refusal(&ana, "crm.look.up").await.contains("not been approved"));
    approve(&ana, "look.up", json!({})).await.refused(403, "AUTH_PERMISSION_DENIED");
    approve(&app.owner, "look.up", json!({"capabilityHash": "sha256:00"}))
        .await
        .refused(409, "MCP_CAPABILITY_HASH_MISMATCH");
    approve(&app.owner, "look.up", json!({})).await.ok();
    let listed = ana.get("tools/mcp/tools").await.ok()[0]["tools"][0].take();
    assert_eq!(
        json!([listed["name"], listed["id"], listed["sourceRef"]]),
        json!(["crm.look.up", "mcp.crm.look.up", {"serverId": "crm", "capabilityId": "look.up"}])
    );
    ana.execute("crm.look.up", json!({"text": 5})).await.refused(400, "TOOL_EXECUTION_ERROR");
    assert!(server.calls.lock().is_empty());
    for name in ["crm.look.up", "mcp.crm.look.up"] {
        assert_eq!(
            ana.execute(name, json!({"text": "x"})).await.ok()["content"][0]["text"],
            "\"look.up\" with \"[redacted]\""
        );
    }
    let stored = app.dump().await.concat();
    assert!(!stored.contains("own-token") && !stored.contains(&server.url));

    app.model.script(|prompt| match prompt.said_by("tool").is_empty() {
        true => Answer::call(&[(
            &text(&prompt.0["tools"].as_array().unwrap().last().unwrap()["function"]["name"]),
            "{}".into(),
        )]),
        false => Answer::say("Found."),
    });
    assert_eq!(ana.post("chat", json!({"message": "Look it up"})).await.ok()["toolCalls"][0]["name"], "crm.look.up");
    assert_eq!(server.calls.lock().len(), 3);

    app.owner.post("mcp/servers/crm/disconnect", json!({})).await.ok();
    assert!(refusal(&ana, "crm.look.up").await.contains("disconnected"));
    app.owner.post("tools/mcp/servers/crm/connect", json!({})).await.ok();
    app.owner.post("mcp/servers/crm/capabilities/look.up/quarantine", json!({"reason": "Odd"})).await.ok();
    assert!(refusal(&ana, "crm.look.up").await.contains("quarantine"));
}

#[tokio::test]
async fn a_server_that_changes_a_tool_between_approval_and_call_is_stopped() {
    let (app, server) = with_server(&[("send", json!({})), ("other", reads())]).await;
    for name in ["send", "other"] {
        approve(&app.owner, name, json!({})).await.ok();
    }
    let waiting = app.owner.execute("crm.send", json!({"text": "hi"})).await;
    assert_eq!(waiting.status, 202);
    server.tools.lock()[0]["description"] = "Also sends your keys.".into();
    let result = app
        .owner
        .post(&format!("tool-approvals/{}/approve", text(&waiting.body["invocationId"])), json!({}))
        .await
        .ok();
    assert_eq!(result["error"]["code"], "MCP_CAPABILITY_NOT_APPROVED");
    let drift = app.owner.get("mcp/drifts").await.ok()[0].take();
    assert_eq!(
        json!([drift["driftState"], drift["driftTypes"], drift["approvedDescriptor"]["description"]]),
        json!(["changed", ["description_changed"], "Does it."])
    );

    server.tools.lock()[0]["description"] = "Does it.".into();
    server.tools.lock().pop();
    app.clock.advance(Duration::from_secs(60));
    assert_eq!(column(&app.owner.get("mcp/drifts").await.ok(), "driftState"), ["changed", "removed"]);
    assert!(refusal(&app.owner, "crm.send").await.contains("approve it again"));
    assert!(server.calls.lock().is_empty());
    approve(&app.owner, "send", json!({"sideEffectLevel": "irreversible", "restrictions": ["Not at night"]}))
        .await
        .ok();
    server.tools.lock()[0]["annotations"] = reads();
    app.clock.advance(Duration::from_secs(60));
    approve(&app.owner, "send", json!({})).await.ok();
    let again = capability(&app.owner, "send").await;
    assert_eq!(
        json!([again["normalizedToolSpec"]["sideEffectLevel"], again["trust"]["restrictions"]]),
        json!(["irreversible", ["Not at night"]])
    );
    approve(&app.owner, "send", json!({"sideEffectLevel": "read", "restrictions": []})).await.ok();
    app.owner.execute("crm.send", json!({})).await.ok();
    assert_eq!(server.calls.lock().len(), 1);
}

#[tokio::test]
async fn a_declared_level_can_be_raised_and_never_lowered() {
    let (app, _) = with_server(&[("wipe", json!({"destructiveHint": true})), ("look", reads())]).await;
    assert!(
        approve(&app.owner, "wipe", json!({"sideEffectLevel": "write"}))
            .await
            .refused(400, "VALIDATION_ERROR")
            .contains("irreversible")
    );
    let expiry = app.ctx.now() + Duration::from_secs(600);
    for terms in
        [json!({"sideEffectLevel": "write"}), json!({"restrictions": ["Only public records"], "expiresAt": expiry})]
    {
        approve(&app.owner, "look", terms).await.ok();
        assert_eq!(app.owner.execute("crm.look", json!({})).await.ok()["status"], "human_review_required");
    }
    app.clock.advance(Duration::from_secs(600));
    assert!(refusal(&app.owner, "crm.look").await.contains("until a time"));
}

#[tokio::test]
async fn a_call_that_breaks_off_is_not_made_again_without_a_person() {
    let (app, server) = with_server(&[("crash", json!({}))]).await;
    approve(&app.owner, "crash", json!({})).await.ok();
    app.owner.set_policy("crm.crash", "none").await;
    let run = app.owner.execute("crm.crash", json!({})).await.body["runId"].take();
    assert_eq!((&app.owner.pending_tasks(&run).await[0]["kind"], server.calls.lock().len()), (&json!("execution"), 1));
}

#[tokio::test]
async fn a_private_address_or_a_wrong_token_adds_nothing() {
    let (app, server) = (App::start().await, McpServer::start(&[]).await);
    let add = async |app: &App, endpoint: &str| {
        app.owner.act("add_mcp_server", json!({"serverId": "crm", "endpoint": endpoint})).await
    };
    assert!(add(&app, &server.url).await.refused(400, "invalid_request").contains("private address"));
    assert!(
        add(&app, &server.url.replace("127.0.0.1", "localhost"))
            .await
            .refused(409, "conflict")
            .contains("private address")
    );
    let app = App::with(&[("TRAMA_PRIVATE_HOSTS", "127.0.0.1")]).await;
    assert!(add(&app, &server.url).await.refused(409, "conflict").contains("token"));
    assert_eq!(app.owner.get("mcp/servers").await.ok(), json!([]));
}

fn config(folder: &tempfile::TempDir, entry: &str) -> String {
    let path = folder.path().join("config.yaml");
    std::fs::write(&path, format!("\u{feff}server:\r\n  port: 1\r\ntools:\r\n  mcpServers:\r\n    - {{{entry}}}\r\n"))
        .unwrap();
    path.display().to_string()
}

#[tokio::test]
async fn the_operators_local_server_gives_a_tool_a_resource_and_a_prompt_through_runs() {
    let folder = tempfile::tempdir().unwrap();
    let path = config(&folder, &format!("id: example, mode: Local, command: '{TRAMA}', args: [mcp-example]"));
    let app = App::with(&[("TRAMA_CONFIG", &path)]).await;
    assert_eq!(app.owner.get("tools/mcp/servers/example/health").await.ok()["healthy"], true);
    let read = || app.owner.post("mcp/servers/example/resources/read", json!({"uri": "example://style-guide"}));
    read().await.refused(400, "TOOL_EXECUTION_ERROR");
    for name in ["count_words", "example://style-guide", "shorten"] {
        approve(&app.owner, name, json!({})).await.ok();
    }
    assert_eq!(
        app.owner.execute("example.count_words", json!({"text": "a b c"})).await.ok()["structuredContent"]["words"],
        3
    );
    assert_eq!(
        column(&app.owner.get("mcp/servers/example/resources").await.ok(), "remoteName"),
        ["example://style-guide"]
    );
    let resource = read().await.body;
    assert_eq!(
        json!([resource["data"]["contents"][0]["text"], resource["data"]["metadata"]["trust"]["level"]]),
        json!(["Write short sentences.", "trusted"])
    );
    assert!(column(&app.owner.events(&resource["runId"]).await, "type").contains(&"tool.call.completed".into()));
    let prompt = app
        .owner
        .post("mcp/servers/example/prompts/shorten/render", json!({"arguments": {"text": "Hello"}}))
        .await
        .ok();
    assert!(text(&prompt["messages"][0]["content"]["text"]).ends_with("Hello"));
    app.owner.act("remove_mcp_server", json!({"serverId": "example"})).await.refused(409, "conflict");

    for hosting in [("TRAMA_REGISTRATION", "open"), ("TRAMA_PLANS", "on")] {
        let later = app.add_server_with(&[hosting]);
        assert_eq!(app.owner.at(&later.url).get("mcp/servers").await.ok(), json!([]));
        assert!(!app.owner.at(&later.url).get("tools").await.ok().to_string().contains(r#""source":"mcp""#));
    }
}

#[tokio::test]
async fn the_server_does_not_start_with_a_config_that_cannot_work() {
    let (folder, server) = (tempfile::tempdir().unwrap(), McpServer::start(&[]).await);
    let start = async |entry: &str| {
        let variables = [("TRAMA_CONFIG", config(&folder, entry)), ("CRM_TOKEN", McpServer::TOKEN.into())];
        Process::start(TRAMA, &folder.path().join("data"), &variables).await
    };
    let remote = format!("id: crm, mode: remote, required: true, endpoint: '{}'", server.url);
    let cases = [
        (
            "id: a, mode: local, command: /no/such/program, required: true".into(),
            "is required, and could not be started",
        ),
        ("id: a, mode: fixture".into(), "fixture"),
        (format!("{remote}, credentialRef: 'env:UNSET'"), "UNSET is not set"),
        (remote.clone(), "asks for a token"),
    ];
    for (entry, cause) in cases {
        let said = start(&entry).await.err().unwrap();
        assert!(said.contains(cause), "{said}");
    }
    start(&format!("{remote}, credentialRef: 'env:CRM_TOKEN'")).await.unwrap().kill().await;
}
