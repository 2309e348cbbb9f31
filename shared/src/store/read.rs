//! Reads.

use std::collections::HashMap;

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Address, Key, Partition, Row, Store,
    table::{Body, Item, Version},
};
use crate::{Error, Result, time::Time};

/// A page ends early once it holds this much, so that its response fits Lambda's 6 MB even when escaped.
pub const PAGE_BYTES: usize = 1_500_000;

/// Part of a partition, from one end or from just beyond a sort key.
#[derive(Clone)]
pub struct Range {
    pub beyond: Option<String>,
    pub descending: bool,
    pub limit: usize,
}

impl Range {
    pub const ALL: Range = Range::first(usize::MAX);

    pub const fn first(limit: usize) -> Range {
        Range { beyond: None, descending: false, limit }
    }
}

pub struct Page<T> {
    pub rows: Vec<Row<T>>,
    /// Whether the range goes on. Only [`Store::query`] can say yes when it then turns out not to.
    pub more: bool,
}

impl<T> Page<T> {
    /// The sort key to continue beyond, if there is more.
    pub fn cursor(&self) -> Option<String> {
        self.rows.last().filter(|_| self.more).map(|row| row.key.address.sort.clone())
    }

    pub fn split(self) -> (Vec<T>, More) {
        let more = More::from(self.cursor());
        (self.rows.into_iter().map(|row| row.data).collect(), more)
    }
}

/// How a list tells its caller that it goes on.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct More {
    pub has_more: bool,
    /// Send it back as `cursor` for the next page.
    pub cursor: Option<String>,
}

impl From<Option<String>> for More {
    fn from(cursor: Option<String>) -> Self {
        Self { has_more: cursor.is_some(), cursor }
    }
}

/// An item as it was read, before its document is given a type.
pub(super) struct Stored {
    version: Version,
    blob: Option<String>,
    pub document: String,
}

impl Stored {
    fn decode<T: DeserializeOwned>(&self, key: Key<T>) -> Result<Row<T>> {
        let data = serde_json::from_str(&self.document)
            .with_context(|| format!("an item is not a {}", std::any::type_name::<T>()))?;
        Ok(Row { key, version: self.version.clone(), blob: self.blob.clone(), data })
    }
}

/// The answer to a batch of reads. It remembers which keys held nothing.
#[derive(Default)]
pub struct Items(HashMap<Address, Option<Stored>>);

impl Items {
    pub fn covers(&self, address: &Address) -> bool {
        self.0.contains_key(address)
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key<T>) -> Result<Option<Row<T>>> {
        self.0.get(&key.address).and_then(Option::as_ref).map(|stored| stored.decode(key)).transpose()
    }

    /// What is at those of `keys` that hold something, in their order.
    pub fn each<T: DeserializeOwned>(&self, keys: Vec<Key<T>>) -> Result<Vec<T>> {
        keys.into_iter().filter_map(|key| self.get(key).transpose()).map(|row| Ok(row?.data)).collect()
    }
}

impl Store {
    pub async fn get<T: DeserializeOwned>(&self, key: Key<T>) -> Result<Option<Row<T>>> {
        match self.table.get(std::slice::from_ref(&key.address)).await?.pop() {
            Some(item) => self.load(item).await?.1.decode(key).map(Some),
            None => Ok(None),
        }
    }

    /// Reads any number of items in one round.
    pub async fn get_all(&self, addresses: impl Into<Vec<Address>>) -> Result<Items> {
        let mut addresses = addresses.into();
        addresses.sort_unstable();
        addresses.dedup();
        let found = if addresses.is_empty() { Vec::new() } else { self.table.get(&addresses).await? };
        let mut items: HashMap<_, _> = addresses.into_iter().map(|address| (address, None)).collect();
        for item in found {
            let (address, stored) = self.load(item).await?;
            items.insert(address, Some(stored));
        }
        Ok(Items(items))
    }

    pub async fn get_each<T: DeserializeOwned>(&self, keys: Vec<Key<T>>) -> Result<Vec<T>> {
        Ok(self.get_rows(keys).await?.into_iter().flatten().map(|row| row.data).collect())
    }

    /// What is at each of `keys`, in their order.
    pub async fn get_rows<T: DeserializeOwned>(&self, keys: Vec<Key<T>>) -> Result<Vec<Option<Row<T>>>> {
        let items = self.get_all(Vec::from_iter(keys.iter().map(|key| key.address.clone()))).await?;
        keys.into_iter().map(|key| items.get(key)).collect()
    }

    /// Up to `range.limit` rows, or [`PAGE_BYTES`] of them.
    pub async fn query<T: DeserializeOwned>(&self, partition: &Partition<T>, mut range: Range) -> Result<Page<T>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        loop {
            let (items, more) = self.table.query(&partition.name, &range).await?;
            range.limit -= items.len();
            range.beyond = items.last().map(|item| item.address.sort.clone()).or(range.beyond);
            for item in items {
                if bytes >= PAGE_BYTES {
                    return Ok(Page { rows, more: true });
                }
                let (address, stored) = self.load(item).await?;
                bytes += stored.document.len();
                rows.push(stored.decode(Key::at(address))?);
            }
            if !more || range.limit == 0 {
                return Ok(Page { rows, more });
            }
        }
    }

    /// A whole partition, however many reads that takes.
    pub async fn all<T: DeserializeOwned>(&self, partition: &Partition<T>) -> Result<Vec<T>> {
        let (mut all, mut beyond) = (Vec::new(), None);
        loop {
            let (page, more) = self.query(partition, Range { beyond, ..Range::ALL }).await?.split();
            all.extend(page);
            beyond = more.cursor;
            if beyond.is_none() {
                return Ok(all);
            }
        }
    }

    /// A page that reads one row ahead, so that `more` is exact.
    pub async fn list<T: DeserializeOwned>(&self, partition: &Partition<T>, range: Range) -> Result<Page<T>> {
        let limit = range.limit;
        let mut page = self.query(partition, Range { limit: limit.saturating_add(1), ..range }).await?;
        page.more |= page.rows.len() > limit;
        page.rows.truncate(limit);
        Ok(page)
    }

    /// Up to `limit` items in a shard of the due index that are due by `time`, earliest first. The index may lag.
    pub async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>> {
        self.table.due(shard, time, limit).await
    }

    pub(super) async fn load(&self, Item { address, version, body, .. }: Item) -> Result<(Address, Stored)> {
        let (document, blob) = match body {
            Body::Document(document) => (document, None),
            Body::Blob(path) => {
                (String::from_utf8(Box::pin(self.blob(&path)).await?).map_err(Error::internal)?, Some(path))
            }
        };
        Ok((address, Stored { version, blob, document }))
    }
}
