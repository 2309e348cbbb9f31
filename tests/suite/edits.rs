//! What can happen to a message once it is posted.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use trama_tests::{App, Client, PNG, column, encoded, text};

async fn thread(client: &Client, message: &str) -> Value {
    client.get(&format!("threads/{message}")).await.ok()
}

#[tokio::test]
async fn row_14_an_edit_notifies_only_those_not_yet_told() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let message = app.owner.say(&app.room, "@scout fx it").await;
    app.owner.say(&app.room, "@ana something else").await;
    let since = text(&ana.get("me/mentions").await.ok()["cursor"]);
    for body in ["@scout fix it @ana", "@scout fix it", "@scout fix it @ana"] {
        app.owner.edit(&message, body).await;
    }
    app.idle().await;
    let mentions = ana.get(&format!("me/mentions?since={since}")).await.ok()["mentions"].take();
    assert_eq!(column(&mentions, "body"), ["@scout fix it @ana"]);
    assert_eq!((app.model.prompts().len(), thread(&ana, &message).await["root"]["reply_count"].as_u64()), (1, Some(1)));
    assert!(mentions[0]["edited_at"].is_string());
    ana.patch(&format!("messages/{message}"), json!({"body": "x"})).await.refused(403, "permission_required");
    app.owner.patch(&format!("messages/{message}"), json!({"body": " "})).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn a_deleted_message_is_gone_everywhere_and_stands_empty_while_it_has_replies() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    let root = app.owner.say(&app.room, "@ana regrettable").await;
    let reply = ana.reply(&app.room, &root, "an answer").await;
    ana.act("pin_message", json!({"messageId": root})).await.ok();
    ana.act("delete_message", json!({"messageId": root})).await.refused(403, "permission_required");
    app.owner.delete(&root).await;

    assert!(!app.dump().await.iter().any(|item| item.contains("regrettable")));
    assert!(ana.inbox().await.is_empty() && ana.search("regrettable").await.is_empty());
    assert_eq!(ana.get(&format!("channels/{}/pins", app.room)).await.ok()["messages"], json!([]));
    let left = thread(&ana, &root).await;
    assert_eq!(
        (&left["root"]["deleted"], &left["root"]["body"], &left["replies"][0]["id"]),
        (&json!(true), &json!(""), &json!(reply))
    );
    app.owner.patch(&format!("messages/{root}"), json!({"body": "back"})).await.refused(404, "not_found");

    ana.send("DELETE", &format!("messages/{reply}"), "").await.ok();
    ana.get(&format!("threads/{root}")).await.refused(404, "not_found");
    assert_eq!(ana.get(&format!("channels/{}/messages", app.room)).await.ok()["messages"], json!([]));
}

#[tokio::test]
async fn an_agent_says_nothing_to_a_question_that_is_deleted_while_it_thinks() {
    let app = App::start().await;
    app.model.pause(true);
    let question = app.owner.say(&app.room, "@scout never mind").await;
    app.model.has_been_asked(1).await;
    app.owner.delete(&question).await;
    app.model.pause(false);
    app.idle().await;
    assert!(app.owner.search("from:scout").await.is_empty());
}

#[tokio::test]
async fn an_agents_answer_is_retracted_by_its_owner_or_an_admin() {
    let app = App::start().await;
    let (ana, bob) = (app.owner.invite("ana", "member").await, app.owner.invite("bob", "member").await);
    ana.add_agent("Helper").await;
    for moderator in [&ana, &app.owner] {
        let question = bob.say(&app.room, "@helper hi").await;
        let answer = json!({"messageId": bob.answer_to(&question).await["id"]});
        bob.act("retract_agent_response", answer.clone()).await.refused(403, "permission_required");
        moderator
            .act("retract_agent_response", json!({"messageId": question}))
            .await
            .refused(403, "permission_required");
        moderator.act("retract_agent_response", answer).await.ok();
        assert_eq!(bob.replies(&question).await, json!([]));
    }
}

