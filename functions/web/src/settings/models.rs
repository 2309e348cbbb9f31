//! The models, and which is the default.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{Result, models::HOW_TO_CONFIGURE};

use crate::{
    markdown,
    parts::{act, badge, section, table},
    view::View,
};

pub async fn draw(view: &View) -> Result<Markup> {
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
        td {
            @if let Some((input, output)) = model.input_price_per_m.zip(model.output_price_per_m) {
                "$" (input) " in, $" (output) " out"
            } @else {
                "Unpriced"
            }
        }
        td.end {
            @if default["defaultModel"] == model.model_id && default["defaultProvider"] == model.model_provider {
                (badge("default"))
            }
            @else {
                (act("switch_model", json!({"provider": model.model_provider, "model": model.model_id}))
                    .button("Make default"))
            }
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
