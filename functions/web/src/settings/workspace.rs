//! The workspace as a whole, and the way to the person's others.

use maud::{Markup, html};
use serde_json::{Value, json};
use trama_shared::Result;

use crate::{
    model::Room,
    parts::{act, check, dialog, field, hinted, section},
    view::View,
};

pub async fn draw(view: &View) -> Result<Markup> {
    let (all, mut rooms): (Vec<Value>, Vec<Room>) = futures::try_join!(
        view.items("list_workspaces", "workspaces", json!({})),
        view.items("list_channels", "channels", json!({"includeArchived": true}))
    )?;
    rooms.retain(|room| room.archived);
    let workspace = &view.who.workspace;
    let details = html! {
        (field("Name", html! { input name="name" required value=(workspace.name); }))
        (field("Description", html! { input name="description" data-blank="null" value=[&workspace.description]; }))
        (check(
            "features.zeroToOne",
            None,
            workspace.features.zero_to_one,
            "Zero to one",
            &match trama_runtime::sandbox::driver(&view.app.ctx) {
                Ok(_) => "Hosted agents can run commands and build apps in a sandbox, with each room's environment.".into(),
                Err(reason) => format!("Rooms can have an environment, but agents have no sandbox. {reason}."),
            },
        ))
        (check(
            "features.warmWorkspaces",
            None,
            workspace.features.warm_workspaces,
            "Warm workspaces",
            "A room's files and installed dependencies stay from one run to the next.",
        ))
    };
    let name = field("Name", html! { input name="name" required; });
    let confirm = hinted(
        "Confirm",
        &format!("Type: {}", crate::parts::phrase("delete_workspace").unwrap_or_default()),
        html! { input name="confirm" required autocomplete="off"; },
    );
    Ok(html! {
        @if view.may("update_workspace") {
            (section("This workspace", "", act("update_workspace", json!({})).edit_form("Save", details)))
        }
        (section("Your workspaces", "", html! {
            .rows {
                @for one in &all {
                    a.row href={ "/w/" (one["workspaceId"].as_str().unwrap_or_default()) } {
                        span.name { (one["name"].as_str().unwrap_or_default()) }
                        span.quiet { (one["role"].as_str().unwrap_or_default()) }
                    }
                }
            }
            p.buttons {
                @if view.who.acts_as_admin() || view.app.ctx.settings.open_registration {
                    button type="button" data-open="new-workspace" { "New workspace" }
                }
                @if view.may("delete_workspace") {
                    button.danger type="button" data-open="delete-workspace" { "Delete this workspace" }
                }
                @else {
                    (act("leave_workspace", json!({}))
                        .asking("Leave this workspace? You need an invitation to come back.")
                        .then("/".into())
                        .danger("Leave this workspace"))
                }
            }
        }))
        @if view.who.is_founder {
            (section("Admin", "For the founders of this deployment.", html! { .buttons {
                a.button href="/admin/invitations" { "Invitations" }
                a.button href="/admin/outreach" { "Outreach" }
            } }))
        }
        @if !rooms.is_empty() {
            (section("Archived rooms", "", html! {
                .rows {
                    @for room in &rooms {
                        a.row href=(view.url(format_args!("/c/{}?panel=about", room.id))) {
                            (room.symbol()) span.name { (room.name) }
                        }
                    }
                }
            }))
        }
        (dialog(
            "new-workspace",
            "New workspace",
            act("create_workspace", json!({})).then("/w/{workspaceId}".into()).form("Create workspace", name),
        ))
        (dialog(
            "delete-workspace",
            "Delete everything in this workspace",
            act("delete_workspace", json!({})).then("/".into()).form("Delete for good", confirm),
        ))
    })
}
