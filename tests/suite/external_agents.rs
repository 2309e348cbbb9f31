use serde_json::json;
use trama_tests::{App, Client, column, text};

#[tokio::test]
async fn an_external_agent_is_mentioned_and_answers_as_itself_over_mcp_alone() {
    let app = App::start().await;
    let (id, rex) = app.owner.connect_agent("Rex Two", None).await;
    let rex = rex.with_header("x-hilos-client", "daemon ana@laptop");
    assert_eq!(rex.tool("whoami", json!({})).await["agentName"], "Rex Two");
    assert!(rex.get("me").await.refused(401, "unauthorized").contains("/api/mcp"));

    let message = app.owner.say(&app.room, "@rex-two look").await;
    assert_eq!(column(&rex.tool("list_mentions", json!({})).await["mentions"], "id"), [message.as_str()]);
    rex.tool("post_message", json!({"channelId": app.room, "parentId": message, "body": "Looked."})).await;
    let answer = app.owner.answer_to(&message).await;
    assert_eq!(json!([answer["author_id"], answer["author_kind"], answer["via"]]), json!([id, "agent", null]));

    let admin = app.owner.invite("ana", "admin").await;
    let last_client = async |client: &Client| {
        client.get(&format!("actions/list_connections?agentId={id}")).await.ok()["connections"][0]["lastClient"].take()
    };
    assert_eq!((last_client(&app.owner).await, last_client(&admin).await), (json!("daemon ana@laptop"), json!(null)));
    assert_eq!(
        column(&app.owner.get(&format!("actions/list_activity?agentId={id}")).await.ok()["actions"], "command"),
        ["post_message"]
    );
}

#[tokio::test]
async fn a_bound_token_reaches_its_room_and_nothing_else() {
    let app = App::start().await;
    let room = app.owner.add_room("design", "public").await;
    let (_, rex) = app.owner.connect_agent("rex", Some(&room)).await;
    let elsewhere = app.owner.say(&app.room, "@rex elsewhere").await;
    app.owner.say(&app.room, "@rex elsewhere again").await;
    app.owner.say(&room, "@rex here").await;
    app.owner.post("tasks", json!({"title": "Anyone's"})).await.ok();
    rex.tool("create_task", json!({"title": "The room's"})).await;

    assert_eq!(column(&rex.tool("list_channels", json!({})).await["channels"], "name"), ["design"]);
    assert_eq!(column(&rex.tool("list_mentions", json!({"limit": 1})).await["mentions"], "body"), ["@rex here"]);
    assert_eq!(column(&rex.tool("list_tasks", json!({})).await["tasks"], "channel_id"), [room]);
    let outside = [
        ("read_channel", json!({"channelId": app.room})),
        ("post_message", json!({"channelId": app.room, "body": "x"})),
    ];
    for (tool, arguments) in outside {
        assert_eq!(rex.tool(tool, arguments).await["error"]["code"], "not_found");
    }
    assert_eq!(rex.tool("get_thread", json!({"parentId": elsewhere})).await, json!({"found": false}));
    app.owner.invite("gus", "guest").await;
    assert_eq!(column(&rex.tool("list_members", json!({})).await["members"], "mention"), ["@owner", "@rex", "@scout"]);
    assert_eq!(rex.tool("list_docs", json!({})).await["error"]["code"], "permission_required");
    assert!(!rex.rpc("tools/list", json!({})).await.ok().to_string().contains("list_docs"));
}

#[tokio::test]
async fn an_admin_cannot_reach_a_private_room_through_someone_elses_agent() {
    let app = App::start().await;
    let (ana, ben) = (app.owner.invite("ana", "member").await, app.owner.invite("ben", "member").await);
    let ((id, rex), room) = (ana.connect_agent("rex", None).await, ana.add_room("plans", "private").await);
    ana.seat(&room, &id).await;
    let post = json!({"channelId": room, "body": "hi", "requestId": "r"});
    assert_eq!(rex.tool("post_message", post.clone()).await["ok"], true);
    ben.act("archive_agent", json!({"agentId": id})).await.refused(403, "permission_required");
    app.owner.act("create_agent_token", json!({"agentId": id})).await.refused(403, "permission_required");

    app.owner.act("update_agent", json!({"agentId": id, "ownerId": app.owner.id().await})).await.ok();
    rex.rpc("tools/call", json!({"name": "post_message", "arguments": post})).await.refused(401, "unauthorized");
    let taken = rex.with_token(text(&app.owner.act("create_agent_token", json!({"agentId": id})).await.ok()["token"]));
    assert_eq!(column(&taken.tool("list_channels", json!({})).await["channels"], "name"), ["general"]);
    assert_eq!(app.owner.get(&format!("actions/list_activity?agentId={id}")).await.ok()["actions"], json!([]));
}

#[tokio::test]
async fn an_agent_is_archived_restored_renamed_and_cleaned_up() {
    let app = App::start().await;
    let ((rex_id, rex), hosted) = (app.owner.connect_agent("rex", None).await, app.owner.add_agent("helper").await);
    let both = async |action| {
        for id in [&rex_id, &hosted] {
            app.owner.act(action, json!({"agentId": id})).await.ok();
        }
    };
    let clean_up = || app.owner.act("cleanup_agent", json!({"agentId": rex_id, "confirm": "delete agent permanently"}));
    clean_up().await.refused(409, "conflict");

    both("archive_agent").await;
    rex.rpc("tools/list", json!({})).await.refused(401, "unauthorized");
    app.owner.say(&app.room, "@rex @helper anyone?").await;
    app.idle().await;
    assert!(app.model.prompts().is_empty());
    assert_eq!(
        column(&app.owner.get(&format!("channels/{}/members", app.room)).await.ok()["members"], "mention"),
        ["@owner", "@scout"]
    );

    both("restore_agent").await;
    assert_eq!(rex.tool("list_mentions", json!({})).await["mentions"], json!([]));
    let change = json!({"agentId": hosted, "name": "Aide", "avatar": "🦉", "instructions": "Be brief."});
    assert_eq!(app.owner.act("update_agent", change).await.ok()["handle"], "aide");
    app.owner.answer_to(&app.owner.say(&app.room, "@aide hi").await).await;
    assert!(app.model.prompts()[0].said_by("system")[0].contains("Be brief."));
    app.owner
        .act("update_agent", json!({"agentId": hosted, "avatar": "javascript:x"}))
        .await
        .refused(400, "invalid_request");

    both("archive_agent").await;
    clean_up().await.ok();
    app.owner.add_agent("rex").await;
}

#[tokio::test]
async fn each_tier_of_delegate_context_has_its_own_readers() {
    let app = App::start().await;
    for tier in ["private", "agents", "workspace"] {
        app.owner.act("set_delegate_context", json!({"tier": tier, "text": tier})).await.ok();
    }
    let ana = app.owner.invite("ana", "admin").await;
    let readers = [
        (app.owner.connect("read").await, &["agents", "private", "workspace"][..]),
        (app.owner.connect_agent("mine", None).await.1, &["agents", "workspace"]),
        (app.owner.connect_agent("bound", Some(&app.room)).await.1, &["workspace"]),
        (ana.connect_agent("hers", None).await.1, &["workspace"]),
        (ana, &["workspace"]),
    ];
    for (reader, tiers) in readers {
        let found = reader.tool("get_delegate_context", json!({"userId": app.owner.id().await})).await;
        assert_eq!(Vec::from_iter(found["context"].as_object().unwrap().keys()), tiers);
    }
}
