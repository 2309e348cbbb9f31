//! The seven founder commands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DeliveryId, GiftId},
    input::{Choice, Flag, Line, Nothing, Patch, Text, Whole},
    operation::{Change, Operation},
    principal::Caller,
    records::{
        budgets::Credits,
        funds::{Funds, Plan},
    },
    store::{Range, Row, Write},
    time::DAY,
};

use super::{
    MAX_MONTHS, contacts,
    deliveries::{Content, Delivery, Status},
    from_one_to,
    gifts::{Gift, GiftStatus, GiftView},
    letter::Letter,
    sending,
};
use crate::account::{Account, Email};

const LISTED: usize = 200;
const MAX_DAYS: u32 = 90;
const MAX_CREDITS: u32 = 50_000;
pub const MAX_NOTES: usize = 4000;

pub fn operations() -> Vec<Operation> {
    let (create_it, send_it) = (
        "Prepare a gift of a plan for one address. It sends no e-mail.",
        "E-mail an invitation, once. If `delivery.status` is `failed` or `unconfirmed`, retry with `deliveryAttemptId`.",
    );
    let extend_it = "Set the total months of an active gift. This month's credits are not refilled.";
    let all = [
        Operation::read("list_founder_invites", "The latest 200 invitations, and the state of their gifts.", list),
        Operation::write("create_founder_invite", create_it, create).needing_a_request_id().additive(),
        Operation::read("preview_founder_invite", "The exact e-mail of an invitation, and its private link.", preview),
        Operation::write("send_founder_invite", send_it, send).needing_a_request_id().reporting(sending::outcome),
        Operation::write("revoke_founder_invite", "End an invitation that has not been accepted.", revoke),
        Operation::write("extend_founder_gift", extend_it, extend),
        Operation::write(
            "update_founder_invite_notes",
            "Save notes on an invitation that only founders see.",
            annotate,
        ),
    ];
    all.map(|operation| operation.action().mcp_tool().for_founders().trace("founder_invite", &["inviteId", "months"]))
        .into()
}

#[derive(Serialize, JsonSchema)]
struct Invites {
    /// Newest first.
    invites: Vec<GiftView>,
}

