use std::time::Duration;

use serde_json::{Value, json};
use trama_shared::time::{DAY, Time};
use trama_tests::{App, Client, text};

use super::{ANA, balances, chat, host, once, prepare_gift, register, verify_email};

fn set_clock(app: &App, time: &str) {
    app.clock.set(serde_json::from_value::<Time>(json!(time)).unwrap());
}

/// Gives the gift's id, and Ana's personal token.
async fn give(app: &App, founder: &Client, months: u32) -> (Value, Client) {
    let (id, token) = prepare_gift(founder, json!({"email": ANA, "months": months, "creditsPerMonth": 500})).await;
    let ana = app.anonymous.signed_in(register(app, "ana", Some(&token)).await);
    verify_email(app, ANA).await;
    ana.act("accept_founder_gift", json!({"inviteId": id})).await.ok();
    (id, ana.connect("admin").await)
}

async fn latest(founder: &Client) -> Value {
    founder.get("actions/list_founder_invites").await.ok()["invites"][0].take()
}

#[tokio::test]
async fn a_gift_from_31_january_refreshes_on_each_months_last_day_in_a_leap_year_or_not() {
    for (year, february) in [(2128, 29), (2129, 28)] {
        let (app, founder) = host(&[]).await;
        set_clock(&app, &format!("{year}-01-31T10:00:00Z"));
        let (_, ana) = give(&app, &founder, 3).await;
        for (anniversary, afterwards) in
            [(format!("02-{february}"), "gift 500.0"), ("03-31".into(), "gift 500.0"), ("04-30".into(), "free 100.0")]
        {
            chat(&ana).await.ok();
            set_clock(&app, &format!("{year}-{anniversary}T09:59:59Z"));
            assert_eq!(balances(&ana).await, "gift 499.7", "{anniversary}");
            app.clock.advance(Duration::from_secs(1));
            assert_eq!(balances(&ana).await, afterwards, "{anniversary}");
        }
        assert_eq!(latest(&founder).await["status"], "ended");
    }
}

#[tokio::test]
async fn extending_sets_the_total_and_refills_nothing_and_content_outlasts_the_gift() {
    let (app, founder) = host(&[]).await;
    set_clock(&app, "2128-02-29T00:00:00Z");
    let (id, ana) = give(&app, &founder, 2).await;
    let message = ana.say(&ana.general().await, "Still here").await;
    chat(&ana).await.ok();
    let extend =
        async |months: u32| founder.act("extend_founder_gift", json!({"inviteId": id, "months": months})).await;
    assert_eq!([extend(1).await.status, extend(13).await.status], [400, 400]);
    for _ in 0..2 {
        assert!(text(&extend(12).await.ok()["giftEndsAt"]).starts_with("2129-02-28T00:00"));
    }
    assert_eq!(balances(&ana).await, "gift 499.7");
    assert_eq!(ana.get("actions/get_workspace_budget").await.ok()["spentCredits"], 0.3);
    assert_eq!(founder.act("revoke_founder_invite", json!({"inviteId": id})).await.status, 409);

    set_clock(&app, "2129-02-28T00:00:00Z");
    assert_eq!((balances(&ana).await, extend(12).await.status), ("free 100.0".into(), 409));
    ana.get(&format!("threads/{message}")).await.ok();
}

#[tokio::test]
async fn only_the_verified_invited_address_accepts_and_only_once_and_in_time() {
    let (app, founder) = host(&[]).await;
    let (id, token) = prepare_gift(&founder, json!({"email": " Ana@Example.com "})).await;
    let made = latest(&founder).await;
    assert_eq!(json!([made["plan"], made["months"], made["creditsPerMonth"]]), json!(["max", 1, 10_000]));
    assert!(app.outbox().letters(ANA).is_empty() && !app.dump().await.concat().contains(&token));
    assert_eq!(register(&app, "eve", Some(&token)).await.status, 403);
    assert_eq!(register(&app, "ana", Some(&format!("{token}x"))).await.status, 403);

    let ana = app.anonymous.signed_in(register(&app, "ana", Some(&token)).await);
    let accept = async |client: &Client| client.act("accept_founder_gift", json!({"inviteId": id})).await.status;
    assert_eq!([accept(&ana).await, accept(&app.owner).await], [403, 404]);
    verify_email(&app, ANA).await;
    assert_eq!([accept(&ana.connect("admin").await).await, accept(&ana).await, accept(&ana).await], [403, 200, 409]);

    let (revoked, withdrawn) = prepare_gift(&founder, json!({"email": "bob@example.com"})).await;
    let (_, late) = prepare_gift(&founder, json!({"email": "bob@example.com", "acceptWithinDays": 1})).await;
    founder.act("revoke_founder_invite", json!({"inviteId": revoked})).await.ok();
    app.clock.advance(DAY);
    for token in [withdrawn, late] {
        assert_eq!(register(&app, "bob", Some(&token)).await.status, 403);
    }
}

#[tokio::test]
async fn the_commands_need_a_verified_founders_admin_token_and_keep_to_their_ranges() {
    let (app, founder) = host(&[("TRAMA_FOUNDERS", "Ana@example.com")]).await;
    let ana = app.owner.invite("ana", "member").await.connect("admin").await;
    let lists = async |client: &Client| client.get("actions/list_founder_invites").await.status;
    assert_eq!([lists(&ana).await, lists(&app.owner.connect("write").await).await], [403, 403]);
    verify_email(&app, ANA).await;
    assert_eq!(ana.tool("list_founder_invites", json!({})).await, json!({"invites": []}));
    let owner = app.owner.invite("bob", "owner").await.connect("admin").await;
    assert!(!owner.rpc("tools/list", json!({})).await.ok().to_string().contains("founder_invite"));

    for (field, value) in [("months", 0), ("months", 13), ("acceptWithinDays", 91), ("creditsPerMonth", 50_001)] {
        let refusal = once(&founder, "create_founder_invite", json!({"email": ANA, field: value})).await;
        assert!(refusal.status == 400 && refusal.body.to_string().contains(field));
    }
    for id in [json!(null), json!("no uuid")] {
        assert_eq!(founder.act("create_founder_invite", json!({"email": ANA, "requestId": id})).await.status, 400);
    }
    let again = json!({"email": ANA, "requestId": trama_shared::ids::random()});
    let first = founder.tool("create_founder_invite", again.clone()).await["inviteId"].take();
    assert_eq!(founder.act("create_founder_invite", again).await.ok()["inviteId"], first);
    founder.act("update_founder_invite_notes", json!({"inviteId": first, "notes": "Keen"})).await.ok();
    assert_eq!(latest(&founder).await["notes"], "Keen");
}
