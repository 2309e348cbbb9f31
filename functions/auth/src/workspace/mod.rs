//! Workspaces, and the writes by which members come and go.

pub mod agents;
mod delegates;
pub mod deletion;
mod equipment;
pub mod imported;
pub mod invitations;
mod members;
mod records;
mod settings;
pub mod templates;

use trama_shared::{
    Error, Result,
    ids::{RoomId, WorkspaceId},
    operation::Operation,
    records::{
        rooms::{Room, Visibility},
        workspace::{Affiliation, AgentProfile, BROADCASTS, Handle, Member, MemberKind, Workspace},
    },
    store::{Row, Store, Write},
    time::Time,
};

const FIRST_AGENT: &str = "scout";
const FIRST_ROOM: &str = "general";
/// The confirmation of any change in who owns a workspace.
const OWNERSHIP_PHRASE: &str = "change workspace ownership";

pub fn operations() -> Vec<Operation> {
    let groups = [
        delegates::operations(),
        deletion::operations(),
        invitations::operations(),
        members::operations(),
        records::operations(),
        settings::operations(),
    ];
    groups.into_iter().flatten().collect()
}

/// Whether a handle means something else in a new workspace, so that no person can have it.
pub fn is_reserved(handle: &str) -> bool {
    handle == FIRST_AGENT || BROADCASTS.contains(&handle)
}

async fn is_free(store: &Store, workspace: WorkspaceId, handle: &str) -> Result<bool> {
    Ok(!BROADCASTS.contains(&handle) && store.get(Handle::key(workspace, handle)).await?.is_none())
}

async fn check_free(store: &Store, workspace: WorkspaceId, handle: &str) -> Result<()> {
    let taken = || {
        let advice = "An agent can be renamed; an imported person joins by an invitation to their e-mail address";
        Error::conflict(format!("The handle @{handle} is already taken in that workspace. {advice}"))
            .code("USER_EXISTS")
    };
    if is_free(store, workspace, handle).await? { Ok(()) } else { Err(taken()) }
}

/// The writes that change a member, and move their handle if that is changed and free.
pub async fn replace(store: &Store, workspace: WorkspaceId, old: &Row<Member>, member: &Member) -> Result<Vec<Write>> {
    let mut writes = vec![Write::replace(old, member)];
    if member.handle != old.handle {
        check_free(store, workspace, &member.handle).await?;
        writes.extend([Write::discard(Handle::key(workspace, &old.handle)), claim_handle(workspace, member)]);
    }
    Ok(writes)
}

fn claim_handle(workspace: WorkspaceId, member: &Member) -> Write {
    Write::create(Handle::key(workspace, &member.handle), &Handle { member: member.id })
}

fn affiliate(workspace: WorkspaceId, person: &Member, now: Time) -> Write {
    Write::overwrite(Affiliation::of(person.id).key(workspace), &Affiliation { workspace, since: now })
}

fn admit_agent(workspace: WorkspaceId, agent: &Member, profile: &AgentProfile) -> Vec<Write> {
    admit(workspace, agent, Some(Write::create(AgentProfile::key(workspace, agent.id), profile)))
}

fn admit(workspace: WorkspaceId, member: &Member, of_its_kind: Option<Write>) -> Vec<Write> {
    let own = [Write::create(Member::key(workspace, member.id), member), claim_handle(workspace, member)];
    own.into_iter().chain(of_its_kind).collect()
}

/// Their tokens and seats stay behind, and are void: a member who returns begins a new tenure.
fn dismiss(workspace: WorkspaceId, member: &Row<Member>) -> [Write; 3] {
    let of_its_kind = match member.kind {
        MemberKind::Person => Write::discard(Affiliation::of(member.id).key(workspace)),
        MemberKind::Agent => Write::discard(AgentProfile::key(workspace, member.id)),
    };
    [Write::delete(member), Write::discard(Handle::key(workspace, &member.handle)), of_its_kind]
}

/// A new workspace with its owner, a room and an agent.
pub fn found(workspace: &Workspace, owner: &Member, now: Time) -> Vec<Write> {
    let scout = Member { hosted: true, ..agents::new_agent("Scout".into(), FIRST_AGENT.into(), owner) };
    let mut writes = Room::new(RoomId::random(), FIRST_ROOM.into(), Visibility::Public).create(workspace.id);
    writes.push(Write::create(Workspace::key(workspace.id), workspace));
    writes.extend(admit(workspace.id, owner, Some(affiliate(workspace.id, owner, now))));
    writes.extend(admit_agent(workspace.id, &scout, &AgentProfile::default()));
    writes
}

/// Refuses an account that is in too many workspaces to join another.
pub async fn check_room_for_another(store: &Store, person: &Member) -> Result<()> {
    match Affiliation::all(store, person.id).await?.len() < Affiliation::MAX {
        true => Ok(()),
        false => Err(Error::conflict(format!("An account can be in {} workspaces at most", Affiliation::MAX))),
    }
}
