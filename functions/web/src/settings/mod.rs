//! Settings. Each section is shown to those who may call its operation.

mod account;
pub mod agents;
mod automations;
mod connections;
mod env;
mod members;
mod models;
pub mod plan;
mod records;
mod servers;
mod spending;
mod tools;
mod workspace;

use std::sync::Arc;

use maud::{Markup, html};
use trama_shared::{Error, Result};

use crate::{
    model::Room,
    page::Page,
    parts::{filters, select, tabs},
    view::View,
};

/// Its address, its title and its operation.
const SECTIONS: [[&str; 3]; 14] = [
    ["profile", "Profile", "get_account"],
    ["workspace", "Workspace", "get_workspace"],
    ["members", "Members", "list_members"],
    ["agents", "Agents", "create_agent"],
    ["connections", "Connections", "list_connections"],
    ["models", "Models", "switch_model"],
    ["tools", "Tool policy", "set_tool_policy"],
    ["mcp", "MCP servers", "add_mcp_server"],
    ["automations", "Automations", "list_automations"],
    ["env", "Environment", "list_channel_env"],
    ["budgets", "Budgets", "get_workspace_budget"],
    ["usage", "Usage", "get_workspace_budget"],
    ["record", "Action record", "list_actions"],
    ["jobs", "Parked jobs", "list_parked_jobs"],
];

pub fn known_or_first(name: &str) -> &'static str {
    SECTIONS.iter().find(|[known, ..]| known.eq_ignore_ascii_case(name.trim())).unwrap_or(&SECTIONS[0])[0]
}

pub async fn page(view: Arc<View>) -> Result<Page> {
    let allowed = Vec::from_iter(SECTIONS.iter().filter(|[.., operation]| view.may(operation)));
    let [name, title, _] = allowed
        .iter()
        .find(|[name, ..]| Some(*name) == view.param("section"))
        .ok_or_else(|| Error::not_found("Section"))?;
    let content = match *name {
        "profile" => account::draw(&view).await,
        "workspace" => workspace::draw(&view).await,
        "members" => members::draw(&view).await,
        "agents" => agents::draw(&view).await,
        "connections" => connections::draw(&view).await,
        "models" => models::draw(&view).await,
        "tools" => tools::draw(&view).await,
        "mcp" => servers::draw(&view).await,
        "automations" => automations::draw(&view).await,
        "env" => env::draw(&view).await,
        "budgets" => spending::budgets(&view).await,
        "usage" => spending::usage(&view).await,
        "record" => records::actions(&view).await,
        _ => records::jobs(&view).await,
    }?;
    let sections =
        allowed.iter().map(|[other, title, _]| (title, view.url(format_args!("/settings/{other}")), other == name));
    Ok(Page::wide(
        &format!("Settings · {title}"),
        html! {},
        html! { .settings { (tabs("Settings", sections)) .column { (content) } } },
    ))
}

/// The room that a section is about, and the control that chooses another.
async fn chosen_room(view: &View) -> Result<(Room, Markup)> {
    let mut rooms = view.rooms().await?;
    rooms.retain(|room| !room.id.is_dm());
    let is_chosen = |room: &Room| view.param("room").map_or(room.name == "general", |id| id.parse() == Ok(room.id));
    let at = rooms
        .iter()
        .position(is_chosen)
        .or((view.param("room").is_none() && !rooms.is_empty()).then_some(0))
        .ok_or_else(|| Error::not_found("Room"))?;
    let control = filters(select(
        "room",
        Some("Room"),
        &rooms[at].id.to_string(),
        rooms.iter().map(|room| (room.id, room.title())),
    ));
    Ok((rooms.swap_remove(at), control))
}
