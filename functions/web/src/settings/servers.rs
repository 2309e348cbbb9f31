//! MCP servers, and the approval of what they offer, revision by revision.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::Result;

use crate::{
    parts::{act, badge, code, count, dialog, diff, field, hinted, opener, section, table},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Server {
    server_id: String,
    name: String,
    status: String,
    error: Option<String>,
    tool_count: u64,
    added_by: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capability {
    server_id: String,
    remote_name: String,
    kind: String,
    capability_hash: String,
    drift_state: String,
    quarantine_reason: Option<String>,
    descriptor: Value,
    approved_descriptor: Option<Value>,
}

impl Capability {
    fn draw(&self) -> Markup {
        let Self { server_id, remote_name, capability_hash, .. } = self;
        let revision = json!({"serverId": server_id, "capabilityId": remote_name, "capabilityHash": capability_hash});
        let quarantine = html! {
            input name="reason" required placeholder="Why" aria-label="Why to quarantine it";
            button.danger { "Quarantine" }
        };
        html! {
            // A new revision is another element, which never comes up open under a button that was about to be pressed.
            details.fold id={ "capability-" (self.server_id) (self.capability_hash) } {
                summary {
                    code { (self.server_id) "." (self.remote_name) } span.tag { (self.kind) } (badge(&self.drift_state))
                }
                @if let Some(reason) = &self.quarantine_reason { p.alarm { (reason) } }
                @match self.approved_descriptor.as_ref().filter(|approved| **approved != self.descriptor) {
                    Some(approved) => {
                        h3 { "What has changed since it was approved" }
                        (diff(&format!("{approved:#}"), &format!("{:#}", self.descriptor)))
                    },
                    None => (code(&self.descriptor)),
                }
                .buttons {
                    @if !["approved", "removed"].contains(&self.drift_state.as_str()) {
                        (act("approve_mcp_capability", revision.clone()).primary("Approve this revision"))
                    }
                    @if self.quarantine_reason.is_none() {
                        (act("quarantine_mcp_capability", revision).bare_form("inline", quarantine))
                    }
                }
            }
        }
    }
}

pub async fn draw(view: &View) -> Result<Markup> {
    // In this order, since the first asks the servers again.
    let servers: Vec<Server> = view.read("list_mcp_servers", json!({})).await?;
    let mut capabilities: Vec<Capability> = view.read("list_mcp_capabilities", json!({})).await?;
    capabilities.sort_by_key(|capability| (capability.drift_state != "changed", capability.drift_state == "approved"));
    let rows = html! { @for server in &servers { @let id = json!({"serverId": server.server_id}); tr {
        td { (server.name) small { (count(server.tool_count, "tool", "tools")) } }
        td.wide { (badge(&server.status)) small { (server.error.as_deref().unwrap_or_default()) } }
        td.end {
            @if server.status == "connected" {
                (act("disconnect_mcp_server", id.clone()).button("Disconnect"))
            } @else {
                (act("connect_mcp_server", id.clone()).button("Connect"))
            }
            @if server.added_by.is_some() {
                " " (act("remove_mcp_server", id)
                    .asking(format!("Remove {} and its approvals?", server.name))
                    .danger("Remove"))
            }
        }
    } } };
    let fields = html! {
        (hinted("Id", "Its tools' names begin with this.", html! { input name="serverId" required placeholder="crm"; }))
        (field("Address", html! { input name="endpoint" type="url" required placeholder="https://example.com/mcp"; }))
        (field("Bearer token, if it needs one", html! { input name="token" type="password" autocomplete="off"; }))
    };
    Ok(html! {
        (section("MCP servers", "No agent can use a tool until you approve it, and again whenever it changes.", html! {
            p { (opener("add-server", "Add a server")) }
            (table(&["Server", "Status", ""], "There are no servers yet.", rows))
        }))
        @if !capabilities.is_empty() {
            (section("What they offer", "", html! { @for capability in &capabilities { (capability.draw()) } }))
        }
        (dialog("add-server", "Add an MCP server", act("add_mcp_server", json!({})).form("Add server", fields)))
    })
}
