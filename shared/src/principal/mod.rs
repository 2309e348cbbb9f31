//! Who is calling. Nothing here is cached, so a revocation or a change of role holds on the next call.

mod names;
mod proof;

use std::{
    collections::{BTreeSet, HashMap},
    ops::Deref,
    sync::Arc,
};

pub use proof::{Proof, missing_token};

use serde::de::DeserializeOwned;

use crate::{
    Context, Error, Result,
    http::Deltas,
    ids::RoomId,
    records::{
        credentials::{Grant, Permission, Scope},
        rooms::EnteredRoom,
        workspace::{Member, Role, Workspace},
    },
    store::{Address, Items, Key, Row, to_json},
};

/// What a checked credential is.
pub enum Authority {
    SignIn,
    Token(Grant),
    /// A hosted agent's run.
    Hosted,
}

/// What came with a request beside its input.
#[derive(Clone, Default)]
pub struct Notes {
    /// What the caller says that it is.
    pub client: Option<String>,
    pub retry_key: Option<String>,
    pub confirmation: Option<String>,
    /// Where the caller is reading the answer as it is made.
    pub deltas: Option<Deltas>,
}

/// The holder of a credential that was good a moment ago.
pub struct Bearer {
    pub proof: Proof,
    pub authority: Authority,
    /// Only a sign-in can be without one: an account outlives its workspaces.
    pub membership: Option<(Workspace, Member)>,
    pub notes: Notes,
    /// It is false unless the founder's evidence was read with the credential.
    pub is_founder: bool,
    loaded: Arc<Items>,
}

/// The caller of an operation on an account, which needs no workspace.
pub type AccountHolder = Arc<Bearer>;

impl Bearer {
    pub fn scope(&self) -> Scope {
        match &self.authority {
            Authority::SignIn => Scope::Admin,
            Authority::Hosted => Scope::Write,
            Authority::Token(grant) => grant.scope(),
        }
    }

    /// Whether this is a person themselves, and no token or run of theirs.
    pub fn is_signed_in(&self) -> bool {
        matches!(self.authority, Authority::SignIn) && !self.proof.is_run()
    }

    pub fn is_agent(&self) -> bool {
        matches!(self.authority, Authority::Token(Grant::Agent { .. }) | Authority::Hosted)
    }

    pub fn is_shut_in(&self) -> bool {
        self.membership.as_ref().is_some_and(|(_, member)| member.mandate.is_shut_in)
    }

    pub fn is_api_key(&self) -> bool {
        matches!(self.authority, Authority::Token(Grant::ApiKey { .. }))
    }

    /// Whether this is an agent's token that its owner, who is still an admin, minted with the admin scope.
    pub fn is_vouched_for_by_an_admin(&self) -> Result<bool> {
        let (Authority::Token(Grant::Agent { minter, is_minted_with_admin_scope: true, .. }), Some((workspace, agent))) =
            (&self.authority, &self.membership)
        else {
            return Ok(false);
        };
        let minter = self.loaded.get(Member::key(workspace.id, *minter))?;
        Ok(minter.is_some_and(|minter| agent.is_owned_by(&minter) && minter.role >= Role::Admin))
    }

    /// Credentials other than API keys have no such permissions, and pass.
    pub fn check_key_permits(&self, needed: Permission) -> Result<()> {
        match &self.authority {
            Authority::Token(Grant::ApiKey { permissions, .. }) if !permissions.contains(&needed) => {
                Err(Error::forbidden(format!("This needs a key with the permission {}", to_json(&needed))))
            }
            _ => Ok(()),
        }
    }

    pub fn require_membership(&self) -> Result<&(Workspace, Member)> {
        self.membership.as_ref().ok_or_else(|| Error::not_found("Workspace"))
    }

    pub fn require_confirmation(&self, phrase: &str) -> Result<()> {
        match self.notes.confirmation.as_deref() == Some(phrase) {
            true => Ok(()),
            false => Err(Error::invalid_field("confirm", format!("must be exactly \"{phrase}\""))),
        }
    }

