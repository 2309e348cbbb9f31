//! The e-mails that prove an address: one to verify it, and one to reset a password.
//!
//! A letter's link is signed as it is sent, so no job or item ever holds one.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::MemberId,
    job::{Handler, Job, Lane, Progress},
    mail::{Mail, Mailer},
    records::credentials::Epoch,
    secrets::Claims,
    store::Row,
    throttle::Throttle,
};

use super::{Account, founder};

const PER_ADDRESS: Throttle = Throttle { what: "e-mails to this address", limit: 5, window: Duration::from_secs(3600) };

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Verify,
    Reset,
}

#[derive(Serialize, Deserialize)]
struct Letter {
    purpose: Purpose,
    /// It may be nobody's. Only the job finds out, so a request takes as long either way.
    to: String,
}

impl Job for Letter {
    const KIND: &'static str = "letter";
    const LANE: Lane = Lane::Jobs;
}

#[derive(Serialize, Deserialize)]
struct Link {
    purpose: Purpose,
    account: MemberId,
    /// A new password raises the epoch, so a reset link works once.
    epoch: Epoch,
}

impl Claims for Link {
    const PURPOSE: &'static str = "letter";
}

/// Adds a letter to `commit`, if this deployment sends e-mail.
pub async fn add(ctx: &Ctx, commit: &mut Commit, purpose: Purpose, to: &str) -> Result<()> {
    // In the operator's own workspace, where a letter that cannot be sent is parked for them to see.
    if ctx.settings.mail_from.is_some()
        && let Some(workspace) = founder::workspace(&ctx.store).await?
    {
        commit.queue(ctx, workspace, &Letter { purpose, to: to.into() });
    }
    Ok(())
}

/// The commit for a letter that someone has asked for.
pub async fn request(ctx: &Ctx, purpose: Purpose, to: &str) -> Result<Commit> {
    if ctx.settings.mail_from.is_none() {
        return Err(Error::conflict("This deployment sends no e-mail until its operator sets a sender")
            .code("MAIL_NOT_CONFIGURED"));
    }
    PER_ADDRESS.count(ctx, to).await?;
    let mut commit = Commit::default();
    add(ctx, &mut commit, purpose, to).await?;
    Ok(commit)
}

/// The account that a letter's token was sent to.
pub async fn open(ctx: &Ctx, purpose: Purpose, token: &str) -> Result<Row<Account>> {
    let refuse = || Error::invalid("The link is wrong, used or expired; ask for a new one").code("INVALID_TOKEN");
    let (link, _) = ctx.signer.verify::<Link>(token.trim(), ctx.now()).map_err(|_| refuse())?;
    let account = ctx.store.get(Account::key(link.account)).await?;
    account
        .filter(|account| link.purpose == purpose && (purpose == Purpose::Verify || link.epoch == account.epoch))
        .ok_or_else(refuse)
}

pub fn handler(mailer: Arc<dyn Mailer>) -> Handler {
    Handler::new(move |ctx, _, letter| send(ctx, mailer.clone(), letter))
}

async fn send(ctx: Ctx, mailer: Arc<dyn Mailer>, Letter { purpose, to }: Letter) -> Result<Progress<Letter>> {
    let (Some(account), Some(from)) = (Account::by_email(&ctx.store, &to).await?, ctx.settings.mail_from.clone())
    else {
        return Ok(Progress::Done);
    };
    // They hold nothing that a user wrote, so nobody can use them to send words of their own.
    let (subject, request, fragment, hours) = match purpose {
        Purpose::Verify => ("Confirm your address for Trama", "To confirm that this address is yours", "verify", 72),
        Purpose::Reset => ("Reset your Trama password", "To choose a new password", "reset", 1),
    };
    let link = Link { purpose, account: account.id, epoch: account.epoch };
    let token = ctx.signer.sign(&link, ctx.now() + Duration::from_secs(hours * 3600))?;
    let text = format!(
        "{request}, open this link within {hours} h:\n\n{}/join#{fragment}={token}\n\nIf you did not ask for this, you can ignore it.\n",
        ctx.settings.public_url
    );
    ctx.store.settle().await?;
    mailer.send(Mail { from, to, subject: subject.into(), text, personal: None }).await?;
    Ok(Progress::Done)
}
