//! One sync for all the writes that are waiting for one.
//!
//! Writes apply at once, inside one open SQLite transaction. When anyone waits in [`GroupCommit::settle`],
//! a thread commits that transaction and syncs the log. Nothing leaves the process before `settle`, so a
//! crash can lose only what nobody has been told. If a write, a commit or a sync fails, what is in memory can
//! no longer be trusted: nothing settles after that, and the server stops.

use std::{
    fmt::Display,
    fs::{File, OpenOptions},
    io::{self, BufWriter, Read},
    path::Path,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, Thread},
};

use anyhow::anyhow;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Notify, watch};

/// A group is committed at this many writes even if nobody is waiting for it.
const LARGEST_GROUP: u64 = 256;
/// The log is folded into the database, and begun again, at this many pages.
const LOG_PAGES: u64 = 2000;
/// A page in the log, with its header.
const LOG_PAGE_BYTES: u64 = 4096 + 24;

pub struct GroupCommit {
    connection: Mutex<Connection>,
    /// How many writes have been applied.
    applied: AtomicU64,
    /// How many of them are on disk, or why no more will be.
    durable: watch::Sender<Result<u64, String>>,
    failed: Notify,
    syncer: OnceLock<Thread>,
}

impl GroupCommit {
    /// The connection must be in WAL mode.
    pub fn start(connection: Connection, path: &Path) -> anyhow::Result<Arc<Self>> {
        // SQLite still syncs around checkpoints. The sync after each commit is ours, outside the lock.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        let mut log_path = path.as_os_str().to_owned();
        log_path.push("-wal");
        let log = OpenOptions::new().append(true).open(log_path)?;
        // An earlier process may have died between a commit and its sync, and this one will show those writes.
        log.sync_data()?;
        // Syncing a file that has not grown takes half as long, and SQLite stops reading a log at the first zeros.
        let missing = (LOG_PAGES * LOG_PAGE_BYTES).saturating_sub(log.metadata()?.len());
        io::copy(&mut io::repeat(0).take(missing), &mut BufWriter::with_capacity(1 << 18, &log))?;

        let group = Arc::new(Self {
            connection: connection.into(),
            applied: 0.into(),
            durable: watch::Sender::new(Ok(0)),
            failed: Notify::new(),
            syncer: OnceLock::new(),
        });
        let weak = Arc::downgrade(&group);
        let syncer = thread::Builder::new().name("sync".into()).spawn(move || sync_on_demand(&weak, &log))?;
        group.syncer.get_or_init(|| syncer.thread().clone());
        Ok(group)
    }

    pub fn read<T>(&self, action: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let connection = self.connection.lock();
        let was_in_group = !connection.is_autocommit();
        // Some errors make SQLite roll back the open transaction, even in a read.
        action(&connection).inspect_err(|error| {
            if was_in_group && connection.is_autocommit() {
                self.fail(error);
            }
        })
    }

    /// Adds `action` to the open group. It says whether it changed anything.
    pub fn write(&self, action: impl FnOnce(&Connection) -> rusqlite::Result<bool>) -> anyhow::Result<bool> {
        let connection = self.connection.lock();
        let durable = self.durable()?;
        let begun = if connection.is_autocommit() { run(&connection, "BEGIN") } else { Ok(()) };
        let has_changed = begun.and_then(|()| action(&connection)).inspect_err(|error| self.fail(error))?;
        if has_changed && self.applied.fetch_add(1, Ordering::SeqCst) >= durable + LARGEST_GROUP {
            self.wake_syncer();
        }
        Ok(has_changed)
    }

    /// For what SQLite cannot do within a transaction. Every other call waits meanwhile.
    pub fn between_groups(&self, action: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> anyhow::Result<()> {
        let connection = self.connection.lock();
        self.durable()?;
        if connection.is_autocommit() {
            return Ok(action(&connection)?);
        }
        run(&connection, "COMMIT").inspect_err(|error| self.fail(error))?;
        let outcome = action(&connection);
        // The syncer has yet to see those writes, and expects their transaction.
        run(&connection, "BEGIN").inspect_err(|error| self.fail(error))?;
        Ok(outcome?)
    }

    pub async fn settle(&self) -> anyhow::Result<()> {
        let applied = self.applied.load(Ordering::SeqCst);
        if self.durable()? < applied {
            self.wake_syncer();
            self.durable
                .subscribe()
                .wait_for(|state| state.as_ref().map_or(true, |durable| *durable >= applied))
                .await?;
        }
        self.durable().map(drop)
    }

    pub async fn failure(&self) -> anyhow::Error {
        loop {
            match self.durable() {
                Ok(_) => self.failed.notified().await,
                Err(failure) => return failure,
            }
        }
    }

    fn durable(&self) -> anyhow::Result<u64> {
        self.durable.borrow().as_ref().copied().map_err(|reason| anyhow!("the database could not be written: {reason}"))
    }

    fn fail(&self, reason: &dyn Display) {
        self.report(Err(reason.to_string()));
        self.failed.notify_one();
    }

    /// A failure is final.
    fn report(&self, news: Result<u64, String>) {
        self.durable.send_modify(|state| *state = state.clone().and(news));
    }

    fn wake_syncer(&self) {
        self.syncer.get().into_iter().for_each(Thread::unpark);
    }

    fn commit_group(&self, log: &File) -> anyhow::Result<()> {
        let connection = self.connection.lock();
        let applied = self.applied.load(Ordering::SeqCst);
        if self.durable()? < applied {
            run(&connection, "COMMIT").inspect_err(|error| self.fail(error))?;
            // The next group fills while this one is synced.
            drop(connection);
            log.sync_data()?;
            self.report(Ok(applied));
        }
        Ok(())
    }
}

fn run(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}

fn sync_on_demand(group: &Weak<GroupCommit>, log: &File) {
    loop {
        thread::park();
        let Some(group) = group.upgrade() else { return };
        if let Err(error) = group.commit_group(log) {
            group.fail(&error);
        }
    }
}

impl Drop for GroupCommit {
    fn drop(&mut self) {
        self.wake_syncer();
    }
}
