//! Founding a workspace, and adding members to one.

use trama_shared::{
    Result,
    ids::{self, MemberId, RoomId, WorkspaceId},
    records::{
        rooms::{Room, Visibility},
        workspace::{AgentProfile, BROADCASTS, Handle, Member, MemberKind, Role, Workspace},
    },
    store::{Store, Write},
};

const FIRST_AGENT: &str = "scout";
const FIRST_ROOM: &str = "general";

/// Whether a handle means something else in every workspace.
pub fn is_reserved(handle: &str) -> bool {
    handle == FIRST_AGENT || BROADCASTS.contains(&handle)
}

pub async fn is_free(store: &Store, workspace: WorkspaceId, handle: &str) -> Result<bool> {
    Ok(!is_reserved(handle) && store.get(Handle::key(workspace, handle)).await?.is_none())
}

pub fn claim_handle(workspace: WorkspaceId, member: &Member) -> Write {
    Write::create(Handle::key(workspace, &member.handle), &Handle { member: member.id })
}

pub fn admit(workspace: WorkspaceId, member: &Member) -> [Write; 2] {
    [Write::create(Member::key(workspace, member.id), member), claim_handle(workspace, member)]
}

pub fn add_hosted_agent(
    workspace: WorkspaceId,
    name: String,
    handle: String,
    profile: &AgentProfile,
) -> (MemberId, Vec<Write>) {
    let agent =
        Member { id: MemberId(ids::random()), kind: MemberKind::Agent, name, handle, role: Role::Member, hosted: true };
    let profile = Write::create(AgentProfile::key(workspace, agent.id), profile);
    (agent.id, admit(workspace, &agent).into_iter().chain([profile]).collect())
}

/// A new workspace with its owner, a room and an agent.
pub fn found(workspace: &Workspace, owner: &Member) -> Vec<Write> {
    let profile = AgentProfile { owner: owner.id, instructions: None, model: None };
    let (_, mut writes) = add_hosted_agent(workspace.id, "Scout".into(), FIRST_AGENT.into(), &profile);
    writes.push(Write::create(Workspace::key(workspace.id), workspace));
    writes.extend(admit(workspace.id, owner));
    writes.extend(
        Room { id: RoomId::random(), name: FIRST_ROOM.into(), visibility: Visibility::Public }.create(workspace.id),
    );
    writes
}
