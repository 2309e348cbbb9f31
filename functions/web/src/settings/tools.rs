//! The default model, and each tool's policy.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, models::HOW_TO_CONFIGURE};

use crate::{
    markdown,
    parts::{act, badge, section, select, table, words},
    view::View,
};

pub async fn models(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Price {
        model_id: String,
        model_provider: String,
        input_price_per_m: Option<f64>,
        output_price_per_m: Option<f64>,
    }
    let (prices, default): (Vec<Price>, Value) =
        futures::try_join!(view.read("get_pricing", json!({})), view.read("get_default_model", json!({})))?;
    let rows = html! { @for model in &prices { tr {
        td { (model.model_id) small { (model.model_provider) } }
        td { @if let Some((input, output)) = model.input_price_per_m.zip(model.output_price_per_m) { "$" (input) " in, $" (output) " out" } @else { "Unpriced" } }
        td.end {
            @if default["defaultModel"] == model.model_id && default["defaultProvider"] == model.model_provider { (badge("default")) }
            @else { (act("switch_model", json!({"provider": model.model_provider, "model": model.model_id})).button("Make default")) }
        }
    } } };
    let body = if prices.is_empty() {
        markdown::message(HOW_TO_CONFIGURE)
    } else {
        table(&["Model", "For a million tokens", ""], "", rows)
    };
    Ok(section(
        "Models",
        "The operator sets which there are. Agents and chat use the default unless they name another.",
        body,
    ))
}

pub async fn policy(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Tool {
        id: String,
        description: String,
        side_effect_level: String,
        /// The input of `set_tool_policy` that would leave it as it is.
        policy: Value,
    }
    let mut tools: Vec<Tool> = view.read("list_tools", json!({})).await?;
    tools.sort_by(|a, b| a.id.cmp(&b.id));
    let approvals =
        [("default", "Ask if risky"), ("required", "Always ask"), ("none", "Never ask"), ("denied", "Not allowed")];
    let rows = html! { @for Tool { id, description, side_effect_level, policy } in tools { tr id={ "tool-" (id) } {
        @let choice = |name, label: &str, options: &[(&str, &str)]| select(name, Some(&format!("{label} {id}")), policy[name].as_str().unwrap_or_default(), options.iter().copied());
        @let fields = html! { (choice("approval", "Approval of", &approvals)) (choice("approverRole", "Approver of", &[("user", "The asker"), ("admin", "An admin")])) };
        td.wide { code { (id) } " " span.tag { (words(&side_effect_level)) } small { (description) } }
        td { (act("set_tool_policy", json!({"toolId": id, "expiresInSeconds": policy["expiresInSeconds"], "timeoutMs": policy["timeoutMs"], "maxAttempts": policy["maxAttempts"]})).instant(fields)) }
    } } };
    Ok(section(
        "Tool policy",
        "A risky call changes something outside the workspace. A change here ends each “always allow” of that tool.",
        table(&["Tool", "When to ask, and whom"], "", rows),
    ))
}
