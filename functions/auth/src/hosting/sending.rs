//! The job that hands a delivery to the provider, at most once for each try that a founder asks for.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trama_shared::{
    Ctx, Error, Result,
    ids::DeliveryId,
    input::{self, clip},
    job::{Handler, Job, Lane, Progress},
    mail::{Mail, Mailer, NotSent, Personal},
    store::{Write, retry},
};

use super::{
    contacts::{self, Block},
    deliveries::{Content, Delivery, Status},
    gifts::Gift,
    letter::Letter,
};

const TIME_TO_SEND: Duration = Duration::from_secs(60);
const WAIT_FOR_OUTCOME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Send {
    pub delivery: DeliveryId,
    pub try_number: u32,
}

impl Job for Send {
    const KIND: &'static str = "delivery";
    const LANE: Lane = Lane::Jobs;
}

pub fn handler(mailer: Arc<dyn Mailer>) -> Handler {
    Handler::new(move |ctx, _, job| send(ctx, mailer.clone(), job))
}

async fn send(ctx: Ctx, mailer: Arc<dyn Mailer>, job: Send) -> Result<Progress<Send>> {
    let row = Delivery::find(&ctx.store, job.delivery).await?;
    let outcome = match row.status {
        Status::Queued if row.tries == job.try_number => match compose(&ctx, &row).await {
            Ok(mail) => {
                ctx.store
                    .commit(vec![Write::replace(&row, &Delivery { status: Status::Sending, ..row.data.clone() })])
                    .await?;
                ctx.store.settle().await?;
                let late = |_| Err(anyhow::anyhow!("the provider did not answer in time"));
                tokio::time::timeout(TIME_TO_SEND, mailer.send(mail)).await.unwrap_or_else(late)
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => Err(NotSent { reason: error.message, is_bounce: false }.into()),
        },
        // A worker was stopped, on one side of the provider's answer or the other.
        Status::Sending if row.tries == job.try_number => {
            Err(anyhow::anyhow!("the server was interrupted while it was sending"))
        }
        _ => return Ok(Progress::Done),
    };
    retry(|| record(&ctx, &job, &outcome)).await.map(|()| Progress::Done)
}

/// Blocks and revocations count up to the last moment.
async fn compose(ctx: &Ctx, delivery: &Delivery) -> Result<Mail> {
    let contact = contacts::Draft::load(&ctx.store, &delivery.to).await?.contact;
    contact.check_reachable()?;
    let Letter { from, subject, text, html } = match &delivery.content {
        Content::Note { subject, body } => Letter::of_note(ctx, &contact, subject, body),
        Content::Gift(id) => {
            let gift = Gift::find(&ctx.store, *id).await?;
            gift.check_pending(ctx.now()).map(|()| Letter::of_gift(ctx, &contact, &gift))?
        }
    };
    let personal = Personal {
        id: delivery.id,
        html,
        reply_to: delivery.reply_to.clone(),
        unsubscribe_url: contact.unsubscribe_url(ctx),
    };
    let from = from.ok_or_else(|| Error::conflict("The deployment has no sender"))?;
    Ok(Mail { from, to: delivery.to.clone(), subject, text, personal: Some(personal) })
}

async fn record(ctx: &Ctx, job: &Send, outcome: &anyhow::Result<()>) -> Result<()> {
    let row = Delivery::find(&ctx.store, job.delivery).await?;
    if row.status == Status::Accepted || (outcome.is_err() && row.tries != job.try_number) {
        return Ok(());
    }
    let (error, mut writes) = (outcome.as_ref().err(), Vec::new());
    let status = match error.map(anyhow::Error::downcast_ref) {
        None => Status::Accepted,
        Some(None) => Status::Unconfirmed,
        Some(Some(NotSent { is_bounce, .. })) => {
            if *is_bounce {
                writes = contacts::block(&ctx.store, &row.to, Block::Bounced).await?;
            }
            Status::Failed
        }
    };
    let error = error.map(|error| clip(&error.to_string(), 300));
    writes.push(Write::replace(&row, &Delivery { status, error, updated_at: ctx.now(), ..row.data.clone() }));
    ctx.store.commit(writes).await
}

/// Waits a little for the provider's answer, and puts it in the output's `delivery`.
pub fn outcome(ctx: Ctx, mut output: Value) -> BoxFuture<'static, Result<Value>> {
    let wait = async move {
        let (id, began) = (input::read(&output["delivery"]["deliveryAttemptId"])?, Instant::now());
        loop {
            let view = Delivery::find(&ctx.store, id).await?.view(ctx.now());
            if !matches!(view.status, Status::Queued | Status::Sending) || began.elapsed() > WAIT_FOR_OUTCOME {
                output["delivery"] = json!(view);
                return Ok(output);
            }
            tokio::time::sleep((began.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(250))).await;
        }
    };
    wait.boxed()
}
