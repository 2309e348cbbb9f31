//! A connection to DynamoDB that misbehaves in the ways that the real one may and the embedded one never does.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Throttle,
    Conflict,
    /// A batch leaves keys unprocessed, or a query ends its page early.
    Partial,
    /// The index answers as it did the time before.
    IndexLag,
    /// The write succeeds, and the caller never hears.
    LostReply,
    Delay,
}

impl Fault {
    pub const ALL: [Fault; 6] =
        [Self::Throttle, Self::Conflict, Self::Partial, Self::IndexLag, Self::LostReply, Self::Delay];
}

struct Request {
    action: String,
    body: Value,
}

impl Request {
    fn is_write(&self) -> bool {
        matches!(self.action.as_str(), "PutItem" | "DeleteItem" | "TransactWriteItems")
    }
}

#[derive(Default)]
struct Plan {
    random: Option<(fastrand::Rng, Vec<Fault>, f64)>,
    injected: HashMap<Fault, usize>,
    index_answers: HashMap<String, Value>,
    inconsistent_reads: Vec<Value>,
}

#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<Plan>>);

impl Faults {
    /// Gives each call one of `faults` with this probability.
    pub fn inject(&self, seed: u64, faults: &[Fault], probability: f64) {
        self.0.lock().random = Some((fastrand::Rng::with_seed(seed), faults.into(), probability));
    }

    pub fn heal(&self) {
        self.0.lock().random = None;
    }

    pub fn injected(&self, fault: Fault) -> usize {
        self.0.lock().injected.get(&fault).copied().unwrap_or(0)
    }

    /// Reads of the table that did not ask for consistency, which the embedded DynamoDB would have hidden.
    pub(crate) fn inconsistent_reads(&self) -> Vec<Value> {
        self.0.lock().inconsistent_reads.clone()
    }

    pub(crate) fn around(&self, store: SharedHttpConnector) -> SharedHttpConnector {
        SharedHttpConnector::new(Faulty { faults: self.clone(), store })
    }

    fn draw(&self, call: &Request) -> Option<Fault> {
        let mut plan = self.0.lock();
        let is_index = call.body.get("IndexName").is_some();
        if !call.is_write() && !is_index && !call.body.to_string().contains(r#""ConsistentRead":true"#) {
            plan.inconsistent_reads.push(call.body.clone());
        }
        let (rng, faults, probability) = plan.random.as_mut()?;
        let applies = |fault: &&Fault| match fault {
            Fault::Conflict | Fault::LostReply => call.is_write(),
            Fault::Partial => matches!(call.action.as_str(), "BatchGetItem" | "Query"),
            Fault::IndexLag => is_index,
            Fault::Throttle | Fault::Delay => true,
        };
        let fault = *rng.choice(Vec::from_iter(faults.iter().filter(applies))).filter(|_| rng.f64() < *probability)?;
        *plan.injected.entry(fault).or_default() += 1;
        Some(fault)
    }
}

#[derive(Clone)]
struct Faulty {
    faults: Faults,
    store: SharedHttpConnector,
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("faulty store")
    }
}

impl HttpConnector for Faulty {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().answer(request))
    }
}

fn respond(status: u16, body: &Value) -> Result<HttpResponse, ConnectorError> {
    Ok(HttpResponse::new(status.try_into().unwrap(), body.to_string().into()))
}

fn exception(name: &str, mut body: Value) -> Result<HttpResponse, ConnectorError> {
    body["__type"] = format!("com.amazonaws.dynamodb.v20120810#{name}").into();
    respond(400, &body)
}

impl Faulty {
    async fn answer(self, mut request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let action = crate::dynamodb::action(&request).to_owned();
        let mut call = Request { action, body: serde_json::from_slice(request.body().bytes().unwrap()).unwrap() };
        let (fault, mut unprocessed) = (self.faults.draw(&call), None);
        match (fault, call.action.as_str()) {
            (Some(Fault::Throttle), _) => return exception("ProvisionedThroughputExceededException", json!({})),
            (Some(Fault::Conflict), "TransactWriteItems") => {
                let mut reasons = vec![json!({"Code": "None"}); call.body["TransactItems"].as_array().unwrap().len()];
                reasons[0] = json!({"Code": "TransactionConflict"});
                return exception("TransactionCanceledException", json!({"CancellationReasons": reasons}));
            }
            (Some(Fault::Conflict), _) => return exception("TransactionConflictException", json!({})),
            (Some(Fault::Partial), "Query") => {
                call.body["Limit"] = call.body["Limit"].as_u64().unwrap().div_ceil(3).into()
            }
            (Some(Fault::Partial), _) => {
                let keys = call.body["RequestItems"]["trama"]["Keys"].as_array_mut().unwrap();
                unprocessed = Some(keys.split_off(keys.len().div_ceil(2))).filter(|keys| !keys.is_empty());
            }
            (Some(Fault::Delay), _) => tokio::time::sleep(Duration::from_millis(5)).await,
            _ => {}
        }
        *request.body_mut() = call.body.to_string().into();
        let response = self.store.call(request).await?;
        if fault == Some(Fault::LostReply) {
            return Err(ConnectorError::io("the connection was reset".into()));
        }
        let mut answer: Value = serde_json::from_slice(response.body().bytes().unwrap()).unwrap();
        if let Some(keys) = unprocessed {
            answer["UnprocessedKeys"] = json!({"trama": {"Keys": keys}});
        }
        if call.body.get("IndexName").is_some() {
            let shard = call.body["ExpressionAttributeValues"][":s"].to_string();
            let earlier = self.faults.0.lock().index_answers.insert(shard, json!({"Items": answer["Items"]}));
            if fault == Some(Fault::IndexLag) {
                answer = earlier.unwrap_or(json!({"Items": []}));
            }
        }
        respond(response.status().as_u16(), &answer)
    }
}
