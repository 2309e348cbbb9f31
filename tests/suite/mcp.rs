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
    app.owner.with_header("origin", &app.url).rpc("tools/list", json!({})).await.ok();
}

#[tokio::test]
async fn the_idempotency_key_header_works_for_tools_too() {
    let app = App::start().await;
    for _ in 0..2 {
        assert_eq!(app.owner.with_key("k").tool("create_task", json!({"title": "Once"})).await["ref"], "T-1");
    }
}

fn stateless(client: &Client, method: &str, name: &str) -> Client {
    let client = client.with_header("mcp-protocol-version", "2026-07-28").with_header("mcp-method", method);
    if name.is_empty() { client } else { client.with_header("mcp-name", name) }
}

fn meta() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

#[tokio::test]
async fn row_19_each_opening_is_answered_and_every_schema_is_a_plain_object() {
    let app = App::start().await;
    for client in [app.owner.clone(), app.owner.connect_agent("rex", None).await.1] {
        let found =
            stateless(&client, "server/discover", "").rpc("server/discover", json!({"_meta": meta()})).await.ok();
        assert!(found["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")), "{found}");
        for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
            let hello =
                json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
            assert_eq!(client.rpc("initialize", hello).await.ok()["result"]["protocolVersion"], version);
        }
        let noted = client.post("/api/mcp", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        assert_eq!((noted.status, noted.bytes.len()), (202, 0));
        let listed =
            stateless(&client, "tools/list", "").rpc("tools/list", json!({"_meta": meta()})).await.ok()["result"]
                .take();
        assert_eq!(
            json!([listed["resultType"], listed["cacheScope"], listed["nextCursor"]]),
            json!(["complete", "private", null])
        );
        assert!(listed["tools"].as_array().unwrap().len() <= 40, "some clients take no more");
        for tool in listed["tools"].as_array().unwrap() {
            let schema = &tool["inputSchema"];
            assert!(
                schema["type"] == "object"
                    && ["anyOf", "oneOf", "allOf", "$ref"].iter().all(|word| schema.get(word).is_none())
            );
            assert!(
                tool["annotations"]["readOnlyHint"].is_boolean() && text(&tool["description"]).len() > 20,
                "{tool}"
            );
        }
    }
}

#[tokio::test]
async fn the_shortcut_answers_as_the_library_does() {
    let app = App::start().await;
    // A request with an Origin always takes the long way.
    let slowly = |client: &Client| client.with_header("origin", &app.url);
    for (name, arguments) in [("whoami", json!(null)), ("read_channel", json!({"channelId": "\"é"}))] {
        let earlier = (app.owner.clone(), json!({"name": name, "arguments": arguments}));
        let latest =
            (stateless(&app.owner, "tools/call", name), json!({"name": name, "arguments": arguments, "_meta": meta()}));
        for (client, params) in [earlier, latest] {
            let mut answers = [
                client.rpc("tools/call", params.clone()).await.ok(),
                slowly(&client).rpc("tools/call", params).await.ok(),
            ];
            for answer in &mut answers {
                let block = &mut answer["result"]["content"][0]["text"];
                *block = serde_json::from_str(&text(block)).unwrap();
            }
            assert_eq!(answers[0], answers[1]);
        }
    }
    let mismatch = stateless(&app.owner, "tools/call", "other")
        .rpc("tools/call", json!({"name": "whoami", "_meta": meta()}))
        .await;
    assert_eq!((mismatch.status, &mismatch.body["error"]["code"]), (400, &json!(-32020)));
    let (over_mcp, over_rest) =
        (app.owner.rpc("tools/call", json!({"name": "whoami"})).await, app.owner.get("me").await);
    assert_eq!(over_mcp.cost("calls"), over_rest.cost("calls"));
}

#[tokio::test]
async fn rare_commands_are_behind_one_tool_that_names_only_what_is_allowed() {
    let app = App::start().await;
    let actions = async |client: &Client| {
        let tools = client.rpc("tools/list", json!({})).await.ok()["result"]["tools"].take();
        assert!(!column(&tools, "name").contains(&"set_member_role".into()));
        tools.as_array().unwrap().last().unwrap()["inputSchema"]["properties"]["action"]["enum"].to_string()
    };
    let writer = app.owner.connect("write").await;
    assert!(
        actions(&app.owner).await.contains("update_workspace") && !actions(&writer).await.contains("update_workspace")
    );
    let described = writer.tool("list_capabilities", json!({"command": "update_workspace"})).await;
    assert_eq!(column(&described["commands"], "name"), ["update_workspace"]);
    let rename = json!({"action": "update_workspace", "input": {"name": "Apex", "description": null}});
    assert_eq!(writer.tool("run_action", rename.clone()).await["error"]["code"], "permission_required");
    assert_eq!(app.owner.tool("run_action", rename).await["name"], "Apex");
    assert_eq!(
        app.owner.tool("run_action", json!({"action": "decide_human_task"})).await["error"]["code"],
        "invalid_request"
    );
}

