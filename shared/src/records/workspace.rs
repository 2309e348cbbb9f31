//! Workspaces and their members, people and agents alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    ids::{self, Byline, Keyring, MemberId, RoomId, Tenure, Uuid, WorkspaceId},
    models::ModelName,
    records::handovers::Chain,
    secrets::Sealed,
    store::{Key, Partition, Store},
    time::Time,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub name: String,
    pub description: Option<String>,
    pub features: Features,
    /// Listed here too, so that two owners cannot both leave, each seeing the other still there.
    pub owners: Vec<MemberId>,
    /// An admin's choice among the operator's models.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_model: Option<ModelName>,
}

/// What an admin can switch on. All are off at first.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Features {
    pub zero_to_one: bool,
    pub warm_workspaces: bool,
}

impl Features {
    pub fn check_zero_to_one(self) -> Result<()> {
        let advice = "This needs Zero to one, which `update_workspace` switches on with `features.zeroToOne`";
        if self.zero_to_one { Ok(()) } else { Err(Error::forbidden(advice)) }
    }
}

impl Workspace {
    pub fn new(name: String, owner: MemberId) -> Self {
        Self {
            id: WorkspaceId(ids::random()),
            name,
            description: None,
            features: Features::default(),
            owners: vec![owner],
            default_model: None,
        }
    }

    pub fn key(id: WorkspaceId) -> Key<Workspace> {
        Key::alone(format!("workspace#{id}"))
    }
}

/// In rising order of what a role may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Guest,
    Member,
    Admin,
    Owner,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemberKind {
    Person,
    Agent,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub id: MemberId,
    pub kind: MemberKind,
    pub name: String,
    /// What follows the `@`, in lower case.
    pub handle: String,
    pub role: Role,
    pub tenure: Tenure,
    pub keyring: Keyring,
    /// Whether Trama itself runs this agent when it is mentioned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosted: bool,
    /// An archived agent, or an imported person who has not joined, is in no room, and their tokens are refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_archived: bool,
    /// The person who answers for this agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub avatar: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The id that they first had here, if moving the workspace has changed it. The search index still has that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<MemberId>,
    /// Whether Trama calls this agent's URL when it is mentioned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_remote: bool,
    #[serde(skip)]
    pub mandate: Mandate,
}

/// How the credential of this request narrows what an agent may reach. It is no part of the stored member.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mandate {
    /// No other room is open to it.
    pub room: Option<RoomId>,
    /// Nor is what belongs to the whole workspace, such as its docs.
    pub is_shut_in: bool,
    /// For a hosted agent's run, what led to it.
    pub chain: Option<Chain>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MemberStatus")]
pub struct Status {
    /// A glyph, or the `:name:` of one of the workspace's own.
    pub emoji: Option<String>,
    pub text: Option<String>,
    pub expires_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub id: MemberId,
    /// Someone who is removed and returns does not get their agents, and those agents' rooms, back.
    tenure: Tenure,
}

impl Member {
    pub fn as_owner(&self) -> Owner {
        Owner { id: self.id, tenure: self.tenure }
    }

    pub fn is_owned_by(&self, person: &Member) -> bool {
        self.owner == Some(person.as_owner())
    }

    /// Whether a mention starts a run, where another member's goes to their inbox.
    pub fn is_summoned(&self) -> bool {
        self.hosted || self.is_remote
    }

    /// The author of what Trama itself says, and of what an automation does. It is no member.
    pub fn impersonal(id: Uuid, name: &str) -> Self {
        Self::new(MemberId(id), MemberKind::Agent, name.into(), String::new(), Role::Member)
    }

    pub fn owner_id(&self) -> Option<MemberId> {
        self.owner.map(|owner| owner.id)
    }

    pub fn new(id: MemberId, kind: MemberKind, name: String, handle: String, role: Role) -> Self {
        let (tenure, keyring) = (Tenure(ids::random()), Keyring(ids::random()));
        Self {
            id,
            kind,
            name,
            handle,
            role,
            tenure,
            keyring,
            hosted: false,
            is_archived: false,
            owner: None,
            avatar: None,
            status: None,
            first_id: None,
            is_remote: false,
            mandate: Mandate::default(),
        }
    }

    /// Everyone with an admin's rights or more.
    pub async fn admins(store: &Store, workspace: WorkspaceId) -> Result<Vec<Member>> {
        let members = store.all(&Self::of(workspace)).await?;
        Ok(members.into_iter().filter(|member| member.role >= Role::Admin).collect())
    }

