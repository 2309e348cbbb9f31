//! Work that must follow a write, committed with that write as an item.
//!
//! The item is the truth and the queue only its transport, so a lost, late or repeated message changes
//! nothing. The price is that a job can run more than once: every handler must be harmless to repeat.

mod claim;
mod sweep;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

pub(crate) use claim::Claim;
pub use sweep::{last_sweep, note_sweep, parked, reclaim, sweep, unfinished, unpark};

use crate::{
    Ctx, Error, Result,
    ids::{self, JobId, WorkspaceId},
    store::{Key, Row, Write},
    time::Time,
};

/// How long a claim holds without being renewed, and how long a message may take before it is sent again.
pub const LEASE: Duration = Duration::from_secs(30);
pub const MAX_ATTEMPTS: u32 = 8;
const SHARDS: u8 = 4;

pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// Stored with each job, so it must never change.
    const KIND: &'static str;
    const LANE: Lane;

    /// Override this to find the job's record again.
    fn id(&self) -> JobId {
        JobId(ids::random())
    }
}

/// Runs take minutes, so they have a queue of their own and never hold up a notification.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    Jobs,
    Runs,
}

pub enum Progress<J> {
    Done,
    /// Carry on from here in a fresh attempt.
    Continue(J),
    /// The same, after a pause of up to 15 minutes. A repeated message can cut the pause short.
    Pause(Duration, J),
}

/// What a handler knows beside its job.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub workspace: WorkspaceId,
    /// When the process will be stopped, if that is known.
    pub deadline: Option<Instant>,
    pub job: JobId,
    /// From 1. Continuing begins the count again.
    pub number: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: JobId,
    pub workspace: WorkspaceId,
    pub kind: String,
    lane: Lane,
    payload: Box<RawValue>,
    pub attempts: u32,
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Any worker may claim it. The sweep sends it again if none has by `resend_at`.
    Ready {
        resend_at: Time,
    },
    /// Nobody may claim it before `until`, when the sweep sends it.
    Waiting {
        until: Time,
    },
    Claimed {
        until: Time,
    },
    /// Out of attempts, and waiting for an admin.
    Parked {
        since: Time,
    },
}

impl Record {
    pub fn key(workspace: WorkspaceId, id: JobId) -> Key<Record> {
        Key::alone(format!("job#{workspace}#{id}"))
    }

    fn new<J: Job>(workspace: WorkspaceId, job: &J, state: State, attempts: u32) -> Self {
        Self {
            id: job.id(),
            workspace,
            kind: J::KIND.into(),
            lane: J::LANE,
            payload: payload(job),
            attempts,
            state,
            last_error: None,
        }
    }

    fn write(&self, over: Option<&Row<Record>>) -> Write {
        let (shard, due) = match self.state {
            State::Ready { resend_at: due } | State::Waiting { until: due } | State::Claimed { until: due } => {
                (live_shard(self.id.0.as_bytes()[0] % SHARDS), due)
            }
            State::Parked { since } => (parked_shard(self.workspace), since),
        };
        Write::save(Self::key(self.workspace, self.id), over, self).due(shard, due)
    }

    fn ticket(&self, delay: Duration) -> Ticket {
        Ticket { message: Message { workspace: self.workspace, job: self.id }, lane: self.lane, delay }
    }
}

fn live_shard(number: u8) -> String {
    format!("jobs#{number}")
}

fn parked_shard(workspace: WorkspaceId) -> String {
    format!("parked#{workspace}")
}

fn payload(job: &impl Job) -> Box<RawValue> {
    serde_json::value::to_raw_value(job).expect("jobs have string keys and no fallible fields")
}

pub(crate) fn queued<J: Job>(ctx: &Ctx, workspace: WorkspaceId, job: &J, delay: Duration) -> (Write, Ticket) {
    let record = Record::new(workspace, job, State::Ready { resend_at: ctx.now() + delay + LEASE }, 0);
    (record.write(None), record.ticket(delay))
}

pub(crate) fn timer<J: Job>(workspace: WorkspaceId, job: &J, until: Time) -> Write {
    Record::new(workspace, job, State::Waiting { until }, 0).write(None)
}

/// The id for a kind of job that a workspace has one of at most.
pub fn only_one<J: Job>() -> JobId {
    id_of_kind(J::KIND)
}

fn id_of_kind(kind: &str) -> JobId {
    JobId(ids::derived(&kind))
}

pub(crate) fn nudge<J: Job>(workspace: WorkspaceId) -> Ticket {
    Ticket { message: Message { workspace, job: only_one::<J>() }, lane: J::LANE, delay: Duration::ZERO }
}

