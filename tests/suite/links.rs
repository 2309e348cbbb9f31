use std::{
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};
use trama_tests::{App, Reply, Site, github_signature, text};

use crate::automations::save;

async fn live(app: &App) -> Value {
    let links = app.owner.get(&format!("channels/{}/links", app.room)).await.ok();
    links["links"].as_array().unwrap().last().unwrap()["live"].clone()
}

#[tokio::test]
async fn a_links_state_is_asked_for_conditionally_and_kept_when_github_fails() {
    static STATUS: AtomicU16 = AtomicU16::new(200);
    let pull = json!({"state": "open", "draft": true, "title": "Faster", "head": {"sha": "abc"}});
    let status = || StatusCode::from_u16(STATUS.load(Ordering::SeqCst)).unwrap();
    let github = Site::start(move |_| Some((status(), [("etag", "\"v1\"")], Json(pull.clone())).into_response())).await;
    let app = App::with(&[("GITHUB_API_URL", &github.url)]).await;
    app.owner
        .make(
            "link_pr",
            json!({"channelId": app.room, "repoFullName": "https://github.com/acme/app.git", "prNumber": "7"}),
        )
        .await;
    assert_eq!(live(&app).await, Value::Null);
    app.owner.act("connect_github", json!({"token": "the token"})).await.ok();
    for _ in 0..2 {
        assert_eq!(live(&app).await["state"], "draft");
    }
    assert_eq!(*github.visits.lock(), ["/repos/acme/app/pulls/7"]);

    for (status, has_error) in [(304, false), (500, true)] {
        STATUS.store(status, Ordering::SeqCst);
        app.clock.advance(Duration::from_secs(61));
        let known = live(&app).await;
        assert_eq!((&known["title"], known["error"].is_string()), (&json!("Faster"), has_error));
        let headers = github.requests.lock().pop().unwrap().0;
        assert_eq!([&headers["if-none-match"], &headers["authorization"]], ["\"v1\"", "Bearer the token"]);
    }
}

async fn deliver(app: &App, hook: &Value, secret: &str, action: &str, pull: Value) -> Reply {
    let body = json!({"action": action, "repository": {"full_name": "Acme/App"}, "pull_request": pull}).to_string();
    let github = app
        .anonymous
        .with_header("x-github-event", "pull_request")
        .with_header("x-hub-signature-256", github_signature(secret, &body));
    github.send("POST", &text(&hook["webhookUrl"]).replace(&app.url, ""), body).await
}

#[tokio::test]
async fn signed_deliveries_keep_a_link_current_in_any_order_and_fire_an_automation_once() {
    let app = App::start().await;
    app.owner.make("link_repo", json!({"channelId": app.room, "repoFullName": "acme/app"})).await;
    app.owner.make("link_pr", json!({"channelId": app.room, "repoFullName": "acme/app", "prNumber": 7})).await;
    save(&app.owner, &app.room, json!({"kind": "pull_request"})).await.ok();
    let hook = app.owner.act("connect_github", json!({})).await.ok();
    let secret = text(&hook["webhookSecret"]);
    let opened = json!({"number": 7, "state": "open", "title": "Faster", "updated_at": "2027-01-01T10:00:00Z"});
    let merged = json!({"number": 7, "state": "closed", "merged": true, "updated_at": "2027-01-01T11:00:00Z"});

    deliver(&app, &hook, "another secret", "opened", opened.clone()).await.refused(403, "permission_required");
    for (action, pull) in [("closed", &merged), ("opened", &opened), ("opened", &opened), ("synchronize", &opened)] {
        deliver(&app, &hook, &secret, action, pull.clone()).await.ok();
    }
    app.idle().await;
    assert_eq!(live(&app).await["state"], "merged");
    assert_eq!(app.model.prompts().len(), 1);
    assert!(app.model.last_prompt().question().contains("Faster"));
}

#[tokio::test]
async fn a_move_is_explained_and_a_rate_limit_is_waited_out() {
    let github = Site::start(|path| {
        Some(match path {
            "/repos/acme/old" => (StatusCode::MOVED_PERMANENTLY, [("location", "/repositories/1")]).into_response(),
            _ => (StatusCode::FORBIDDEN, [("retry-after", "600")]).into_response(),
        })
    })
    .await;
    let app = App::with(&[("GITHUB_API_URL", &github.url)]).await;
    app.owner.act("connect_github", json!({})).await.ok();
    for (repo, cause) in [("acme/old", "link its new name"), ("acme/busy", "limiting")] {
        app.owner.make("link_repo", json!({"channelId": app.room, "repoFullName": repo})).await;
        let links = app.owner.get(&format!("channels/{}/links", app.room)).await.ok();
        assert!(links.to_string().contains(cause), "{links}");
    }
    for (seconds, reconnects, visits) in [(500, false, 1), (101, false, 2), (61, true, 3)] {
        if reconnects {
            app.owner.act("connect_github", json!({"token": "a token"})).await.ok();
        }
        app.clock.advance(Duration::from_secs(seconds));
        live(&app).await;
        assert_eq!(github.visits.lock().iter().filter(|path| path.ends_with("busy")).count(), visits);
    }
}