    pub fn of(workspace: WorkspaceId) -> Partition<Member> {
        Partition::new(format!("members#{workspace}"))
    }

    pub fn key(workspace: WorkspaceId, id: MemberId) -> Key<Member> {
        Self::of(workspace).key(id)
    }

    /// When an external agent last made a call, to the minute.
    pub fn last_seen(workspace: WorkspaceId, id: MemberId) -> Key<Time> {
        Key::alone(format!("use#{workspace}#{id}"))
    }

    pub async fn find(store: &Store, workspace: WorkspaceId, id: MemberId) -> Result<Option<Member>> {
        Ok(store.get(Self::key(workspace, id)).await?.map(|row| row.data))
    }

    pub fn byline(&self) -> Byline {
        Byline(self.first_id.unwrap_or(self.id).0)
    }

    /// Also for someone who has left.
    pub async fn byline_of(store: &Store, workspace: WorkspaceId, id: MemberId) -> Result<Byline> {
        Ok(Self::find(store, workspace, id).await?.map_or(Byline(id.0), |member| member.byline()))
    }

    pub fn current_status(&self, now: Time) -> Option<Status> {
        self.status.clone().filter(|status| status.expires_at.is_none_or(|expiry| now < expiry))
    }

    pub fn mention(&self) -> String {
        format!("@{}", self.handle)
    }
}

/// Leads from an account to a workspace that it has joined.
#[derive(Serialize, Deserialize)]
pub struct Affiliation {
    pub workspace: WorkspaceId,
    pub since: Time,
}

impl Affiliation {
    /// Few enough that a change of name reaches them all in one transaction.
    pub const MAX: usize = 50;

    pub fn of(account: MemberId) -> Partition<Affiliation> {
        Partition::new(format!("affiliations#{account}"))
    }

    /// The workspaces that the account is in now, with its place in each, first joined first.
    pub async fn all(store: &Store, account: MemberId) -> Result<Vec<(Workspace, Member)>> {
        let mut joined = store.all(&Self::of(account)).await?;
        joined.sort_by_key(|affiliation| affiliation.since);
        let keys = |affiliation: &Affiliation| {
            (Workspace::key(affiliation.workspace), Member::key(affiliation.workspace, account))
        };
        let addresses: Vec<_> =
            joined.iter().map(keys).flat_map(|(workspace, member)| [workspace.address, member.address]).collect();
        let items = store.get_all(addresses).await?;
        let load = |(workspace, member)| {
            Ok(items.get(workspace)?.zip(items.get(member)?).map(|(workspace, member)| (workspace.data, member.data)))
        };
        joined.iter().map(keys).map(load).filter_map(Result::transpose).collect()
    }
}

/// Mentions that address a whole room. Nobody may take one as a handle.
pub const BROADCASTS: [&str; 3] = ["channel", "here", "everyone"];

/// Makes a handle unique in its workspace, and leads from it to the member.
#[derive(Serialize, Deserialize)]
pub struct Handle {
    pub member: MemberId,
}

impl Handle {
    pub const MAX_LENGTH: usize = 50;

    /// Letters and digits of scripts that put spaces between words. In the others, such as Chinese, a
    /// mention touches the words around it, so their letters must end a handle.
    pub fn is_letter(c: char) -> bool {
        c.is_alphanumeric() && matches!(c, ..'\u{0e00}' | '\u{1e00}'..'\u{2000}')
    }

    /// In lower case, letter for letter: `İ` would otherwise become `i` and a mark that is no letter.
    pub fn fold(name: &str) -> String {
        name.chars().filter_map(|c| c.to_lowercase().next()).collect()
    }

    pub fn key(workspace: WorkspaceId, handle: &str) -> Key<Handle> {
        Partition::new(format!("handles#{workspace}")).key(format_args!("@{handle}"))
    }
}

/// How a hosted or a remote agent behaves. It is apart from the member, which every request reads.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AgentProfile {
    pub instructions: Option<String>,
    pub model: Option<ModelName>,
    /// With none, it has the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// With none, Trama's own loop leads its runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness: Option<Harness>,
    /// A remote agent's URL, and the secret that signs what is sent there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<(Sealed, Sealed)>,
}

/// A coding agent that the operator has installed in the sandbox.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Harness {
    Claude,
    Codex,
}

impl AgentProfile {
    pub fn key(workspace: WorkspaceId, agent: MemberId) -> Key<AgentProfile> {
        Partition::new(format!("agents#{workspace}")).key(agent)
    }
}
