//! The one path of every call: authenticate, authorize, validate, handle, commit.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Change, Effect, Erased, Handler, Operation, Receipt, audit, receipt::Slot};
use crate::{
    Ctx, Error, Result,
    ids::{self, ActionId},
    principal::{Caller, Principal, Proof, missing_token},
    store::{Items, meter, retry, to_json},
};

const MAX_RETRY_KEY: usize = 256;

/// A call as any transport hands it over.
#[derive(Default)]
pub struct Call {
    pub proof: Option<Proof>,
    pub input: Map<String, Value>,
    pub client: Option<String>,
    pub retry_key: Option<String>,
}

pub enum Reply {
    Json(String),
    Changed(Value, Receipt),
}

impl Reply {
    /// The output alone.
    pub fn data(self) -> String {
        match self {
            Reply::Json(json) => json,
            Reply::Changed(output, _) => to_json(&output),
        }
    }

    /// The output, with `ok` and `receipt` beside a mutation's fields.
    pub fn with_receipt(self) -> String {
        #[derive(serde::Serialize)]
        struct Confirmed {
            ok: bool,
            #[serde(flatten)]
            output: Value,
            receipt: Receipt,
        }
        match self {
            Reply::Json(json) => json,
            Reply::Changed(output, receipt) => to_json(&Confirmed { ok: true, output, receipt }),
        }
    }
}

impl Operation {
    pub async fn call(self: &Arc<Self>, ctx: &Ctx, call: Call) -> Result<Reply> {
        if self.effect == Effect::Read {
            return self.run(ctx, call).await;
        }
        // A task of its own, so that a caller who hangs up cannot stop it halfway.
        let (operation, ctx) = (self.clone(), ctx.clone());
        let work = meter::measure(meter::Meter::current(), async move { operation.run(&ctx, call).await });
        tokio::spawn(work).await.map_err(Error::internal)?
    }

    /// Whether this caller's role and scope allow the operation.
    pub fn authorize(&self, who: &Principal) -> Result<()> {
        if who.member.role < self.role {
            return Err(Error::forbidden(format!("{} needs the role {} or higher", self.name, to_json(&self.role))));
        }
        if who.scope < self.scope {
            return Err(Error::forbidden(format!(
                "{} needs a token with the scope {}",
                self.name,
                to_json(&self.scope)
            )));
        }
        Ok(())
    }

    async fn run(&self, ctx: &Ctx, mut call: Call) -> Result<Reply> {
        let retry_key = self.retry_key(&mut call)?;
        let input = Value::Object(call.input);
        let (mut caller, mut slot) = (None, None);
        if !self.is_public {
            let proof = call.proof.ok_or_else(missing_token)?;
            let receipt_key = retry_key.as_ref().filter(|_| self.effect == Effect::Write);
            slot = receipt_key.map(|key| Slot::new(&proof, self.name, key, &input));
            let mut along = self.preload.map(|preload| preload(&proof, &input)).unwrap_or_default();
            along.extend(slot.as_ref().map(|slot| slot.key.address.clone()));
            let mut who = proof.verify(ctx, along).await?;
            self.authorize(&who)?;
            (who.client, who.retry_key) = (call.client, retry_key);
            caller = Some(Arc::new(who));
        }
        match &self.handler {
            Handler::Direct(handler) => Ok(Reply::Json(handler(ctx.clone(), caller, &input)?.await?)),
            Handler::Committed(handler) => Mutation { operation: self, handler, ctx, caller, input, slot }.run().await,
        }
    }

    fn retry_key(&self, call: &mut Call) -> Result<Option<String>> {
        let in_body = match self.effect {
            Effect::Read => return Ok(None),
            Effect::Run => None,
            Effect::Write => call.input.remove("requestId").filter(|key| !key.is_null()),
        };
        let key = match (call.retry_key.take(), in_body) {
            (Some(header), Some(body)) if body != header => {
                return Err(Error::invalid("Idempotency-Key and requestId differ; send one"));
            }
            (Some(key), _) | (None, Some(Value::String(key))) => key,
            (None, Some(_)) => return Err(Error::invalid("requestId must be a string")),
            (None, None) => return Ok(None),
        };
        if key.is_empty() || key.chars().count() > MAX_RETRY_KEY {
            return Err(Error::invalid(format!("An Idempotency-Key or requestId has 1 to {MAX_RETRY_KEY} characters")));
        }
        Ok(Some(key))
    }
}

struct Mutation<'a> {
    operation: &'a Operation,
    handler: &'a Erased<Change<Value>>,
    ctx: &'a Ctx,
    caller: Option<Caller>,
    input: Value,
    slot: Option<Slot>,
}

impl Mutation<'_> {
    async fn run(&self) -> Result<Reply> {
        let (Some(slot), Some(who)) = (&self.slot, &self.caller) else { return retry(|| self.attempt()).await };
        if let Some(reply) = self.replay(slot, &*who.read(self.ctx, [slot.key.address.clone()]).await?)? {
            return Ok(reply);
        }
        retry(|| async {
            let error = match self.attempt().await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // What stood in the way may be this very call, sent twice at once.
            self.replay(slot, &self.ctx.store.get_all([slot.key.address.clone()]).await?)?.ok_or(error)
        })
        .await
    }

    fn replay(&self, slot: &Slot, items: &Items) -> Result<Option<Reply>> {
        Ok(slot.found_in(items)?.map(|stored| Reply::Changed(stored.output, self.receipt(stored.action, true))))
    }

    async fn attempt(&self) -> Result<Reply> {
        let Change { output, mut commit } = (self.handler)(self.ctx.clone(), self.caller.clone(), &self.input)?.await?;
        let (action, now) = (ActionId(ids::random()), self.ctx.now());
        if let Some(slot) = &self.slot {
            let mut kept = output.clone();
            if let Some(fields) = kept.as_object_mut() {
                fields.retain(|name, _| !self.operation.secrets.contains(&name.as_str()));
            }
            commit.write(slot.fill(action, kept, now));
        }
        if let Some(who) = self.caller.as_ref().filter(|_| !self.operation.audited.is_empty()) {
            commit.write(audit::record(self.operation, who, action, [&output, &self.input], now));
        }
        commit.apply(self.ctx).await?;
        Ok(Reply::Changed(output, self.receipt(action, false)))
    }

    fn receipt(&self, action_id: ActionId, replayed: bool) -> Receipt {
        Receipt { action_id, request_id: self.caller.as_ref().and_then(|who| who.retry_key.clone()), replayed }
    }
}
