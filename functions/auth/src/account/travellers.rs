//! The accounts of a workspace that moves from one deployment to another.

use serde::{Deserialize, Serialize};
use trama_shared::{
    Result,
    ids::{MemberId, WorkspaceId},
    records::{
        credentials::Epoch,
        founder::Founder,
        workspace::{Affiliation, Member},
    },
    store::{Store, Write},
    time::Time,
};

use super::{Account, Claimed};

/// A member's account, password hash included.
#[derive(Serialize, Deserialize)]
pub struct Traveller {
    account: Account,
    is_founder: bool,
}

/// What becomes of a traveller at the other end.
pub struct Arrival {
    pub email: String,
    /// Their id in the archive, and that of the account here. They differ if they already had one.
    pub ids: (MemberId, MemberId),
    pub writes: Vec<Write>,
}

impl Traveller {
    pub async fn all(store: &Store, workspace: WorkspaceId) -> Result<Vec<Self>> {
        let founder = store.get(Founder::key()).await?.map(|founder| founder.account);
        let mut members = store.all(&Member::of(workspace)).await?;
        members.retain(|member| !member.is_archived);
        let accounts = store.get_each(members.iter().map(|member| Account::key(member.id)).collect()).await?;
        Ok(accounts.into_iter().map(|account| Self { is_founder: Some(account.id) == founder, account }).collect())
    }

    /// It writes nothing.
    pub async fn arrive(self, store: &Store, workspace: WorkspaceId, trusts_unverified: bool) -> Result<Arrival> {
        let Self { mut account, is_founder } = self;
        let (founder, is_set_up) = (store.get(Founder::key()).await?, account.password_hash.is_some());
        let here = match (store.get(Account::key(account.id)).await?, &founder) {
            (Some(same), _) => Some(same.id),
            // A first owner who never chose an address is the operator.
            (None, Some(founder)) if !is_set_up => Some(founder.account),
            (None, _) => Account::by_email(store, &account.email)
                .await?
                .map(|other| other.vouched(trusts_unverified))
                .transpose()?,
        };
        let id = here.unwrap_or(account.id);
        let affiliation = Affiliation { workspace, since: Time::system() };
        let mut writes = vec![Write::overwrite(Affiliation::of(id).key(workspace), &affiliation)];
        if here.is_none() {
            if is_set_up {
                account.username = free_username(store, &account).await?;
                writes.extend(account.claim_names(store).await?);
            }
            writes
                .extend([Write::create(Account::key(id), &account), Write::overwrite(Epoch::key(id), &account.epoch)]);
            let first_owner = Founder { account: id, workspace, is_set_up };
            writes.extend((is_founder && founder.is_none()).then(|| Write::create(Founder::key(), &first_owner)));
        }
        Ok(Arrival { email: account.email, ids: (account.id, id), writes })
    }
}

/// Their handle in the workspace stays as it is, even where someone here has their username.
async fn free_username(store: &Store, account: &Account) -> Result<String> {
    Ok(match store.get(Claimed::username(&account.username)).await? {
        Some(_) => format!("{:.24}{:.6}", account.username, account.id.to_string()),
        None => account.username.clone(),
    })
}
