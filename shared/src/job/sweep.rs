//! Finding jobs through the due index. The index may lag, so each item is read again before it is acted on.

use std::time::Duration;

use futures::{StreamExt, future::try_join_all, stream};

use super::{Claim, LEASE, Record, SHARDS, State, live_shard, parked_shard};
use crate::{
    Commit, Ctx, Error, Result,
    ids::{JobId, WorkspaceId},
    store::{Key, Row, Store, Write},
    telemetry,
    time::Time,
};

/// What one sweep takes from a shard. The rest are earliest in the next.
const SWEEP_LIMIT: usize = 1000;
const END_OF_TIME: Time = Time::from_millis(i64::MAX);

/// Queues every job whose message or worker is overdue, and says how many there were.
pub async fn sweep(ctx: &Ctx) -> Result<usize> {
    requeue(ctx, ctx.now(), SWEEP_LIMIT).await
}

fn last_sweep_key() -> Key<Time> {
    Key::alone("last-sweep".into())
}

pub async fn note_sweep(ctx: &Ctx) -> Result<()> {
    ctx.store.commit(vec![Write::overwrite(last_sweep_key(), &ctx.now())]).await
}

pub async fn last_sweep(store: &Store) -> Result<Option<Time>> {
    Ok(store.get(last_sweep_key()).await?.map(|row| row.data))
}

/// Queues every job whose time has come, claimed or not. Only for a server that knows that it has the store to itself.
pub async fn reclaim(ctx: &Ctx) -> Result<usize> {
    requeue(ctx, END_OF_TIME, usize::MAX).await
}

/// How many jobs are queued or under way, as far as the index knows.
pub async fn unfinished(store: &Store) -> Result<usize> {
    let jobs = live(store, END_OF_TIME, usize::MAX).await?;
    Ok(jobs.iter().filter(|job| !matches!(job.state, State::Waiting { .. })).count())
}

async fn live(store: &Store, due_by: Time, limit: usize) -> Result<Vec<Row<Record>>> {
    Ok(try_join_all((0..SHARDS).map(|number| listed(store, live_shard(number), due_by, limit))).await?.concat())
}

async fn requeue(ctx: &Ctx, due_by: Time, limit: usize) -> Result<usize> {
    let overdue = |row: &Row<Record>| match row.state {
        State::Ready { resend_at: due } | State::Claimed { until: due } => due <= due_by,
        State::Waiting { until } => until <= ctx.now(),
        State::Parked { .. } => false,
    };
    let rows: Vec<_> = live(&ctx.store, due_by, limit).await?.into_iter().filter(overdue).collect();
    let count = rows.len();
    // A timer's turn is no sign of trouble.
    telemetry::count("OverdueJobs", rows.iter().filter(|row| !matches!(row.state, State::Waiting { .. })).count());
    let release = |row| async move {
        let mut claim = Claim { row, deadline: None };
        if let Err(error) = claim.release(ctx, Duration::ZERO, |_| {}).await {
            tracing::debug!(job = %claim.row.id, %error, "left a job for the next sweep");
        }
    };
    stream::iter(rows).for_each_concurrent(16, release).await;
    Ok(count)
}

async fn listed(store: &Store, shard: String, due_by: Time, limit: usize) -> Result<Vec<Row<Record>>> {
    let addresses = store.due(&shard, due_by, limit).await?;
    let items = store.get_all(addresses.clone()).await?;
    addresses.into_iter().filter_map(|address| items.get(Key::alone(address.partition)).transpose()).collect()
}

/// A workspace's jobs that ran out of attempts, oldest first.
pub async fn parked(ctx: &Ctx, workspace: WorkspaceId, limit: usize) -> Result<Vec<Record>> {
    let rows = listed(&ctx.store, parked_shard(workspace), END_OF_TIME, limit).await?;
    Ok(rows.into_iter().map(|row| row.data).filter(|record| matches!(record.state, State::Parked { .. })).collect())
}

/// The commit that gives a parked job a fresh set of attempts.
pub async fn unpark(ctx: &Ctx, workspace: WorkspaceId, job: JobId) -> Result<Commit> {
    let row = ctx.store.get(Record::key(workspace, job)).await?;
    let row =
        row.filter(|row| matches!(row.state, State::Parked { .. })).ok_or_else(|| Error::not_found("Parked job"))?;
    let record = Record { state: State::Ready { resend_at: ctx.now() + LEASE }, attempts: 0, ..row.data.clone() };
    let mut commit = Commit::of([record.write(Some(&row))]);
    commit.send(record.ticket(Duration::ZERO));
    Ok(commit)
}
