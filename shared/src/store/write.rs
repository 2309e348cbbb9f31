//! Conditional writes, alone or in a transaction.

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{
    AT_ONCE, Address, Key, Row, Store, blobs,
    table::{Body, Content, Expect, Version},
    to_json,
};
use crate::{Result, secrets::Fingerprint, time::Time};

/// Larger documents go to the blob store. A DynamoDB item holds 400 KB.
const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone)]
#[must_use = "a write does nothing until it is committed"]
pub struct Write {
    pub address: Address,
    pub expect: Expect,
    /// With none, the item is deleted.
    pub content: Option<Content>,
    pub version: Version,
}

impl Write {
    /// Writes an item that must not exist yet.
    pub fn create<T: Serialize>(key: Key<T>, data: &T) -> Self {
        Self::new(key.address, Expect::Nothing, Some(to_json(data)))
    }

    /// Replaces an item that must not have changed since `row` was read.
    pub fn replace<T: Serialize>(row: &Row<T>, data: &T) -> Self {
        Self::new(row.key.address.clone(), Expect::Version(row.version.clone()), Some(to_json(data)))
    }

    /// Replaces what a read of `key` found, or creates the item if it found nothing.
    pub fn save<T: Serialize>(key: Key<T>, found: Option<&Row<T>>, data: &T) -> Self {
        found.map_or_else(|| Self::create(key, data), |row| Self::replace(row, data))
    }

    /// Writes an item whatever is there.
    pub fn overwrite<T: Serialize>(key: Key<T>, data: &T) -> Self {
        Self::new(key.address, Expect::Anything, Some(to_json(data)))
    }

    /// Deletes an item that must not have changed since `row` was read.
    pub fn delete<T>(row: &Row<T>) -> Self {
        Self::new(row.key.address.clone(), Expect::Version(row.version.clone()), None)
    }

    /// Deletes an item if it is there.
    pub fn discard<T>(key: Key<T>) -> Self {
        Self::new(key.address, Expect::Anything, None)
    }

    /// Moves the copies by which a record is listed: away from the keys that it had, and to those that it has now.
    pub fn relist<T: Serialize>(had: Vec<Key<T>>, has: Vec<Key<T>>, data: &T) -> Vec<Self> {
        let left = had.into_iter().filter(|old| has.iter().all(|new| new.address != old.address));
        left.map(Self::discard).chain(has.iter().map(|key| Self::overwrite(key.clone(), data))).collect()
    }

    fn new(address: Address, expect: Expect, document: Option<String>) -> Self {
        let version = match &expect {
            Expect::Version(version) => version.next(),
            _ => Version::first(),
        };
        let content = document.map(|json| Content { body: Body::Document(json), expires: None, due: None });
        Self { address, expect, content, version }
    }

    /// Lets the store tidy the item away some time after `time`. Readers still check expiry themselves.
    pub fn expiring(self, time: Time) -> Self {
        Self { content: self.content.map(|content| Content { expires: Some(time), ..content }), ..self }
    }

    /// Lists the item in the due index.
    pub fn due(self, shard: String, time: Time) -> Self {
        Self { content: self.content.map(|content| Content { due: Some((shard, time)), ..content }), ..self }
    }

    /// The row that a read would give once this write, of `data`, is committed.
    pub fn row<T>(&self, data: T) -> Row<T> {
        Row { key: Key::at(self.address.clone()), version: self.version.clone(), blob: None, data }
    }
}

/// DynamoDB's limits, held on every table so that what passes on a laptop passes on AWS.
fn check_limits(writes: &[Write]) -> anyhow::Result<()> {
    ensure!(writes.len() <= 100, "a transaction has {} writes", writes.len());
    for (n, Write { address, .. }) in writes.iter().enumerate() {
        ensure!(
            address.partition.len() <= 2048 && (1..=1024).contains(&address.sort.len()),
            "a key is empty or too long"
        );
        ensure!(writes[..n].iter().all(|other| other.address != *address), "a transaction writes one item twice");
    }
    Ok(())
}

impl Store {
    /// Makes all of the writes or none: up to 100, each to another item. A failed condition is a
    /// [`crate::Kind::Contended`] error.
    pub async fn commit(&self, mut writes: Vec<Write>) -> Result<()> {
        check_limits(&writes)?;
        for write in &mut writes {
            if let Some(Content { body, .. }) = &mut write.content
                && let Body::Document(json) = body
                && json.len() > MAX_DOCUMENT_BYTES
            {
                *body = Body::Blob(Box::pin(self.spill(&write.address, std::mem::take(json))).await?);
            }
        }
        if writes.is_empty() { Ok(()) } else { self.table.commit(&writes).await }
    }

    /// Makes each write by itself, which costs half of what a transaction does.
    pub async fn commit_each(&self, writes: Vec<Write>) -> Result<()> {
        stream::iter(writes).map(Ok).try_for_each_concurrent(AT_ONCE, |write| self.commit_in_turn(write)).await
    }

    /// The embedded table never suspends, so bulk work has to make way for requests itself.
    pub(super) async fn commit_in_turn(&self, write: Write) -> Result<()> {
        tokio::task::coop::consume_budget().await;
        self.commit(vec![write]).await
    }

    /// Puts a large document in the blob store, under a name that a retry arrives at again.
    async fn spill(&self, address: &Address, json: String) -> Result<String> {
        let path = format!("{}/{}", blobs::folder(address.owner()), Fingerprint::of(&(address, &json)).as_str());
        self.put_blob(&path, json.into()).await?;
        Ok(path)
    }
}
