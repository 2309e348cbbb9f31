//! From a token's text to a checked [`Bearer`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Authority, Bearer, Notes};
use crate::{
    Context, Error, Kind, Result,
    ids::{CredentialId, MemberId, RoomId, RunId, Uuid, WorkspaceId},
    records::{
        credentials::{AGENT_PREFIX, AccessClaims, CONNECTOR_PREFIX, Credential, Epoch, Grant, Login, PERSONAL_PREFIX},
        founder::Founder,
        handovers::{Chain, Summons},
        rooms::EnteredRoom,
        workspace::{Mandate, Member, Role, Workspace},
    },
    secrets::{self, Fingerprint, Rejection},
    store::{Address, Items},
    time::Time,
};

/// A claim to be someone, not yet checked against the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proof {
    pub workspace: WorkspaceId,
    pub member: MemberId,
    pub credential: CredentialId,
    basis: Basis,
    is_run: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Basis {
    SignIn,
    Personal(Fingerprint),
    ApiKey(Fingerprint),
    Connector(Fingerprint),
    Agent { token: Fingerprint, minter: MemberId },
    Hosted { room: RoomId, chain: Chain },
}

fn unauthorized(message: &str, code: &'static str) -> Error {
    Error::new(Kind::Unauthorized, message).code(code)
}

fn invalid_token() -> Error {
    unauthorized("The token is not valid, or has been revoked", "AUTH_TOKEN_INVALID")
}

fn invalid_key() -> Error {
    unauthorized("The API key is not valid, or has been revoked", "AUTH_API_KEY_INVALID")
}

pub fn missing_token() -> Error {
    Error::new(Kind::Unauthorized, "This call needs a bearer token")
}

impl Proof {
    /// A JWT acts in `chosen`, or else where it was issued: if it moved on by itself, a repeated delete would too.
    /// Any other token has only its own workspace.
    pub fn from_bearer(ctx: &Context, token: &str, chosen: Option<WorkspaceId>) -> Result<Self> {
        if let Some(ids) = secrets::spelled_ids(PERSONAL_PREFIX, token) {
            return Self::spelled(ids, Basis::Personal(Fingerprint::of(&token)), chosen);
        }
        if let Some(ids) = secrets::spelled_ids(CONNECTOR_PREFIX, token) {
            return Self::spelled(ids, Basis::Connector(Fingerprint::of(&token)), chosen);
        }
        if let Some([workspace, agent, credential, minter]) = secrets::spelled_ids(AGENT_PREFIX, token) {
            let basis = Basis::Agent { token: Fingerprint::of(&token), minter: MemberId(minter) };
            return Self::spelled([workspace, agent, credential], basis, chosen);
        }
        match ctx.signer.verify::<AccessClaims>(token, ctx.now()) {
            Ok((claims, _)) => Ok(Self {
                workspace: chosen.unwrap_or(claims.workspace_id),
                member: claims.user_id,
                credential: claims.login_id,
                basis: Basis::SignIn,
                is_run: false,
            }),
            Err(Rejection::Expired) => Err(unauthorized("The token has expired", "AUTH_TOKEN_EXPIRED")),
            Err(Rejection::Invalid) => Err(invalid_token()),
        }
    }

    /// A key is `oa_`, 16 hex digits, `_` and its secret.
    pub fn from_api_key(key: &str, chosen: Option<WorkspaceId>) -> Result<Self> {
        let ids = key.splitn(3, '_').nth(2).and_then(|secret| secrets::spelled_ids("", secret));
        Self::spelled(ids.ok_or_else(invalid_key)?, Basis::ApiKey(Fingerprint::of(&key)), chosen)
    }

    fn spelled([workspace, member, credential]: [Uuid; 3], basis: Basis, chosen: Option<WorkspaceId>) -> Result<Self> {
        if chosen.is_some_and(|chosen| chosen.0 != workspace) {
            return Err(Error::not_found("Workspace"));
        }
        Ok(Self {
            workspace: WorkspaceId(workspace),
            member: MemberId(member),
            credential: CredentialId(credential),
            basis,
            is_run: false,
        })
    }

    /// For a run to keep, so that it acts with this credential's rights for as long as those last. It holds no
    /// secret: no request can be made of it.
    pub fn for_a_run(&self) -> Self {
        Self { is_run: true, ..self.clone() }
    }

    /// A hosted agent acts as itself, in the room of its summons, for as long as the one who asked is there too.
    pub fn of_hosted_run(workspace: WorkspaceId, run: RunId, summons: &Summons) -> Self {
        let basis = Basis::Hosted { room: summons.message.place().room, chain: summons.chain };
        Self { workspace, member: summons.agent, credential: CredentialId(run.0), basis, is_run: true }
    }

    pub fn is_sign_in(&self) -> bool {
        matches!(self.basis, Basis::SignIn)
    }

