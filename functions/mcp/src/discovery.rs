//! Where a newcomer, person or program, finds the API.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use trama_shared::{
    Ctx, Result,
    http::Page,
    input::Nothing,
    operation::{Anyone, Method, Operation, Route},
    settings::MCP_PATH,
};

use crate::catalogue;

const SERVER_CARD: &str = "/api/mcp/server-card";

/// Served under `/docs` by their file names, so that the links between them hold, and without `.md` as HTML.
const GUIDES: [(&str, &str); 23] = [
    ("/docs/configuration.md", include_str!("../../../docs/configuration.md")),
    ("/docs/deploying.md", include_str!("../../../docs/deploying.md")),
    ("/docs/operating.md", include_str!("../../../docs/operating.md")),
    ("/docs/moving.md", include_str!("../../../docs/moving.md")),
    ("/docs/architecture.md", include_str!("../../../docs/architecture.md")),
    ("/docs/data-model.md", include_str!("../../../docs/data-model.md")),
    ("/docs/performance.md", include_str!("../../../docs/performance.md")),
    ("/docs/compatibility.md", include_str!("../../../docs/compatibility.md")),
    ("/docs/sandbox.md", include_str!("../../../docs/sandbox.md")),
    ("/docs/hosting.md", include_str!("../../../docs/hosting.md")),
    ("/docs/models.md", include_str!("../../../docs/models.md")),
    ("/docs/web.md", include_str!("../../../docs/web.md")),
    ("/docs/agents.md", include_str!("../../../docs/agents.md")),
    ("/docs/api.md", include_str!("../../../docs/api.md")),
    ("/docs/authentication.md", include_str!("../../../docs/authentication.md")),
    ("/docs/workspace.md", include_str!("../../../docs/workspace.md")),
    ("/docs/mcp.md", include_str!("../../../docs/mcp.md")),
    ("/docs/connect-your-agent.md", include_str!("../../../docs/connect-your-agent.md")),
    ("/docs/cli.md", include_str!("../../../docs/cli.md")),
    ("/docs/runs.md", include_str!("../../../docs/runs.md")),
    ("/docs/tools.md", include_str!("../../../docs/tools.md")),
    ("/docs/workflows.md", include_str!("../../../docs/workflows.md")),
    ("/docs/chat.md", include_str!("../../../docs/chat.md")),
];

/// The pages that hilos's guide to its API links to, and those that take their place.
const HILOS_GUIDES: [(&str, &str); 2] =
    [("/docs/webmcp", "/docs/web"), ("/docs/share-from-your-terminal", "/docs/mcp")];

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("discover", "Where each way into Trama is.", discover)
            .route(Route::workspace(Method::Get, "/api")),
        Operation::read("list_routes", "Every route, with a line about it.", |_, _: Anyone, _: Nothing| async {
            Ok(route_index())
        })
        .route(Route::runtime(Method::Get, "/docs/json"))
        .route(Route::runtime(Method::Get, "/api/v1/docs/json")),
    ]
}

pub fn own_pages(url: &str) -> Vec<Page> {
    let (url, card) = (url.to_owned(), server_card(url));
    let openapi = Page::new("/openapi.json", "application/json", "The OpenAPI document.", move || {
        crate::openapi(catalogue(), &url).to_string()
    });
    let mut pages = vec![
        openapi.also_at("/api/v1/openapi.json"),
        openapi.also_at("/api/v1/docs/openapi.json"),
        openapi.also_at("/docs/openapi.json"),
        openapi,
        card.also_at("/.well-known/mcp/server-card.json"),
        card,
        Page::new("/docs", "text/html", "An index of the guides and the routes.", render_docs),
    ];
    pages.extend(GUIDES.map(|(path, text)| Page::new(path, "text/markdown", "A page of the manual.", || text.into())));
    pages.extend(GUIDES.map(|(path, text)| {
        Page::new(path.trim_end_matches(".md"), "text/html", "A page of the manual.", || as_html(text))
    }));
    let at = |path| pages.iter().find(|page| page.path == path);
    let aliases = HILOS_GUIDES.map(|(theirs, ours)| at(ours).map(|page| page.also_at(theirs)));
    pages.extend(aliases.into_iter().flatten());
    pages
}