pub(crate) fn claimed<J: Job>(ctx: &Ctx, workspace: WorkspaceId, job: &J) -> (Write, Claim) {
    let record = Record::new(workspace, job, State::Claimed { until: ctx.now() + LEASE }, 1);
    let write = record.write(None);
    let claim = Claim { row: write.row(record), deadline: None };
    (write, claim)
}

/// A message that asks a worker to look at a job.
pub struct Ticket {
    pub message: Message,
    pub lane: Lane,
    pub delay: Duration,
}

/// The body of a queue message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub workspace: WorkspaceId,
    pub job: JobId,
}

#[async_trait]
pub trait Queue: Send + Sync {
    async fn send(&self, ticket: Ticket) -> anyhow::Result<()>;
}

impl Ticket {
    pub(crate) async fn send(self, ctx: &Ctx) {
        let job = self.message.job;
        if let Err(error) = ctx.queue.send(self).await {
            tracing::warn!(%job, error = format!("{error:#}"), "could not queue a job; the sweep will");
        }
    }
}

type Work = dyn Fn(Ctx, Attempt, &RawValue) -> BoxFuture<'static, Result<Progress<Box<RawValue>>>> + Send + Sync;

type Begin = fn(WorkspaceId, State) -> Record;

/// The code that does one kind of job.
#[derive(Clone)]
pub struct Handler {
    kind: &'static str,
    work: Arc<Work>,
    /// For a chore, the record that a nudge begins it with.
    begin: Option<Begin>,
}

impl Handler {
    pub fn new<J, F>(work: impl Fn(Ctx, Attempt, J) -> F + Send + Sync + 'static) -> Self
    where
        J: Job,
        F: Future<Output = Result<Progress<J>>> + Send + 'static,
    {
        let work = move |ctx, attempt, stored: &RawValue| {
            let started = serde_json::from_str(stored.get()).map(|job| work(ctx, attempt, job).boxed());
            let finished = async move {
                Ok(match started.map_err(Error::internal)?.await? {
                    Progress::Done => Progress::Done,
                    Progress::Continue(next) => Progress::Continue(payload(&next)),
                    Progress::Pause(pause, next) => Progress::Pause(pause, payload(&next)),
                })
            };
            finished.boxed()
        };
        Self { kind: J::KIND, work: Arc::new(work), begin: None }
    }

    /// For upkeep that any later nudge makes up for, so that asking for it needs no item. It has one once it has
    /// begun, by which a workspace's chore is in one worker's hands at a time.
    pub fn chore<J, F>(work: impl Fn(Ctx, Attempt, J) -> F + Send + Sync + 'static) -> Self
    where
        J: Job + Default,
        F: Future<Output = Result<Progress<J>>> + Send + 'static,
    {
        let begin =
            |workspace, state| Record { id: only_one::<J>(), ..Record::new(workspace, &J::default(), state, 1) };
        Self { begin: Some(begin), ..Self::new(work) }
    }

    /// Does a job here and now if it waits for its first attempt, and says whether it did.
    pub async fn take(&self, ctx: &Ctx, workspace: WorkspaceId, job: JobId) -> Result<bool> {
        let is_fresh = ctx.store.get(Record::key(workspace, job)).await?.is_some_and(|record| record.attempts == 0);
        let claim = if is_fresh { Claim::take(ctx, Message { workspace, job }, None, None).await? } else { None };
        let Some(claim) = claim else { return Ok(false) };
        claim.work(ctx, self.clone()).await;
        Ok(true)
    }
}

/// Claims jobs and does them.
pub struct Worker {
    handlers: HashMap<&'static str, Handler>,
    chores: HashMap<JobId, Begin>,
}

impl Worker {
    pub fn new(handlers: impl IntoIterator<Item = Handler>) -> Self {
        let handlers: HashMap<_, _> = handlers.into_iter().map(|handler| (handler.kind, handler)).collect();
        let chores = handlers.values().filter_map(|handler| Some((id_of_kind(handler.kind), handler.begin?)));
        Self { chores: chores.collect(), handlers }
    }

    pub fn is_nudge(&self, message: Message) -> bool {
        self.chores.contains_key(&message.job)
    }

    /// Does the job, unless it is done, parked or in another worker's hands.
    pub async fn take(&self, ctx: &Ctx, message: Message, deadline: Option<Instant>) -> Result<()> {
        let Some(claim) = Claim::take(ctx, message, deadline, self.chores.get(&message.job).copied()).await? else {
            return Ok(());
        };
        match self.handlers.get(claim.row.kind.as_str()) {
            Some(handler) => claim.work(ctx, handler.clone()).await,
            // A newer release may have written it, while this one is still being replaced.
            None => claim.end(ctx, Err(anyhow::anyhow!("no handler for this kind of job").into())).await,
        }
        Ok(())
    }
}
