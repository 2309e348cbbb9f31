//! Who a credential acts for.

use schemars::JsonSchema;
use serde::Serialize;
use trama_shared::{
    Ctx, Result,
    ids::{MemberId, RoomId, WorkspaceId},
    input::Nothing,
    operation::{Method, Operation, Route},
    principal::Caller,
    records::{
        credentials::Scope,
        workspace::{MemberKind, Role, Status},
    },
};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("whoami", "Who this token acts for, in which workspace, and with what rights.", whoami)
            .route(Route::workspace(Method::Get, "/api/v1/me"))
            .mcp_tool_for_agents_too(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Me {
    kind: MemberKind,
    /// For an agent, this is its `agentId`.
    user_id: MemberId,
    #[serde(flatten)]
    agent: Option<Agent>,
    name: String,
    mention: String,
    status: Option<Status>,
    role: Role,
    scopes: Vec<Scope>,
    workspace_id: WorkspaceId,
    workspace: String,
    note: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Agent {
    agent_id: MemberId,
    agent_name: String,
    owner_id: Option<MemberId>,
    /// The room that this token is bound to.
    channel_id: Option<RoomId>,
}

async fn whoami(ctx: Ctx, who: Caller, _: Nothing) -> Result<Me> {
    let agent = || Agent {
        agent_id: who.member.id,
        agent_name: who.member.name.clone(),
        owner_id: who.member.owner_id(),
        channel_id: who.member.mandate.room,
    };
    Ok(Me {
        kind: who.member.kind,
        user_id: who.member.id,
        agent: who.is_agent().then(agent),
        name: who.member.name.clone(),
        mention: who.member.mention(),
        status: who.member.current_status(ctx.now()),
        role: who.member.role,
        scopes: who.scope().included(),
        workspace_id: who.workspace.id,
        workspace: who.workspace.name.clone(),
        note: "Calls with this token are made in this member's name, and reach only what they can.",
    })
}
