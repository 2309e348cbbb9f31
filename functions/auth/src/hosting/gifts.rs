//! A founder's invitation to some months of a plan. Once it is accepted, its term is among a workspace's funds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Context, Error, Result,
    ids::{DeliveryId, GiftId, MemberId, WorkspaceId},
    records::{budgets::Credits, funds::Plan},
    secrets::Fingerprint,
    store::{Partition, Row, Store, to_json},
    time::Time,
};

use super::deliveries::{Delivery, DeliveryView};

#[derive(Clone, Serialize, Deserialize)]
pub struct Gift {
    pub id: GiftId,
    pub email: String,
    /// The founder's name, when they made it.
    pub giver: String,
    pub plan: Plan,
    pub months: u32,
    pub monthly: Credits,
    pub subject: String,
    pub note: Option<String>,
    pub private_notes: Option<String>,
    pub created_at: Time,
    pub expires_at: Time,
    pub is_revoked: bool,
    /// Whether the address's account has been to its link. Until then it is not shown to them.
    pub is_opened: bool,
    /// The latest.
    pub delivery: Option<DeliveryId>,
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Claim {
    pub account: MemberId,
    pub workspace: WorkspaceId,
    pub at: Time,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GiftStatus {
    Pending,
    Revoked,
    /// It was not accepted in time.
    Expired,
    Active,
    /// Its months are over.
    Ended,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "FounderInvite")]
pub struct GiftView {
    invite_id: GiftId,
    email: String,
    plan: Plan,
    months: u32,
    credits_per_month: Credits,
    subject: String,
    note: Option<String>,
    /// Only founders see these.
    notes: Option<String>,
    status: GiftStatus,
    created_at: Time,
    accept_by: Time,
    accepted_at: Option<Time>,
    gift_ends_at: Option<Time>,
    workspace_id: Option<WorkspaceId>,
    /// Pass it as `deliveryAttemptId` to try the same e-mail again.
    #[serde(rename = "send_attempt_id")]
    send_attempt_id: Option<DeliveryId>,
    delivery: Option<DeliveryView>,
}

impl Gift {
    pub fn all() -> Partition<Gift> {
        Partition::new("gifts".into())
    }

    pub async fn find(store: &Store, id: GiftId) -> Result<Row<Self>> {
        store.get(Self::all().key(id)).await?.ok_or_else(|| Error::not_found("Invitation"))
    }

    pub fn describe(plan: Plan, months: u32) -> String {
        format!(
            "{months} month{} of Trama {}",
            if months == 1 { "" } else { "s" },
            if plan == Plan::Pro { "Pro" } else { "Max" }
        )
    }

    fn ends_at(&self) -> Option<Time> {
        self.claim.map(|claim| claim.at.plus_months(self.months))
    }

    pub fn status(&self, now: Time) -> GiftStatus {
        match self.ends_at() {
            Some(end) if now < end => GiftStatus::Active,
            Some(_) => GiftStatus::Ended,
            None if self.is_revoked => GiftStatus::Revoked,
            None if now < self.expires_at => GiftStatus::Pending,
            None => GiftStatus::Expired,
        }
    }

    pub fn check_is(&self, wanted: GiftStatus, now: Time) -> Result<()> {
        match self.status(now) {
            status if status == wanted => Ok(()),
            status => Err(Error::conflict(format!(
                "The invitation is {}, and this needs it to be {}",
                to_json(&status),
                to_json(&wanted)
            ))),
        }
    }

    pub fn check_pending(&self, now: Time) -> Result<()> {
        self.check_is(GiftStatus::Pending, now)
    }

    /// It is derived, so that it can be shown again and yet is stored nowhere.
    fn token(ctx: &Context, id: GiftId) -> String {
        format!("{id}.{}", ctx.signer.fingerprint(&("gift", id)).as_str())
    }

    pub fn url(&self, ctx: &Context) -> String {
        format!("{}/join#gift={}", ctx.settings.public_url, Self::token(ctx, self.id))
    }

    /// Hashes are compared, so that timing says nothing about the token.
    pub fn named_by(ctx: &Context, token: &str) -> Option<GiftId> {
        let id = token.split_once('.')?.0.parse().ok()?;
        (Fingerprint::of(&token.trim()) == Fingerprint::of(&Self::token(ctx, id))).then_some(id)
    }

    pub fn view(self, delivery: Option<&Delivery>, now: Time) -> GiftView {
        GiftView {
            status: self.status(now),
            gift_ends_at: self.ends_at(),
            invite_id: self.id,
            email: self.email,
            plan: self.plan,
            months: self.months,
            credits_per_month: self.monthly,
            subject: self.subject,
            note: self.note,
            notes: self.private_notes,
            created_at: self.created_at,
            accept_by: self.expires_at,
            accepted_at: self.claim.map(|claim| claim.at),
            workspace_id: self.claim.map(|claim| claim.workspace),
            send_attempt_id: self.delivery,
            delivery: delivery.map(|delivery| delivery.view(now)),
        }
    }

    pub async fn views(ctx: &Context, gifts: Vec<Self>) -> Result<Vec<GiftView>> {
        let sent =
            ctx.store.get_each(gifts.iter().filter_map(|gift| gift.delivery).map(Delivery::key).collect()).await?;
        let view = |gift: Self| {
            let delivery = sent.iter().find(|delivery| Some(delivery.id) == gift.delivery);
            gift.view(delivery, ctx.now())
        };
        Ok(gifts.into_iter().map(view).collect())
    }
}
