use serde_json::json;
use trama_tests::{App, Client, PNG, column, text};

async fn room_names(client: &Client) -> Vec<String> {
    column(&client.get("channels").await.ok()["channels"], "name")
}

async fn handles(client: &Client, room: &str) -> Vec<String> {
    column(&client.get(&format!("channels/{room}/members")).await.ok()["members"], "mention")
}

#[tokio::test]
async fn a_private_room_answers_outsiders_as_if_it_did_not_exist() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let room = ana.add_room("plans", "private").await;
    let message = ana.say(&room, "@owner @scout @channel quiet").await;
    app.idle().await;

    assert_eq!(room_names(&app.owner).await, ["general"]);
    let nowhere = "11111111-2222-4333-8444-555555555555";
    for path in ["channels/ID/messages", "channels/ID/members"] {
        let (hidden, missing) =
            (app.owner.get(&path.replace("ID", &room)).await, app.owner.get(&path.replace("ID", nowhere)).await);
        assert_eq!((hidden.status, hidden.body), (404, missing.body));
    }
    assert_eq!(
        app.owner.get(&format!("threads/{message}")).await.body,
        app.owner.get(&format!("threads/{nowhere}")).await.body
    );
    app.owner.post(&format!("channels/{room}/messages"), json!({"body": "hi"})).await.refused(404, "not_found");
    app.owner
        .act("add_channel_member", json!({"channelId": room, "memberId": app.owner.id().await}))
        .await
        .refused(404, "not_found");
    assert!(app.owner.inbox().await.is_empty() && app.model.prompts().is_empty());
    app.owner.add_room("plans", "public").await;

    ana.seat(&room, &app.owner.id().await).await;
    assert_eq!(handles(&app.owner, &room).await, ["@ana", "@owner"]);
}

#[tokio::test]
async fn a_guest_is_only_in_the_rooms_that_they_were_added_to() {
    let app = App::start().await;
    let guest = app.owner.invite("gus", "guest").await;
    app.owner.say(&app.room, "@gus before").await;
    assert!(room_names(&guest).await.is_empty());
    assert_eq!(handles(&app.owner, &app.room).await, ["@owner", "@scout"]);
    guest.act("create_channel", json!({"name": "mine"})).await.refused(403, "permission_required");
    guest.get("tasks").await.refused(403, "permission_required");

    app.owner.seat(&app.room, &guest.id().await).await;
    app.owner.say(&app.room, "@gus after").await;
    assert_eq!(room_names(&guest).await, ["general"]);
    assert_eq!(handles(&guest, &app.room).await, ["@gus", "@owner", "@scout"]);
    assert_eq!(guest.inbox().await, ["@gus after"]);
}

#[tokio::test]
async fn a_public_name_is_taken_however_it_is_typed() {
    let app = App::start().await;
    for name in ["general", " General ", "#GENERAL", "general\u{200b}"] {
        app.owner.act("create_channel", json!({"name": name})).await.refused(409, "conflict");
    }
}

#[tokio::test]
async fn lists_page_by_cursor() {
    let app = App::start().await;
    for name in ["a", "b", "c", "d"] {
        app.owner.add_room(name, "public").await;
    }
    let (mut names, mut cursor) = (Vec::new(), String::new());
    for has_more in [true, true, false] {
        let page = app.owner.get(&format!("channels?limit=2&cursor={cursor}")).await.ok();
        assert_eq!(page["hasMore"], has_more);
        names.extend(column(&page["channels"], "name"));
        cursor = if has_more { text(&page["cursor"]) } else { String::new() };
    }
    names.sort();
    assert_eq!(names, ["a", "b", "c", "d", "general"]);
}

#[tokio::test]
async fn paging_says_nothing_of_hidden_rooms() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    for name in ["a", "b", "c", "d"] {
        app.owner.add_room(name, "private").await;
    }
    let page = ana.get("channels?limit=1").await.ok();
    assert_eq!((column(&page["channels"], "name"), &page["cursor"]), (vec!["general".into()], &json!(null)));
}