    /// Items as they stood during this request: from the credential's own read if that covered them.
    pub async fn read(&self, ctx: &Context, addresses: impl Into<Vec<Address>>) -> Result<Arc<Items>> {
        let addresses = addresses.into();
        if addresses.iter().all(|address| self.loaded.covers(address)) {
            return Ok(self.loaded.clone());
        }
        Ok(Arc::new(ctx.store.get_all(addresses).await?))
    }

    /// The same, for one item.
    pub async fn get<T: DeserializeOwned>(&self, ctx: &Context, key: Key<T>) -> Result<Option<Row<T>>> {
        self.read(ctx, [key.address.clone()]).await?.get(key)
    }
}

/// A bearer who is a member of the workspace that the request acts in.
pub struct Principal {
    pub workspace: Workspace,
    pub member: Member,
    bearer: Arc<Bearer>,
}

pub type Caller = Arc<Principal>;

impl Deref for Principal {
    type Target = Bearer;

    fn deref(&self) -> &Bearer {
        &self.bearer
    }
}

impl Principal {
    pub fn new(bearer: Arc<Bearer>) -> Result<Self> {
        let (workspace, member) = bearer.require_membership()?.clone();
        Ok(Self { workspace, member, bearer })
    }

    /// Administration needs both the role and the scope.
    pub fn acts_as_admin(&self) -> bool {
        self.member.role >= Role::Admin && self.scope() == Scope::Admin
    }

    /// `whom` names those who may without being admins.
    pub fn require_admin_unless(&self, is_allowed: bool, whom: &str) -> Result<()> {
        match is_allowed || self.acts_as_admin() {
            true => Ok(()),
            false => {
                Err(Error::forbidden(format!("This needs {whom}, or an admin with the scope \"workspace:admin\"")))
            }
        }
    }

    /// The workspace as it was when the caller's role was checked, so that a write to it fails if either has changed.
    pub async fn workspace_row(&self, ctx: &Context) -> Result<Row<Workspace>> {
        self.get(ctx, Workspace::key(self.workspace.id)).await?.ok_or_else(|| Error::not_found("Workspace"))
    }

    /// For what belongs to the whole workspace.
    pub fn check_not_shut_in(&self) -> Result<()> {
        match self.member.mandate.is_shut_in {
            true => Err(Error::forbidden("This token is bound to one room, and this reaches beyond it")),
            false => Ok(()),
        }
    }

    pub async fn enter(&self, ctx: &Context, room: RoomId) -> Result<Option<EnteredRoom>> {
        let items = self.read(ctx, EnteredRoom::evidence(self.workspace.id, self.member.id, room)).await?;
        EnteredRoom::check(&items, self.workspace.id, &self.member, room)
    }

    pub async fn require_room(&self, ctx: &Context, room: RoomId) -> Result<EnteredRoom> {
        self.enter(ctx, room).await?.ok_or_else(|| Error::not_found("Channel"))
    }

    /// Those of `rooms` that the caller is in, from one read.
    pub async fn enter_each(&self, ctx: &Context, rooms: BTreeSet<RoomId>) -> Result<HashMap<RoomId, EnteredRoom>> {
        let workspace = self.workspace.id;
        let evidence = rooms.iter().flat_map(|room| EnteredRoom::evidence(workspace, self.member.id, *room));
        let items = self.read(ctx, Vec::from_iter(evidence)).await?;
        let entered =
            rooms.into_iter().filter_map(|room| EnteredRoom::check(&items, workspace, &self.member, room).transpose());
        entered.map(|room| room.map(|room| (room.id, room))).collect()
    }

    /// Checks the credential and the membership again, for a request that has waited.
    pub async fn again(&self, ctx: &Context, along: Vec<Address>) -> Result<Principal> {
        Self::new(self.proof.clone().verify(ctx, along).await?.into())
    }
}
