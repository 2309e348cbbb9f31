//! The one DynamoDB table.
//!
//! An item is a key, a version and one JSON document. Documents keep callers' deeply nested JSON clear of
//! DynamoDB's 32 levels and decode faster than attribute maps; the price is that every write replaces a
//! whole item, guarded by its version.
//!
//! The SDK's futures are kilobytes each, so they are boxed here and stay out of every caller's.

mod item;
pub mod meter;
mod read;
mod write;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_dynamodb::{Client, config::retry::RetryConfig};
use object_store::ObjectStore;

pub use item::{Address, Key, Partition, Row, attribute, to_json};
pub use read::{Items, More, PAGE_BYTES, Page, Range};
pub use write::Write;

use crate::{Error, Kind, Result};

/// The sparse index of jobs by due time.
pub const DUE_INDEX: &str = "due";

/// A store that applies writes first and makes them durable in groups. DynamoDB itself needs none.
#[async_trait]
pub trait GroupCommit: Send + Sync {
    async fn settle(&self) -> anyhow::Result<()>;
}

#[derive(Clone)]
pub struct Store {
    client: Client,
    table: Arc<str>,
    /// Holds documents that are too large for an item.
    blobs: Arc<dyn Fn() -> Result<Arc<dyn ObjectStore>> + Send + Sync>,
    group_commit: Option<Arc<dyn GroupCommit>>,
}

impl Store {
    pub fn new(
        config: aws_sdk_dynamodb::config::Builder,
        table: &str,
        blobs: impl Fn() -> Result<Arc<dyn ObjectStore>> + Send + Sync + 'static,
        group_commit: Option<Arc<dyn GroupCommit>>,
    ) -> Self {
        let retries = RetryConfig::standard()
            .with_max_attempts(8)
            .with_initial_backoff(Duration::from_millis(10))
            .with_max_backoff(Duration::from_secs(1));
        let client = Client::from_conf(config.retry_config(retries).build());
        Self { client, table: table.into(), blobs: Arc::new(blobs), group_commit }
    }

    /// Waits until everything written so far is durable. Nothing leaves the process before this: each HTTP
    /// response and each outbound call passes through it.
    pub async fn settle(&self) -> Result<()> {
        match &self.group_commit {
            Some(group_commit) => group_commit.settle().await.map_err(unavailable),
            None => Ok(()),
        }
    }
}

fn unavailable(cause: impl Into<anyhow::Error>) -> Error {
    Error::new(Kind::Unavailable, "The store did not answer").caused_by(cause)
}

fn contended() -> Error {
    Error::new(Kind::Contended, "Too many writers are changing the same thing at once")
}

/// Runs `attempt`, which reads and then writes, again for as long as other writers get in between.
pub async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Err(error) if error.kind == Kind::Contended => backoff.wait().await?,
            outcome => return outcome,
        }
    }
}

/// Random, growing pauses that pull colliding writers apart. It gives up after about two seconds.
#[derive(Default)]
struct Backoff {
    tries: u32,
}

impl Backoff {
    const IMMEDIATE: u32 = 2;
    const MAX_TRIES: u32 = 40;
    const LONGEST_MILLIS: u64 = 128;

    async fn wait(&mut self) -> Result<()> {
        self.tries += 1;
        if self.tries > Self::MAX_TRIES {
            return Err(contended());
        }
        if self.tries > Self::IMMEDIATE {
            let longest = Self::LONGEST_MILLIS.min(1 << (self.tries - Self::IMMEDIATE));
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
        }
        Ok(())
    }
}
