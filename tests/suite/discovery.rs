use std::{collections::BTreeSet, sync::Arc};

use axum::{body::Body, http::Request};
use serde_json::{Value, json};
use tower::ServiceExt;
use trama_shared::{
    http,
    input::Nothing,
    operation::{Anyone, Deprecation, Done, Method, Operation, Route},
};
use trama_tests::{App, Setup, column, text};

#[tokio::test]
async fn every_link_of_the_discovery_document_leads_somewhere() {
    let app = App::start().await;
    let links = app.anonymous.get("/api").await.ok();
    let follow = async |name: &str| app.owner.get(text(&links[name]).strip_prefix(&app.url).unwrap()).await;
    assert_eq!(follow("openapi").await.ok()["openapi"], "3.1.0");
    assert_eq!(follow("capabilities").await.ok()["surface"], "personal");
    assert!(text(&follow("authentication").await.ok()).starts_with("# Authentication"));
    assert!(text(&follow("docs").await.ok()).contains("<code>POST /api/v1/chat</code>"));
    assert!(column(&app.anonymous.get("docs/json").await.ok(), "path").contains(&"/api/v1/auth/login".into()));

    let browser = app.anonymous.with_header("accept", "text/html,*/*").get("docs").await;
    assert_eq!((browser.status, browser.headers["location"].to_str().unwrap()), (303, "/docs"));
}

#[tokio::test]
async fn openapi_lists_exactly_the_paths_that_are_mounted() {
    let setup = Setup::with(&[]).await;
    // A router shows its paths only when it is printed.
    let printed = format!("{:?}", trama_mcp::whole_router(&setup.server.ctx));
    let mounted = BTreeSet::from_iter(
        printed.split('"').filter(|part| part.len() > 1 && part.starts_with('/') && !part.contains("__private__")),
    );
    let document = setup.anonymous.get("/openapi.json").await.ok();
    assert_eq!(mounted, BTreeSet::from_iter(document["paths"].as_object().unwrap().keys().map(String::as_str)));
}

fn command<'a>(manifest: &'a Value, name: &str) -> &'a Value {
    manifest["commands"].as_array().unwrap().iter().find(|command| command["name"] == name).unwrap()
}

#[tokio::test]
async fn the_manifest_says_how_to_call_a_command_and_what_it_says_works() {
    let app = App::start().await;
    let manifest = app.owner.connect("write").await.get("actions/list_capabilities").await.ok();
    let delete = command(&manifest, "delete_workspace");
    let facts = [
        "allowed",
        "roles",
        "scopes",
        "risk",
        "auditTarget",
        "transports",
        "rateClass",
        "idempotency",
        "webmcpDisposition",
    ]
    .map(|fact| &delete[fact]);
    assert_eq!(
        json!(facts),
        json!([
            false,
            ["owner"],
            ["workspace:admin"],
            "destructive",
            "workspace",
            ["rest", "mcp"],
            "admin",
            "receipt",
            "remote"
        ])
    );
    assert_eq!(command(&manifest, "change_password")["webmcpDisposition"], "interactive_only");
    for command in manifest["commands"].as_array().unwrap() {
        assert_eq!(command["inputSchema"]["type"], "object", "{}", command["name"]);
    }

    assert!(app.owner.act("list_capabilities", json!({})).await.refused(400, "invalid_request").contains("GET"));
    assert!(app.owner.get("actions/delete_workspace").await.refused(400, "invalid_request").contains("POST"));
    let (_, agent) = app.owner.connect_agent("rex", None).await;
    let (theirs, tools) =
        (agent.tool("list_capabilities", json!({})).await, agent.rpc("tools/list", json!({})).await.ok());
    let mut tools = tools["result"]["tools"].clone();
    let rare = tools.as_array_mut().unwrap().pop().unwrap()["inputSchema"]["properties"]["action"]["enum"].take();
    let offered =
        BTreeSet::from_iter(column(&tools, "name").into_iter().chain(rare.as_array().unwrap().iter().map(text)));
    assert_eq!(
        (&theirs["surface"], BTreeSet::from_iter(column(&theirs["commands"], "name"))),
        (&json!("named_agent"), offered)
    );
    app.owner
        .act("delete_workspace", json!({"confirm": delete["inputSchema"]["properties"]["confirm"]["const"]}))
        .await
        .ok();
}

#[tokio::test]
async fn a_page_of_any_origin_may_send_a_token_but_no_cookies() {
    let app = App::start().await;
    let page = app.anonymous.with_header("origin", "https://elsewhere.test");
    let preflight = page.with_header("access-control-request-method", "PUT").send("OPTIONS", "auth/me", "").await;
    assert!(
        preflight.status == 200
            && preflight.headers["access-control-allow-headers"].to_str().unwrap().contains("authorization")
    );
    for reply in [preflight, page.get("me").await, page.get("nothing").await] {
        assert!(
            reply.headers["access-control-allow-origin"] == "*"
                && !reply.headers.contains_key("access-control-allow-credentials")
        );
    }
}

#[tokio::test]
async fn a_deprecated_operation_announces_it_in_headers_and_in_openapi() {
    let setup = Setup::with(&[]).await;
    let (since, sunset) = ("2027-01-01T00:00:00Z".parse().unwrap(), "2027-07-01T00:00:00Z".parse().unwrap());
    let old = Operation::read("old", "Old.", |_, _: Anyone, _: Nothing| async { Ok(Done {}) })
        .route(Route::workspace(Method::Get, "/old"));
    let old = [Arc::new(old.deprecated(Deprecation { since, sunset, replacement: "new" }))];
    let response =
        http::routes(&setup.server.ctx, &old).oneshot(Request::get("/old").body(Body::empty()).unwrap()).await.unwrap();
    assert_eq!(
        [&response.headers()["deprecation"], &response.headers()["sunset"]],
        ["@1798761600", "Thu, 01 Jul 2027 00:00:00 GMT"]
    );
    assert_eq!(trama_mcp::openapi(&old, "")["paths"]["/old"]["get"]["deprecated"], true);
}

#[tokio::test]
async fn each_link_in_the_served_manual_leads_to_a_page_and_its_heading() {
    let setup = Setup::with(&[]).await;
    let page = async |path: &str| setup.anonymous.get(path).await.ok().as_str().unwrap_or_default().to_owned();
    let links = |html: &str| {
        let all = html.split("<a href=\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned());
        Vec::from_iter(all.filter(|link| !link.starts_with("http")))
    };
    let mut followed = 0;
    for guide in links(&page("/docs").await) {
        for link in links(&page(&guide).await) {
            let (path, heading) = link.split_once('#').map_or((&*link, None), |(path, heading)| (path, Some(heading)));
            let target = page(if path.is_empty() { &guide } else { path }).await;
            assert!(heading.is_none_or(|heading| target.contains(&format!("id=\"{heading}\""))), "{guide}: {link}");
            followed += 1;
        }
    }
    assert!(followed > 50 && page("/docs/webmcp").await.contains("WebMCP"));
}
