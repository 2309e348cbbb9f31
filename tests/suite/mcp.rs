use serde_json::{Value, json};
use trama_tests::{App, Client, column, text};

async fn call(client: &Client, name: &str, arguments: Value) -> Value {
    client.rpc("tools/call", json!({"name": name, "arguments": arguments})).await.ok()["result"].take()
}

#[tokio::test]
async fn whoami_answers_as_its_rest_twin_does() {
    let app = App::start().await;
    let token = app.owner.connect("read").await;
    let (result, me) = (call(&token, "whoami", json!({})).await, token.get("me").await.ok());
    assert_eq!(result["structuredContent"], me);
    assert_eq!(serde_json::from_str::<Value>(&text(&result["content"][0]["text"])).unwrap(), me);
    app.anonymous.rpc("tools/list", json!({})).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_client_can_initialize_and_sees_only_the_tools_that_it_may_use() {
    let app = App::start().await;
    let reader = app.owner.connect("read").await;
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(reader.rpc("initialize", hello).await.ok()["result"]["serverInfo"]["name"], "trama");
    assert_eq!(
        reader.post("/api/mcp", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await.status,
        202
    );

    let tools = reader.rpc("tools/list", json!({})).await.ok()["result"]["tools"].take();
    let names = column(&tools, "name");
    assert!(names.contains(&"read_channel".into()) && !names.contains(&"post_message".into()));
    assert!(tools.as_array().unwrap().iter().all(|tool| tool["inputSchema"]["type"] == "object"));
    let refused = call(&reader, "post_message", json!({"channelId": app.room, "body": "hi"})).await;
    assert_eq!(
        (&refused["isError"], &refused["structuredContent"]["error"]["code"]),
        (&json!(true), &json!("permission_required"))
    );
}

#[tokio::test]
async fn tools_take_camel_case_and_treat_null_as_absent() {
    let app = App::start().await;
    let posted = call(&app.owner, "post_message", json!({"channelId": app.room, "body": "hi", "parentId": null})).await;
    let thread =
        call(&app.owner, "get_thread", json!({"parentId": posted["structuredContent"]["messageId"], "limit": null}))
            .await;
    assert_eq!(
        (&thread["structuredContent"]["root"]["body"], &thread["structuredContent"]["root"]["via"]),
        (&json!("hi"), &json!("MCP"))
    );
}

#[tokio::test]
async fn a_page_of_another_origin_is_refused() {
    let app = App::start().await;
    assert_eq!(
        app.owner.with_header("origin", "https://elsewhere.test").rpc("tools/list", json!({})).await.status,
        403
    );
    app.owner.with_header("origin", &app.server.url).rpc("tools/list", json!({})).await.ok();
}

#[tokio::test]
async fn the_idempotency_key_header_works_for_tools_too() {
    let app = App::start().await;
    for _ in 0..2 {
        assert_eq!(app.owner.with_key("k").tool("create_task", json!({"title": "Once"})).await["ref"], "T-1");
    }
}
