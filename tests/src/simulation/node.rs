//! One instance's unreliable view of the world: its table, its queue and its clock.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use trama::SqliteTable;
use trama_shared::{
    Result,
    job::{Message, Queue, Ticket},
    store::{
        Address, Range, Write, contended,
        table::{Expect, Item, Table},
        unavailable,
    },
    time::Time,
};

use super::{Bug, Tally};

/// What all instances share.
pub struct World {
    pub table: Arc<SqliteTable>,
    pub random: Mutex<fastrand::Rng>,
    /// Of each kind of fault, at each call.
    pub chance: Mutex<f64>,
    pub in_queue: Mutex<Vec<Message>>,
    pub tally: Mutex<Tally>,
    pub bug: Option<Bug>,
}

impl World {
    pub fn strikes(&self, fault: &'static str, weight: f64) -> bool {
        let strikes = self.random.lock().f64() < weight * *self.chance.lock();
        *self.tally.lock().entry(fault).or_default() += u64::from(strikes);
        strikes
    }
}

/// Once it has crashed it reaches nothing, which to all others is the same as being gone.
pub struct Node {
    pub world: Arc<World>,
    pub has_crashed: AtomicBool,
}

impl Node {
    /// Other tasks get their turns here, on either side of each call.
    async fn travel(&self) -> Result<()> {
        let turns = if self.world.strikes("slow calls", 1.0) { 200 } else { self.world.random.lock().u8(..3) };
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        self.has_crashed.fetch_or(self.world.strikes("crashes", 0.15), SeqCst);
        if self.has_crashed.load(SeqCst) { Err(unavailable(anyhow::anyhow!("crashed"))) } else { Ok(()) }
    }

    async fn call<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await?;
        if self.world.strikes("throttled calls", 0.5) {
            return Err(unavailable(anyhow::anyhow!("throttled")));
        }
        let outcome = work.await;
        self.travel().await.and(outcome)
    }
}

#[async_trait]
impl Table for Node {
    fn engine(&self) -> &'static str {
        self.world.table.engine()
    }

    async fn get(&self, addresses: &[Address]) -> Result<Vec<Item>> {
        self.call(self.world.table.get(addresses)).await
    }

    async fn query(&self, partition: &str, range: &Range) -> Result<(Vec<Item>, bool)> {
        self.call(self.world.table.query(partition, range)).await
    }

    async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>> {
        let limit = if self.world.strikes("stale indexes", 3.0) { 0 } else { limit };
        self.call(self.world.table.due(shard, time, limit)).await
    }

    async fn scan(&self, beyond: Option<&Address>, limit: usize) -> Result<(Vec<Address>, bool)> {
        self.call(self.world.table.scan(beyond, limit)).await
    }

    async fn commit(&self, writes: &[Write]) -> Result<()> {
        let world = &self.world;
        let commit = async {
            if world.strikes("conflicts", 2.0) {
                return Err(contended());
            }
            match world.bug {
                Some(bug) => {
                    world.table.commit(&Vec::from_iter(writes.iter().filter_map(|write| spoil(write, bug)))).await?
                }
                None => world.table.commit(writes).await?,
            }
            if world.strikes("lost replies", 1.0) { Err(unavailable(anyhow::anyhow!("no reply"))) } else { Ok(()) }
        };
        self.call(commit).await
    }

    /// As on DynamoDB, a commit is durable at once.
    async fn settle(&self) -> Result<()> {
        self.travel().await
    }
}

/// The write as code with this bug would have made it.
fn spoil(write: &Write, bug: Bug) -> Option<Write> {
    let is_in = |kind| write.address.partition.starts_with(kind);
    match bug {
        Bug::Forgets(kind) if is_in(kind) => None,
        Bug::Overwrites(kind) if is_in(kind) => Some(Write { expect: Expect::Anything, ..write.clone() }),
        _ => Some(write.clone()),
    }
}

#[async_trait]
impl Queue for Node {
    async fn send(&self, ticket: Ticket) -> anyhow::Result<()> {
        self.travel().await?;
        let world = &self.world;
        let copies = if world.strikes("lost messages", 5.0) {
            0
        } else {
            1 + usize::from(world.strikes("repeated messages", 5.0))
        };
        world.in_queue.lock().extend(std::iter::repeat_n(ticket.message, copies));
        Ok(())
    }
}
