//! Conditional writes, alone or in a transaction.

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    operation::{delete_item::DeleteItemError, put_item::PutItemError, transact_write_items::TransactWriteItemsError},
    types::{AttributeValue, Delete, Put, ReturnValuesOnConditionCheckFailure::AllOld, TransactWriteItem},
};
use futures::FutureExt;
use object_store::ObjectStoreExt;
use serde::Serialize;

use super::{
    Address, Backoff, Key, Row, Store, attribute, contended,
    item::{Attributes, Version},
    meter::{self, Use},
    to_json, unavailable,
};
use crate::{Error, Result, secrets::Fingerprint, time::Time};

/// Larger documents go to the blob store. An item holds 400 KB, and a transaction 4 MB.
const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

enum Expect {
    Anything,
    Nothing,
    Version(Version),
}

#[must_use = "a write does nothing until it is committed"]
pub struct Write {
    address: Address,
    expect: Expect,
    /// What the item becomes, beside its key and version. With none, it is deleted.
    content: Option<Attributes>,
    version: Version,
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

    fn new(address: Address, expect: Expect, document: Option<String>) -> Self {
        let version = match &expect {
            Expect::Version(version) => version.next(),
            _ => Version::first(),
        };
        let content = document.map(|json| Attributes::from([(attribute::DOCUMENT.into(), AttributeValue::S(json))]));
        Self { address, expect, content, version }
    }

    /// Lets the store tidy the item away some time after `time`. Readers still check expiry themselves.
    pub fn expiring(self, time: Time) -> Self {
        self.with(attribute::TTL, AttributeValue::N(time.seconds().to_string()))
    }

    /// Lists the item in the due index.
    pub fn due(self, shard: String, time: Time) -> Self {
        self.with(attribute::SHARD, AttributeValue::S(shard))
            .with(attribute::DUE, AttributeValue::N(time.millis().to_string()))
    }

    fn with(mut self, name: &str, value: AttributeValue) -> Self {
        if let Some(content) = &mut self.content {
            content.insert(name.into(), value);
        }
        self
    }

    /// The row that a read would give once this write, of `data`, is committed.
    pub fn row<T>(&self, data: T) -> Row<T> {
        Row { key: Key::at(self.address.clone()), version: self.version.clone(), data }
    }

    fn item(&self) -> Option<Attributes> {
        let mut item = self.address.attributes();
        item.extend(self.content.clone()?);
        item.insert(attribute::VERSION.into(), AttributeValue::S(self.version.0.clone()));
        Some(item)
    }

    fn condition(&self) -> (Option<String>, Option<Attributes>) {
        match &self.expect {
            Expect::Anything => (None, None),
            Expect::Nothing => (Some("attribute_not_exists(pk)".into()), None),
            Expect::Version(version) => {
                (Some("v = :v".into()), Some(HashMap::from([(":v".into(), AttributeValue::S(version.0.clone()))])))
            }
        }
    }

    /// Whether the item that failed this write's condition is the work of its own earlier try.
    fn wrote(&self, found: Option<&Attributes>) -> bool {
        let Some(AttributeValue::S(found)) = found.and_then(|item| item.get(attribute::VERSION)) else { return false };
        match self.expect {
            Expect::Nothing => found.starts_with(self.version.creator()),
            _ => *found == self.version.0,
        }
    }
}

enum Verdict {
    Written,
    ConditionFailed,
    /// It overlapped another transaction, or was throttled. The same writes may pass next time.
    Interrupted,
}

impl Verdict {
    fn of_failed_condition(was_own_write: bool) -> Self {
        if was_own_write { Verdict::Written } else { Verdict::ConditionFailed }
    }
}

impl Store {
    /// Makes all of the writes or none. A failed condition is a [`crate::Kind::Contended`] error.
    pub async fn commit(&self, mut writes: Vec<Write>) -> Result<()> {
        for write in &mut writes {
            self.spill(write).await?;
        }
        let mut backoff = Backoff::default();
        loop {
            let verdict = match writes.as_slice() {
                [] => Verdict::Written,
                [write] if write.content.is_some() => self.put(write).await?,
                [write] => self.delete(write).await?,
                several => self.transact(several).await?,
            };
            match verdict {
                Verdict::Written => return Ok(()),
                Verdict::ConditionFailed => return Err(contended()),
                Verdict::Interrupted => backoff.wait().await?,
            }
        }
    }

