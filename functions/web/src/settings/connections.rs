//! Tokens and connectors that act as the person, and the workspace's connection to GitHub.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Result, time::Time};

use crate::{
    parts::{act, check, dialog, field, hinted, opener, section, table, time, words},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    connection_id: String,
    name: String,
    scopes: Vec<String>,
    last_used_at: Option<Time>,
    last_client: Option<String>,
}

/// The person's own, or an agent's.
pub async fn list(view: &View, agent: Option<&str>) -> Result<Markup> {
    let connections: Vec<Connection> = view.items("list_connections", "connections", json!({"agentId": agent})).await?;
    let rows = html! { @for one in &connections { tr {
        td { (one.name) }
        td { (words(one.scopes.last().map_or("", |scope| scope.trim_start_matches("workspace:")))) }
        td {
            @if let Some(at) = one.last_used_at {
                (time(at)) small { (one.last_client.as_deref().unwrap_or_default()) }
            } @else {
                "Never"
            }
        }
        td.end {
            (act("revoke_connection", json!({"connectionId": one.connection_id, "agentId": agent}))
                .asking(format!("Revoke {}?", one.name))
                .danger("Revoke"))
        }
    } } };
    Ok(table(&["Name", "Scope", "Last used", ""], "There are none yet.", rows))
}

pub async fn draw(view: &View) -> Result<Markup> {
    let scope = |name: &str, is_checked, hint| {
        check("scopes", Some(&format!("workspace:{name}")), is_checked, &words(name), hint)
    };
    let fields = html! {
        (field("Name", html! { input name="name" required placeholder="Codex on my laptop"; }))
        fieldset {
            legend { "It may" }
            (scope("read", true, "See all that you can."))
            (scope("write", true, "Post, and change docs and tasks."))
            (scope("admin", false, "Change settings, if you can."))
        }
    };
    let github = hinted(
        "A GitHub token",
        "Only private repositories need one. You get the webhook's address and secret.",
        html! { input name="token" type="password" autocomplete="off"; },
    );
    Ok(html! {
        (section("Coding-agent connections", "A token lets a script or a coding agent act as you.", html! {
            p { (opener("connect", "New connection")) }
            (list(view, None).await?)
            p {
                "MCP clients can also sign in by themselves, at " code { (view.app.ctx.settings.mcp_url()) }
                ". " a href="/docs/mcp" { "How to connect one" }
            }
        }))
        @if view.may("connect_github") {
            (section("GitHub", "Gives links their live state. Connecting again replaces the secrets.", html! { .buttons {
                button type="button" data-open="github" { "Connect GitHub" }
                (act("disconnect_github", json!({}))
                    .asking("Forget GitHub's token and the webhook's secret?")
                    .danger("Disconnect"))
            } }))
            (dialog(
                "github",
                "Connect GitHub",
                act("connect_github", json!({})).revealing("webhookUrl webhookSecret").form("Connect", github),
            ))
        }
        (dialog(
            "connect",
            "New connection",
            act("create_connection", json!({})).revealing("token").form("Create token", fields),
        ))
    })
}
