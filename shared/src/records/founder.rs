//! Founders: the operators of the deployment, as against the owners of its workspaces.

use serde::{Deserialize, Serialize};

use crate::{
    Context, Result,
    ids::{MemberId, WorkspaceId},
    store::{Address, Items, Key},
};

/// The first owner. `TRAMA_FOUNDERS` names any others.
#[derive(Serialize, Deserialize)]
pub struct Founder {
    pub account: MemberId,
    pub workspace: WorkspaceId,
    /// Until then the account is a stand-in, reachable only by its first personal token.
    pub is_set_up: bool,
}

/// As much of an account as says whose it is.
#[derive(Deserialize)]
struct Holder {
    email: String,
    is_verified: bool,
}

pub fn account_key<T>(id: MemberId) -> Key<T> {
    Key::alone(format!("account#{id}"))
}

impl Founder {
    pub fn key() -> Key<Founder> {
        Key::alone("founder".into())
    }

    /// What must be read with a credential for [`crate::principal::Bearer::is_founder`] to be true.
    pub fn evidence(account: MemberId) -> [Address; 2] {
        [Self::key().address, account_key::<Holder>(account).address]
    }

    pub fn is(ctx: &Context, account: MemberId, items: &Items) -> Result<bool> {
        let Some(first) = items.get(Self::key())? else { return Ok(false) };
        let is_named =
            |holder: &Holder| first.account == account || ctx.settings.hosting.founders.contains(&holder.email);
        Ok(items.get::<Holder>(account_key(account))?.is_some_and(|holder| holder.is_verified && is_named(&holder)))
    }
}
