//! Writes, and telling a lost reply from a lost race.

use aws_sdk_dynamodb::{
    operation::{delete_item::DeleteItemError, put_item::PutItemError, transact_write_items::TransactWriteItemsError},
    types::{AttributeValue, Delete, Put, ReturnValuesOnConditionCheckFailure::AllOld, TransactWriteItem},
};

use super::{
    DynamoTable, capacity_wanted,
    item::{self, Attributes},
    units,
};
use crate::{
    Error, Result,
    store::{
        Backoff, Write, contended,
        meter::{self, Use},
        table::Expect,
        unavailable,
    },
};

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

fn condition(write: &Write) -> (Option<String>, Option<Attributes>) {
    match &write.expect {
        Expect::Anything => (None, None),
        Expect::Nothing => (Some("attribute_not_exists(pk)".into()), None),
        Expect::Version(version) => {
            (Some("v = :v".into()), Some([(":v".into(), AttributeValue::S(version.0.clone()))].into()))
        }
    }
}

/// Whether the item that failed a write's condition is the work of that write's own earlier try.
fn wrote(write: &Write, found: Option<&Attributes>) -> bool {
    found.and_then(item::version).is_some_and(|found| match write.expect {
        Expect::Nothing => found.creator() == write.version.creator(),
        _ => found == write.version,
    })
}

impl DynamoTable {
    pub(super) async fn write(&self, writes: &[Write]) -> Result<()> {
        let mut backoff = Backoff::default();
        loop {
            let verdict = match writes {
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

    async fn put(&self, write: &Write) -> Result<Verdict> {
        let (condition, values) = condition(write);
        let request = (self.client.put_item().table_name(&self.name).set_item(item::encode(write)))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(AllOld);
        let call = meter::start().await;
        let reply = request.set_return_consumed_capacity(capacity_wanted(&call)).send().await;
        call.finish(Use::Write, || units(reply.iter().flat_map(|reply| reply.consumed_capacity())));
        let Err(error) = reply else { return Ok(Verdict::Written) };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(failure)) => {
                Ok(Verdict::of_failed_condition(wrote(write, failure.item())))
            }
            Some(PutItemError::TransactionConflictException(_)) => Ok(Verdict::Interrupted),
            _ => Err(unavailable(error)),
        }
    }

    async fn delete(&self, write: &Write) -> Result<Verdict> {
        let (condition, values) = condition(write);
        let request = (self.client.delete_item().table_name(&self.name).set_key(Some(item::key(&write.address))))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(AllOld);
        let call = meter::start().await;
        let reply = request.set_return_consumed_capacity(capacity_wanted(&call)).send().await;
        call.finish(Use::Write, || units(reply.iter().flat_map(|reply| reply.consumed_capacity())));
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
        let reply = request.set_return_consumed_capacity(capacity_wanted(&call)).send().await;
        call.finish(Use::Write, || units(reply.iter().flat_map(|reply| reply.consumed_capacity())));
        let Err(error) = reply else { return Ok(Verdict::Written) };
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                let reasons = cancelled.cancellation_reasons();
                let any = |code| reasons.iter().any(|reason| reason.code() == Some(code));
                if writes.iter().zip(reasons).any(|(write, reason)| wrote(write, reason.item())) {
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
        let (condition, values) = condition(write);
        let built = match item::encode(write) {
            Some(item) => (Put::builder().table_name(&self.name).set_item(Some(item)))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .return_values_on_condition_check_failure(AllOld)
                .build()
                .map(|put| TransactWriteItem::builder().put(put)),
            None => (Delete::builder().table_name(&self.name).set_key(Some(item::key(&write.address))))
                .set_condition_expression(condition)
                .set_expression_attribute_values(values)
                .build()
                .map(|delete| TransactWriteItem::builder().delete(delete)),
        };
        Ok(built.map_err(Error::internal)?.build())
    }
}
