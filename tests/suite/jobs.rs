use std::time::Duration;

use serde_json::json;
use trama_shared::time::Time;
use trama_tests::{App, Setup, column, eventually};

#[tokio::test]
async fn a_job_that_keeps_failing_is_parked_until_an_admin_retries_it() {
    let app = App::start().await;
    let ana = app.owner.invite("ana", "member").await;
    app.server.traps.refuse(|call| call.writes("inbox#"));
    app.owner.say(&app.room, "@ana eventually").await;
    let job = eventually("a parked job", async || {
        app.owner.get("actions/list_parked_jobs").await.ok()["jobs"].get(0).cloned()
    })
    .await;
    assert_eq!(
        (&job["kind"], &job["attempts"], &job["lastError"]),
        (&json!("notify"), &json!(8), &json!("The store did not answer"))
    );

    app.server.traps.clear();
    ana.act("retry_job", json!({"jobId": job["jobId"]})).await.refused(403, "permission_required");
    app.owner.act("retry_job", json!({"jobId": job["jobId"]})).await.ok();
    assert_eq!(column(&ana.get("me/mentions?wait_ms=25000").await.ok()["mentions"], "body"), ["@ana eventually"]);
    assert_eq!(app.owner.get("actions/list_parked_jobs").await.ok()["jobs"], json!([]));
}

#[tokio::test]
async fn tidying_removes_what_has_expired_and_nothing_else() {
    let app = App::with(&[Setup::ON_SQLITE]).await;
    let token = app.owner.connect("write").await;
    for n in 0..120 {
        token.say(&app.room, &n.to_string()).await;
    }
    app.sqlite().tidy(Time::system() + Duration::from_secs(3600)).await.unwrap();
    app.owner.get("me").await.ok();
    app.sqlite().tidy(Time::system() + Duration::from_secs(8 * 24 * 3600)).await.unwrap();
    app.owner.get("me").await.refused(401, "unauthorized");
    assert_eq!(
        column(&token.get(&format!("channels/{}/messages?limit=200", app.room)).await.ok()["messages"], "body").len(),
        120
    );
}

#[tokio::test]
async fn a_chore_that_has_failed_time_after_time_is_taken_up_by_the_next_nudge() {
    let app = App::start().await;
    let workspace = app.owner.workspace().await;
    app.owner.say(&app.room, "zebra").await;
    app.server.traps.refuse(|call| call.writes("search-catalogue#"));
    for _ in 0..10 {
        app.server.file_notes(workspace).await;
    }
    assert!(app.dump().await.concat().contains("search-notes#"));
    app.server.traps.clear();
    app.server.file_notes(workspace).await;
    assert!(!app.dump().await.concat().contains("search-notes#"));
}
