//! DynamoDB inside the test process (`dynoxide`), which the SDK's own client talks to with no socket between.

use std::{fmt, sync::Arc};

use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region, SharedCredentialsProvider};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};
use aws_types::SdkConfig;
use dynoxide::{Database, actions::transact_write_items::TransactWriteItemsRequest};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use trama_shared::aws::DynamoTable;

use crate::faults::Faults;

const TABLE: &str = "trama";

/// An SDK configuration whose calls all go to `connector`.
pub fn sdk_config(connector: SharedHttpConnector) -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("local"))
        .endpoint_url("http://127.0.0.1")
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")))
        .sleep_impl(TokioSleep::new())
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .build()
}

#[derive(Clone)]
pub(crate) struct DynamoDb(Database);

impl DynamoDb {
    /// With the table that `template.yaml` declares.
    pub fn new() -> Self {
        let keys = |hash, range| json!([{"AttributeName": hash, "KeyType": "HASH"}, {"AttributeName": range, "KeyType": "RANGE"}]);
        let attributes = [("pk", "S"), ("sk", "S"), ("shard", "S"), ("due", "N")]
            .map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind}));
        let table = json!({
            "TableName": TABLE,
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": attributes,
            "KeySchema": keys("pk", "sk"),
            "GlobalSecondaryIndexes": [{"IndexName": "due", "KeySchema": keys("shard", "due"), "Projection": {"ProjectionType": "KEYS_ONLY"}}],
        });
        let database = Database::memory().unwrap();
        database.create_table(serde_json::from_value(table).unwrap()).unwrap();
        Self(database)
    }

    pub fn table(&self, faults: &Faults) -> Arc<DynamoTable> {
        Arc::new(DynamoTable::new(&sdk_config(faults.around(SharedHttpConnector::new(self.clone()))), TABLE.into()))
    }
}

impl fmt::Debug for DynamoDb {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("embedded DynamoDB")
    }
}

pub(crate) fn action(request: &HttpRequest) -> &str {
    request.headers().get("x-amz-target").unwrap().rsplit('.').next().unwrap()
}

impl HttpConnector for DynamoDb {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (database, body) = (&self.0, request.body().bytes().unwrap());
        let (status, answer) = match action(&request) {
            "BatchGetItem" => answer(body, |request| database.batch_get_item(request)),
            "Query" => answer(body, |request| database.query(request)),
            "Scan" => answer(body, |request| database.scan(request)),
            "PutItem" => answer(body, |request| database.put_item(request)),
            "DeleteItem" => answer(body, |request| database.delete_item(request)),
            // Without its token, as after DynamoDB has forgotten it: a repeat must be recognised by its version.
            "TransactWriteItems" => answer(body, |request| {
                database.transact_write_items(TransactWriteItemsRequest { client_request_token: None, ..request })
            }),
            other => panic!("the functions' roles do not allow {other}"),
        };
        HttpConnectorFuture::ready(Ok(HttpResponse::new(status.try_into().unwrap(), answer.into())))
    }
}

fn answer<I: DeserializeOwned, O: Serialize>(
    body: &[u8],
    action: impl FnOnce(I) -> dynoxide::Result<O>,
) -> (u16, String) {
    match action(serde_json::from_slice(body).unwrap()) {
        Ok(output) => (200, serde_json::to_string(&output).unwrap()),
        Err(error) => (error.status_code(), error.to_json()),
    }
}
