//! The list of all accounts, for founders to find people in. Accounts themselves have a partition each.

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::WorkspaceId,
    job::{Handler, Job, Lane, Progress},
    store::{Address, Key, Partition, Write},
    time::Time,
};

use super::Account;

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub email: String,
    pub name: String,
    pub username: String,
    pub since: Time,
}

fn all() -> Partition<Listed> {
    Partition::new("directory".into())
}

/// Says that the accounts from before there was a directory are in it.
fn completion() -> Key<()> {
    Key::alone("directory-complete".into())
}

pub fn entry(account: &Account) -> Write {
    let Account { email, display_name, username, created_at, .. } = account.clone();
    Write::overwrite(
        all().key(&email),
        &Listed { email: email.clone(), name: display_name, username, since: created_at },
    )
}

/// With whether that is all of them. If not, a job in this workspace looks for the others.
pub async fn read(ctx: &Ctx, workspace: WorkspaceId) -> Result<(Vec<Listed>, bool)> {
    let (is_complete, mut commit) = (ctx.store.get(completion()).await?.is_some(), Commit::default());
    if !is_complete {
        commit.nudge::<Complete>(workspace);
    }
    commit.apply(ctx).await?;
    Ok((ctx.store.all(&all()).await?, is_complete))
}

#[derive(Default, Serialize, Deserialize)]
struct Complete {
    reached: Option<Address>,
}

impl Job for Complete {
    const KIND: &'static str = "complete_directory";
    const LANE: Lane = Lane::Jobs;
}

pub fn handler() -> Handler {
    Handler::chore(|ctx: Ctx, _, job: Complete| async move {
        let is_account = |address: &Address| address.partition.starts_with("account#");
        let (found, reached) = ctx.store.scan_page(job.reached.as_ref(), is_account).await?;
        let accounts: Vec<Account> =
            ctx.store.get_each(found.into_iter().map(|address| Key::alone(address.partition)).collect()).await?;
        ctx.store
            .commit_each(accounts.iter().filter(|account| account.password_hash.is_some()).map(entry).collect())
            .await?;
        match reached {
            Some(_) => Ok(Progress::Continue(Complete { reached })),
            None => ctx.store.commit(vec![Write::overwrite(completion(), &())]).await.map(|()| Progress::Done),
        }
    })
}
