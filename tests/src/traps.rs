//! Holds up, refuses or counts a server's calls to its table, whichever table that is.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use trama_shared::{
    Result,
    store::{
        Address, Range, Write,
        meter::{self, Meter},
        table::{Item, Table},
        unavailable,
    },
    time::Time,
};

/// A call to the table, as a trap's test sees it.
pub struct StoreCall<'a> {
    pub is_write: bool,
    /// Its keys and, for a write, its documents.
    subject: &'a (dyn Debug + Sync),
}

impl StoreCall<'_> {
    pub fn reads(&self, text: &str) -> bool {
        !self.is_write && format!("{:?}", self.subject).contains(text)
    }

    pub fn writes(&self, text: &str) -> bool {
        self.is_write && format!("{:?}", self.subject).contains(text)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

type Test = Box<dyn FnMut(&StoreCall) -> bool + Send>;

/// A call that is being held up. Dropping this lets it go on.
pub type Held = oneshot::Sender<()>;

#[derive(Default)]
struct Plan {
    hold: Option<(Moment, Test, oneshot::Sender<Held>)>,
    outage: Option<Test>,
    calls: usize,
    meter: Option<Meter>,
}

pub struct Traps {
    table: Arc<dyn Table>,
    plan: Mutex<Plan>,
    written: Mutex<BTreeSet<Address>>,
}

impl Traps {
    pub(crate) fn around(table: Arc<dyn Table>) -> Arc<Self> {
        Arc::new(Self { table, plan: Mutex::default(), written: Mutex::default() })
    }

    /// Holds up the first call that passes `test`.
    pub fn hold(
        &self,
        moment: Moment,
        test: impl FnMut(&StoreCall) -> bool + Send + 'static,
    ) -> oneshot::Receiver<Held> {
        let (sprung, held) = oneshot::channel();
        self.plan.lock().hold = Some((moment, Box::new(test), sprung));
        held
    }

    /// Fails every call that passes `test`, until [`Self::clear`].
    pub fn refuse(&self, test: impl FnMut(&StoreCall) -> bool + Send + 'static) {
        self.plan.lock().outage = Some(Box::new(test));
    }

    pub fn clear(&self) {
        *self.plan.lock() = Plan::default();
    }

    /// Since the start, or since [`Self::clear`].
    pub fn calls(&self) -> usize {
        self.plan.lock().calls
    }

    /// Charges every call from now on to a new meter, those of jobs too.
    pub fn meter(&self) -> Meter {
        self.plan.lock().meter.insert(Meter::default()).clone()
    }

    /// The addresses that have been written to since this was last asked.
    pub(crate) fn take_written(&self) -> BTreeSet<Address> {
        std::mem::take(&mut self.written.lock())
    }

    async fn watch<T>(
        &self,
        is_write: bool,
        subject: &(dyn Debug + Sync),
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.plan.lock().calls += 1;
        self.trap(StoreCall { is_write, subject }, work).await
    }

    async fn trap<T>(&self, call: StoreCall<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.plan.lock().outage.as_mut().is_some_and(|test| test(&call)) {
            return Err(unavailable(anyhow::anyhow!("a test refused this call")));
        }
        self.pass(Moment::Before, &call).await;
        let meter = self.plan.lock().meter.clone().or_else(Meter::current);
        let outcome = meter::measure(meter, work).await;
        self.pass(Moment::After, &call).await;
        outcome
    }

    async fn pass(&self, now: Moment, call: &StoreCall<'_>) {
        let hold = self.plan.lock().hold.take_if(|(moment, test, _)| *moment == now && test(call));
        if let Some((_, _, sprung)) = hold {
            let (held, released) = oneshot::channel();
            drop(sprung.send(held));
            released.await.ok();
        }
    }
}

#[async_trait]
impl Table for Traps {
    fn engine(&self) -> &'static str {
        self.table.engine()
    }

    async fn get(&self, addresses: &[Address]) -> Result<Vec<Item>> {
        self.watch(false, &addresses, self.table.get(addresses)).await
    }

    async fn query(&self, partition: &str, range: &Range) -> Result<(Vec<Item>, bool)> {
        self.watch(false, &partition, self.table.query(partition, range)).await
    }

    async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>> {
        self.watch(false, &shard, self.table.due(shard, time, limit)).await
    }

    async fn scan(&self, beyond: Option<&Address>, limit: usize) -> Result<(Vec<Address>, bool)> {
        // Short pages, so that a small table takes several.
        self.watch(false, &"scan", self.table.scan(beyond, limit.min(25))).await
    }

    async fn commit(&self, writes: &[Write]) -> Result<()> {
        self.written.lock().extend(writes.iter().map(|write| write.address.clone()));
        self.watch(true, &writes, self.table.commit(writes)).await
    }

    async fn settle(&self) -> Result<()> {
        self.trap(StoreCall { is_write: false, subject: &"settle" }, self.table.settle()).await
    }
}