    pub fn is_for_mcp_only(&self) -> bool {
        matches!(self.basis, Basis::Agent { .. } | Basis::Connector(_))
    }

    pub fn is_run(&self) -> bool {
        self.is_run
    }

    /// Checks the credential and the membership in one read, which also fetches what is `wanted`.
    pub async fn verify(self, ctx: &Context, mut wanted: Vec<Address>) -> Result<Bearer> {
        let (workspace, member) = (Workspace::key(self.workspace), Member::key(self.workspace, self.member));
        wanted.extend([workspace.address.clone(), member.address.clone()]);
        let token = || Credential::of(self.workspace, self.member).key(self.credential).address;
        match self.basis {
            Basis::SignIn => {
                wanted.extend([Login::key(self.member, self.credential).address, Epoch::key(self.member).address])
            }
            Basis::Personal(_) | Basis::ApiKey(_) | Basis::Connector(_) => wanted.push(token()),
            Basis::Agent { minter, .. } => wanted.extend([token(), Member::key(self.workspace, minter).address]),
            Basis::Hosted { room, chain } => {
                wanted.push(Member::key(self.workspace, chain.person).address);
                wanted.extend(
                    [self.member, chain.person]
                        .into_iter()
                        .flat_map(|one| EnteredRoom::evidence(self.workspace, one, room)),
                );
            }
        }
        let items = ctx.store.get_all(wanted).await?;
        let mut membership = items
            .get(workspace)?
            .zip(items.get(member)?.filter(|member| !member.is_archived))
            .map(|(workspace, member)| (workspace.data, member.data));
        let refusal = if matches!(self.basis, Basis::ApiKey(_)) { invalid_key } else { invalid_token };
        let authority =
            self.authority(&items, membership.as_ref().map(|(_, member)| member), ctx.now())?.ok_or_else(refusal)?;
        if let Some((_, member)) = &mut membership {
            member.mandate = self.mandate(&authority, &items)?;
        }
        let is_founder = !self.is_run && Founder::is(ctx, self.member, &items)?;
        Ok(Bearer { is_founder, proof: self, authority, membership, notes: Notes::default(), loaded: Arc::new(items) })
    }

    fn mandate(&self, authority: &Authority, items: &Items) -> Result<Mandate> {
        Ok(match (authority, &self.basis) {
            (Authority::Token(Grant::Agent { room, .. }), _) => {
                Mandate { room: *room, is_shut_in: room.is_some(), chain: None }
            }
            (_, Basis::Hosted { room, chain }) => {
                let is_for_guest =
                    items.get(Member::key(self.workspace, chain.person))?.is_none_or(|asker| asker.role == Role::Guest);
                Mandate { room: Some(*room), is_shut_in: chain.is_shut_in || is_for_guest, chain: Some(*chain) }
            }
            _ => Mandate::default(),
        })
    }

    fn authority(&self, items: &Items, member: Option<&Member>, now: Time) -> Result<Option<Authority>> {
        let token = match &self.basis {
            Basis::SignIn => {
                return Ok(Login::current(items, self.member, self.credential)?.map(|_| Authority::SignIn));
            }
            Basis::Hosted { room, chain } => {
                let asker = items.get(Member::key(self.workspace, chain.person))?;
                let is_in = |one: Option<&Member>| {
                    one.map_or(Ok(None), |one| EnteredRoom::check(items, self.workspace, one, *room))
                };
                return Ok(is_in(member)?.and(is_in(asker.as_deref())?).map(|_| Authority::Hosted));
            }
            Basis::Personal(token) | Basis::ApiKey(token) | Basis::Connector(token) | Basis::Agent { token, .. } => {
                token
            }
        };
        let found = items.get(Credential::of(self.workspace, self.member).key(self.credential))?;
        let is_theirs = |credential: &Credential| member.is_some_and(|member| member.keyring == credential.keyring);
        let Some(credential) = found.filter(|found| found.token == *token && is_theirs(found)) else { return Ok(None) };
        let is_good = match &credential.grant {
            Grant::Personal { .. } => true,
            Grant::Connector(connector) => now < connector.expires_at,
            Grant::ApiKey { expires_at: Some(expiry), is_revoked: false, .. } if now >= *expiry => {
                return Err(unauthorized("The API key has expired", "AUTH_API_KEY_EXPIRED"));
            }
            Grant::ApiKey { is_revoked, .. } => !is_revoked,
            // Otherwise someone who is removed, or made a guest, would still get in through their agent.
            Grant::Agent { minter, minter_keyring, .. } => items
                .get(Member::key(self.workspace, *minter))?
                .is_some_and(|minter| minter.keyring == *minter_keyring && minter.role > Role::Guest),
        };
        Ok(is_good.then_some(Authority::Token(credential.data.grant)))
    }
}
