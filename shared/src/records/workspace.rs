//! Workspaces and their members, people and agents alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    ids::{MemberId, WorkspaceId},
    settings::ModelName,
    store::{Key, Partition, Store},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub name: String,
}

impl Workspace {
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
    /// Whether Trama itself runs this agent when it is mentioned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosted: bool,
}

impl Member {
    pub fn of(workspace: WorkspaceId) -> Partition<Member> {
        Partition::new(format!("members#{workspace}"))
    }

    pub fn key(workspace: WorkspaceId, id: MemberId) -> Key<Member> {
        Self::of(workspace).key(id)
    }

    pub async fn find(store: &Store, workspace: WorkspaceId, id: MemberId) -> Result<Option<Member>> {
        Ok(store.get(Self::key(workspace, id)).await?.map(|row| row.data))
    }

    pub fn mention(&self) -> String {
        format!("@{}", self.handle)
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

    pub fn key(workspace: WorkspaceId, handle: &str) -> Key<Handle> {
        Partition::new(format!("handles#{workspace}")).key(format_args!("@{handle}"))
    }
}

/// How a hosted agent behaves. It is apart from the member, which every request reads.
#[derive(Serialize, Deserialize)]
pub struct AgentProfile {
    pub owner: MemberId,
    pub instructions: Option<String>,
    pub model: Option<ModelName>,
}

impl AgentProfile {
    pub fn key(workspace: WorkspaceId, agent: MemberId) -> Key<AgentProfile> {
        Partition::new(format!("agents#{workspace}")).key(agent)
    }
}
