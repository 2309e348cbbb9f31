//! Who a credential acts for.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx, Result,
    ids::{MemberId, WorkspaceId},
    input::Nothing,
    operation::{Method, Operation, Route},
    principal::Caller,
    records::{
        credentials::Scope,
        workspace::{MemberKind, Role},
    },
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("whoami", "Who this token acts for, in which workspace, and with what rights.", whoami)
            .route(Route::workspace(Method::Get, "/api/v1/me"))
            .mcp_tool(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Me {
    kind: MemberKind,
    user_id: MemberId,
    name: String,
    mention: String,
    role: Role,
    scopes: Vec<Scope>,
    workspace_id: WorkspaceId,
    workspace: String,
    note: &'static str,
}

async fn whoami(_: Ctx, who: Caller, _: Nothing) -> Result<Me> {
    Ok(Me {
        kind: who.member.kind,
        user_id: who.member.id,
        name: who.member.name.clone(),
        mention: who.member.mention(),
        role: who.member.role,
        scopes: who.scope.included(),
        workspace_id: who.workspace.id,
        workspace: who.workspace.name.clone(),
        note: "Calls with this token are made in this member's name, and reach only what they can.",
    })
}
