//! The one path of every call: authenticate, rate limit, authorize, validate, handle, commit.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    Audience, Change, Confirmation, Effect, Erased, Handler, Operation, Origin, Receipt, audit, receipt::Slot,
};
use crate::{
    Commit, Ctx, Error, Kind, Result,
    http::Deltas,
    ids::{self, ActionId},
    limits,
    principal::{Notes, Proof, missing_token},
    records::founder::Founder,
    store::{Backoff, meter, to_json},
};

pub(super) const MAX_RETRY_KEY: usize = 256;

/// A call as any transport hands it over.
#[derive(Default)]
pub struct Call {
    pub proof: Option<Proof>,
    pub input: Map<String, Value>,
    pub client: Option<String>,
    pub retry_key: Option<String>,
    pub deltas: Option<Deltas>,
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
        tokio::spawn(tracing::Instrument::in_current_span(work)).await.map_err(Error::internal)?
    }

    async fn run(&self, ctx: &Ctx, mut call: Call) -> Result<Reply> {
        let confirmation =
            self.policy.confirmation.and_then(|_| call.input.remove("confirm")?.as_str().map(Into::into));
        let notes =
            Notes { retry_key: self.retry_key(&mut call)?, client: call.client, confirmation, deltas: call.deltas };
        let (proof, input) =
            (call.proof.filter(|_| self.policy.audience != Audience::Anyone), Value::Object(call.input));
        let key = notes.retry_key.as_ref().filter(|_| self.keeps_receipts);
        let slot = key.map(|key| Slot::new(&ctx.signer, proof.as_ref(), self, key, &input));
        let passage = Passage { operation: self, ctx, proof, notes, input, slot };
        let origin = passage.admit(Admission::First).await?;
        if self.needs_request_id
            && passage.notes.retry_key.as_deref().is_none_or(|key| key.trim().parse::<ids::Uuid>().is_err())
        {
            return Err(Error::invalid_field("requestId", "is required, and must be a UUID"));
        }
        let reply = match &self.handler {
            Handler::Direct(handler) => passage.answer(handler, origin).await?,
            Handler::Committed(handler) => passage.mutate(handler, origin).await?,
        };
        match (reply, self.outcome) {
            (Reply::Changed(output, receipt), Some(outcome)) => {
                Ok(Reply::Changed(outcome(ctx.clone(), output).await?, receipt))
            }
            (reply, _) => Ok(reply),
        }
    }

    fn retry_key(&self, call: &mut Call) -> Result<Option<String>> {
        if self.effect == Effect::Read {
            return Ok(None);
        }
        let in_body = call.input.remove("requestId").filter(|key| !key.is_null());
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

#[derive(PartialEq)]
enum Admission {
    First,
    /// The call has been counted already.
    Again,
}

/// One call on its way through.
struct Passage<'a> {
    operation: &'a Operation,
    ctx: &'a Ctx,
    proof: Option<Proof>,
    notes: Notes,
    input: Value,
    slot: Option<Slot>,
}

impl Passage<'_> {
    async fn admit(&self, admission: Admission) -> Result<Origin> {
        let (Self { operation, ctx, .. }, class) = (self, self.operation.rate_class());
        if operation.is_public() && self.proof.is_none() {
            return Ok(Origin::Anonymous(self.notes.clone()));
        }
        let proof = self.proof.clone().ok_or_else(missing_token)?;
        let mut along = operation.preload.map(|preload| preload(&proof, &self.input)).unwrap_or_default();
        along.extend(self.slot.as_ref().map(|slot| slot.key.address.clone()));
        along.extend(operation.policy.is_for_founders.then(|| Founder::evidence(proof.member)).into_iter().flatten());
        along.extend(limits::needs(ctx, &proof, class));
        let mut who = proof.verify(ctx, along).await?;
        who.notes = self.notes.clone();
        if admission == Admission::First {
            limits::admit(ctx, &who, class).await?;
        }
        operation.authorize(&who)?;
        if let Some(Confirmation { phrase, when: None }) = operation.policy.confirmation {
            who.require_confirmation(phrase)?;
        }
        Ok(Origin::Known(who.into()))
    }

    async fn answer(&self, handler: &Erased<String>, origin: Origin) -> Result<Reply> {
        let json = handler(self.ctx.clone(), origin.clone(), &self.input)?.await?;
        if let Some(who) = origin.bearer().filter(|_| self.operation.effect == Effect::Run) {
            // The ledger is the run's record. This only points to it, so it is not worth failing the call for.
            let output = serde_json::from_str(&json).unwrap_or_default();
            let trace =
                audit::records(self.operation, who, ActionId(ids::random()), [&output, &self.input], self.ctx.now());
            self.ctx.store.commit(trace).await.unwrap_or_else(|error| error.report());
        }
        Ok(Reply::Json(json))
    }

    /// Whoever got in between may have changed the caller's own rights, so each new try checks them again.
    async fn mutate(&self, handler: &Erased<Change<Value>>, mut origin: Origin) -> Result<Reply> {
        let mut backoff = Backoff::default();
        loop {
            if let Some(reply) = self.replay(&origin).await? {
                return Ok(reply);
            }
            match self.attempt(handler, &origin).await {
                Ok(reply) => return Ok(reply),
                Err(error) if error.kind == Kind::Contended => backoff.wait().await?,
                // What stood in the way may be this very call, sent twice at once.
                Err(error) if self.slot.is_some() => {
                    return self.replay(&self.admit(Admission::Again).await?).await?.ok_or(error);
                }
                Err(error) => return Err(error),
            }
            origin = self.admit(Admission::Again).await?;
        }
    }

    async fn replay(&self, origin: &Origin) -> Result<Option<Reply>> {
        let Some(slot) = &self.slot else { return Ok(None) };
        let items = match origin {
            Origin::Known(who) => who.read(self.ctx, [slot.key.address.clone()]).await?,
            Origin::Anonymous(_) => self.ctx.store.get_all([slot.key.address.clone()]).await?.into(),
        };
        Ok(slot
            .found_in(&items, origin.standing())?
            .map(|stored| Reply::Changed(stored.output, self.receipt(stored.action, true))))
    }

    async fn attempt(&self, handler: &Erased<Change<Value>>, origin: &Origin) -> Result<Reply> {
        let Change { output, mut commit } = handler(self.ctx.clone(), origin.clone(), &self.input)?.await?;
        let (action, now) = (ActionId(ids::random()), self.ctx.now());
        if let Some(slot) = &self.slot {
            let mut kept = output.clone();
            if let Some(fields) = kept.as_object_mut() {
                fields.retain(|name, _| !self.operation.secrets.contains(&name.as_str()));
            }
            commit.write(slot.fill(action, kept, origin.standing(), now));
        }
        if let Some(who) = origin.bearer() {
            commit.merge(Commit::of(audit::records(self.operation, who, action, [&output, &self.input], now)));
        }
        commit.apply(self.ctx).await?;
        Ok(Reply::Changed(output, self.receipt(action, false)))
    }

    fn receipt(&self, action_id: ActionId, replayed: bool) -> Receipt {
        Receipt { action_id, request_id: self.notes.retry_key.clone(), replayed }
    }
}
