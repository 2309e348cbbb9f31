//! A member in the API.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::workspace::{Member, MemberKind, Role, Status};
use crate::{
    Context, Result,
    ids::{MemberId, WorkspaceId},
};

/// A member as others see them.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Member")]
pub struct MemberView {
    id: MemberId,
    name: String,
    kind: MemberKind,
    role: Role,
    /// What to write to notify them.
    mention: String,
    avatar: Option<String>,
    status: Option<Status>,
    /// An archived agent, or an imported person who has not joined.
    archived: bool,
    #[serde(flatten)]
    agent: Option<AgentFacts>,
}

#[derive(Serialize, JsonSchema)]
struct AgentFacts {
    hosted: bool,
    /// Each summons is sent to its URL.
    remote: bool,
    owner_id: Option<MemberId>,
    /// A hosted agent always is. An external one is for three minutes after each call.
    online: bool,
}

const ONLINE_FOR: Duration = Duration::from_secs(180);

impl MemberView {
    pub async fn sorted(ctx: &Context, workspace: WorkspaceId, mut members: Vec<Member>) -> Result<Vec<Self>> {
        members.sort_by(|a, b| a.handle.cmp(&b.handle));
        let external = members.iter().filter(|member| member.kind == MemberKind::Agent && !member.hosted);
        let keys = Vec::from_iter(external.map(|agent| Member::last_seen(workspace, agent.id).address));
        let (sightings, now) = (ctx.store.get_all(keys).await?, ctx.now());
        let view = |member: Member| {
            let is_about =
                sightings.get(Member::last_seen(workspace, member.id))?.is_some_and(|seen| now < *seen + ONLINE_FOR);
            let (hosted, online) = (member.hosted, !member.is_archived && (member.hosted || is_about));
            Ok(Self {
                mention: member.mention(),
                status: member.current_status(now),
                archived: member.is_archived,
                agent: (member.kind == MemberKind::Agent).then_some(AgentFacts {
                    hosted,
                    remote: member.is_remote,
                    owner_id: member.owner_id(),
                    online,
                }),
                id: member.id,
                name: member.name,
                kind: member.kind,
                role: member.role,
                avatar: member.avatar,
            })
        };
        members.into_iter().map(view).collect()
    }
}