#[tokio::test]
async fn a_room_icon_takes_each_of_its_forms_and_nothing_else() {
    let app = App::start().await;
    let room =
        text(&app.owner.act("create_channel", json!({"name": "art", "roomIcon": "emoji:🎨"})).await.ok()["channelId"]);
    let shown = async || app.owner.get(&format!("channels/{room}")).await.ok();
    let (first, update) = (shown().await, async |change: serde_json::Value| {
        app.owner.act("update_channel", json!({"channelId": room, "roomIcon": change})).await
    });
    assert_eq!(first["room_icon"], "emoji:🎨");
    for icon in ["emoji:👩‍👩‍👧:#AABB00", "emoji:#️⃣", "emoji:🇪🇸", "emoji:👍🏽", "icon:IconRocket", "icon:IconRocket:#102030"]
    {
        update(json!(icon)).await.ok();
        assert_eq!(shown().await["room_icon"], icon);
    }
    app.owner.act("update_channel", json!({"channelId": room, "topic": "Paint"})).await.ok();
    assert_eq!((&shown().await["room_color"], &shown().await["topic"]), (&json!("#102030"), &json!("Paint")));
    for icon in ["🎨", "emoji:", "emoji:ab", "emoji:🎨🎨", "emoji:🎨:#12", "icon:<b>", "icon:IconA:red"] {
        assert!(update(json!(icon)).await.refused(400, "invalid_request").starts_with("roomIcon:"), "{icon}");
    }
    update(json!(null)).await.ok();
    assert_eq!((&shown().await["room_icon"], &shown().await["room_color"]), (&json!(null), &first["room_color"]));
}

#[tokio::test]
async fn only_its_creator_or_an_admin_changes_a_room_and_a_name_moves_with_it() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "member").await);
    let room = ana.add_room("old", "Public").await;
    let rename = |name| json!({"channelId": room, "name": name});
    bob.act("update_channel", rename("new")).await.refused(403, "permission_required");
    ana.act("update_channel", rename("General")).await.refused(409, "conflict");
    ana.act("update_channel", rename("Old")).await.ok();
    ana.act("update_channel", rename("new")).await.ok();
    bob.add_room("old", "public").await;

    let hide = json!({"channelId": room, "visibility": "private"});
    ana.act("update_channel", hide.clone()).await.refused(403, "permission_required");
    app.owner.act("update_channel", hide).await.ok();
    assert_eq!(handles(&ana, &room).await, ["@ana", "@owner"]);
    assert_eq!(room_names(&bob).await, ["general", "old"]);
}

#[tokio::test]
async fn an_archived_room_is_read_and_searched_and_takes_nothing_new() {
    let app = App::start().await;
    let message = app.owner.say(&app.room, "kept").await;
    app.owner.act("archive_channel", json!({"channelId": app.room})).await.ok();
    assert!(room_names(&app.owner).await.is_empty());
    assert_eq!(app.owner.get("channels?include_archived=true").await.ok()["channels"][0]["archived"], true);
    assert_eq!(app.owner.search("kept").await, ["kept"]);
    app.owner.post(&format!("channels/{}/messages", app.room), json!({"body": "x"})).await.refused(409, "conflict");
    app.owner.patch(&format!("messages/{message}"), json!({"body": "x"})).await.refused(409, "conflict");
    app.owner.act("add_reaction", json!({"messageId": message, "emoji": "👍"})).await.refused(409, "conflict");
    app.owner.act("restore_channel", json!({"channelId": app.room})).await.ok();
    app.owner.say(&app.room, "again").await;
}

