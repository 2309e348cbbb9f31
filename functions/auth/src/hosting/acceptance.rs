//! The recipient's side of a gift. Founders can read its link too, so only a verified address accepts it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{GiftId, WorkspaceId},
    operation::{Change, Done, Operation},
    principal::{AccountHolder, Caller},
    records::{
        budgets::Credits,
        funds::{Funds, Plan, Term},
        workspace::{Affiliation, Role},
    },
    store::Write,
    time::Time,
};

use super::{
    contacts,
    gifts::{Claim, Gift},
    invites::AnInvite,
};
use crate::{
    account::{Account, registration},
    workspace,
};

pub fn operations() -> Vec<Operation> {
    let open_it = "Follow a gift's link with an account that exists. One that owns no workspace is given one.";
    vec![
        Operation::write("open_founder_gift", open_it, open_as_caller)
            .action()
            .interactive()
            .preload(Account::OF_CALLER),
        Operation::write(
            "accept_founder_gift",
            "Start a gift to the caller's verified address, in this workspace.",
            accept,
        )
        .action()
        .interactive()
        .for_admins()
        .audit("gift", &["inviteId"])
        .preload(Account::OF_CALLER),
    ]
}

/// The write that notes that this address has been to the link, if the link is good for it.
pub async fn open(ctx: &Ctx, token: &str, email: &str) -> Result<Write> {
    let refuse = |why: &str| Error::forbidden(why).code("REGISTRATION_DISABLED");
    let id = Gift::named_by(ctx, token).ok_or_else(|| refuse("The gift's link is wrong, or not whole"))?;
    let row = Gift::find(&ctx.store, id).await?;
    row.check_pending(ctx.now()).map_err(|_| refuse("The gift has been accepted or withdrawn, or has expired"))?;
    match row.email == email {
        true => Ok(Write::replace(&row, &Gift { is_opened: true, ..row.data.clone() })),
        false => Err(refuse("The gift is for another e-mail address")),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Link {
    token: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Home {
    /// One in which they can accept it.
    workspace_id: WorkspaceId,
}

async fn open_as_caller(ctx: Ctx, who: AccountHolder, input: Link) -> Result<Change<Home>> {
    let account = Account::of(&ctx, &who).await?;
    let mut commit = Commit::of([open(&ctx, &input.token, &account.email).await?]);
    let joined = Affiliation::all(&ctx.store, account.id).await?;
    let workspace_id = match joined.iter().find(|(_, member)| member.role == Role::Owner) {
        Some((workspace, _)) => workspace.id,
        None => {
            workspace::check_room_for_another(&ctx.store, &account.as_member(Role::Owner)).await?;
            let (workspace, founding) = registration::outsiders_workspace(&account, ctx.now());
            commit.write_all(founding);
            workspace
        }
    };
    Ok(Change { output: Home { workspace_id }, commit })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "WaitingGift")]
pub struct Waiting {
    invite_id: GiftId,
    from: String,
    plan: Plan,
    months: u32,
    credits_per_month: Credits,
    accept_by: Time,
}

pub async fn waiting_for(ctx: &Ctx, account: &Account) -> Result<Vec<Waiting>> {
    let ids = contacts::Draft::load(&ctx.store, &account.email).await?.contact.gifts;
    let gifts = ctx.store.get_each(ids.into_iter().map(|id| Gift::all().key(id)).collect()).await?;
    let waiting = |Gift { id, giver, plan, months, monthly, expires_at, .. }| Waiting {
        invite_id: id,
        from: giver,
        plan,
        months,
        credits_per_month: monthly,
        accept_by: expires_at,
    };
    Ok(gifts.into_iter().filter(|gift| gift.is_opened && gift.check_pending(ctx.now()).is_ok()).map(waiting).collect())
}

async fn accept(ctx: Ctx, who: Caller, input: AnInvite) -> Result<Change<Done>> {
    let (account, row) = futures::try_join!(Account::of(&ctx, &who), Gift::find(&ctx.store, input.invite_id))?;
    if row.email != account.email || !row.is_opened {
        return Err(Error::not_found("Invitation"));
    }
    if !account.is_verified {
        return Err(Error::forbidden("Confirm your address first, with the link that was sent to it"));
    }
    let (now, workspace) = (ctx.now(), who.workspace.id);
    row.check_pending(now)?;
    let term =
        Term { id: row.id.0, plan: row.plan, is_gift: true, monthly: row.monthly, since: now, months: row.months };
    let claimed = Gift { claim: Some(Claim { account: account.id, workspace, at: now }), ..row.data.clone() };
    let funded = Funds::change(&ctx.store, workspace, |funds| funds.add(term, now)).await?;
    Ok(Change::done(Commit::of([Write::replace(&row, &claimed), funded])))
}
