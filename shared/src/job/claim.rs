//! One worker's hold on one job, from the claim to the outcome.

use std::{
    panic::AssertUnwindSafe,
    pin::pin,
    time::{Duration, Instant},
};

use futures::FutureExt;
use serde_json::value::RawValue;
use tracing::Instrument;

use super::{Attempt, Begin, Handler, LEASE, MAX_ATTEMPTS, Message, Progress, Record, State};
use crate::{
    Ctx, Kind, Result,
    store::{Row, Write},
};

const RENEW_EVERY: Duration = Duration::from_secs(LEASE.as_secs() / 3);
/// Each pause is four times the last, up to SQS's longest delay, so the attempts outlast an outage of 25 minutes.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

pub(crate) struct Claim {
    pub(super) row: Row<Record>,
    pub(super) deadline: Option<Instant>,
}

impl Claim {
    pub(super) async fn take(
        ctx: &Ctx,
        message: Message,
        deadline: Option<Instant>,
        begin: Option<Begin>,
    ) -> Result<Option<Self>> {
        match Self::try_take(ctx, message, deadline, begin).await {
            Err(error) if error.kind == Kind::Contended => Ok(None),
            outcome => outcome,
        }
    }

    async fn try_take(
        ctx: &Ctx,
        message: Message,
        deadline: Option<Instant>,
        begin: Option<Begin>,
    ) -> Result<Option<Self>> {
        let (found, now) = (ctx.store.get(Record::key(message.workspace, message.job)).await?, ctx.now());
        let Some(row) = found else {
            let Some(begin) = begin else { return Ok(None) };
            let record = begin(message.workspace, State::Claimed { until: now + LEASE });
            let write = record.write(None);
            let claim = Self { row: write.row(record), deadline };
            return ctx.store.commit(vec![write]).await.map(|()| Some(claim));
        };
        match row.state {
            State::Parked { .. } if begin.is_none() => return Ok(None),
            State::Waiting { until } | State::Claimed { until } if now < until => return Ok(None),
            _ => {}
        }
        let mut claim = Self { row, deadline };
        // A chore always gets another try. Parked, it would stand in the way of every later nudge.
        if begin.is_some() && claim.row.attempts >= MAX_ATTEMPTS {
            claim.row.data.attempts = 0;
        }
        // Its workers died without a word, so `end` never parked it.
        let exhausted = claim.row.attempts >= MAX_ATTEMPTS;
        let change = |record: &mut Record| match exhausted {
            true => record.state = State::Parked { since: now },
            false => (record.state, record.attempts) = (State::Claimed { until: now + LEASE }, record.attempts + 1),
        };
        claim.update(ctx, change).await.map(|()| (!exhausted).then_some(claim))
    }

    /// Runs the handler, renewing the claim meanwhile. The handler is dropped if the claim is lost.
    pub(crate) async fn work(mut self, ctx: &Ctx, handler: Handler) {
        let attempt = Attempt {
            workspace: self.row.workspace,
            deadline: self.deadline,
            job: self.row.id,
            number: self.row.attempts,
        };
        let span = tracing::info_span!("job", id = %self.row.id, kind = self.row.kind, workspace = %self.row.workspace);
        let work = (handler.work)(ctx.clone(), attempt, &self.row.payload).instrument(span);
        let mut work = pin!(AssertUnwindSafe(work).catch_unwind());
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(RENEW_EVERY, &mut work).await {
                break outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("the handler panicked").into()));
            }
            let until = ctx.now() + LEASE;
            match self.update(ctx, |record| record.state = State::Claimed { until }).await {
                Err(error) if error.kind == Kind::Contended => return,
                Err(error) => tracing::warn!(job = %self.row.id, %error, "could not renew a claim"),
                Ok(()) => {}
            }
        };
        self.end(ctx, outcome).await;
    }

    /// Records how the attempt went. If that fails too, the claim runs out and the sweep finds the job.
    pub(super) async fn end(mut self, ctx: &Ctx, outcome: Result<Progress<Box<RawValue>>>) {
        let recorded = match outcome {
            Ok(Progress::Done) => ctx.store.commit(vec![Write::delete(&self.row)]).await,
            Ok(Progress::Continue(payload)) => self.carry_on(ctx, Duration::ZERO, payload).await,
            Ok(Progress::Pause(pause, payload)) => self.carry_on(ctx, pause, payload).await,
            Err(error) => {
                let (job, kind, attempts) = (self.row.id, &self.row.kind, self.row.attempts);
                tracing::warn!(%job, kind, attempts, %error, "a job failed");
                let last_error = Some(error.public_message());
                if attempts >= MAX_ATTEMPTS {
                    let parked = State::Parked { since: ctx.now() };
                    self.update(ctx, |record| (record.state, record.last_error) = (parked, last_error)).await
                } else {
                    let delay = LONGEST_PAUSE.min(FIRST_PAUSE * 4u32.pow(attempts.saturating_sub(1)));
                    self.release(ctx, delay, |record| record.last_error = last_error).await
                }
            }
        };
        if let Err(error) = recorded {
            tracing::warn!(job = %self.row.id, %error, "could not record how a job ended");
        }
    }

    async fn carry_on(&mut self, ctx: &Ctx, pause: Duration, payload: Box<RawValue>) -> Result<()> {
        self.release(ctx, pause, |record| (record.payload, record.attempts) = (payload, 0)).await
    }

    /// Gives the job back to the queue, to be taken after `delay`.
    pub(super) async fn release(&mut self, ctx: &Ctx, delay: Duration, change: impl FnOnce(&mut Record)) -> Result<()> {
        let resend_at = ctx.now() + delay + LEASE;
        let ready = |record: &mut Record| {
            record.state = State::Ready { resend_at };
            change(record);
        };
        self.update(ctx, ready).await?;
        self.row.ticket(delay).send(ctx).await;
        Ok(())
    }

    async fn update(&mut self, ctx: &Ctx, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.row.data.clone();
        change(&mut record);
        let write = record.write(Some(&self.row));
        let row = write.row(record);
        ctx.store.commit(vec![write]).await?;
        if let State::Parked { .. } = row.state {
            tracing::error!(job = %row.id, kind = row.kind, "a job is parked");
            crate::telemetry::count("ParkedJobs", 1);
        }
        self.row = row;
        Ok(())
    }
}
