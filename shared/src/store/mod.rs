//! The one table, with types.
//!
//! An item is a key, a version and one JSON document. Documents keep callers' deeply nested JSON clear of
//! DynamoDB's 32 levels and decode faster than attribute maps; the price is that every write replaces a
//! whole item, guarded by its version.

mod blobs;
mod erase;
mod keys;
pub mod meter;
mod portable;
mod read;
mod retry;
pub mod table;
mod write;

use std::sync::Arc;

use object_store::ObjectStore;
use serde::Serialize;

pub use keys::{Address, Key, Partition, Row};
pub use portable::Portable;
pub use read::{Items, More, PAGE_BYTES, Page, Range};
pub(crate) use retry::Backoff;
pub use retry::retry;
pub use write::Write;

use crate::{Error, Kind, Result};
use table::Table;

/// How many separate writes are under way at a time.
const AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Store {
    table: Arc<dyn Table>,
    blobs: Arc<dyn Fn() -> Result<Arc<dyn ObjectStore>> + Send + Sync>,
}

impl Store {
    pub fn new(
        table: Arc<dyn Table>,
        blobs: impl Fn() -> Result<Arc<dyn ObjectStore>> + Send + Sync + 'static,
    ) -> Self {
        Self { table, blobs: Arc::new(blobs) }
    }

    pub fn table(&self) -> &dyn Table {
        &*self.table
    }

    /// Waits until everything written so far is durable. Nothing leaves the process before this: each HTTP
    /// response and each outbound call passes through it.
    pub async fn settle(&self) -> Result<()> {
        self.table.settle().await
    }
}

pub fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("Trama's types have string keys and no fallible fields")
}

pub fn unavailable(cause: impl Into<anyhow::Error>) -> Error {
    Error::new(Kind::Unavailable, "The store did not answer").caused_by(cause)
}

pub fn contended() -> Error {
    Error::new(Kind::Contended, "Too many writers are changing the same thing at once")
}
