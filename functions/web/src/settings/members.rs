//! People, their roles, and invitations.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use trama_shared::{
    Result,
    records::workspace::{MemberKind, Role},
    time::Time,
};

use crate::{
    parts::{act, avatar, dialog, field, hinted, opener, section, select, table, time, words},
    view::View,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invitation {
    invitation_id: String,
    email: Option<String>,
    role: String,
    expires_at: Time,
}

pub async fn draw(view: &View) -> Result<Markup> {
    let (is_admin, is_owner) = (view.may("create_invitation"), view.who.member.role == Role::Owner);
    let invited = async {
        if is_admin {
            view.items::<Invitation>("list_invitations", "invitations", json!({})).await
        } else {
            Ok(Vec::new())
        }
    };
    let (members, invitations) = futures::try_join!(view.members(), invited)?;
    let roles = |count| ["guest", "member", "admin", "owner"].into_iter().take(count).map(|role| (role, words(role)));
    let people = html! { @for member in members.iter().filter(|member| member.kind == MemberKind::Person) {
        @let who = json!({"userId": member.id, "confirm": crate::parts::phrase("transfer_ownership")});
        @let can_change = is_admin && member.id != view.me() && (is_owner || member.role != "owner");
        tr id={ "member-" (member.id) } {
            td {
                .person { (avatar(member.id, &member.name, false)) span { (member.name) small { (member.mention) } } }
            }
            td { @if can_change {
                (act("set_member_role", who.clone()).asking(format!("Change the role of {}?", member.name))
                    .instant(
                        select(
                            "role",
                            Some(&format!("Role of {}", member.name)),
                            &member.role,
                            roles(3 + usize::from(is_owner)),
                        )
                    ))
            } @else { (words(&member.role)) } }
            td.end {
                @if can_change {
                    (act("remove_member", who)
                        .asking(format!("Remove {} from the workspace?", member.name))
                        .danger("Remove"))
                }
            }
        }
    } };
    let pending = html! { @for invitation in &invitations { tr {
        td { (invitation.email.as_deref().unwrap_or("Anyone with the link")) }
        td { (words(&invitation.role)) }
        td { (time(invitation.expires_at)) }
        td.end { (act("revoke_invitation", json!({"invitationId": invitation.invitation_id})).danger("Revoke")) }
    } } };
    let invite = html! {
        (hinted("E-mail address", "With one, only that address can use the link. You send the link yourself.", html! {
            input name="email" type="email";
        }))
        (field("Role", select("role", None, "member", roles(3))))
    };
    Ok(html! {
        (section("Members", "A guest sees only the rooms that they are added to.", html! {
            @if is_admin { p { (opener("invite", "Invite someone")) } } (table(&["Person", "Role", ""], "", people))
        }))
        @if is_admin {
            (section("Invitations", "", table(&["For", "Role", "Expires", ""], "No invitation is open.", pending)))
            (dialog(
                "invite",
                "Invite someone",
                act("create_invitation", json!({})).revealing("url").form("Make the link", invite),
            ))
        }
    })
}