fn server_card(url: &str) -> Page {
    let url = url.to_owned();
    Page::new(SERVER_CARD, "application/json", "The MCP server card.", move || {
        let versions = rmcp::model::ProtocolVersion::KNOWN_VERSIONS;
        json!({
            "name": "trama/workspace",
            "title": "Trama",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A team's rooms, docs and tasks, shared by people and agents.",
            "websiteUrl": format!("{url}/docs/mcp"),
            "remotes": [{"type": "streamable-http", "url": format!("{url}{MCP_PATH}"), "supportedProtocolVersions": versions}],
        })
        .to_string()
    })
}

pub fn all_pages(url: &str) -> Vec<Page> {
    own_pages(url).into_iter().chain(trama_auth::pages(url)).collect()
}

#[derive(Serialize, JsonSchema)]
struct Discovery {
    name: &'static str,
    version: &'static str,
    rest: String,
    openapi: String,
    mcp: String,
    #[serde(rename = "mcpServerCard")]
    server_card: String,
    /// What a token may call, and how.
    capabilities: String,
    docs: String,
    authentication: String,
}

async fn discover(ctx: Ctx, _: Anyone, _: Nothing) -> Result<Discovery> {
    let at = |path| format!("{}{path}", ctx.settings.public_url);
    Ok(Discovery {
        name: "Trama",
        version: env!("CARGO_PKG_VERSION"),
        rest: at("/api/v1"),
        openapi: at("/api/v1/openapi.json"),
        mcp: at(MCP_PATH),
        server_card: at(SERVER_CARD),
        capabilities: at("/api/v1/actions/list_capabilities"),
        docs: at("/docs"),
        authentication: at("/docs/authentication.md"),
    })
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    method: String,
    path: String,
    description: &'static str,
    /// Whether it needs a credential.
    auth: bool,
}

fn route_index() -> Vec<Listed> {
    let mut index = Vec::new();
    for operation in catalogue() {
        let (description, auth) = (operation.description, !operation.is_public());
        index.extend(operation.all_routes().map(|route| Listed {
            method: route.method.name().to_uppercase(),
            path: route.path,
            description,
            auth,
        }));
    }
    index.sort_by(|a, b| a.path.cmp(&b.path));
    index
}

fn render_docs() -> String {
    let link = |(path, text): (&str, &str)| {
        format!(
            "- [{}]({})\n",
            text.lines().next().unwrap_or_default().trim_start_matches("# "),
            path.trim_end_matches(".md")
        )
    };
    let row = |route: Listed| format!("| `{} {}` | {} |\n", route.method, route.path, route.description);
    let (guides, routes) = (GUIDES.map(link).concat(), String::from_iter(route_index().into_iter().map(row)));
    as_html(&format!("# Trama\n\n{guides}\n## Routes\n\n| Route | Does |\n|---|---|\n{routes}"))
}

/// All of its text is Trama's own.
fn as_html(markdown: &str) -> String {
    let relink = |text: String, (path, _): &(&str, &str)| {
        text.replace(&path.replace("/docs/", "("), &format!("({}", path.trim_end_matches(".md")))
    };
    let (markdown, mut page) = (GUIDES.iter().fold(markdown.into(), relink), include_str!("docs.html").to_owned());
    let mut events = Vec::from_iter(Parser::new_ext(&markdown, Options::ENABLE_TABLES));
    for at in 0..events.len() {
        if let [Event::Start(Tag::Heading { id, .. }), rest @ ..] = &mut events[at..] {
            *id = Some(anchor(rest).into());
        }
    }
    pulldown_cmark::html::push_html(&mut page, events.into_iter());
    page
}

/// Of the heading that these events are the inside of, as GitHub makes it, so that one link serves in both places.
fn anchor(events: &[Event]) -> String {
    let heading = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let words = heading.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.to_lowercase()),
        _ => None,
    });
    String::from_iter(words).replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}
