//! A room's environment.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{Result, time::Time};

use super::chosen_room;
use crate::{
    parts::{act, dialog, field, opener, section, select, table, time, words},
    view::View,
};

pub async fn draw(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    struct Entry {
        name: String,
        kind: String,
        fingerprint: String,
        last_used_at: Option<Time>,
    }
    let (room, chooser) = chosen_room(view).await?;
    let entries: Vec<Entry> = view.items("list_channel_env", "env", json!({"channelId": room.id})).await?;
    let is_on = view.who.workspace.features.zero_to_one;
    let can_change = is_on && view.may("set_channel_env");
    let rows = html! { @for entry in &entries { tr {
        td { code { (entry.name) } " " span.tag { (words(&entry.kind)) } } td { code { (entry.fingerprint) } }
        td { @if let Some(at) = entry.last_used_at { (time(at)) } @else { "Never" } }
        td.end {
            @if can_change {
                (act("delete_channel_env", json!({"channelId": room.id, "name": entry.name}))
                    .asking(format!("Remove {}?", entry.name))
                    .danger("Remove"))
            }
        }
    } } };
    let fields = html! {
        (field("Name", html! { input name="name" required placeholder="API_KEY" autocomplete="off"; }))
        (field("Value", html! { textarea name="value" rows="2" required autocomplete="off" spellcheck="false" {} }))
        (field(
            "Kind",
            select(
                "kind",
                None,
                "secret",
                [("secret", "Secret: taken out of all that runs record"), ("plain", "Plain")],
            ),
        ))
    };
    let body = html! {
        .toolbar { (chooser) @if can_change { (opener("set-value", "Set a value")) } }
        @if !is_on {
            p {
                "An admin turns on Zero to one for this, in " a href=(view.url("/settings/workspace")) {
                    "the workspace's settings"
                }
                "."
            }
        }
        (table(&["Name", "Fingerprint", "Last used", ""], "This room has no values.", rows))
        (dialog(
            "set-value",
            "Set a value",
            act("set_channel_env", json!({"channelId": room.id})).form("Save value", fields),
        ))
    };
    Ok(section("Environment", "Values are encrypted, and nobody can read them back.", body))
}
