//! Reads. All of the table's are strongly consistent; only the due index may lag.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes};
use futures::{FutureExt, future::try_join_all};
use object_store::ObjectStoreExt;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Address, Backoff, DUE_INDEX, Key, Partition, Row, Store, attribute,
    item::{Attributes, Stored, Version, take_text},
    meter::{self, Use},
    unavailable,
};
use crate::{Error, Result, time::Time};

/// A page ends early once it holds this much, so that its response fits Lambda's 6 MB even when escaped.
pub const PAGE_BYTES: usize = 1_500_000;
const BATCH_KEYS: usize = 100;

/// Part of a partition, from one end or from just beyond a sort key.
#[derive(Default)]
pub struct Range {
    pub beyond: Option<String>,
    pub descending: bool,
    pub limit: usize,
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
        self.get_stored(&key.address).await?.map(|stored| stored.decode(key)).transpose()
    }

    async fn get_stored(&self, address: &Address) -> Result<Option<Stored>> {
        let request = self.client.get_item().table_name(&*self.table).set_key(Some(address.attributes()));
        let call = meter::start().await;
        let reply = request.consistent_read(true).set_return_consumed_capacity(call.wanted()).send().boxed().await;
        let reply = reply.map_err(unavailable)?;
        call.finish(Use::Read, reply.consumed_capacity());
        match reply.item {
            Some(item) => Ok(Some(self.load(item).await?.1)),
            None => Ok(None),
        }
    }

    /// Reads any number of items in one round.
    pub async fn get_all(&self, addresses: impl IntoIterator<Item = Address>) -> Result<Items> {
        self.get_distinct(addresses.into_iter().collect()).await
    }

    pub async fn get_each<T: DeserializeOwned>(&self, keys: Vec<Key<T>>) -> Result<Vec<T>> {
        let addresses = keys.iter().map(|key| key.address.clone()).collect();
        self.get_distinct(addresses).await?.each(keys)
    }

    async fn get_distinct(&self, addresses: BTreeSet<Address>) -> Result<Items> {
        let addresses = Vec::from_iter(addresses);
        let found = try_join_all(addresses.chunks(BATCH_KEYS).map(|batch| self.get_batch(batch))).await?;
        let mut items: HashMap<_, _> = addresses.into_iter().map(|address| (address, None)).collect();
        for item in found.into_iter().flatten() {
            let (address, stored) = self.load(item).await?;
            items.insert(address, Some(stored));
        }
        Ok(Items(items))
    }

    async fn get_batch(&self, batch: &[Address]) -> Result<Vec<Attributes>> {
        let mut keys: Vec<_> = batch.iter().map(Address::attributes).collect();
        let (mut found, mut backoff) = (Vec::new(), Backoff::default());
        loop {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true).build();
            let request = self.client.batch_get_item().request_items(&*self.table, wanted.map_err(Error::internal)?);
            let call = meter::start().await;
            let reply =
                request.set_return_consumed_capacity(call.wanted()).send().boxed().await.map_err(unavailable)?;
            call.finish(Use::Read, reply.consumed_capacity());
            found.extend(reply.responses.into_iter().flatten().flat_map(|(_, items)| items));
            keys = reply.unprocessed_keys.into_iter().flatten().flat_map(|(_, left)| left.keys).collect();
            if keys.is_empty() {
                return Ok(found);
            }
            backoff.wait().await?;
        }
    }

    /// Up to `range.limit` rows, or [`PAGE_BYTES`] of them.
    pub async fn query<T: DeserializeOwned>(&self, partition: &Partition<T>, range: Range) -> Result<Page<T>> {
        let (found, more) = self.query_stored(&partition.name, range).await?;
        let rows = found.into_iter().map(|(address, stored)| stored.decode(Key::at(address)));
        Ok(Page { rows: rows.collect::<Result<_>>()?, more })
    }

    /// A page that reads one row ahead, so that `more` is exact.
    pub async fn list<T: DeserializeOwned>(&self, partition: &Partition<T>, range: Range) -> Result<Page<T>> {
        let limit = range.limit;
        let mut page = self.query(partition, Range { limit: limit + 1, ..range }).await?;
        page.more |= page.rows.len() > limit;
        page.rows.truncate(limit);
        Ok(page)
    }

    async fn query_stored(&self, partition: &str, range: Range) -> Result<(Vec<(Address, Stored)>, bool)> {
        let mut start = range.beyond.map(|sort| Address { partition: partition.into(), sort }.attributes());
        let (mut found, mut bytes) = (Vec::new(), 0);
        loop {
            let request = (self.client.query().table_name(&*self.table))
                .key_condition_expression("pk = :p")
                .expression_attribute_values(":p", AttributeValue::S(partition.into()))
                .consistent_read(true)
                .scan_index_forward(!range.descending)
                .limit((range.limit - found.len()).min(i32::MAX as usize) as i32)
                .set_exclusive_start_key(start);
            let call = meter::start().await;
            let reply =
                request.set_return_consumed_capacity(call.wanted()).send().boxed().await.map_err(unavailable)?;
            call.finish(Use::Read, reply.consumed_capacity());
            for item in reply.items.into_iter().flatten() {
                if bytes >= PAGE_BYTES {
                    return Ok((found, true));
                }
                let (address, stored) = self.load(item).await?;
                bytes += stored.document.len();
                found.push((address, stored));
            }
            start = reply.last_evaluated_key;
            if start.is_none() || found.len() == range.limit {
                return Ok((found, start.is_some()));
            }
        }
    }

    /// The keys of up to `limit` items in a shard of the due index that are due by `time`, earliest first.
    pub async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>> {
        let (mut found, mut start) = (Vec::new(), None);
        loop {
            let request = (self.client.query().table_name(&*self.table).index_name(DUE_INDEX))
                .key_condition_expression("#shard = :s AND #due <= :t")
                .expression_attribute_names("#shard", attribute::SHARD)
                .expression_attribute_names("#due", attribute::DUE)
                .expression_attribute_values(":s", AttributeValue::S(shard.into()))
                .expression_attribute_values(":t", AttributeValue::N(time.millis().to_string()))
                .limit((limit - found.len()).min(i32::MAX as usize) as i32)
                .set_exclusive_start_key(start);
            let call = meter::start().await;
            let reply =
                request.set_return_consumed_capacity(call.wanted()).send().boxed().await.map_err(unavailable)?;
            call.finish(Use::Read, reply.consumed_capacity());
            for mut item in reply.items.into_iter().flatten() {
                found.push(Address::take(&mut item)?);
            }
            start = reply.last_evaluated_key;
            if start.is_none() || found.len() == limit {
                return Ok(found);
            }
        }
    }

    async fn load(&self, mut item: Attributes) -> Result<(Address, Stored)> {
        let document = if item.contains_key(attribute::BLOB) {
            Box::pin(self.load_blob(take_text(&mut item, attribute::BLOB)?)).await?
        } else {
            take_text(&mut item, attribute::DOCUMENT)?
        };
        let version = Version(take_text(&mut item, attribute::VERSION)?);
        Ok((Address::take(&mut item)?, Stored { version, document }))
    }

    async fn load_blob(&self, path: String) -> Result<String> {
        let blob = (self.blobs)()?.get(&path.into()).await.map_err(unavailable)?;
        String::from_utf8(blob.bytes().await.map_err(unavailable)?.into()).map_err(Error::internal)
    }
}