async fn list(ctx: Ctx, _: Caller, _: Nothing) -> Result<Invites> {
    let mut gifts = Vec::<Gift>::new();
    loop {
        let range = Range {
            beyond: gifts.last().map(|gift| gift.id.to_string()),
            descending: true,
            limit: LISTED - gifts.len(),
        };
        let (page, more) = ctx.store.query(&Gift::all(), range).await?.split();
        gifts.extend(page);
        if !more.has_more || gifts.len() == LISTED {
            return Ok(Invites { invites: Gift::views(&ctx, gifts).await? });
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    email: Email,
    /// The default is `max`.
    plan: Option<Choice<Plan>>,
    /// From 1, which is the default, to 12.
    months: Option<Whole>,
    #[serde(default)]
    subject: Patch<Line<200>>,
    /// Plain text, with which the e-mail begins.
    #[serde(default)]
    note: Patch<Text<MAX_NOTES>>,
    /// From 1 to 90. The default is 30.
    accept_within_days: Option<Whole>,
    /// From 1 to 50,000. The default is the plan's for one seat.
    credits_per_month: Option<Whole>,
}

async fn create(ctx: Ctx, who: Caller, input: Create) -> Result<Change<GiftView>> {
    let (now, plan) = (ctx.now(), input.plan.map_or(Plan::Max, |plan| plan.0));
    let months = from_one_to(MAX_MONTHS, "months", input.months.unwrap_or(Whole(1)))?;
    let days = from_one_to(MAX_DAYS, "acceptWithinDays", input.accept_within_days.unwrap_or(Whole(30)))?;
    let credits =
        input.credits_per_month.map(|credits| from_one_to(MAX_CREDITS, "creditsPerMonth", credits)).transpose()?;
    let gift = Gift {
        id: GiftId(ids::timed(now)),
        email: input.email.0,
        giver: who.member.name.clone(),
        plan,
        months,
        monthly: credits.map_or(ctx.settings.hosting.credits_of(plan), |credits| Credits(credits.into())),
        subject: input.subject.value().map_or_else(|| format!("A gift: {}", Gift::describe(plan, months)), Into::into),
        note: input.note.value().map(Into::into),
        private_notes: None,
        created_at: now,
        expires_at: now + DAY * days,
        is_revoked: false,
        is_opened: false,
        delivery: None,
        claim: None,
    };
    let mut recipient = contacts::Draft::load(&ctx.store, &gift.email).await?;
    recipient.contact.gifts.push(gift.id);
    let commit = Commit::of(recipient.writes().into_iter().chain([Write::create(Gift::all().key(gift.id), &gift)]));
    Ok(Change { output: gift.view(None, now), commit })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AnInvite {
    pub invite_id: GiftId,
}

#[derive(Serialize, JsonSchema)]
struct Preview {
    to: String,
    #[serde(flatten)]
    letter: Letter,
    /// It works only for the invited address.
    url: String,
}

async fn preview(ctx: Ctx, _: Caller, input: AnInvite) -> Result<Preview> {
    let gift = Gift::find(&ctx.store, input.invite_id).await?;
    let contact = contacts::Draft::load(&ctx.store, &gift.email).await?.contact;
    Ok(Preview { letter: Letter::of_gift(&ctx, &contact, &gift), url: gift.url(&ctx), to: contact.email })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Send {
    invite_id: GiftId,
    /// For a second e-mail, on purpose.
    #[serde(default)]
    resend: Flag,
    /// The invitation's `send_attempt_id`, to try that very e-mail again.
    delivery_attempt_id: Option<DeliveryId>,
}

/// The earlier delivery that this call is about, or none if it asks for a new one.
fn to_repeat(ctx: &Ctx, input: &Send, latest: Option<Row<Delivery>>) -> Result<Option<Row<Delivery>>> {
    let status = latest.as_ref().map(|latest| latest.status_at(ctx.now()));
    match (input.delivery_attempt_id, status, input.resend.0) {
        (Some(id), ..) if latest.as_ref().is_some_and(|latest| latest.id == id) => Ok(latest),
        (Some(_), ..) => Err(Error::invalid_field("deliveryAttemptId", "is not this invitation's `send_attempt_id`")),
        (None, None, _) | (None, Some(Status::Accepted | Status::Failed), true) => Ok(None),
        (None, Some(Status::Accepted | Status::Queued | Status::Sending), false) => Ok(latest),
        _ => {
            let advice = "The last e-mail is not known to have gone. Retry it, with its `send_attempt_id` as `deliveryAttemptId`";
            Err(Error::conflict(advice)
                .details(&serde_json::json!({"send_attempt_id": latest.map(|latest| latest.id)})))
        }
    }
}

async fn send(ctx: Ctx, who: Caller, input: Send) -> Result<Change<GiftView>> {
    let row = Gift::find(&ctx.store, input.invite_id).await?;
    row.check_pending(ctx.now())?;
    let earlier = to_repeat(&ctx, &input, latest_delivery(&ctx, &row).await?)?;
    let (mut recipient, mut writes) = (contacts::Draft::load(&ctx.store, &row.email).await?, Vec::new());
    let mut delivery = match &earlier {
        Some(earlier) => earlier.data.clone(),
        None => Delivery::draft(&ctx, &*Account::of(&ctx, &who).await?, &mut recipient.contact, Content::Gift(row.id)),
    };
    let gift = Gift { delivery: Some(delivery.id), ..row.data.clone() };
    if earlier.is_none() {
        writes = recipient.writes().into_iter().chain([Write::replace(&row, &gift)]).collect();
    }
    let mut commit = delivery.dispatch(&ctx, who.workspace.id, earlier.as_ref(), &recipient.contact)?;
    commit.write_all(writes);
    Ok(Change { output: gift.view(Some(&delivery), ctx.now()), commit })
}

async fn latest_delivery(ctx: &Ctx, gift: &Gift) -> Result<Option<Row<Delivery>>> {
    match gift.delivery {
        Some(id) => ctx.store.get(Delivery::key(id)).await,
        None => Ok(None),
    }
}

async fn revised(ctx: &Ctx, row: &Row<Gift>, gift: Gift) -> Result<Change<GiftView>> {
    let (commit, delivery) = (Commit::of([Write::replace(row, &gift)]), latest_delivery(ctx, &gift).await?);
    Ok(Change { output: gift.view(delivery.as_deref(), ctx.now()), commit })
}

async fn revoke(ctx: Ctx, _: Caller, input: AnInvite) -> Result<Change<GiftView>> {
    let row = Gift::find(&ctx.store, input.invite_id).await?;
    if row.claim.is_some() {
        return Err(Error::conflict("The invitation has been accepted, and so cannot be revoked"));
    }
    revised(&ctx, &row, Gift { is_revoked: true, ..row.data.clone() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Extend {
    invite_id: GiftId,
    /// In all, from the gift's start: no fewer than it has, and at most 12.
    months: Whole,
}

async fn extend(ctx: Ctx, _: Caller, input: Extend) -> Result<Change<GiftView>> {
    let (months, row) =
        (from_one_to(MAX_MONTHS, "months", input.months)?, Gift::find(&ctx.store, input.invite_id).await?);
    row.check_is(GiftStatus::Active, ctx.now())?;
    let Some(claim) = row.claim.filter(|_| months >= row.months) else {
        return Err(Error::invalid_field(
            "months",
            format!("is the total, and must be at least the {} that the gift has", row.months),
        ));
    };
    let lengthen = |funds: &mut Funds| {
        funds.terms.iter_mut().filter(|term| term.id == row.id.0).for_each(|term| term.months = months)
    };
    let mut change = revised(&ctx, &row, Gift { months, ..row.data.clone() }).await?;
    change.commit.write(Funds::change(&ctx.store, claim.workspace, lengthen).await?);
    Ok(change)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Annotate {
    invite_id: GiftId,
    /// Empty clears them.
    #[serde(default)]
    notes: Patch<Text<MAX_NOTES>>,
}

async fn annotate(ctx: Ctx, _: Caller, input: Annotate) -> Result<Change<GiftView>> {
    if matches!(input.notes, Patch::Keep) {
        return Err(Error::invalid_field("notes", "is required"));
    }
    let row = Gift::find(&ctx.store, input.invite_id).await?;
    revised(&ctx, &row, Gift { private_notes: input.notes.value().map(Into::into), ..row.data.clone() }).await
}
