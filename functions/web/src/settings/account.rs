//! A person's own account, and the workspace as a whole.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::Result;

use crate::{
    model::Room,
    parts::{act, check, dialog, field, hinted, section},
    view::View,
};

pub async fn profile(view: &View) -> Result<Markup> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Account {
        display_name: String,
        email: String,
        email_verified: bool,
        preferences: Value,
    }
    let (account, me): (Account, Value) =
        futures::try_join!(view.read("get_account", json!({})), view.read("whoami", json!({})))?;
    let sends_mail = view.app.ctx.settings.mail_from.is_some();
    let advice = if sends_mail {
        "After five minutes, if you have not seen it here."
    } else {
        "This deployment sends no e-mail until its operator sets a sender."
    };
    let details = html! {
        (field("Name", html! { input name="displayName" required maxlength="50" value=(account.display_name); }))
        (check("preferences.emailReminders", None, account.preferences["emailReminders"] != false, "E-mail me about waiting approvals and unread mentions", advice))
    };
    let status = html! { .pairs {
        (field("Emoji", html! { input name="emoji" placeholder=":palm_tree:" value=[me["status"]["emoji"].as_str()]; }))
        (field("What you are doing", html! { input name="text" value=[me["status"]["text"].as_str()]; }))
    } };
    let password = html! { .pairs {
        (field("Current password", html! { input name="currentPassword" type="password" required autocomplete="current-password"; }))
        (field("New password", html! { input name="newPassword" type="password" required minlength="8" autocomplete="new-password"; }))
    } };
    Ok(html! {
        (section("Profile", &format!("{} · {}", view.who.member.mention(), account.email), act("update_account", json!({})).form("Save", details)))
        (section("Status", "", act("set_status", json!({})).form("Set status", status)))
        (section("Password", "Changing it signs you out everywhere else.", act("change_password", json!({})).form("Change password", password)))
        .buttons {
            @if sends_mail && !account.email_verified { (act("send_verification", json!({})).button("Send me a link to confirm my address")) }
            (act("logout", json!({})).then("/login".into()).button("Sign out"))
        }
    })
}

pub async fn workspace(view: &View) -> Result<Markup> {
    let (all, mut rooms): (Vec<Value>, Vec<Room>) = futures::try_join!(
        view.items("list_workspaces", "workspaces", json!({})),
        view.items("list_channels", "channels", json!({"includeArchived": true}))
    )?;
    rooms.retain(|room| room.archived);
    let workspace = &view.who.workspace;
    let details = html! {
        (field("Name", html! { input name="name" required value=(workspace.name); }))
        (field("Description", html! { input name="description" data-blank="null" value=[&workspace.description]; }))
        (check("features.zeroToOne", None, workspace.features.zero_to_one, "Zero to one", "Lets admins give rooms an environment."))
    };
    let name = field("Name", html! { input name="name" required; });
    let confirm = hinted(
        "Confirm",
        "Type: delete workspace permanently",
        html! { input name="confirm" required autocomplete="off"; },
    );
    Ok(html! {
        @if view.may("update_workspace") { (section("This workspace", "", act("update_workspace", json!({})).form("Save", details))) }
        (section("Your workspaces", "", html! {
            .rows { @for one in &all { a.row href={ "/w/" (one["workspaceId"].as_str().unwrap_or_default()) } { span.name { (one["name"].as_str().unwrap_or_default()) } span.quiet { (one["role"].as_str().unwrap_or_default()) } } } }
            p.buttons {
                @if view.who.acts_as_admin() { button type="button" data-open="new-workspace" { "New workspace" } }
                @if view.may("delete_workspace") { button.danger type="button" data-open="delete-workspace" { "Delete this workspace" } }
                @else { (act("leave_workspace", json!({})).asking("Leave this workspace? You need an invitation to come back.").then("/".into()).danger("Leave this workspace")) }
            }
        }))
        @if !rooms.is_empty() {
            (section("Archived rooms", "", html! { .rows { @for room in &rooms { a.row href=(view.url(format_args!("/c/{}?panel=about", room.id))) { (room.symbol()) span.name { (room.name) } } } } }))
        }
        (dialog("new-workspace", "New workspace", act("create_workspace", json!({})).then("/w/{workspaceId}".into()).form("Create workspace", name)))
        (dialog("delete-workspace", "Delete everything in this workspace", act("delete_workspace", json!({})).then("/".into()).form("Delete for good", confirm)))
    })
}
