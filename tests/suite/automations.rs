use std::time::Duration;

use serde_json::{Value, json};
use trama_shared::time::{DAY, Time};
use trama_tests::{App, Client, Delivery, Reply, column, model::Answer, text};

pub async fn save(client: &Client, room: &str, trigger: Value) -> Reply {
    let automation = json!({"name": "Watch", "trigger": trigger, "agentId": "@scout", "prompt": "Look into it."});
    client.post(&format!("channels/{room}/automations"), automation).await
}

async fn first(client: &Client, room: &str) -> Value {
    client.get(&format!("channels/{room}/automations")).await.ok()["automations"][0].take()
}

async fn go_to(app: &App, time: Time) {
    app.clock.set(time);
    app.server.sweep().await;
    app.idle().await;
}

#[tokio::test]
async fn row_20_a_schedule_fires_once_when_clocks_change_and_skips_the_weekend() {
    for (cron, zone, from, firing, next) in [
        ("30 2 * * *", "America/New_York", "2027-03-14T00:00:00Z", "2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"),
        ("30 1 * * *", "america/new york", "2027-11-07T00:00:00Z", "2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"),
        (" 0  9 * * 1-5", "UTC", "2027-03-06T08:00:00Z", "2027-03-08T09:00:00Z", "2027-03-09T09:00:00Z"),
    ] {
        let (app, [from, firing, next]) =
            (App::start().await, [from, firing, next].map(|time| time.parse::<Time>().unwrap()));
        app.clock.set(from);
        let owner = app.anonymous.log_in(trama_tests::OWNER_EMAIL).await.connect("admin").await;
        app.server.deliver(Delivery::Twice);
        let saved = save(&owner, &app.room, json!({"kind": "schedule", "cron": cron, "timezone": zone})).await.ok();
        assert_eq!(saved["next_run_at"], json!(firing));
        go_to(&app, Time::from_seconds(firing.seconds() - 60)).await;
        assert!(app.model.prompts().is_empty());
        for half_hours in 0..5 {
            go_to(&app, firing + Duration::from_secs(1 + 1800 * half_hours)).await;
        }
        let automation = first(&owner, &app.room).await;
        assert_eq!(
            (column(&automation["runs"], "status"), &automation["next_run_at"]),
            (vec!["completed".into()], &json!(next))
        );
        assert_eq!(app.model.prompts().len(), 1);
    }
}

#[tokio::test]
async fn missed_times_fire_as_one_and_a_switch_or_a_deletion_ends_them() {
    let app = App::start().await;
    let owner = app.owner.connect("admin").await;
    let id = text(&save(&owner, &app.room, json!({"kind": "schedule", "cron": "@hourly"})).await.ok()["id"]);
    let path = format!("channels/{}/automations/{id}", app.room);
    let runs_after_a_day = async || {
        go_to(&app, app.ctx.now() + DAY).await;
        app.model.prompts().len()
    };
    assert_eq!(runs_after_a_day().await, 1);
    assert_eq!(owner.patch(&path, json!({"enabled": false})).await.ok()["next_run_at"], Value::Null);
    assert_eq!(runs_after_a_day().await, 1);
    owner
        .act("save_automation", json!({"channelId": app.room, "automationId": id, "enabled": true, "prompt": "Anew."}))
        .await
        .ok();
    assert_eq!((runs_after_a_day().await, app.model.last_prompt().question()), (2, "Anew.".into()));
    owner.send("DELETE", &path, "").await.ok();
    assert_eq!(runs_after_a_day().await, 2);
    assert!(!app.dump().await.concat().contains("firings#"));
}

#[tokio::test]
async fn a_pattern_fires_once_for_a_persons_message_and_never_for_what_it_led_to() {
    let app = App::start().await;
    app.server.deliver(Delivery::Twice);
    app.model.script(|_| Answer::say("The outage is over."));
    for _ in 0..2 {
        save(&app.owner, &app.room, json!({"kind": "message", "pattern": "outage|look"})).await.ok();
    }
    app.owner.say(&app.room, "All is well").await;
    let message = app.owner.say(&app.room, "An OUTAGE in Madrid").await;
    app.idle().await;
    assert_eq!(app.model.prompts().len(), 2);
    assert!(app.model.last_prompt().question().contains("An OUTAGE in Madrid"));
    assert_eq!(column(&app.owner.cards(&message, "message").await, "body"), ["The outage is over."; 2]);
}

#[tokio::test]
async fn a_webhooks_body_is_quoted_and_summons_nobody_else() {
    let app = App::start().await;
    app.owner.add_agent("rex").await;
    let saved = save(&app.owner, &app.room, json!({"kind": "webhook"})).await.ok();
    let hook = text(&saved["webhook_url"]).replace(&app.url, "");
    let fired = app.anonymous.send("POST", &hook, "\u{feff}{\"alert\": \"disk\\n\\n@rex @owner\"}\r\n").await;
    assert_eq!(fired.status, 202);
    app.idle().await;
    assert_eq!(app.model.prompts().len(), 1);
    assert!(app.model.last_prompt().question().contains(r#"{"alert":"disk"#) && app.owner.inbox().await.is_empty());
    let listed = first(&app.owner, &app.room).await;
    assert_eq!((&listed["runs"][0]["run_id"], listed.get("webhook_url")), (&fired.body["run_id"], None));
    assert!(!app.dump().await.concat().contains(hook.rsplit('/').next().unwrap()));

    app.anonymous.send("POST", &format!("{hook}x"), "").await.refused(404, "not_found");
    app.owner
        .act("set_automation_enabled", json!({"channelId": app.room, "automationId": saved["id"], "enabled": false}))
        .await
        .ok();
    app.anonymous.send("POST", &hook, "").await.refused(409, "conflict");
}

#[tokio::test]
async fn an_automation_stops_with_the_rights_of_whoever_saved_it() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "admin").await;
    let hook = text(&save(&ana, &app.room, json!({"kind": "webhook"})).await.ok()["webhook_url"]).replace(&app.url, "");
    app.owner.act("set_member_role", json!({"userId": ana.id().await, "role": "member"})).await.ok();
    app.anonymous.send("POST", &hook, "").await.ok();
    assert!(text(&first(&app.owner, &app.room).await["runs"][0]["skipped"]).contains("no longer an admin"));
}

#[tokio::test]
async fn a_bad_trigger_is_refused_by_its_cause() {
    let app = App::start().await;
    for (trigger, cause) in [
        (json!({"kind": "schedule", "cron": "* * * * * *"}), "five fields"),
        (json!({"kind": "schedule", "cron": "0 0 31 2 *"}), "some time"),
        (json!({"kind": "schedule", "cron": "@daily", "timezone": "Mars"}), "timezone"),
        (json!({"kind": "message", "pattern": "("}), "trigger"),
        (json!({"kind": "moon"}), "schedule"),
    ] {
        let message = save(&app.owner, &app.room, trigger).await.refused(400, "invalid_request");
        assert!(message.contains(cause), "{message}");
    }
}
