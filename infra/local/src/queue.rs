//! Job messages within the process. It may forget them: the jobs themselves are in the table.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::{sync::mpsc, task::JoinSet};
use trama_shared::{
    Ctx,
    job::{Queue, Ticket, Worker},
};

pub struct LocalQueue(mpsc::UnboundedSender<Ticket>);

impl LocalQueue {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Ticket>) {
        let (sender, tickets) = mpsc::unbounded_channel();
        (Self(sender), tickets)
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn send(&self, ticket: Ticket) -> anyhow::Result<()> {
        self.0.send(ticket).map_err(|_| anyhow::anyhow!("the server is stopping"))
    }
}

/// Does each ticket's job in a task of its own. Dropping this stops them all, as a crash would.
pub async fn work(ctx: &Ctx, worker: Arc<Worker>, mut tickets: mpsc::UnboundedReceiver<Ticket>) {
    let mut tasks = JoinSet::new();
    while let Some(Ticket { message, delay, .. }) = tickets.recv().await {
        while tasks.try_join_next().is_some() {}
        let (ctx, worker) = (ctx.clone(), worker.clone());
        tasks.spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            if let Err(error) = worker.take(&ctx, message, None).await {
                tracing::warn!(job = %message.job, %error, "could not take a job; the sweep will");
            }
        });
    }
}
