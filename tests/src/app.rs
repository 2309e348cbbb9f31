//! A deployment under test: one store, one or more servers, and an owner.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Instant};

use serde_json::json;
use tempfile::TempDir;
use trama::{DataFolder, LocalDoorbell, LocalQueue, SqliteTable};
use trama_shared::{
    Ctx, job,
    store::{Store, table::Table},
};

use crate::{
    Client, Instance, PATIENCE, block_on, checkpoint,
    clock::TestClock,
    dynamodb::DynamoDb,
    eventually,
    faults::Faults,
    instance::{context, settings},
    model::Model,
    outbox::Outbox,
    stack::{InProcess, Stack, only_in_process},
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
    pub url: String,
    /// For a test that tells the time or looks into the store as the server does.
    pub ctx: Ctx,
    pub server: InProcess<Instance>,
    pub model: Model,
    pub clock: InProcess<TestClock>,
    pub anonymous: Client,
    /// The store, with no fault or trap in the way.
    pub(crate) store: Store,
    pub(crate) backing: Backing,
    stack: Option<Stack>,
}

impl Setup {
    pub const TOKEN: &str = "the set-up token";
    pub const ON_DYNAMODB: (&str, &str) = (TABLE_VARIABLE, "dynamodb");
    pub const RATE_LIMITED: (&str, &str) = ("TRAMA_RATE_LIMIT", "on");
    pub const WITH_MAIL: (&str, &str) = ("TRAMA_MAIL_FROM", "trama@example.com");
    /// No `Server-Timing`, whose meter would slow what is being timed.
    pub const UNMETERED: (&str, &str) = ("TRAMA_TEST_UNMETERED", "yes");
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
        if overrides.iter().any(|(name, _)| [TABLE_VARIABLE, "TRAMA_CONFIG"].contains(name)) {
            only_in_process("a table or a config file of its own");
        }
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
        let stack = Stack::lease(&backing.variables).await;
        let (url, ctx, store, server) = match &stack {
            Some(stack) => {
                let settings = settings(backing.variables.clone(), &stack.url);
                let (queue, doorbell) = (Arc::new(LocalQueue::new().0), Arc::new(LocalDoorbell::default()));
                let ctx = context(stack.store(), queue, doorbell, settings, clock.skewed(0));
                (stack.url.clone(), ctx.into(), stack.store(), None)
            }
            None => {
                let server = Instance::start(&backing, &[], clock.skewed(0));
                let store = backing.folder.store(backing.table(&Faults::default())).unwrap();
                (server.url.clone(), server.ctx.clone(), store, Some(server))
            }
        };
        let (server, clock) = (InProcess(server, "the server's insides"), InProcess(Some(clock), "the clock"));
        Self { anonymous: Client::anonymous(&url), url, ctx, server, model, clock, store, backing, stack }
    }

    /// Another server on the same store, whose clock is off by this much.
    pub fn add_server(&self, skew_millis: i64) -> Instance {
        Instance::start(&self.backing, &[], self.clock.skewed(skew_millis))
    }

    /// Another server on the same store, whose operator has changed these variables.
    pub fn add_server_with(&self, overrides: &[(&'static str, &str)]) -> Instance {
        Instance::start(&self.backing, overrides, self.clock.skewed(0))
    }

    pub fn outbox(&self) -> &Outbox {
        self.stack.iter().for_each(|stack| self.backing.outbox.replace(stack.sent_mail()));
        &self.backing.outbox
    }

    /// Every item of the table, as its key and its document.
    pub async fn dump(&self) -> Vec<String> {
        let items = checkpoint::items(&self.store).await;
        items.iter().map(|item| format!("{} {} {:?}", item.address.partition, item.address.sort, item.body)).collect()
    }

    pub fn data_folder(&self) -> &std::path::Path {
        only_in_process("the data folder");
        self.backing.directory.path()
    }

    pub fn blobs(&self) -> std::path::PathBuf {
        self.data_folder().join("blobs")
    }

    pub fn sqlite(&self) -> &SqliteTable {
        only_in_process("SQLite");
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
        if let Some(server) = &self.server.0 {
            assert_eq!(server.faults.inconsistent_reads(), Vec::<serde_json::Value>::new());
        }
        // A connection cannot pass to another runtime.
        let store = self.stack.as_ref().map_or_else(|| self.store.clone(), Stack::store);
        let give_up = Instant::now() + PATIENCE / 6;
        while block_on(job::unfinished(&store)).unwrap() > 0 {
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
