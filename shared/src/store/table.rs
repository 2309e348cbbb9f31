//! All that Trama asks of a database: DynamoDB on AWS, and SQLite on one machine.

use async_trait::async_trait;

use super::{Address, Range, Write};
use crate::{Result, time::Time};

/// Every read but [`Table::due`] is strongly consistent.
#[async_trait]
pub trait Table: Send + Sync {
    fn engine(&self) -> &'static str;

    /// The items that exist at these distinct addresses, in any order.
    async fn get(&self, addresses: &[Address]) -> Result<Vec<Item>>;

    /// The start of a range, in the order of its sort keys' bytes, and whether it may go on. It may give fewer
    /// items than the limit, and gives about a megabyte at most.
    async fn query(&self, partition: &str, range: &Range) -> Result<(Vec<Item>, bool)>;

    /// Up to `limit` items of a shard that are due by `time`, earliest first. The answer may lag.
    async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>>;

    /// Up to `limit` addresses of the whole table, in its own order, and whether it may go on. For jobs only.
    async fn scan(&self, beyond: Option<&Address>, limit: usize) -> Result<(Vec<Address>, bool)>;

    /// Makes all of the writes or none. A failed expectation is [`super::contended`], except that a lone
    /// delete of an item that is already gone succeeds.
    async fn commit(&self, writes: &[Write]) -> Result<()>;

    /// Waits until all commits so far are durable, where a commit returns before that.
    async fn settle(&self) -> Result<()>;
}

pub struct Item {
    pub address: Address,
    pub version: Version,
    pub body: Body,
    pub expires: Option<Time>,
    pub due: Option<(String, Time)>,
}

#[derive(Debug, Clone)]
pub enum Body {
    Document(String),
    /// The path of a large document in the blob store.
    Blob(String),
}

/// What must be at a write's address for it to go ahead.
#[derive(Debug, Clone)]
pub enum Expect {
    Anything,
    Nothing,
    Version(Version),
}

/// What a write puts at its address.
#[derive(Debug, Clone)]
pub struct Content {
    pub body: Body,
    pub expires: Option<Time>,
    /// Its shard of the due index, and its time there.
    pub due: Option<(String, Time)>,
}

/// Two random marks: one for the write that created the item, one for its latest. By them a write whose
/// reply was lost recognises its own first try.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version(pub String);

impl Version {
    const MARK_LENGTH: usize = 12;

    pub(super) fn first() -> Self {
        Self(Self::mark().repeat(2))
    }

    pub(super) fn next(&self) -> Self {
        Self(format!("{}{}", self.creator(), Self::mark()))
    }

    pub(crate) fn creator(&self) -> &str {
        self.0.get(..Self::MARK_LENGTH).unwrap_or_default()
    }

    fn mark() -> String {
        format!("{:012x}", crate::ids::random().as_u64_pair().0 >> 16)
    }
}
