//! DynamoDB's JSON protocol, answered in place of a network call.

use std::{fmt, sync::Arc};

use aws_smithy_runtime_api::{
    client::{
        http::{HttpConnector, HttpConnectorFuture},
        orchestrator::{HttpRequest, HttpResponse},
    },
    http::StatusCode,
};
use dynoxide::{
    DynoxideError, Result,
    actions::{batch_get_item, delete_item, get_item, put_item, query, transact_write_items},
};
use pollster::block_on;
use serde::{Serialize, de::DeserializeOwned};

use super::Database;

pub struct Connector(pub Arc<Database>);

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("embedded DynamoDB")
    }
}

impl HttpConnector for Connector {
    /// Answers on the calling thread: a call takes less time than handing it to another would.
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let target = request.headers().get("x-amz-target").and_then(|target| target.split('.').next_back());
        let (status, body) =
            match answer(&self.0, target.unwrap_or_default(), request.body().bytes().unwrap_or_default()) {
                Ok(body) => (200, body),
                Err(error) => (error.status_code(), error.to_json().into_bytes()),
            };
        let status = StatusCode::try_from(status).expect("DynamoDB's errors have valid statuses");
        HttpConnectorFuture::ready(Ok(HttpResponse::new(status, body.into())))
    }
}

fn answer(database: &Database, action: &str, body: &[u8]) -> Result<Vec<u8>> {
    match action {
        "GetItem" => json(body, |request| database.read(|storage| block_on(get_item::execute(storage, request)))),
        "BatchGetItem" => {
            json(body, |request| database.read(|storage| block_on(batch_get_item::execute(storage, request))))
        }
        "Query" => json(body, |request| database.read(|storage| block_on(query::execute(storage, request)))),
        "PutItem" => json(body, |request| database.write(|storage| block_on(put_item::execute(storage, request)))),
        "DeleteItem" => {
            json(body, |request| database.write(|storage| block_on(delete_item::execute(storage, request))))
        }
        // This entry point keeps no request tokens. The store recognises a repeated write by its version.
        "TransactWriteItems" => {
            json(body, |request| database.write(|storage| block_on(transact_write_items::execute(storage, request))))
        }
        other => Err(DynoxideError::ValidationException(format!("Trama does not use {other}"))),
    }
}

/// Decodes and encodes outside the database's lock.
fn json<I: DeserializeOwned, O: Serialize>(body: &[u8], action: impl FnOnce(I) -> Result<O>) -> Result<Vec<u8>> {
    let request =
        serde_json::from_slice(body).map_err(|error| DynoxideError::SerializationException(error.to_string()))?;
    serde_json::to_vec(&action(request)?).map_err(|error| DynoxideError::InternalServerError(error.to_string()))
}
