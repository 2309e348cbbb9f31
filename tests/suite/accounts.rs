use std::time::Duration;

use serde_json::{Value, json};
use trama_tests::{App, OWNER_EMAIL, PASSWORD, Setup, column, text};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn form(name: &str, extra: Value) -> Value {
    let mut form = json!({"email": format!("{name}@example.com"), "username": name, "password": PASSWORD});
    form.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    form
}

#[tokio::test]
async fn only_the_setup_token_makes_the_first_owner_and_only_once() {
    let setup = Setup::with(&[]).await;
    let visitor = &setup.anonymous;
    visitor.post("auth/register", form("eve", json!({}))).await.refused(403, "REGISTRATION_DISABLED");
    visitor.post("auth/setup", form("eve", json!({"token": "a guess"}))).await.refused(403, "AUTH_PERMISSION_DENIED");

    let owner = visitor
        .signed_in(visitor.post("auth/setup", form("ana", json!({"token": Setup::TOKEN, "workspace": "Acme"}))).await);
    let me = owner.get("me").await.ok();
    assert_eq!((&me["kind"], &me["role"], &me["workspace"]), (&json!("person"), &json!("owner"), &json!("Acme")));
    let members = owner.get(&format!("channels/{}/members", owner.general().await)).await.ok();
    assert_eq!(column(&members["members"], "mention"), ["@ana", "@scout"]);

    visitor.post("auth/setup", form("eve", json!({"token": Setup::TOKEN}))).await.refused(409, "USER_EXISTS");
}

#[tokio::test]
async fn with_no_setup_token_nobody_can_set_up() {
    let setup = Setup::with(&[("TRAMA_SETUP_TOKEN", "")]).await;
    setup.anonymous.post("auth/setup", form("eve", json!({"token": ""}))).await.refused(403, "AUTH_PERMISSION_DENIED");
}

#[tokio::test]
async fn login_forgives_how_an_address_is_typed_and_hides_which_part_was_wrong() {
    let app = App::start().await;
    let account = app.anonymous.log_in(" Owner@Example.COM ").await.get("auth/me").await.ok();
    assert_eq!((&account["email"], &account["isAdmin"]), (&json!(OWNER_EMAIL), &json!(true)));

    let wrong_password = app.anonymous.post("auth/login", json!({"email": OWNER_EMAIL, "password": "wrong"})).await;
    let no_account = app.anonymous.post("auth/login", json!({"email": "who@example.com", "password": PASSWORD})).await;
    assert_eq!(wrong_password.body, no_account.body);
    no_account.refused(401, "INVALID_CREDENTIALS");
}

#[tokio::test]
async fn an_invitation_admits_its_addressee_once_and_then_expires() {
    let app = App::start().await;
    let invite = async |input| app.owner.act("create_invitation", input).await.ok();
    let invitation = invite(json!({"role": "member", "email": "Ana@example.com"})).await;
    let token = json!({"inviteToken": invitation["token"]});
    assert!(text(&invitation["url"]).ends_with(&format!("/join#invite={}", text(&invitation["token"]))));

    let message =
        app.anonymous.post("auth/register", form("eve", token.clone())).await.refused(403, "REGISTRATION_DISABLED");
    assert!(message.contains("another e-mail address"));
    let ana = app.anonymous.signed_in(app.anonymous.post("auth/register", form("ana", token.clone())).await);
    assert_eq!(ana.get("me").await.ok()["workspace"], "Acme");
    ana.act("create_invitation", json!({"role": "guest"})).await.refused(403, "permission_required");
    app.anonymous.post("auth/register", form("ana", token)).await.refused(403, "REGISTRATION_DISABLED");

    let late = json!({"inviteToken": invite(json!({"role": "member"})).await["token"]});
    app.clock.advance(8 * DAY);
    app.anonymous.post("auth/register", form("rex", late)).await.refused(403, "REGISTRATION_DISABLED");
}

#[tokio::test]
async fn a_refused_registration_leaves_its_invitation_usable() {
    let app = App::start().await;
    app.owner.add_agent("Rex").await;
    let token = app.owner.act("create_invitation", json!({"role": "member"})).await.ok()["token"].take();
    for taken in ["OWNER", "Scout", "rex", "everyone"] {
        let form = form("new", json!({"username": taken, "inviteToken": token}));
        app.anonymous.post("auth/register", form).await.refused(409, "USER_EXISTS");
    }
    let short = form("ana", json!({"password": "1234567", "inviteToken": token}));
    assert!(app.anonymous.post("auth/register", short).await.refused(400, "VALIDATION_ERROR").starts_with("password:"));
    app.anonymous.post("auth/register", form("ana", json!({"inviteToken": token}))).await.ok();
}

#[tokio::test]
async fn an_admin_cannot_invite_an_owner() {
    let app = App::start().await;
    let admin = app.owner.invite("ana", "admin").await;
    admin.act("create_invitation", json!({"role": "owner"})).await.refused(403, "permission_required");
}

