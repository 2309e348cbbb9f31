//! Who is calling. Nothing here is cached, so a revocation or a change of role holds on the next call.

use std::sync::Arc;

use crate::{
    Context, Error, Kind, Result,
    ids::{CredentialId, MemberId, RoomId, RunId, WorkspaceId},
    records::{
        credentials::{AccessClaims, Connection, Login, Scope},
        rooms::EnteredRoom,
        workspace::{Member, Workspace},
    },
    secrets::{self, Fingerprint, Rejection},
    store::{Address, Items},
};

/// A claim to be someone, not yet checked against the store.
#[derive(Clone)]
pub struct Proof {
    pub workspace: WorkspaceId,
    pub member: MemberId,
    pub credential: CredentialId,
    basis: Basis,
}

#[derive(Clone)]
enum Basis {
    Login,
    Connection(Fingerprint),
    Run(Scope),
}

fn invalid_token() -> Error {
    Error::new(Kind::Unauthorized, "The token is not valid, or has been revoked").code("AUTH_TOKEN_INVALID")
}

pub fn missing_token() -> Error {
    Error::new(Kind::Unauthorized, "This call needs a bearer token")
}

impl Proof {
    /// A JWT acts in `chosen` if that is given. A personal token has only its own workspace.
    pub fn from_bearer(ctx: &Context, token: &str, chosen: Option<WorkspaceId>) -> Result<Self> {
        if let Some([workspace, member, credential]) = secrets::spelled_ids(Connection::TOKEN_PREFIX, token) {
            let (workspace, basis) = (WorkspaceId(workspace), Basis::Connection(Fingerprint::of(&token)));
            if chosen.is_some_and(|chosen| chosen != workspace) {
                return Err(Error::not_found("Workspace"));
            }
            return Ok(Self { workspace, member: MemberId(member), credential: CredentialId(credential), basis });
        }
        match ctx.signer.verify::<AccessClaims>(token, ctx.now()) {
            Ok((claims, _)) => Ok(Self {
                workspace: chosen.unwrap_or(claims.workspace_id),
                member: claims.user_id,
                credential: claims.login_id,
                basis: Basis::Login,
            }),
            Err(Rejection::Expired) => {
                Err(Error::new(Kind::Unauthorized, "The token has expired").code("AUTH_TOKEN_EXPIRED"))
            }
            Err(Rejection::Invalid) => Err(invalid_token()),
        }
    }

    /// A run that acts for a member, within the scope of the credential that started it.
    pub fn of_run(workspace: WorkspaceId, member: MemberId, run: RunId, scope: Scope) -> Self {
        Self { workspace, member, credential: CredentialId(run.0), basis: Basis::Run(scope) }
    }

    /// Checks the credential and the membership in one read, which also fetches `along`.
    pub async fn verify(self, ctx: &Context, mut along: Vec<Address>) -> Result<Principal> {
        let (workspace, member) = (Workspace::key(self.workspace), Member::key(self.workspace, self.member));
        let login = || Login::key(self.member, self.credential);
        let connection = || Connection::of(self.workspace, self.member).key(self.credential);
        along.extend([workspace.address.clone(), member.address.clone()]);
        along.extend(match self.basis {
            Basis::Login => Some(login().address),
            Basis::Connection(_) => Some(connection().address),
            Basis::Run(_) => None,
        });
        let items = ctx.store.get_all(along).await?;
        let scope = match &self.basis {
            Basis::Login => items.get(login())?.map(|_| Scope::Admin),
            Basis::Connection(token) => items.get(connection())?.filter(|row| row.token == *token).map(|row| row.scope),
            Basis::Run(scope) => Some(*scope),
        };
        let scope = scope.ok_or_else(invalid_token)?;
        let (Some(workspace), Some(member)) = (items.get(workspace)?, items.get(member)?) else {
            return Err(if self.is_login() { Error::not_found("Workspace") } else { invalid_token() });
        };
        let (workspace, member, loaded) = (workspace.data, member.data, Arc::new(items));
        Ok(Principal { workspace, member, scope, proof: self, client: None, retry_key: None, loaded })
    }

    pub fn is_login(&self) -> bool {
        matches!(self.basis, Basis::Login)
    }
}

/// A member whose credential was good a moment ago, with what came with their request.
pub struct Principal {
    pub workspace: Workspace,
    pub member: Member,
    pub scope: Scope,
    pub proof: Proof,
    /// What the caller says that it is.
    pub client: Option<String>,
    pub retry_key: Option<String>,
    loaded: Arc<Items>,
}

pub type Caller = Arc<Principal>;

impl Principal {
    /// Items as they stood during this request: from the credential's own read if that covered them.
    pub async fn read(&self, ctx: &Context, addresses: impl Into<Vec<Address>>) -> Result<Arc<Items>> {
        let addresses = addresses.into();
        if addresses.iter().all(|address| self.loaded.covers(address)) {
            return Ok(self.loaded.clone());
        }
        Ok(Arc::new(ctx.store.get_all(addresses).await?))
    }

    pub async fn enter(&self, ctx: &Context, room: RoomId) -> Result<Option<EnteredRoom>> {
        let items = self.read(ctx, EnteredRoom::evidence(self.workspace.id, self.member.id, room)).await?;
        EnteredRoom::check(&items, self.workspace.id, &self.member, room)
    }

    /// Checks the credential again, for a request that has waited.
    pub async fn again(&self, ctx: &Context, along: Vec<Address>) -> Result<Principal> {
        self.proof.clone().verify(ctx, along).await
    }
}
