//! What comes back from an e-mail: its reader unsubscribing, and SES's reports. Each only ever adds, so a repeated or late
//! one changes nothing.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::Uuid,
    mail::Personal,
    operation::{Anyone, Change, Done, Operation},
    store::{Write, retry},
};

use super::{
    contacts::{self, Block, Contact},
    deliveries::{Delivery, Feedback, Status},
};

pub fn operation() -> Operation {
    Operation::write("unsubscribe", "Stop founders' e-mail to the address that a link was sent to.", unsubscribe)
}

#[derive(Deserialize, JsonSchema)]
struct Link {
    key: Uuid,
}

async fn unsubscribe(ctx: Ctx, _: Anyone, Link { key }: Link) -> Result<Change<Done>> {
    let email = ctx.store.get(Contact::by_opt_out(key)).await?.ok_or_else(|| Error::not_found("Link"))?;
    Ok(Change::done(Commit::of(contacts::block(&ctx.store, &email, Block::OptedOut).await?)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MailEvent {
    event_type: String,
    mail: Sent,
    #[serde(default)]
    bounce: Value,
    #[serde(default)]
    complaint: Value,
}

#[derive(Deserialize)]
struct Sent {
    destination: Vec<String>,
    #[serde(default)]
    tags: HashMap<String, Vec<String>>,
}

impl MailEvent {
    pub async fn record(&self, ctx: &Ctx) -> Result<()> {
        let (feedback, block) = match self.event_type.as_str() {
            "Send" => (None, None),
            "Delivery" => (Some(Feedback::Delivered), None),
            // A full mailbox is no reason to give an address up.
            "Bounce" => (Some(Feedback::Bounced), (self.bounce["bounceType"] == "Permanent").then_some(Block::Bounced)),
            "Complaint" if self.complaint["complaintFeedbackType"] != "not-spam" => {
                (Some(Feedback::Complained), Some(Block::Complained))
            }
            _ => return Ok(()),
        };
        // Each of Trama's e-mails has one recipient.
        if let Some((email, block)) = self.mail.destination.first().zip(block) {
            retry(|| async {
                ctx.store.commit(contacts::block(&ctx.store, &email.to_lowercase(), block).await?).await
            })
            .await?;
        }
        let Some(id) = self.mail.tags.get(Personal::TAG).and_then(|values| values.first()?.parse().ok()) else {
            return Ok(());
        };
        let confirm = || async {
            let found = ctx.store.get(Delivery::key(id)).await?;
            let Some(row) = found.filter(|row| row.status != Status::Accepted || row.feedback < feedback) else {
                return Ok(());
            };
            let confirmed = Delivery {
                status: Status::Accepted,
                error: None,
                feedback: row.feedback.max(feedback),
                ..row.data.clone()
            };
            ctx.store.commit(vec![Write::replace(&row, &confirmed)]).await
        };
        retry(confirm).await
    }
}
