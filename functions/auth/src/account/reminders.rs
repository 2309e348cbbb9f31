//! The e-mail that says what waits in an inbox. It holds nothing that a user wrote.

use std::sync::Arc;

use trama_shared::{
    Ctx, Result,
    ids::WorkspaceId,
    job::{Attempt, Handler, Progress},
    mail::{Mail, Mailer},
    records::handovers::Reminder,
};

use super::Account;

/// The key of an account's preferences that turns these off, with `false`.
const PREFERENCE: &str = "emailReminders";

pub fn handler(mailer: Arc<dyn Mailer>) -> Handler {
    Handler::new(move |ctx, attempt: Attempt, reminder| send(ctx, mailer.clone(), attempt.workspace, reminder))
}

async fn send(
    ctx: Ctx,
    mailer: Arc<dyn Mailer>,
    workspace: WorkspaceId,
    reminder: Reminder,
) -> Result<Progress<Reminder>> {
    // Where anyone can register, an address that is not confirmed may be someone else's.
    let is_wanted = |account: &Account| {
        account.preferences.get(PREFERENCE).is_none_or(|choice| choice != false)
            && (account.is_verified || !ctx.settings.open_registration)
    };
    let account = ctx.store.get(Account::key(reminder.account)).await?.filter(|account| is_wanted(account));
    let Some((account, from)) = account.zip(ctx.settings.mail_from.clone()) else { return Ok(Progress::Done) };
    let line = |label, count| if count > 0 { format!("{label}: {count}\n") } else { String::new() };
    let home = format!("{}/w/{workspace}", ctx.settings.public_url);
    let text = format!(
        "{}{}\n{home}/inbox\n\nTo turn these e-mails off:\n{home}/settings/profile\n",
        line("Approvals that wait for you", reminder.approvals),
        line("Unread messages for you", reminder.mentions),
    );
    let subject = if reminder.approvals > 0 {
        "An agent is waiting for your approval"
    } else {
        "You have unread messages in Trama"
    };
    ctx.store.settle().await?;
    mailer.send(Mail { from, to: account.data.email, subject: subject.into(), text, personal: None }).await?;
    Ok(Progress::Done)
}