#[tokio::test]
async fn open_registration_gives_a_workspace_that_sees_nothing_of_another() {
    let app = App::with(&[("TRAMA_REGISTRATION", "Open")]).await;
    let eve = app.anonymous.signed_in(app.anonymous.post("auth/register", form("eve", json!({}))).await);
    let message = app.owner.say(&app.room, "@scout a secret").await;
    let run = text(&app.owner.answer_to(&message).await["run_id"]);

    assert_ne!(eve.general().await, app.room);
    eve.get(&format!("channels/{}/messages", app.room)).await.refused(404, "not_found");
    eve.get(&format!("threads/{message}")).await.refused(404, "not_found");
    eve.get(&format!("runtime/runs/{run}")).await.refused(404, "RUN_NOT_FOUND");
    let theirs = text(&app.owner.get("me").await.ok()["workspaceId"]);
    eve.with_header("x-workspace-id", theirs).get("me").await.refused(404, "not_found");
}

#[tokio::test]
async fn a_personal_token_keeps_to_its_scope_and_dies_when_revoked() {
    let app = App::start().await;
    let (reader, writer) = (app.owner.connect("read").await, app.owner.connect("write").await);
    assert_eq!(reader.get("auth/me").await.ok()["username"], "owner");
    reader
        .post(&format!("channels/{}/messages", app.room), json!({"body": "hi"}))
        .await
        .refused(403, "permission_required");
    writer.act("create_invitation", json!({"role": "guest"})).await.refused(403, "permission_required");
    writer
        .act("create_connection", json!({"name": "wider", "scopes": ["workspace:admin"]}))
        .await
        .refused(403, "permission_required");

    let connections = app.owner.get("actions/list_connections").await.ok()["connections"].take();
    let id = &connections
        .as_array()
        .unwrap()
        .iter()
        .find(|listed| listed["scopes"] == json!(["workspace:read"]))
        .unwrap()["connectionId"];
    app.owner.act("revoke_connection", json!({"connectionId": id})).await.ok();
    reader.get("me").await.refused(401, "unauthorized");
    reader.get("auth/me").await.refused(401, "AUTH_TOKEN_INVALID");
    writer.get("me").await.ok();
}

#[tokio::test]
async fn a_token_with_the_right_ids_and_the_wrong_secret_is_refused() {
    let app = App::start().await;
    let mut token = app.owner.connect("read").await.token.unwrap();
    token.replace_range(4..12, "AAAAAAAA");
    app.anonymous.with_token(token).get("me").await.refused(401, "unauthorized");
}

#[tokio::test]
async fn each_kind_of_jwt_works_only_for_its_own_purpose() {
    let app = App::start().await;
    let tokens = app.anonymous.post("auth/login", json!({"email": OWNER_EMAIL, "password": PASSWORD})).await.ok();
    for other in [&tokens["refreshToken"], &app.owner.get("me/wake").await.ok()["key"]] {
        app.anonymous.with_token(text(other)).get("auth/me").await.refused(401, "AUTH_TOKEN_INVALID");
    }
    app.anonymous
        .post("auth/refresh", json!({"refreshToken": tokens["accessToken"]}))
        .await
        .refused(401, "INVALID_TOKEN");
    app.anonymous.get("auth/me").await.refused(401, "AUTH_TOKEN_MISSING");
}

#[tokio::test]
async fn refresh_rotates_and_a_reused_token_ends_the_sign_in() {
    let app = App::start().await;
    let first = app.anonymous.post("auth/login", json!({"email": OWNER_EMAIL, "password": PASSWORD})).await.ok();
    let refresh = json!({"refreshToken": first["refreshToken"]});
    app.clock.advance(DAY);
    app.anonymous.with_token(text(&first["accessToken"])).get("auth/me").await.refused(401, "AUTH_TOKEN_EXPIRED");

    let renewed = app.anonymous.signed_in(app.anonymous.post("auth/refresh", refresh.clone()).await);
    renewed.get("auth/me").await.ok();
    app.anonymous.post("auth/refresh", refresh).await.refused(401, "INVALID_TOKEN");
    renewed.get("auth/me").await.refused(401, "AUTH_TOKEN_INVALID");
}

#[tokio::test]
async fn logout_ends_one_sign_in_and_no_other() {
    let app = App::start().await;
    let second = app.anonymous.log_in(OWNER_EMAIL).await;
    assert_eq!(second.post("auth/logout", json!({})).await.body["message"], "Signed out");
    second.get("me").await.refused(401, "unauthorized");
    app.owner.get("me").await.ok();
}

#[tokio::test]
async fn an_address_is_kept_in_the_form_that_mail_servers_take() {
    let app =
        App::with(&[("TRAMA_REGISTRATION", "open"), ("TRAMA_FOUNDERS", "ana@bücher.example"), Setup::WITH_MAIL]).await;
    let register = async |email| {
        app.anonymous.post("auth/register", json!({"email": email, "username": "ana", "password": PASSWORD})).await
    };
    assert!(register("añá@example.com").await.refused(400, "VALIDATION_ERROR").contains("ASCII"));
    register("ana@Bücher.example").await.ok();
    let ana = app.anonymous.log_in("ana@bücher.example").await;
    assert_eq!(ana.get("auth/me").await.ok()["email"], "ana@xn--bcher-kva.example");
    trama_tests::scene::verify_email(&app, "ana@xn--bcher-kva.example").await;
    ana.get("actions/list_founder_invites").await.ok();
}