#[tokio::test]
async fn in_a_read_only_room_others_only_react() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "member").await);
    let room = text(&ana.act("create_channel", json!({"name": "news", "readOnly": true})).await.ok()["channelId"]);
    let message = ana.say(&room, "news").await;
    app.owner.reply(&room, &message, "more").await;
    for parent in [None, Some(&message)] {
        let post = json!({"body": "x", "parent_id": parent});
        bob.post(&format!("channels/{room}/messages"), post).await.refused(403, "permission_required");
    }
    bob.act("add_reaction", json!({"messageId": message, "emoji": "👍"})).await.ok();
}

#[tokio::test]
async fn leaving_a_room_takes_its_messages_out_of_ones_inbox_and_search() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "member").await);
    let (room, bobs_id) = (app.owner.add_room("plans", "private").await, bob.id().await);
    app.owner.seat(&room, &ana.id().await).await;
    ana.seat(&room, &bobs_id).await;
    app.owner.say(&room, "@bob secret").await;
    assert_eq!((bob.inbox().await.len(), bob.search("secret").await.len()), (1, 1));

    let removal = |room| json!({"channelId": room, "memberId": bobs_id});
    ana.act("remove_channel_member", removal(&room)).await.refused(403, "permission_required");
    app.owner.act("remove_channel_member", removal(&app.room)).await.refused(409, "conflict");
    bob.act("remove_channel_member", removal(&room)).await.ok();
    assert_eq!((bob.inbox().await.len(), bob.search("secret").await.len()), (0, 0));
}

#[tokio::test]
async fn deleting_a_room_erases_what_was_said_in_it_and_keeps_a_public_ones_tasks() {
    let app = App::start().await;
    for visibility in ["public", "private"] {
        let room = app.owner.add_room("doomed", visibility).await;
        let file = app.owner.upload(&room, "ephemeral.png", PNG).await;
        let post = app
            .owner
            .post(&format!("channels/{room}/messages"), json!({"body": "ephemeral", "file_ids": [file]}))
            .await;
        let message = text(&post.ok()["id"]);
        app.owner.reply(&room, &message, "ephemeral too").await;
        app.owner.act("pin_message", json!({"messageId": message})).await.ok();
        app.owner.make("create_task", json!({"title": visibility, "channelId": room})).await;

        app.owner.act("delete_channel", json!({"channelId": room})).await.refused(400, "invalid_request");
        app.owner.act("delete_channel", json!({"channelId": room, "confirm": "delete channel permanently"})).await.ok();
        app.owner.get(&format!("threads/{message}")).await.refused(404, "not_found");
        assert!(app.owner.search("ephemeral").await.is_empty());
        app.idle().await;
        assert!(!app.dump().await.iter().any(|item| item.contains("ephemeral") || item.contains(&format!("#{room}"))));
    }
    assert!(app.ctx.store.file_names(app.owner.workspace().await, "").await.unwrap().is_empty());
    let tasks = app.owner.get("tasks").await.ok()["tasks"].take();
    assert_eq!((column(&tasks, "title"), &tasks[0]["channel_id"]), (vec!["public".into()], &json!(null)));
}

#[tokio::test]
async fn unread_counts_leave_out_ones_own_messages_deleted_ones_and_replies() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let unread = async || {
        let room = ana.get("me/unread").await.ok()["channels"][0].take();
        (room["unread_count"].as_u64().unwrap(), room["unread_beyond_count"] == true)
    };
    let first = app.owner.say(&app.room, "one").await;
    app.owner.reply(&app.room, &first, "a reply").await;
    ana.say(&app.room, "her own").await;
    app.owner.delete(&app.owner.say(&app.room, "oops").await).await;
    app.owner.say(&app.room, "two").await;
    assert_eq!(unread().await, (2, false));

    let read = format!("channels/{}/read", app.room);
    ana.post(&read, json!({})).await.ok();
    assert_eq!(unread().await, (0, false));
    ana.post(&read, json!({"message_id": first})).await.ok();
    assert_eq!(unread().await, (1, false));
    for _ in 0..101 {
        app.owner.say(&app.room, "more").await;
    }
    assert_eq!(unread().await, (100, true));
}
