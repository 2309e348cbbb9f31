//! Who is in a workspace, and in what role.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::MemberId,
    input::{Nothing, Paging},
    operation::{Change, Done, Operation},
    principal::{Caller, Principal},
    records::{
        MemberView,
        rooms::present,
        workspace::{Member, MemberKind, Role, Workspace},
    },
    store::{More, Row, Write},
};

use super::{OWNERSHIP_PHRASE, dismiss};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_members", "The workspace's people and agents, or for a bound token its room's.", list)
            .action()
            .not_for_guests()
            .mcp_tool_for_agents_too(),
        Operation::write(
            "set_member_role",
            "Change a person's role. Only an owner can make or unmake an owner.",
            set_role,
        )
        .action()
        .for_admins()
        .confirm_when("It makes or unmakes an owner.", OWNERSHIP_PHRASE)
        .audit("member", &["userId", "role"]),
        Operation::write(
            "remove_member",
            "Remove a person. Their tokens, and those that they made for agents, end for good.",
            remove,
        )
        .action()
        .for_admins()
        .confirm_when("The person is an owner.", OWNERSHIP_PHRASE)
        .audit("member", &["userId"]),
        Operation::write("leave_workspace", "Leave the workspace. Its last owner cannot.", leave)
            .action()
            .destructive()
            .confirm_when("The caller is an owner.", OWNERSHIP_PHRASE)
            .audit("member", &[]),
        Operation::write("transfer_ownership", "Make another person an owner, and the caller an admin.", transfer)
            .action()
            .destructive()
            .role(Role::Owner)
            .confirm(OWNERSHIP_PHRASE)
            .audit("member", &["userId"]),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Members {
    members: Vec<MemberView>,
    #[serde(flatten)]
    more: More,
}

async fn list(ctx: Ctx, who: Caller, paging: Paging) -> Result<Members> {
    let (mut members, more) = ctx.store.list(&Member::of(who.workspace.id), paging.range()).await?.split();
    if let Some(room) = who.member.mandate.room {
        let room = who.require_room(&ctx, room).await?;
        members = present(&ctx.store, room.workspace, &room, &members).await?;
    }
    Ok(Members { members: MemberView::sorted(&ctx, who.workspace.id, members).await?, more })
}

async fn person(ctx: &Ctx, who: &Principal, id: MemberId) -> Result<Row<Member>> {
    let found = ctx.store.get(Member::key(who.workspace.id, id)).await?;
    found.filter(|member| member.kind == MemberKind::Person).ok_or_else(|| Error::not_found("Person"))
}

/// The one rule for changes of role. No role means removal.
async fn reassign(ctx: &Ctx, who: &Principal, changes: &[(MemberId, Option<Role>)]) -> Result<Change<Done>> {
    let workspace = who.workspace_row(ctx).await?;
    let (mut owners, mut commit) = (workspace.owners.clone(), Commit::default());
    for &(id, role) in changes {
        let member = person(ctx, who, id).await?;
        owners.retain(|owner| *owner != id);
        owners.extend((role == Some(Role::Owner)).then_some(id));
        match role {
            Some(_) if member.is_archived => {
                return Err(Error::conflict("This person was imported, and has not joined"));
            }
            Some(role) => commit.write(Write::replace(&member, &Member { role, ..member.data.clone() })),
            None => commit.merge(Commit::of(dismiss(workspace.id, &member))),
        }
    }
    if owners.len() != workspace.owners.len() || owners.iter().any(|owner| !workspace.owners.contains(owner)) {
        if who.member.role < Role::Owner {
            return Err(Error::forbidden("Only an owner can make, unmake or remove an owner"));
        }
        if owners.is_empty() {
            return Err(Error::conflict(
                "The last owner cannot leave or step down; transfer ownership, or delete the workspace",
            ));
        }
        who.require_confirmation(OWNERSHIP_PHRASE)?;
    }
    // Written even if it is unchanged, so that changes of role take turns and two admins cannot remove each other.
    commit.write(Write::replace(&workspace, &Workspace { owners, ..workspace.data.clone() }));
    Ok(Change::done(commit))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SetRole {
    user_id: MemberId,
    role: Role,
}

async fn set_role(ctx: Ctx, who: Caller, input: SetRole) -> Result<Change<Done>> {
    reassign(&ctx, &who, &[(input.user_id, Some(input.role))]).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Someone {
    user_id: MemberId,
}

async fn remove(ctx: Ctx, who: Caller, input: Someone) -> Result<Change<Done>> {
    reassign(&ctx, &who, &[(input.user_id, None)]).await
}

async fn leave(ctx: Ctx, who: Caller, _: Nothing) -> Result<Change<Done>> {
    reassign(&ctx, &who, &[(who.member.id, None)]).await
}

async fn transfer(ctx: Ctx, who: Caller, input: Someone) -> Result<Change<Done>> {
    if input.user_id == who.member.id {
        return Err(Error::invalid_field("userId", "must be another person"));
    }
    reassign(&ctx, &who, &[(input.user_id, Some(Role::Owner)), (who.member.id, Some(Role::Admin))]).await
}
