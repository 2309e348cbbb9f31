//! A person's own account.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::Result;

use crate::{
    parts::{act, check, field, section},
    view::View,
};

pub async fn draw(view: &View) -> Result<Markup> {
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
        (check(
            "preferences.emailReminders",
            None,
            account.preferences["emailReminders"] != false,
            "E-mail me about waiting approvals and unread mentions",
            advice,
        ))
    };
    let status = html! { .pairs {
        (field("Emoji", html! { input name="emoji" placeholder=":palm_tree:" value=[me["status"]["emoji"].as_str()]; }))
        (field("What you are doing", html! { input name="text" value=[me["status"]["text"].as_str()]; }))
    } };
    let password = html! { .pairs {
        (field("Current password", html! {
            input name="currentPassword" type="password" required autocomplete="current-password";
        }))
        (field("New password", html! {
            input name="newPassword" type="password" required minlength="8" autocomplete="new-password";
        }))
    } };
    Ok(html! {
        (section(
            "Profile",
            &format!("{} · {}", view.who.member.mention(), account.email),
            act("update_account", json!({})).edit_form("Save", details),
        ))
        (section("Status", "", act("set_status", json!({})).form("Set status", status)))
        (section(
            "Password",
            "Changing it signs you out everywhere else.",
            act("change_password", json!({})).form("Change password", password),
        ))
        .buttons {
            @if sends_mail && !account.email_verified {
                (act("send_verification", json!({})).button("Send me a link to confirm my address"))
            }
            (act("logout", json!({})).then("/login".into()).button("Sign out"))
        }
    })
}
