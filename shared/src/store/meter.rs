//! Counts a request's store calls, which on AWS are its latency and its cost.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

tokio::task_local! {
    static METER: Option<Meter>;
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Totals>>);

#[derive(Default)]
struct Totals {
    calls: u32,
    /// The longest chain of calls in which each began after the one before it ended.
    rounds: u32,
    read_units: f64,
    write_units: f64,
    /// Time with a call under way, counting overlaps once.
    busy: Duration,
    busy_until: Option<Instant>,
}

impl Meter {
    /// The meter of the request being served, if it has one.
    pub fn current() -> Option<Meter> {
        METER.try_with(Clone::clone).ok().flatten()
    }
}

/// The value of the `Server-Timing` header.
impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Totals { calls, rounds, read_units, write_units, busy, .. } = *self.0.lock();
        let millis = busy.as_secs_f64() * 1000.0;
        write!(f, r#"store;dur={millis:.3};desc="calls={calls} rounds={rounds} rru={read_units} wru={write_units}""#)
    }
}

/// Charges the store calls of `work` to `meter`.
pub fn measure<F: Future>(meter: Option<Meter>, work: F) -> impl Future<Output = F::Output> {
    METER.scope(meter, work)
}

pub enum Use {
    Read,
    Write,
}

pub struct Call(Option<(Meter, u32, Instant)>);

pub async fn start() -> Call {
    let Some(meter) = Meter::current() else { return Call(None) };
    let round = meter.0.lock().rounds + 1;
    // The embedded store answers without suspending. Yielding lets calls made side by side all begin first.
    tokio::task::yield_now().await;
    Call(Some((meter, round, Instant::now())))
}

impl Call {
    pub fn is_measured(&self) -> bool {
        self.0.is_some()
    }

    /// `units` gives the DynamoDB capacity that the call used.
    pub fn finish(self, kind: Use, units: impl FnOnce() -> f64) {
        let Some((meter, round, began)) = self.0 else { return };
        let (mut totals, now) = (meter.0.lock(), Instant::now());
        totals.calls += 1;
        totals.rounds = totals.rounds.max(round);
        let uncounted = now - totals.busy_until.map_or(began, |until| until.max(began));
        totals.busy += uncounted;
        totals.busy_until = Some(now);
        match kind {
            Use::Read => totals.read_units += units(),
            Use::Write => totals.write_units += units(),
        }
    }
}
