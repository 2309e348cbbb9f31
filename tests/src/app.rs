//! A deployment under test: one store, one or more servers, and an owner.

use std::{collections::HashMap, ops::Deref, time::Instant};

use serde_json::json;
use tempfile::TempDir;
use trama::{DataFolder, LocalDoorbell, embedded::Embedded};
use trama_shared::job;

use crate::{Client, Instance, PATIENCE, clock::TestClock, eventually, model::Model};

pub const OWNER_EMAIL: &str = "owner@example.com";
pub const PASSWORD: &str = "a long enough password";

/// A deployment that nobody has set up yet.
pub struct Setup {
    pub server: Instance,
    pub model: Model,
    pub clock: TestClock,
    pub anonymous: Client,
    pub embedded: Embedded,
    doorbell: LocalDoorbell,
    variables: HashMap<&'static str, String>,
    _folder: (DataFolder, TempDir),
}

impl Setup {
    pub const TOKEN: &str = "the set-up token";

    /// An empty value takes a variable away.
    pub async fn with(overrides: &[(&'static str, &str)]) -> Self {
        let (directory, model) = (TempDir::new().unwrap(), Model::start().await);
        let folder = DataFolder::open(directory.path()).unwrap();
        let (embedded, doorbell, clock) =
            (Embedded::open(&folder).unwrap(), LocalDoorbell::default(), TestClock::default());
        let mut variables = HashMap::from(model.variables());
        variables.extend(
            [("TRAMA_SETUP_TOKEN", Self::TOKEN)]
                .iter()
                .chain(overrides)
                .map(|(name, value)| (*name, value.to_string())),
        );
        let server = Instance::start(&embedded, &doorbell, clock.skewed(0), variables.clone());
        let anonymous = Client::anonymous(&server.url);
        Self { server, model, clock, anonymous, embedded, doorbell, variables, _folder: (folder, directory) }
    }

    /// Another server on the same store, whose clock is off by this much.
    pub fn add_server(&self, skew_millis: i64) -> Instance {
        Instance::start(&self.embedded, &self.doorbell, self.clock.skewed(skew_millis), self.variables.clone())
    }

    pub async fn unfinished_jobs(&self) -> usize {
        job::unfinished(&self.embedded.store(self.embedded.connector())).await.unwrap()
    }

    /// Waits until every job is done.
    pub async fn idle(&self) {
        // A job can hand over to one in a shard already looked at, so one empty look proves nothing.
        let is_idle = async || {
            self.unfinished_jobs().await == 0 && self.unfinished_jobs().await == 0 && self.unfinished_jobs().await == 0
        };
        eventually("the jobs to be done", async || is_idle().await.then_some(())).await;
    }
}

/// Fails the test if it leaves a job undone, or if a read did not ask for consistency.
impl Drop for Setup {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        assert_eq!(self.server.faults.inconsistent_reads(), Vec::<serde_json::Value>::new());
        let give_up = Instant::now() + PATIENCE / 6;
        let count = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(self.unfinished_jobs())
        };
        while std::thread::scope(|scope| scope.spawn(count).join().unwrap()) > 0 {
            assert!(Instant::now() < give_up, "the test left a job undone");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

pub struct App {
    setup: Setup,
    /// Signed in, as `@owner`.
    pub owner: Client,
    /// The id of `general`.
    pub room: String,
}

impl App {
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    pub async fn with(overrides: &[(&'static str, &str)]) -> Self {
        let setup = Setup::with(overrides).await;
        let form = json!({"token": Setup::TOKEN, "email": OWNER_EMAIL, "username": "owner", "password": PASSWORD, "workspace": "Acme"});
        let owner = setup.anonymous.signed_in(setup.anonymous.post("auth/setup", form).await);
        Self { room: owner.general().await, owner, setup }
    }
}

impl Deref for App {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}
