//! What a bearer token is checked against.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{CredentialId, MemberId, Uuid, WorkspaceId},
    secrets::{Claims, Fingerprint},
    store::{Key, Partition},
    time::Time,
};

/// What a credential allows. Each scope includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    #[serde(rename = "workspace:read")]
    Read,
    #[serde(rename = "workspace:write")]
    Write,
    #[serde(rename = "workspace:admin")]
    Admin,
}

impl Scope {
    pub fn included(self) -> Vec<Scope> {
        [Scope::Read, Scope::Write, Scope::Admin].into_iter().filter(|scope| *scope <= self).collect()
    }
}

/// A personal token. Revoking it deletes this record.
#[derive(Serialize, Deserialize)]
pub struct Connection {
    pub id: CredentialId,
    pub name: String,
    pub scope: Scope,
    pub token: Fingerprint,
    pub created_at: Time,
}

impl Connection {
    pub const TOKEN_PREFIX: &str = "hpt_";

    pub fn of(workspace: WorkspaceId, member: MemberId) -> Partition<Connection> {
        Partition::new(format!("connections#{workspace}#{member}"))
    }
}

/// One sign-in. Its JWTs work for as long as this record exists.
#[derive(Serialize, Deserialize)]
pub struct Login {
    /// The one refresh token that may be used next.
    pub refresh: Uuid,
}

impl Login {
    pub fn key(account: MemberId, id: CredentialId) -> Key<Login> {
        Partition::new(format!("logins#{account}")).key(id)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessClaims {
    pub user_id: MemberId,
    /// For clients to show, like `is_admin`. Rights are always read from the store.
    pub email: String,
    pub is_admin: bool,
    pub login_id: CredentialId,
    pub workspace_id: WorkspaceId,
}

impl Claims for AccessClaims {
    const PURPOSE: &'static str = "access";
}