#[tokio::test]
async fn the_existing_daemon_finds_the_fields_that_it_reads() {
    let app = App::start().await;
    let (_, rex) = app.owner.connect_agent("rex", None).await;
    let first = app.owner.say(&app.room, "@rex one").await;
    let second = app.owner.reply(&app.room, &first, "@rex two").await;
    app.owner.say(&app.room, "@rex three").await;
    let batch = rex.tool("list_mentions", json!({"since": null, "limit": 2})).await["mentions"].take();
    let seen = |n: usize| json!([batch[n]["id"], batch[n]["channelId"], batch[n]["parentId"], batch[n]["author"]]);
    assert_eq!(
        [seen(0), seen(1)],
        [json!([second, app.room, first, "owner"]), json!([first, app.room, null, "owner"])]
    );
    assert_eq!(
        column(&rex.tool("list_mentions", json!({"since": batch[0]["created_at"]})).await["mentions"], "body"),
        ["@rex three"]
    );

    app.owner.delete(&second).await;
    app.owner.delete(&first).await;
    assert_eq!(rex.tool("get_thread", json!({"parentId": first})).await, json!({"found": false}));
    for name in ["acme/site", "https://github.com/ACME/site.git"] {
        rex.tool("link_pr", json!({"channelId": app.room, "repoFullName": name, "prNumber": 7})).await;
    }
    assert_eq!(
        column(&rex.tool("get_links", json!({"channelId": app.room})).await["links"], "repo_full_name"),
        ["acme/site"]
    );
    let escape = json!({"channelId": app.room, "repoFullName": "../user", "prNumber": 1});
    assert_eq!(rex.tool("link_pr", escape).await["error"]["code"], "invalid_request");
}

#[tokio::test]
async fn an_agent_deletes_only_with_a_token_that_its_owner_minted_as_an_admin() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "admin").await;
    let (id, rex) = ana.connect_agent("rex", None).await;
    let narrow = ana.connect("write").await.act("create_agent_token", json!({"agentId": id})).await.ok();
    let task = app.owner.make("create_task", json!({"title": "Old"})).await;
    let deletion = json!({"taskId": task, "confirm": "delete task permanently", "requestId": "r"});
    assert_eq!(
        rex.with_token(text(&narrow["token"])).tool("delete_task", deletion.clone()).await["error"]["code"],
        "permission_required"
    );
    assert_eq!(rex.tool("delete_task", json!({"taskId": task})).await["error"]["code"], "invalid_request");
    assert_eq!(rex.tool("delete_task", deletion.clone()).await["ok"], true);
    assert_eq!(rex.tool("delete_task", deletion.clone()).await["receipt"]["replayed"], true);
    app.owner.act("set_member_role", json!({"userId": ana.id().await, "role": "member"})).await.ok();
    assert_eq!(rex.tool("delete_task", deletion).await["error"]["code"], "permission_required");
}

#[tokio::test]
async fn members_see_whether_an_external_agent_is_online() {
    let app = App::start().await;
    let (_, rex) = app.owner.connect_agent("rex", None).await;
    let is_online =
        async || app.owner.get(&format!("channels/{}/members", app.room)).await.ok()["members"][1]["online"].take();
    assert_eq!(is_online().await, false);
    rex.tool("list_mentions", json!({})).await;
    assert_eq!(is_online().await, true);
    app.clock.advance(std::time::Duration::from_secs(181));
    assert_eq!(is_online().await, false);
}

#[tokio::test]
async fn a_rate_limit_is_a_429_either_way_and_a_large_output_is_sent_once() {
    let app = App::with(&[trama_tests::Setup::RATE_LIMITED]).await;
    let doc = app.owner.make("create_doc", json!({"title": "Long", "body": "word ".repeat(250_000)})).await;
    app.clock.freeze();
    let call = json!({"name": "set_workspace_budget", "arguments": {"monthlyCredits": 5}});
    for _ in 0..120 {
        app.owner.rpc("tools/call", call.clone()).await.ok();
    }
    for client in [app.owner.clone(), app.owner.with_header("origin", &app.url)] {
        client.rpc("tools/call", call.clone()).await.refused(429, "rate_limited");
        let result = client.rpc("tools/call", json!({"name": "get_doc", "arguments": {"docId": doc}})).await.ok();
        assert!(
            result["result"]["structuredContent"].is_null()
                && text(&result["result"]["content"][0]["text"]).len() > 1 << 20
        );
    }
}