#[tokio::test]
async fn replies_and_reactions_made_at_once_are_all_counted() {
    let app = App::start().await;
    let (ana, root) = (app.owner.invite("ana", "member").await, app.owner.say(&app.room, "root").await);
    let react =
        async |client: &Client, action, emoji| client.act(action, json!({"messageId": root, "emoji": emoji})).await;
    let reactions = [(&ana, "❤"), (&ana, "❤️"), (&app.owner, ":Heart:"), (&ana, "tada")];
    tokio::join!(
        join_all((0..6).map(|_| ana.reply(&app.room, &root, "reply"))),
        join_all(reactions.map(async |(client, emoji)| react(client, "add_reaction", emoji).await.ok())),
    );
    react(&app.owner, "remove_reaction", "🎉").await.ok();
    react(&ana, "remove_reaction", ":tada:").await.ok();
    let root = thread(&ana, &root).await["root"].take();
    assert_eq!(
        (&root["reply_count"], column(&root["reactions"], "emoji"), &root["reactions"][0]["count"]),
        (&json!(6), vec!["❤️".into()], &json!(2))
    );
    for wrong in ["two words", "👍👍", ":nonesuch:"] {
        assert!(react(&ana, "add_reaction", wrong).await.refused(400, "invalid_request").starts_with("emoji:"));
    }
}

#[tokio::test]
async fn pins_are_listed_newest_first_until_they_are_taken_away() {
    let app = App::start().await;
    let mut messages = Vec::new();
    for body in ["a", "b", "c"] {
        messages.push(json!({"messageId": app.owner.say(&app.room, body).await}));
    }
    for (action, n) in
        [("pin_message", 2), ("pin_message", 0), ("pin_message", 1), ("pin_message", 0), ("unpin_message", 1)]
    {
        app.owner.act(action, messages[n].clone()).await.ok();
    }
    let pins = app.owner.pages(&format!("channels/{}/pins?limit=1", app.room), "messages").await;
    assert_eq!((column(&pins, "body"), &pins[0]["pinned"]), (vec!["c".into(), "a".into()], &json!(true)));
}

#[tokio::test]
async fn a_link_leads_to_its_message_and_what_is_around_it() {
    let app = App::start().await;
    let (ana, room) = (app.owner.invite("ana", "member").await, app.owner.add_room("plans", "private").await);
    let root = app.owner.say(&room, "root").await;
    app.owner.reply(&room, &root, "before").await;
    let url = text(
        &app.owner.post(&format!("channels/{room}/messages"), json!({"body": "this", "parent_id": root})).await.ok()["url"],
    );
    app.owner.reply(&room, &root, "after").await;
    let path = |url: &str| format!("message-link?url={}", encoded(url));
    let found = app.owner.get(&path(&format!(" <{url}&utm=x#top> "))).await.ok();
    let bodies = [&found["root"], &found["before"][0], &found["message"], &found["after"][0]]
        .map(|message| text(&message["body"]));
    assert_eq!(
        (bodies, &found["channel"]["name"]),
        (["root", "before", "this", "after"].map(String::from), &json!("plans"))
    );
    ana.get(&path(&url)).await.refused(404, "not_found");
    ana.get(&path("https://example.com/")).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn a_status_with_the_workspaces_own_emoji_shows_until_it_expires() {
    let app = App::start().await;
    let status =
        json!({"emoji": ":Party-Crab:", "text": "Lunch", "expiresAt": app.ctx.now() + Duration::from_secs(600)});
    app.owner.act("set_status", status.clone()).await.refused(400, "invalid_request");
    app.owner.send("POST", "emoji?name=party-crab", "<svg onload=x>").await.refused(400, "invalid_request");
    app.owner.send("POST", "emoji?name=tada", PNG).await.refused(409, "conflict");
    app.owner.send("POST", "emoji?name=party-crab", PNG).await.ok();
    assert_eq!(app.owner.get("emoji/party-crab").await.bytes, PNG);
    assert_eq!(column(&app.owner.get("emoji").await.ok()["emoji"], "emoji"), [":party-crab:"]);

    app.owner.act("set_status", status.clone()).await.ok();
    let shown =
        async || app.owner.get(&format!("channels/{}/members", app.room)).await.ok()["members"][0]["status"].take();
    assert_eq!(shown().await, json!({"emoji": ":party-crab:", "text": "Lunch", "expires_at": status["expiresAt"]}));
    app.clock.advance(Duration::from_secs(600));
    assert_eq!((shown().await, &app.owner.get("me").await.ok()["status"]), (json!(null), &json!(null)));
    app.owner.act("set_status", status).await.refused(400, "invalid_request");
    app.owner.act("set_status", json!({"emoji": "🌴"})).await.ok();
    app.owner.act("set_status", json!({})).await.ok();
    assert_eq!(shown().await, json!(null));
}
