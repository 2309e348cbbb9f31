//! Writes that stand or fall together, with the jobs and pings that follow from them.

use std::time::Duration;

use futures::future::join_all;

use crate::{
    Ctx, Result,
    doorbell::Topic,
    ids::WorkspaceId,
    job::{self, Claim, Handler, Job, Ticket},
    store::Write,
    time::Time,
};

#[derive(Default)]
#[must_use = "nothing is written until the commit is applied"]
pub struct Commit {
    writes: Vec<Write>,
    queued: Vec<Ticket>,
    inline: Vec<(Claim, Handler)>,
    pings: Vec<Topic>,
}

impl Commit {
    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), ..Self::default() }
    }

    pub fn write(&mut self, write: Write) {
        self.writes.push(write);
    }

    pub fn write_all(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.writes.extend(writes);
    }

    /// Adds a job for a worker.
    pub fn queue<J: Job>(&mut self, ctx: &Ctx, workspace: WorkspaceId, job: &J) {
        self.queue_after(ctx, workspace, job, Duration::ZERO);
    }

    /// The same, but no worker is told of it before `delay`, so that whoever waits for it can take it first.
    pub fn queue_after<J: Job>(&mut self, ctx: &Ctx, workspace: WorkspaceId, job: &J, delay: Duration) {
        let (write, ticket) = job::queued(ctx, workspace, job, delay);
        self.writes.push(write);
        self.send(ticket);
    }

    /// Adds a job for the first sweep after `time`.
    pub fn queue_at<J: Job>(&mut self, workspace: WorkspaceId, job: &J, time: Time) {
        self.writes.push(job::timer(workspace, job, time));
    }

    /// Asks for a chore: see [`Handler::chore`].
    pub fn nudge<J: Job>(&mut self, workspace: WorkspaceId) {
        self.send(job::nudge::<J>(workspace));
    }

    pub(crate) fn send(&mut self, ticket: Ticket) {
        self.queued.push(ticket);
    }

    /// Adds a job that [`Self::apply`] does itself. A worker takes it over if that fails or is cut short.
    pub fn inline<J: Job>(&mut self, ctx: &Ctx, workspace: WorkspaceId, job: &J, handler: Handler) {
        let (write, claim) = job::claimed(ctx, workspace, job);
        self.writes.push(write);
        self.inline.push((claim, handler));
    }

    pub fn merge(&mut self, other: Commit) {
        self.writes.extend(other.writes);
        self.queued.extend(other.queued);
        self.inline.extend(other.inline);
        other.pings.into_iter().for_each(|topic| self.ping(topic));
    }

    pub fn ping(&mut self, topic: Topic) {
        if !self.pings.contains(&topic) {
            self.pings.push(topic);
        }
    }

    /// Fails only if the writes do. What follows them is either retried by the sweep or allowed to be lost.
    pub async fn apply(self, ctx: &Ctx) -> Result<()> {
        ctx.store.commit(self.writes).await?;
        futures::join!(
            join_all(self.pings.iter().map(|topic| ctx.doorbell.ring(topic))),
            join_all(self.queued.into_iter().map(|ticket| ticket.send(ctx))),
            join_all(self.inline.into_iter().map(|(claim, handler)| claim.work(ctx, handler))),
        );
        Ok(())
    }
}
