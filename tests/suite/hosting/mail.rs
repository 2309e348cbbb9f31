use std::time::Instant;

use serde_json::{Value, json};
use trama_shared::{
    ids,
    job::{self, LEASE},
    mail::{NotSent, Personal},
};
use trama_tests::{App, Client, OWNER_EMAIL, eventually, text, traps::Moment};

use super::{ANA, Browser, host, on_page, once, prepare_gift};
use crate::lambda_events::sample;

async fn send(founder: &Client, id: &Value, mut options: Value) -> trama_tests::Reply {
    options["inviteId"] = id.clone();
    once(founder, "send_founder_invite", options).await
}

async fn delivery(founder: &Client) -> Value {
    founder.get("actions/list_founder_invites").await.ok()["invites"][0]["delivery"].take()
}

async fn ses_reports(app: &App, kind: &str, delivery: &Value) {
    let mut event: Value = serde_json::from_str(&sample("ses-bounce")).unwrap();
    event["detail"]["eventType"] = kind.into();
    event["detail"]["mail"]["tags"][Personal::TAG] = json!([delivery]);
    let mut batch: Value = serde_json::from_str(&sample("sqs-job")).unwrap();
    batch["Records"][0]["body"] = event.to_string().into();
    let (trigger, deadline) = (serde_json::from_value(batch).unwrap(), Instant::now() + LEASE);
    let outcome = trama_worker::handle(&app.server.ctx, &app.server.worker, trigger, deadline).await.unwrap();
    assert!(outcome.batch_item_failures.is_empty());
}

#[tokio::test]
async fn an_invitation_goes_once_as_previewed_and_again_only_on_purpose() {
    let (app, founder) = host(&[("TRAMA_OUTREACH_FROM", "olga@example.org")]).await;
    let (id, _) = prepare_gift(&founder, json!({"email": ANA, "note": "<img src=x> & co"})).await;
    let preview = founder.get(&format!("actions/preview_founder_invite?inviteId={}", text(&id))).await.ok();
    for (options, count) in [(json!({}), 1), (json!({}), 1), (json!({"resend": true}), 2)] {
        assert_eq!(send(&founder, &id, options).await.ok()["delivery"]["status"], "accepted");
        assert_eq!(app.outbox().letters(ANA).len(), count);
    }
    let mail = app.outbox().letters(ANA).remove(0);
    let Personal { html, reply_to, .. } = mail.personal.unwrap();
    assert_eq!(json!([mail.subject, mail.text, html]), json!([preview["subject"], preview["text"], preview["html"]]));
    assert_eq!([mail.from, reply_to], ["olga@example.org", OWNER_EMAIL]);
    assert!(html.contains("&lt;img src=x&gt; &amp; co"));
    let forged = json!({"email": ANA, "subject": "Hi\r\nBcc: eve@example.com"});
    assert_eq!(once(&founder, "create_founder_invite", forged).await.status, 400);
}

#[tokio::test]
async fn a_failed_or_uncertain_send_is_retried_as_the_same_attempt() {
    let (app, founder) = host(&[]).await;
    let (id, _) = prepare_gift(&founder, json!({"email": ANA})).await;
    app.outbox().fail_once(NotSent { reason: "busy".into(), is_bounce: false });
    let failed = send(&founder, &id, json!({})).await.ok();
    let retry = json!({"deliveryAttemptId": failed["send_attempt_id"]});
    assert_eq!(json!([failed["delivery"]["status"], failed["delivery"]["warning"]]), json!(["failed", null]));

    app.outbox().fail_once(anyhow::anyhow!("the line went dead"));
    let unsure = send(&founder, &id, retry.clone()).await.ok()["delivery"].take();
    assert!(
        unsure["status"] == "unconfirmed" && unsure["providerDeduplicates"] == false && unsure["warning"].is_string()
    );
    assert_eq!(send(&founder, &id, json!({"resend": true})).await.status, 409);
    for _ in 0..2 {
        assert_eq!(send(&founder, &id, retry.clone()).await.ok()["delivery"]["tries"], 3);
    }
    let [mail] = &app.outbox().letters(ANA)[..] else { panic!("not exactly one e-mail") };
    assert_eq!(json!(mail.personal.as_ref().unwrap().id), failed["send_attempt_id"]);
}

