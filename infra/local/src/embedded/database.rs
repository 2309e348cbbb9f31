//! The SQLite file under the embedded DynamoDB, and group commit.
//!
//! Writes apply at once, inside one open SQLite transaction. When anyone waits in [`GroupCommit::settle`],
//! a thread commits that transaction and syncs the log, once for all of them. Nothing leaves the process
//! before `settle`, so a crash can lose only what nobody has been told. If a commit or a sync fails, what
//! is in memory can no longer be trusted: every later call fails, and the server stops.

use std::{
    fs::{File, OpenOptions},
    path::Path,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, Thread},
};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use dynoxide::{DynoxideError, storage::Storage};
use parking_lot::Mutex;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use tokio::sync::watch;
use trama_shared::store::GroupCommit;

/// A group is committed at this many writes even if nobody is waiting for it.
const LARGEST_GROUP: u64 = 256;

const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = NORMAL;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8000;
    PRAGMA wal_autocheckpoint = 4000;
";

pub struct Database {
    storage: Mutex<Storage>,
    /// How many writes have been applied.
    applied: AtomicU64,
    /// How many of them are on disk, or why no more will be.
    durable: watch::Sender<Result<u64, String>>,
    syncer: OnceLock<Thread>,
}

impl Database {
    pub(super) fn open(path: &Path, prepare: fn(&Storage) -> anyhow::Result<()>) -> anyhow::Result<Arc<Self>> {
        let name = path.to_str().context("the data folder's path is not UTF-8")?;
        let storage = Storage::new(name).with_context(|| format!("cannot open {name}"))?;
        prepare(&storage)?;
        storage.conn().execute_batch(SETTINGS)?;
        // The library wraps each write in BEGIN and COMMIT. Ignoring those leaves grouping to our savepoints.
        storage.conn().authorizer(Some(|context: AuthContext| match context.action {
            AuthAction::Transaction { .. } => Authorization::Ignore,
            _ => Authorization::Allow,
        }));
        let log =
            OpenOptions::new().write(true).open(format!("{name}-wal")).context("cannot open the database's log")?;
        // An earlier process may have died between a commit and its sync, and this one will show those writes.
        log.sync_data()?;

        let database = Arc::new(Self {
            storage: storage.into(),
            applied: 0.into(),
            durable: watch::Sender::new(Ok(0)),
            syncer: OnceLock::new(),
        });
        let weak = Arc::downgrade(&database);
        let syncer = thread::Builder::new().name("sync".into()).spawn(move || sync_on_demand(&weak, &log))?;
        database.syncer.get_or_init(|| syncer.thread().clone());
        Ok(database)
    }

    pub(super) fn read<T>(&self, action: impl FnOnce(&Storage) -> dynoxide::Result<T>) -> dynoxide::Result<T> {
        action(&self.storage.lock())
    }

    /// Applies all of `action` or none of it, as part of the open group.
    pub(super) fn write<T>(&self, action: impl FnOnce(&Storage) -> dynoxide::Result<T>) -> dynoxide::Result<T> {
        let storage = self.storage.lock();
        let durable = self.durable.borrow().clone().map_err(DynoxideError::InternalServerError)?;
        let run = |sql| storage.conn().prepare_cached(sql)?.execute([]);
        let grouped = || {
            if storage.conn().is_autocommit() {
                run("SAVEPOINT grouped")?;
            }
            run("SAVEPOINT single")?;
            let outcome = action(&storage);
            if outcome.is_err() {
                // This fails too if SQLite gave up the whole group, as it may on a full disk.
                run("ROLLBACK TO single")?;
            }
            run("RELEASE single").map(|_| outcome)
        };
        let output = grouped().inspect_err(|error| self.fail(error))??;
        if self.applied.fetch_add(1, Ordering::SeqCst) >= durable + LARGEST_GROUP {
            self.wake_syncer();
        }
        Ok(output)
    }

    /// Why the database has stopped, once it has.
    pub async fn failure(&self) -> anyhow::Error {
        let reason = self.durable.subscribe().wait_for(Result::is_err).await.ok().and_then(|state| state.clone().err());
        anyhow!("the database could not be written: {}", reason.unwrap_or_default())
    }

    fn fail(&self, reason: &dyn std::fmt::Display) {
        self.report(Err(reason.to_string()));
    }

    /// A failure is final.
    fn report(&self, news: Result<u64, String>) {
        self.durable.send_modify(|state| *state = state.clone().and(news));
    }

    fn wake_syncer(&self) {
        self.syncer.get().into_iter().for_each(Thread::unpark);
    }

    fn commit_group(&self, log: &File) -> anyhow::Result<()> {
        let storage = self.storage.lock();
        let applied = self.applied.load(Ordering::SeqCst);
        if !self.durable.borrow().as_ref().is_ok_and(|durable| *durable < applied) {
            return Ok(());
        }
        storage
            .conn()
            .prepare_cached("RELEASE grouped")
            .and_then(|mut commit| commit.execute([]))
            .inspect_err(|error| self.fail(error))?;
        // The next group fills while this one is synced.
        drop(storage);
        log.sync_data()?;
        self.report(Ok(applied));
        Ok(())
    }
}

fn sync_on_demand(database: &Weak<Database>, log: &File) {
    loop {
        thread::park();
        let Some(database) = database.upgrade() else { return };
        if let Err(error) = database.commit_group(log) {
            database.fail(&error);
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.wake_syncer();
    }
}

#[async_trait]
impl GroupCommit for Database {
    async fn settle(&self) -> anyhow::Result<()> {
        let applied = self.applied.load(Ordering::SeqCst);
        let is_decided = |state: &Result<u64, String>| state.as_ref().map_or(true, |durable| *durable >= applied);
        if !is_decided(&self.durable.borrow()) {
            self.wake_syncer();
            self.durable.subscribe().wait_for(is_decided).await?;
        }
        self.durable
            .borrow()
            .as_ref()
            .map(drop)
            .map_err(|reason| anyhow!("the database could not be written: {reason}"))
    }
}
