//! Stored tokens: personal ones, agents' and API keys. Each is shown once and kept as a fingerprint.

pub mod connections;
mod keys;

use secrecy::{ExposeSecret, SecretString};
use trama_shared::{
    Ctx, Error, Result,
    ids::{CredentialId, WorkspaceId},
    limits::Use,
    operation::Operation,
    principal::Bearer,
    records::{
        credentials::{Credential, Grant},
        workspace::Member,
    },
    secrets::{self, Fingerprint},
    store::{Store, Write},
};

/// Of all kinds together, so that a member's list is one page.
const MAX_PER_MEMBER: usize = 200;

pub fn operations() -> Vec<Operation> {
    [connections::operations(), keys::operations()].into_iter().flatten().collect()
}

pub struct Order<'a> {
    pub workspace: WorkspaceId,
    pub holder: &'a Member,
    pub id: CredentialId,
    pub name: String,
    pub prefix: &'a str,
    pub grant: Grant,
}

impl Order<'_> {
    /// The token, and the write that makes it work.
    pub async fn mint(self, ctx: &Ctx, maker: Option<&Bearer>) -> Result<(SecretString, Write)> {
        let Order { workspace, holder, id, name, prefix, grant } = self;
        let live = held_by(&ctx.store, workspace, holder)
            .await?
            .into_iter()
            .filter(|held| !matches!(held.grant, Grant::ApiKey { is_revoked: true, .. }));
        if live.count() >= MAX_PER_MEMBER {
            return Err(Error::conflict(format!(
                "A member may hold {MAX_PER_MEMBER} tokens and keys; revoke one first"
            ))
            .code("TOO_MANY_KEYS"));
        }
        let mut ids = vec![workspace.0, holder.id.0, id.0];
        if let Grant::Agent { minter, .. } = grant {
            ids.push(minter.0);
        }
        let made_by = maker.filter(|maker| !maker.is_signed_in()).map(|maker| maker.proof.credential);
        let token = secrets::mint(prefix, &ids);
        let credential = Credential {
            id,
            name,
            token: Fingerprint::of(&token.expose_secret()),
            keyring: holder.keyring,
            made_by,
            created_at: ctx.now(),
            grant,
        };
        Ok((token, Write::create(Credential::of(workspace, holder.id).key(id), &credential)))
    }
}

/// Oldest first.
async fn held_by(store: &Store, workspace: WorkspaceId, holder: &Member) -> Result<Vec<Credential>> {
    let mut held = store.all(&Credential::of(workspace, holder.id)).await?;
    held.retain(|credential| credential.keyring == holder.keyring);
    held.sort_by_key(|credential| credential.created_at);
    Ok(held)
}

/// A member's credentials, each with its latest use.
async fn with_use(store: &Store, workspace: WorkspaceId, holder: &Member) -> Result<Vec<(Credential, Option<Use>)>> {
    let (held, key) =
        (held_by(store, workspace, holder).await?, |credential: &Credential| Use::key(workspace.0, credential.id));
    let uses = store.get_all(Vec::from_iter(held.iter().map(|credential| key(credential).address))).await?;
    held.into_iter()
        .map(|credential| uses.get(key(&credential)).map(|used| (credential, used.map(|row| row.data))))
        .collect()
}