#[tokio::test]
async fn a_crash_on_either_side_of_a_send_sends_nothing_twice() {
    let cases = [
        (Moment::After, "queued", "accepted", 1),
        (Moment::Before, "sending", "accepted", 1),
        (Moment::After, "sending", "unconfirmed", 0),
        (Moment::Before, "accepted", "unconfirmed", 1),
        (Moment::After, "accepted", "accepted", 1),
    ];
    for (moment, step, status, count) in cases {
        let (app, founder) = host(&[]).await;
        let request =
            json!({"inviteId": prepare_gift(&founder, json!({"email": ANA})).await.0, "requestId": ids::random()});
        let held = app
            .server
            .traps
            .hold(moment, move |call| call.writes("delivery#") && call.writes(&format!(r#"status\":\"{step}"#)));
        let _held = tokio::select! {
            held = held => held,
            _ = async { founder.act("send_founder_invite", request.clone()).await; std::future::pending::<()>().await } => unreachable!(),
        };
        app.server.crash();

        let server = app.add_server(0);
        let founder = founder.at(&server.url);
        job::reclaim(&server.ctx).await.unwrap();
        app.idle().await;
        assert_eq!(
            founder.act("send_founder_invite", request).await.ok()["delivery"]["status"],
            status,
            "{moment:?} {step}"
        );
        assert_eq!(app.outbox().letters(ANA).len(), count, "{moment:?} {step}");
    }
}

#[tokio::test]
async fn ses_events_settle_a_send_and_block_the_address_in_whatever_order_they_come() {
    for kinds in [["Send", "Delivery", "Bounce", "Bounce"], ["Bounce", "Delivery", "Send", "Delivery"]] {
        let (app, founder) = host(&[]).await;
        let (id, _) = prepare_gift(&founder, json!({"email": ANA})).await;
        app.outbox().fail_once(anyhow::anyhow!("no answer"));
        let attempt = send(&founder, &id, json!({})).await.ok()["send_attempt_id"].take();
        for kind in kinds {
            ses_reports(&app, kind, &attempt).await;
        }
        let settled = delivery(&founder).await;
        assert_eq!(json!([settled["status"], settled["feedback"]]), json!(["accepted", "bounced"]));
        assert!(send(&founder, &id, json!({"resend": true})).await.body.to_string().contains("has bounced"));
    }
}

#[tokio::test]
async fn outreach_is_reviewed_then_sent_once_and_every_block_stops_it() {
    let (app, _) = host(&[]).await;
    let browser = Browser::of(&app, OWNER_EMAIL).await;
    let review = async |email: &str| {
        let letter = json!({"email": email, "subject": "<b>Hello</b>", "body": "How is it going?"});
        let draft = on_page(&browser, "review_outreach_email", letter).await.ok();
        json!({"deliveryAttemptId": draft["delivery"]["deliveryAttemptId"]})
    };
    let (draft, second) = (review(ANA).await, review(ANA).await);
    assert!(app.outbox().letters(ANA).is_empty());
    for _ in 0..2 {
        assert_eq!(
            on_page(&browser, "send_outreach_email", draft.clone()).await.ok()["delivery"]["status"],
            "accepted"
        );
    }
    let [mail] = &app.outbox().letters(ANA)[..] else { panic!("not exactly one e-mail") };
    let link = format!("/unsubscribe/{}", mail.personal.as_ref().unwrap().unsubscribe_url.rsplit('/').next().unwrap());
    let history = async || text(&browser.client.get(&format!("/admin/outreach?email={ANA}")).await.ok());
    app.anonymous.get(&link).await.ok();
    assert!(history().await.contains("&lt;b&gt;Hello") && history().await.contains("Send email"));
    assert_eq!(app.anonymous.send("POST", &link, "List-Unsubscribe=One-Click").await.status, 200);
    on_page(&browser, "update_person", json!({"email": ANA, "doNotContact": false})).await.ok();
    assert!(on_page(&browser, "send_outreach_email", second).await.body.to_string().contains("unsubscribed"));

    let (marked, bounced) = (review("bob@example.com").await, review("cyd@example.com").await);
    on_page(&browser, "update_person", json!({"email": "Bob@example.com", "doNotContact": true})).await.ok();
    app.outbox().fail_once(NotSent { reason: "5.1.1".into(), is_bounce: true });
    on_page(&browser, "send_outreach_email", bounced.clone()).await.ok();
    for blocked in [marked, bounced] {
        assert_eq!(on_page(&browser, "send_outreach_email", blocked).await.status, 409);
    }
}

#[tokio::test]
async fn only_a_signed_in_founder_reaches_outreach_and_finds_people_by_their_notes() {
    let (app, founder) = host(&[]).await;
    app.server.pass_nudges(true);
    app.owner.invite("ana", "owner").await;
    let (browser, anas) = (Browser::of(&app, OWNER_EMAIL).await, Browser::of(&app, ANA).await);
    let note = json!({"email": ANA, "notes": "Runs a <bakery>", "followUpOn": "2020-05-01"});
    on_page(&browser, "update_person", note.clone()).await.ok();
    let found = async || text(&browser.client.get("/admin/outreach?q=BAKERY").await.ok());
    let page = eventually("the list", async || Some(found().await).filter(|page| !page.contains("still being"))).await;
    assert!(page.contains(ANA) && page.contains("2020-05-01") && !page.contains("No account"));

    assert_eq!(anas.client.get("/admin/outreach").await.status, 403);
    assert_eq!(on_page(&anas, "update_person", note.clone()).await.status, 403);
    assert_eq!(founder.act("update_person", note).await.status, 404);
    assert!(!founder.get("/admin/outreach").await.body.to_string().contains(ANA));
    let with_token = app.anonymous.with_header("cookie", format!("trama-access={}", founder.token.clone().unwrap()));
    assert!(!with_token.get("/admin/outreach").await.body.to_string().contains(ANA));
}
