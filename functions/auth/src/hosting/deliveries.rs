//! One e-mail from a founder. It is a record of its own, apart from any request, so that trying again is the same e-mail.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{self, DeliveryId, GiftId, WorkspaceId},
    store::{Key, Row, Store, Write},
    time::Time,
};

use super::{contacts::Contact, sending::Send};
use crate::account::Account;

/// A job that has not ended by then has been parked, or lost with its workspace.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(15 * 60);
const NO_DEDUPLICATION: &str =
    "Neither SES nor SMTP recognises a repeat, so if the earlier try arrived, a retry arrives too.";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// It is written out as it is sent, so that no item holds its link.
    Gift(GiftId),
    Note {
        subject: String,
        body: String,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DeliveryStatus")]
pub enum Status {
    Draft,
    Queued,
    /// It is being handed to the provider.
    Sending,
    /// The provider has taken it, which is not to say that it has arrived or been read.
    Accepted,
    /// It may or may not have gone.
    Unconfirmed,
    /// It has not gone.
    Failed,
}

/// In rising order of weight, so that the order in which SES tells of them makes no difference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Feedback {
    Delivered,
    Bounced,
    Complained,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    pub id: DeliveryId,
    pub to: String,
    pub reply_to: String,
    pub content: Content,
    pub status: Status,
    pub tries: u32,
    /// Whether any try has been unconfirmed. A later one that fails does not settle that.
    pub may_have_gone: bool,
    pub error: Option<String>,
    pub feedback: Option<Feedback>,
    pub updated_at: Time,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Delivery")]
pub struct DeliveryView {
    delivery_attempt_id: DeliveryId,
    pub status: Status,
    tries: u32,
    error: Option<String>,
    /// What SES has reported since.
    feedback: Option<Feedback>,
    /// Whether the provider would drop a retry of an e-mail that it has already taken. None does.
    provider_deduplicates: bool,
    /// What to know before retrying.
    warning: Option<&'static str>,
    updated_at: Time,
}

impl Delivery {
    pub fn key(id: DeliveryId) -> Key<Delivery> {
        Key::alone(format!("delivery#-#{id}"))
    }

    pub async fn find(store: &Store, id: DeliveryId) -> Result<Row<Self>> {
        store.get(Self::key(id)).await?.ok_or_else(|| Error::not_found("Delivery"))
    }

    /// It is entered in the contact's history.
    pub fn draft(ctx: &Ctx, author: &Account, contact: &mut Contact, content: Content) -> Self {
        let (id, reply_to) =
            (DeliveryId(ids::random()), ctx.settings.hosting.outreach_reply_to.as_ref().unwrap_or(&author.email));
        contact.deliveries.push(id);
        Self {
            id,
            to: contact.email.clone(),
            reply_to: reply_to.clone(),
            content,
            status: Status::Draft,
            tries: 0,
            may_have_gone: false,
            error: None,
            feedback: None,
            updated_at: ctx.now(),
        }
    }

    pub fn status_at(&self, now: Time) -> Status {
        match self.status {
            Status::Queued | Status::Sending if now < self.updated_at + GIVEN_UP_AFTER => self.status,
            Status::Sending => Status::Unconfirmed,
            Status::Queued | Status::Failed if self.may_have_gone => Status::Unconfirmed,
            Status::Queued => Status::Failed,
            status => status,
        }
    }

    /// The commit for one more try, which is empty if it has gone or is on its way.
    pub fn dispatch(
        &mut self,
        ctx: &Ctx,
        workspace: WorkspaceId,
        found: Option<&Row<Self>>,
        contact: &Contact,
    ) -> Result<Commit> {
        let status = self.status_at(ctx.now());
        if matches!(status, Status::Queued | Status::Sending | Status::Accepted) {
            return Ok(Commit::default());
        }
        contact.check_reachable()?;
        if ctx.settings.mail_from.is_none() {
            return Err(Error::conflict("This deployment sends no e-mail until its operator sets a sender"));
        }
        (self.status, self.tries, self.may_have_gone) = (Status::Queued, self.tries + 1, status == Status::Unconfirmed);
        (self.error, self.updated_at) = (None, ctx.now());
        let mut commit = Commit::of([Write::save(Self::key(self.id), found, self)]);
        commit.queue(ctx, workspace, &Send { delivery: self.id, try_number: self.tries });
        Ok(commit)
    }

    pub fn view(&self, now: Time) -> DeliveryView {
        let status = self.status_at(now);
        DeliveryView {
            delivery_attempt_id: self.id,
            status,
            tries: self.tries,
            error: self.error.clone(),
            feedback: self.feedback,
            provider_deduplicates: false,
            warning: (self.may_have_gone || status == Status::Unconfirmed).then_some(NO_DEDUPLICATION),
            updated_at: self.updated_at,
        }
    }
}
