use std::time::Duration;

use serde_json::json;
use trama_tests::{App, Setup, column};

/// The reminders that she has been sent, this many minutes on.
async fn after(app: &App, minutes: u64) -> Vec<String> {
    app.idle().await;
    app.clock.advance(Duration::from_secs(60 * minutes + 1));
    app.server.sweep().await;
    app.idle().await;
    app.outbox().texts("ana@example.com").into_iter().filter(|text| text.contains("/inbox")).collect()
}

#[tokio::test]
async fn what_waits_unseen_for_five_minutes_is_one_e_mail_with_no_users_text() {
    let app = App::with(&[Setup::WITH_MAIL]).await;
    let ana = app.owner.invite("ana", "member").await;
    app.owner.set_policy("create_task", "required").await;
    app.model.obey(&[("create_task", json!({"title": "zebra"}))]);
    for body in ["@ana zebra", "@ana again", "@channel all"] {
        app.owner.say(&app.room, body).await;
    }
    ana.card(&ana.say(&app.room, "@scout file it").await, "approval").await;
    assert!(after(&app, 4).await.is_empty());
    let sent = after(&app, 1).await;
    assert!(
        sent.len() == 1
            && sent[0].starts_with("Approvals that wait for you: 1\nUnread messages for you: 2\n")
            && !sent[0].contains("zebra"),
        "{sent:?}"
    );
    assert_eq!(after(&app, 60).await.len(), 1);
}

#[tokio::test]
async fn nothing_is_sent_for_what_was_read_seen_deleted_or_turned_off() {
    let app = App::with(&[Setup::WITH_MAIL]).await;
    let ana = app.owner.invite("ana", "member").await;
    let unread = async || {
        let inbox = ana.get("actions/read_inbox").await.ok()["mentions"].take();
        column(&inbox.as_array().unwrap().iter().filter(|mention| mention["unread"] == true).cloned().collect(), "body")
    };
    let root = app.owner.say(&app.room, "@ana one").await;
    app.owner.reply(&app.room, &root, "@ana two").await;
    assert_eq!(unread().await, ["@ana two", "@ana one"]);
    ana.act("mark_read", json!({"channelId": app.room})).await.ok();
    assert_eq!(unread().await, ["@ana two"]);
    ana.act("mark_read", json!({"channelId": app.room, "threadId": root})).await.ok();
    app.owner.delete(&app.owner.say(&app.room, "@ana three").await).await;
    assert!(after(&app, 5).await.is_empty());

    app.owner.say(&app.room, "@ana four").await;
    ana.act("mark_inbox", json!({})).await.ok();
    assert_eq!((after(&app, 5).await.len(), unread().await), (0, vec!["@ana four".into()]));
    ana.put("auth/me", json!({"preferences": {"emailReminders": false}})).await.ok();
    app.owner.say(&app.room, "@ana five").await;
    assert!(after(&app, 5).await.is_empty());
    ana.act("mark_inbox", json!({"read": true})).await.ok();
    assert!(unread().await.is_empty());
}
