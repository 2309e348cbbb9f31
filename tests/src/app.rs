//! A deployment under test: one store, one or more servers, and an owner.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Instant};

use serde_json::json;
use tempfile::TempDir;
use trama::{DataFolder, LocalDoorbell, SqliteTable};
use trama_shared::{
    job,
    store::{Store, table::Table},
};

use crate::{
    Client, Instance, PATIENCE, clock::TestClock, dynamodb::DynamoDb, eventually, faults::Faults, model::Model,
    outbox::Outbox,
};

pub const OWNER_EMAIL: &str = "owner@example.com";
pub const PASSWORD: &str = "a long enough password";

const TABLE_VARIABLE: &str = "TRAMA_TEST_TABLE";

/// What a deployment's servers share.
pub(crate) struct Backing {
    pub sqlite: Arc<SqliteTable>,
    dynamodb: Option<DynamoDb>,
    pub doorbell: LocalDoorbell,
    pub outbox: Arc<Outbox>,
    pub variables: HashMap<&'static str, String>,
    pub folder: DataFolder,
    directory: TempDir,
}

impl Backing {
    pub fn table(&self, faults: &Faults) -> Arc<dyn Table> {
        match &self.dynamodb {
            Some(dynamodb) => dynamodb.table(faults),
            None => self.sqlite.clone(),
        }
    }
}

/// A deployment that nobody has set up yet.
pub struct Setup {
    pub server: Instance,
    pub model: Model,
    pub clock: TestClock,
    pub anonymous: Client,
    /// The store, with no fault or trap in the way.
    store: Store,
    pub(crate) backing: Backing,
}

impl Setup {
    pub const TOKEN: &str = "the set-up token";
    pub const ON_DYNAMODB: (&str, &str) = (TABLE_VARIABLE, "dynamodb");
    pub const RATE_LIMITED: (&str, &str) = ("TRAMA_RATE_LIMIT", "on");
    pub const WITH_MAIL: (&str, &str) = ("TRAMA_MAIL_FROM", "trama@example.com");
    pub const ON_SQLITE: (&str, &str) = (TABLE_VARIABLE, "sqlite");

    /// An empty value takes a variable away.
    pub async fn with(overrides: &[(&'static str, &str)]) -> Self {
        Self::in_folder(TempDir::new().unwrap(), overrides).await
    }

    pub async fn in_folder(directory: TempDir, overrides: &[(&'static str, &str)]) -> Self {
        let (model, clock) = (Model::start().await, TestClock::default());
        let mut variables = HashMap::from(model.variables());
        let table = std::env::var(TABLE_VARIABLE).unwrap_or_default();
        let defaults = [
            ("TRAMA_SETUP_TOKEN", Self::TOKEN),
            ("TRAMA_RATE_LIMIT", "off"),
            ("TRAMA_SANDBOX", "off"),
            (TABLE_VARIABLE, &table),
            ("GITHUB_API_URL", "http://127.0.0.1:1"),
        ];
        variables.extend(defaults.iter().chain(overrides).map(|(name, value)| (*name, value.to_string())));
        let (folder, dynamodb) = (
            DataFolder::open(directory.path()).unwrap(),
            (variables[TABLE_VARIABLE] == "dynamodb").then(DynamoDb::new),
        );
        let backing = Backing {
            sqlite: folder.table().unwrap(),
            dynamodb,
            doorbell: LocalDoorbell::default(),
            outbox: Arc::default(),
            variables,
            folder,
            directory,
        };
        let (server, store) = (
            Instance::start(&backing, clock.skewed(0)),
            backing.folder.store(backing.table(&Faults::default())).unwrap(),
        );
        Self { anonymous: Client::anonymous(&server.url), server, model, clock, store, backing }
    }

    /// Another server on the same store, whose clock is off by this much.
    pub fn add_server(&self, skew_millis: i64) -> Instance {
        Instance::start(&self.backing, self.clock.skewed(skew_millis))
    }

    pub fn outbox(&self) -> &Outbox {
        &self.backing.outbox
    }

    /// Every item of the table, as its key and its document.
    pub async fn dump(&self) -> Vec<String> {
        let table = self.backing.table(&Faults::default());
        let (mut items, mut beyond) = (Vec::new(), None);
        loop {
            let (addresses, next) = self.store.scan_page(beyond.as_ref(), |_| true).await.unwrap();
            items.extend(table.get(&addresses).await.unwrap());
            beyond = next;
            if beyond.is_none() {
                break;
            }
        }
        items.iter().map(|item| format!("{} {} {:?}", item.address.partition, item.address.sort, item.body)).collect()
    }

    pub fn data_folder(&self) -> &std::path::Path {
        self.backing.directory.path()
    }

    pub fn blobs(&self) -> std::path::PathBuf {
        self.data_folder().join("blobs")
    }

    pub fn sqlite(&self) -> &SqliteTable {
        &self.backing.sqlite
    }

    pub async fn unfinished_jobs(&self) -> usize {
        job::unfinished(&self.store).await.unwrap()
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

    pub async fn on_dynamodb() -> Self {
        Self::with(&[Setup::ON_DYNAMODB]).await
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
