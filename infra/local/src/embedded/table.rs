//! The table's definition, which mirrors the one in `template.yaml`, and its upkeep.

use dynoxide::{
    actions::{create_table, delete_item, scan},
    storage::Storage,
};
use pollster::block_on;
use serde_json::{from_value, json};
use trama_shared::{
    store::{
        DUE_INDEX,
        attribute::{DUE, PARTITION, SHARD, SORT, TTL},
    },
    time::Time,
};

use super::Database;

pub const NAME: &str = "trama";
const ITEMS_PER_PAGE: usize = 100;

pub fn ensure(storage: &Storage) -> anyhow::Result<()> {
    if storage.get_table_metadata(NAME)?.is_some() {
        return Ok(());
    }
    let keys =
        |hash, range| json!([{"AttributeName": hash, "KeyType": "HASH"}, {"AttributeName": range, "KeyType": "RANGE"}]);
    let attributes = [(PARTITION, "S"), (SORT, "S"), (SHARD, "S"), (DUE, "N")]
        .map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind}));
    let request = json!({
        "TableName": NAME,
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": attributes,
        "KeySchema": keys(PARTITION, SORT),
        "GlobalSecondaryIndexes": [{"IndexName": DUE_INDEX, "KeySchema": keys(SHARD, DUE), "Projection": {"ProjectionType": "KEYS_ONLY"}}],
    });
    block_on(create_table::execute(storage, from_value(request)?))?;
    Ok(())
}

/// A page at a time, because the library's own sweep would hold the lock for the whole table.
pub async fn tidy(database: &Database, now: Time) -> anyhow::Result<()> {
    let request = |mut fields: serde_json::Value| {
        fields["TableName"] = NAME.into();
        fields["ExpressionAttributeNames"] = json!({"#ttl": TTL});
        fields["ExpressionAttributeValues"] = json!({":now": {"N": now.seconds().to_string()}});
        fields
    };
    let mut start = None;
    loop {
        let scan = from_value(request(
            json!({"FilterExpression": "#ttl < :now", "Limit": ITEMS_PER_PAGE, "ExclusiveStartKey": start}),
        ))?;
        let page = database.read(|storage| block_on(scan::execute(storage, scan)))?;
        for item in page.items.into_iter().flatten() {
            let key = json!({PARTITION: item[PARTITION], SORT: item[SORT]});
            let delete = from_value(request(json!({"Key": key, "ConditionExpression": "#ttl < :now"})))?;
            match database.write(|storage| block_on(delete_item::execute(storage, delete))) {
                Ok(_) | Err(dynoxide::DynoxideError::ConditionalCheckFailedException(..)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        start = page.last_evaluated_key;
        if start.is_none() {
            return Ok(());
        }
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
}
