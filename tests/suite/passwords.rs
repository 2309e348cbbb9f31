use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use trama_tests::{App, OWNER_EMAIL, PASSWORD, Reply, Setup};

const NEW: &str = "a brand new password";

async fn log_in(app: &App, email: &str, password: &str) -> Reply {
    app.anonymous.post("auth/login", json!({"email": email, "password": password})).await
}

#[tokio::test]
async fn guesses_are_counted_exactly_across_servers_whether_or_not_the_account_exists() {
    let app = App::with(&[Setup::RATE_LIMITED]).await;
    let other = app.add_server(0);
    for email in [OWNER_EMAIL, "nobody@example.com"] {
        let clients = [app.anonymous.clone(), app.anonymous.at(&other.url)];
        let guesses = join_all(
            (0..14).map(|n| clients[n % 2].post("auth/login", json!({"email": email, "password": "a guess"}))),
        )
        .await;
        assert_eq!(guesses.iter().filter(|reply| reply.status == 401).count(), 10);
    }
    let refused = log_in(&app, "Owner@example.com", PASSWORD).await;
    assert!((800..=900).contains(&refused.headers["retry-after"].to_str().unwrap().parse().unwrap()));
    refused.refused(429, "RATE_LIMIT_EXCEEDED");

    app.clock.advance(Duration::from_secs(900));
    for _ in 0..12 {
        assert!(log_in(&app, OWNER_EMAIL, PASSWORD).await.ok()["user"]["lastLoginAt"].is_string());
    }
}

#[tokio::test]
async fn changing_a_password_ends_every_other_sign_in() {
    let app = App::start().await;
    let (other, token) = (log_in(&app, OWNER_EMAIL, PASSWORD).await.ok(), app.owner.connect("admin").await);
    app.owner
        .post("auth/change-password", json!({"currentPassword": "wrong", "newPassword": NEW}))
        .await
        .refused(403, "INVALID_CREDENTIALS");
    app.owner.post("auth/change-password", json!({"currentPassword": PASSWORD, "newPassword": NEW})).await.ok();

    app.owner.get("me").await.ok();
    token.get("me").await.ok();
    app.anonymous.with_token(other["accessToken"].as_str().unwrap()).get("me").await.refused(401, "unauthorized");
    app.anonymous
        .post("auth/refresh", json!({"refreshToken": other["refreshToken"]}))
        .await
        .refused(401, "INVALID_TOKEN");
    log_in(&app, OWNER_EMAIL, PASSWORD).await.refused(401, "INVALID_CREDENTIALS");
    app.anonymous.signed_in(log_in(&app, OWNER_EMAIL, NEW).await).get("me").await.ok();
}

#[tokio::test]
async fn a_reset_link_works_once_within_its_hour_and_asking_reveals_nothing() {
    let app = App::with(&[Setup::WITH_MAIL, Setup::RATE_LIMITED]).await;
    let ask = async |email| app.anonymous.post("auth/forgot-password", json!({"email": email})).await;
    let reset = async |token: &String| {
        app.anonymous.post("auth/reset-password", json!({"token": token, "password": NEW})).await
    };
    assert_eq!(ask(OWNER_EMAIL).await.ok(), ask("nobody@example.com").await.ok());
    app.idle().await;
    app.clock.advance(Duration::from_secs(3601));
    ask(OWNER_EMAIL).await.ok();
    app.idle().await;
    assert!(app.outbox().tokens("nobody@example.com", "reset").is_empty());
    let [expired, fresh] = &app.outbox().tokens(OWNER_EMAIL, "reset")[..] else { panic!("two letters were due") };

    reset(expired).await.refused(400, "INVALID_TOKEN");
    reset(fresh).await.ok();
    reset(fresh).await.refused(400, "INVALID_TOKEN");
    app.owner.get("me").await.refused(401, "unauthorized");
    log_in(&app, OWNER_EMAIL, NEW).await.ok();
    assert_eq!(
        Vec::from_iter(join_all((0..5).map(|_| ask(OWNER_EMAIL))).await.iter().filter(|reply| reply.status == 429))
            .len(),
        1
    );
}

#[tokio::test]
async fn an_address_is_verified_by_its_link_which_resets_no_password() {
    let app = App::with(&[Setup::WITH_MAIL]).await;
    let ana = app.owner.invite("ana", "member").await;
    ana.post("auth/send-verification", json!({})).await.ok();
    app.idle().await;
    let tokens = app.outbox().tokens("ana@example.com", "verify");
    assert_eq!((tokens.len(), &ana.get("auth/me").await.ok()["emailVerified"]), (2, &json!(false)));

    app.anonymous
        .post("auth/reset-password", json!({"token": tokens[0], "password": NEW}))
        .await
        .refused(400, "INVALID_TOKEN");
    app.anonymous.post("auth/verify-email", json!({"token": tokens[0]})).await.ok();
    assert_eq!(ana.get("auth/me").await.ok()["emailVerified"], true);
}

#[tokio::test]
async fn a_deployment_with_no_sender_says_so() {
    let app = App::start().await;
    app.anonymous.post("auth/forgot-password", json!({"email": OWNER_EMAIL})).await.refused(409, "MAIL_NOT_CONFIGURED");
}

#[tokio::test]
async fn registering_someone_elses_address_gains_nothing_that_lasts() {
    let app = App::with(&[Setup::WITH_MAIL, ("TRAMA_REGISTRATION", "open")]).await;
    let form = json!({"email": "vic@example.com", "username": "eve", "password": PASSWORD});
    let squatter = app.anonymous.signed_in(app.anonymous.post("auth/register", form).await);
    let (token, owners_token) = (squatter.connect("admin").await, app.owner.connect("admin").await);
    let invitation =
        app.owner.act("create_invitation", json!({"role": "admin", "email": "vic@example.com"})).await.ok();
    assert!(
        squatter
            .act("accept_invitation", json!({"token": invitation["token"]}))
            .await
            .refused(403, "permission_required")
            .contains("verify")
    );

    for email in ["vic@example.com", OWNER_EMAIL] {
        app.anonymous.post("auth/forgot-password", json!({"email": email})).await.ok();
        app.idle().await;
        app.anonymous
            .post("auth/reset-password", json!({"token": app.outbox().tokens(email, "reset")[0], "password": NEW}))
            .await
            .ok();
    }
    token.get("me").await.refused(401, "unauthorized");
    owners_token.get("me").await.ok();
}
