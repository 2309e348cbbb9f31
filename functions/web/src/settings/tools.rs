//! Each tool's policy.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::Result;

use crate::{
    parts::{act, section, select, table, words},
    view::View,
};

pub async fn draw(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Tool {
        id: String,
        description: String,
        side_effect_level: String,
        policy: Value,
    }
    let mut tools: Vec<Tool> = view.read("list_tools", json!({})).await?;
    tools.sort_by(|a, b| a.id.cmp(&b.id));
    let approvals =
        [("default", "Ask if risky"), ("required", "Always ask"), ("none", "Never ask"), ("denied", "Not allowed")];
    let rows = html! { @for Tool { id, description, side_effect_level, policy } in tools { tr id={ "tool-" (id) } {
        @let choice = |name, label: &str, options: &[(&str, &str)]| select(
            name,
            Some(&format!("{label} {id}")),
            policy[name].as_str().unwrap_or_default(),
            options.iter().copied(),
        );
        @let fields = html! {
            (choice("approval", "Approval of", &approvals))
            (choice("approverRole", "Approver of", &[("user", "The asker"), ("admin", "An admin")]))
        };
        td.wide { code { (id) } " " span.tag { (words(&side_effect_level)) } small { (description) } }
        td { (act("set_tool_policy", json!({"toolId": id, "partial": true})).instant(fields)) }
    } } };
    Ok(section(
        "Tool policy",
        "A risky call changes something outside the workspace. A change here ends each “always allow” of that tool.",
        table(&["Tool", "When to ask, and whom"], "", rows),
    ))
}
