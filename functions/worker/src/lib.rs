//! Does the jobs that the queues name, and sweeps for those that they have lost.

mod ses;

use std::{sync::Arc, time::Instant};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use futures::future::join_all;
use serde::Deserialize;
use trama_shared::{
    Ctx, Result,
    job::{self, Message, Worker},
    mail::Mailer,
    records::format,
    search,
};

pub use ses::Ses;

/// A worker for every kind of job.
pub fn worker(mailer: Arc<dyn Mailer>) -> Worker {
    let handlers = [
        &trama_auth::job_handlers(mailer)[..],
        &trama_channels::job_handlers(),
        &trama_tasks::job_handlers(),
        &trama_runtime::job_handlers(),
        &trama_chat::job_handlers(),
        &[search::handler()],
    ];
    Worker::new(handlers.concat())
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Trigger {
    Queue(SqsEvent),
    Schedule { sweep: bool },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Queued {
    Job(Message),
    /// From SES, through EventBridge.
    Mail {
        detail: trama_auth::MailEvent,
    },
}

pub async fn handle(ctx: &Ctx, worker: &Worker, trigger: Trigger, deadline: Instant) -> Result<SqsBatchResponse> {
    let mut response = SqsBatchResponse::default();
    match trigger {
        Trigger::Queue(event) => {
            let outcomes = join_all(event.records.iter().map(|message| take(ctx, worker, message, deadline))).await;
            for (message, outcome) in event.records.into_iter().zip(outcomes) {
                if let Err(error) = outcome {
                    tracing::warn!(%error, "a message goes back to its queue");
                    response.add_failure(message.message_id.unwrap_or_default());
                }
            }
        }
        Trigger::Schedule { .. } => {
            format::ensure(&ctx.store).await?;
            sweep(ctx).await?;
        }
    }
    Ok(response)
}

/// Fails only if the job could not be looked at. A job's own failures are recorded on the job.
async fn take(ctx: &Ctx, worker: &Worker, message: &SqsMessage, deadline: Instant) -> Result<()> {
    match serde_json::from_str(message.body.as_deref().unwrap_or_default()).map_err(anyhow::Error::from)? {
        Queued::Job(job) => worker.take(ctx, job, Some(deadline)).await,
        Queued::Mail { detail } => detail.record(ctx).await,
    }
}

pub async fn sweep(ctx: &Ctx) -> Result<()> {
    let overdue = job::sweep(ctx).await?;
    if overdue > 0 {
        tracing::info!(overdue, "the sweep queued overdue jobs");
    }
    job::note_sweep(ctx).await
}
