use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::response::IntoResponse;
use reqwest::Url;
use serde_json::{Value, json};
use trama_tests::{App, Client, OWNER_EMAIL, PASSWORD, Reply, Site, encoded, text};

/// The example of RFC 7636.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
const CALLBACK: &str = "http://127.0.0.1:5555/callback";

fn query(fields: &[(&str, &str)]) -> String {
    String::from_iter(fields.iter().map(|(name, value)| format!("{name}={}&", encoded(value))))
}

async fn submit(app: &App, path: &str, fields: &[(&str, &str)]) -> Reply {
    app.anonymous.send("POST", &format!("/oauth/{path}"), query(fields)).await
}

fn value_after(page: &Reply, mark: &str) -> String {
    text(&page.body).split_once(mark).unwrap_or_else(|| panic!("{}", page.body)).1.split('"').next().unwrap().into()
}

async fn register(app: &App, name: &str) -> String {
    let uris = ["http://127.0.0.1:1/callback", "cursor://app/callback", "https://app.test/callback"];
    text(
        &app.anonymous.post("/oauth/register", json!({"client_name": name, "redirect_uris": uris})).await.ok()["client_id"],
    )
}

async fn begin(app: &App, client: &str, changes: &[(&str, &str)]) -> Reply {
    let resource = format!("{}/api/mcp", app.url);
    let usual = [
        ("response_type", "code"),
        ("client_id", client),
        ("redirect_uri", CALLBACK),
        ("state", "a&b"),
        ("resource", &resource),
    ];
    let fields = usual.iter().chain(&[("code_challenge", CHALLENGE), ("code_challenge_method", "S256")]).chain(changes);
    let fields = Vec::from_iter(HashMap::<_, _>::from_iter(fields.copied()));
    app.anonymous.get(&format!("/oauth/authorize?{}", query(&fields))).await
}

/// What comes back to the app.
async fn consent(app: &App, client: &str, scope: &str, decision: &str) -> HashMap<String, String> {
    let ask = |page: &Reply| value_after(page, "name=\"ask\" value=\"");
    let page = submit(
        app,
        "authorize",
        &[("ask", &ask(&begin(app, client, &[]).await)), ("email", OWNER_EMAIL), ("password", PASSWORD)],
    )
    .await;
    let fields = [
        ("ask", &*ask(&page)),
        ("workspace", &value_after(&page, "option value=\"")),
        ("scope", scope),
        ("decision", decision),
    ];
    let back = Url::parse(submit(app, "consent", &fields).await.headers["location"].to_str().unwrap()).unwrap();
    assert!(back.as_str().starts_with(CALLBACK));
    back.query_pairs().into_owned().collect()
}

async fn exchange(app: &App, client: &str, code: &str, verifier: &str) -> Value {
    let fields = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", verifier),
        ("client_id", client),
        ("redirect_uri", CALLBACK),
    ];
    submit(app, "token", &fields).await.body
}

async fn grant(app: &App, client: &str, scope: &str) -> (Client, Value) {
    let tokens = exchange(app, client, &consent(app, client, scope, "allow").await["code"], VERIFIER).await;
    (app.anonymous.with_token(text(&tokens["access_token"])), tokens)
}

async fn works(connector: &Client) -> bool {
    connector.rpc("tools/call", json!({"name": "whoami"})).await.status == 200
}

#[tokio::test]
async fn a_connector_finds_its_way_in_and_is_an_ordinary_connection_for_mcp_alone() {
    let app = App::start().await;
    let challenge =
        app.anonymous.rpc("tools/call", json!({"name": "whoami"})).await.headers["www-authenticate"].clone();
    let path = challenge.to_str().unwrap().split('"').nth(3).unwrap().strip_prefix(&app.url).unwrap();
    assert_eq!(app.anonymous.get(path).await.ok()["resource"], format!("{}/api/mcp", app.url));
    assert_eq!(app.anonymous.get("/.well-known/oauth-authorization-server").await.ok()["issuer"], app.url);

    let client = register(&app, "<script>Desk").await;
    assert!(text(&begin(&app, &client, &[]).await.body).contains("&lt;script&gt;Desk"));
    let denied = consent(&app, &client, "workspace:read", "deny").await;
    assert_eq!([&denied["error"], &denied["state"], &denied["iss"]], ["access_denied", "a&b", &app.url]);
    let (connector, tokens) = grant(&app, &client, "workspace:admin").await;
    assert_eq!(connector.tool("whoami", json!({})).await["scopes"].as_array().unwrap().len(), 3);
    connector.get("me").await.refused(401, "unauthorized");
    let escape = json!({"action": "create_connection", "input": {"name": "mine", "scopes": ["workspace:read"]}});
    assert_eq!(connector.tool("run_action", escape).await["error"]["code"], "permission_required");
    assert!(!works(&connector.with_token(text(&tokens["refresh_token"]))).await);
    assert!(!app.dump().await.concat().contains(&text(&tokens["refresh_token"])));

    let listed = app.owner.get("actions/list_connections").await.ok()["connections"][0].take();
    assert_eq!(json!([listed["name"], listed["connector"]]), json!(["<script>Desk", true]));
    app.owner.act("revoke_connection", json!({"connectionId": listed["connectionId"]})).await.ok();
    assert!(!works(&connector).await);
    let refresh = [("grant_type", "refresh_token"), ("refresh_token", &text(&tokens["refresh_token"]))];
    assert_eq!(submit(&app, "token", &refresh).await.body["error"], "invalid_grant");
}

