use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use trama_shared::time::{Clock, Time};

/// Runs with the real clock until it is frozen.
#[derive(Clone, Default)]
pub struct TestClock(Arc<Mutex<Setting>>);

#[derive(Default)]
struct Setting {
    frozen_at: Option<Time>,
    ahead: Duration,
}

impl TestClock {
    pub fn freeze(&self) {
        self.0.lock().frozen_at = Some(Time::system());
    }

    /// Freezes it at this time.
    pub fn set(&self, time: Time) {
        *self.0.lock() = Setting { frozen_at: Some(time), ahead: Duration::ZERO };
    }

    pub fn advance(&self, by: Duration) {
        self.0.lock().ahead += by;
    }

    /// This clock as a machine that is `skew_millis` off reads it.
    pub fn skewed(&self, skew_millis: i64) -> Clock {
        let setting = self.0.clone();
        Arc::new(move || {
            let setting = setting.lock();
            Time::from_millis((setting.frozen_at.unwrap_or_else(Time::system) + setting.ahead).millis() + skew_millis)
        })
    }
}
