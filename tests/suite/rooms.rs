use serde_json::json;
use trama_tests::{App, Client, column, text};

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