#[tokio::test]
async fn a_request_that_is_wrong_is_shown_and_never_redirected() {
    let app = App::start().await;
    let client = register(&app, "Desk").await;
    let wrong = [
        ("redirect_uri", "https://app.test/callback/../other"),
        ("redirect_uri", "https://app.test:8443/callback"),
        ("code_challenge_method", "plain"),
        ("code_challenge", ""),
        ("response_type", "token"),
        ("resource", "https://other.test/api/mcp"),
        ("client_id", "made-up"),
        ("client_id", "http://127.0.0.1:9/client.json"),
    ];
    for change in wrong {
        assert_eq!(begin(&app, &client, &[change]).await.status, 400, "{change:?}");
    }
    for uri in ["javascript:alert(1)", "http://app.test/callback", "https://app.test/#x"] {
        assert_eq!(
            app.anonymous.post("/oauth/register", json!({"redirect_uris": [uri]})).await.body["error"],
            "invalid_redirect_uri"
        );
    }
    let ask = value_after(&begin(&app, &client, &[]).await, "name=\"ask\" value=\"");
    let again =
        submit(&app, "authorize", &[("ask", &ask), ("email", OWNER_EMAIL), ("password", "not the password")]).await;
    assert!(text(&again.body).contains("password is wrong") && !text(&again.body).contains("Allow"));
    let workspace = app.owner.workspace().await.to_string();
    let unsigned = [("ask", &*ask), ("workspace", &workspace), ("scope", "workspace:read"), ("decision", "allow")];
    assert_eq!(submit(&app, "consent", &unsigned).await.status, 400);
}

#[tokio::test]
async fn a_code_needs_its_verifier_and_client_and_works_once() {
    let app = App::start().await;
    let (client, other) = (register(&app, "Desk").await, register(&app, "Other").await);
    let code = consent(&app, &client, "workspace:read", "allow").await.remove("code").unwrap();
    assert_eq!(exchange(&app, &client, &code, CHALLENGE).await["error"], "invalid_grant");
    assert_eq!(exchange(&app, &other, &code, VERIFIER).await["error"], "invalid_grant");
    let connector = app.anonymous.with_token(text(&exchange(&app, &client, &code, VERIFIER).await["access_token"]));
    assert_eq!(
        connector.tool("post_message", json!({"channelId": app.room, "body": "x"})).await["error"]["code"],
        "permission_required"
    );
    assert_eq!(exchange(&app, &client, &code, VERIFIER).await["error"], "invalid_grant");
    assert!(!works(&connector).await);
}

#[tokio::test]
async fn refresh_tokens_rotate_and_a_spent_one_ends_the_grant() {
    let app = App::start().await;
    let client = register(&app, "Desk").await;
    let (connector, first) = grant(&app, &client, "workspace:write").await;
    let refresh = async |tokens: &Value| {
        submit(&app, "token", &[("grant_type", "refresh_token"), ("refresh_token", &text(&tokens["refresh_token"]))])
            .await
            .body
    };
    app.clock.advance(Duration::from_secs(3601));
    assert!(!works(&connector).await);
    let renewed = connector.with_token(text(&refresh(&first).await["access_token"]));
    assert_eq!((refresh(&first).await["error"].take(), works(&renewed).await), (json!("invalid_grant"), true));
    app.clock.advance(Duration::from_secs(61));
    assert_eq!((refresh(&first).await["error"].take(), works(&renewed).await), (json!("invalid_grant"), false));

    let (connector, tokens) = grant(&app, &client, "workspace:write").await;
    submit(&app, "revoke", &[("token", &text(&tokens["refresh_token"]))]).await.ok();
    assert!(!works(&connector).await);
}

#[tokio::test]
async fn a_client_can_be_known_by_a_document_at_its_id() {
    let (app, id) = (App::with(&[("TRAMA_PRIVATE_HOSTS", "127.0.0.1")]).await, Arc::new(OnceLock::new()));
    let own = id.clone();
    let site = Site::start(move |_| {
        Some(
            json!({"client_id": own.get(), "client_name": "Desk", "redirect_uris": [CALLBACK]})
                .to_string()
                .into_response(),
        )
    })
    .await;
    let client: &String = id.get_or_init(|| format!("{}/client.json", site.url));
    assert!(works(&grant(&app, client, "workspace:read").await.0).await);
    assert_eq!(begin(&app, &format!("{}/impostor.json", site.url), &[]).await.status, 400);
}