    /// Moves a large document to the blob store, under a name that a retry arrives at again.
    async fn spill(&self, write: &mut Write) -> Result<()> {
        let Some(content) = &mut write.content else { return Ok(()) };
        if let Some(AttributeValue::S(json)) = content.get_mut(attribute::DOCUMENT)
            && json.len() > MAX_DOCUMENT_BYTES
        {
            let (owner, name) = (Fingerprint::of(&write.address.partition), Fingerprint::of(json));
            let path = format!("values/{}/{}", owner.as_str(), name.as_str());
            (self.blobs)()?.put(&path.as_str().into(), std::mem::take(json).into()).await.map_err(unavailable)?;
            content.remove(attribute::DOCUMENT);
            content.insert(attribute::BLOB.into(), AttributeValue::S(path));
        }
        Ok(())
    }

    async fn put(&self, write: &Write) -> Result<Verdict> {
        let (condition, values) = write.condition();
        let request = (self.client.put_item().table_name(&*self.table).set_item(write.item()))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(AllOld);
        let call = meter::start().await;
        let reply = request.set_return_consumed_capacity(call.wanted()).send().boxed().await;
        call.finish(Use::Write, reply.iter().flat_map(|reply| reply.consumed_capacity()));
        let Err(error) = reply else { return Ok(Verdict::Written) };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(failure)) => {
                Ok(Verdict::of_failed_condition(write.wrote(failure.item())))
            }
            Some(PutItemError::TransactionConflictException(_)) => Ok(Verdict::Interrupted),
            _ => Err(unavailable(error)),
        }
    }

    async fn delete(&self, write: &Write) -> Result<Verdict> {
        let (condition, values) = write.condition();
        let request = (self.client.delete_item().table_name(&*self.table).set_key(Some(write.address.attributes())))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(AllOld);
        let call = meter::start().await;
        let reply = request.set_return_consumed_capacity(call.wanted()).send().boxed().await;
        call.finish(Use::Write, reply.iter().flat_map(|reply| reply.consumed_capacity()));
        let Err(error) = reply else { return Ok(Verdict::Written) };
        match error.as_service_error() {
            Some(DeleteItemError::ConditionalCheckFailedException(failure)) => {
                Ok(Verdict::of_failed_condition(failure.item().is_none()))
            }
            Some(DeleteItemError::TransactionConflictException(_)) => Ok(Verdict::Interrupted),
            _ => Err(unavailable(error)),
        }
    }

    async fn transact(&self, writes: &[Write]) -> Result<Verdict> {
        let items = writes.iter().map(|write| self.transact_item(write)).collect::<Result<_>>()?;
        let request = self.client.transact_write_items().set_transact_items(Some(items));
        let call = meter::start().await;
        let reply = request.set_return_consumed_capacity(call.wanted()).send().boxed().await;
        call.finish(Use::Write, reply.iter().flat_map(|reply| reply.consumed_capacity()));
        let Err(error) = reply else { return Ok(Verdict::Written) };
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                let reasons = cancelled.cancellation_reasons();
                let any = |code| reasons.iter().any(|reason| reason.code() == Some(code));
                if writes.iter().zip(reasons).any(|(write, reason)| write.wrote(reason.item())) {
                    Ok(Verdict::Written)
                } else if any("TransactionConflict") || any("ThrottlingError") || any("ProvisionedThroughputExceeded") {
                    Ok(Verdict::Interrupted)
                } else if any("ConditionalCheckFailed") {
                    Ok(Verdict::ConditionFailed)
                } else {
                    Err(Error::internal(error))
                }
            }
            Some(TransactWriteItemsError::TransactionInProgressException(_)) => Ok(Verdict::Interrupted),
            _ => Err(unavailable(error)),
        }
    }

    fn transact_item(&self, write: &Write) -> Result<TransactWriteItem> {
        let (condition, values) = write.condition();
        let built = match write.item() {
            Some(item) => (Put::builder().table_name(&*self.table).set_item(Some(item)))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .return_values_on_condition_check_failure(AllOld)
                .build()
                .map(|put| TransactWriteItem::builder().put(put)),
            None => (Delete::builder().table_name(&*self.table).set_key(Some(write.address.attributes())))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .build()
                .map(|delete| TransactWriteItem::builder().delete(delete)),
        };
        Ok(built.map_err(Error::internal)?.build())
    }
}
