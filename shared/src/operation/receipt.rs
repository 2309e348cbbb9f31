//! Receipts, which let a caller repeat a mutation without repeating its effect.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Error, Result,
    ids::ActionId,
    principal::Proof,
    secrets::{Fingerprint, Signer},
    store::{Items, Key, Write},
    time::Time,
};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub action_id: ActionId,
    pub request_id: Option<String>,
    pub replayed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    input: Fingerprint,
    pub action: ActionId,
    pub output: Value,
}

/// The place of the receipt for one retry key, on one operation, from one credential.
pub(super) struct Slot {
    pub key: Key<Stored>,
    input: Fingerprint,
}

impl Slot {
    /// Callers with no credential share their keys, so theirs are told apart by the whole request.
    pub fn new(signer: &Signer, proof: Option<&Proof>, operation: &str, retry_key: &str, input: &Value) -> Self {
        let input = signer.fingerprint(input);
        let (owner, name) = match proof {
            Some(proof) => (proof.workspace.to_string(), Fingerprint::of(&(proof.credential, operation, retry_key))),
            None => ("anyone".into(), Fingerprint::of(&(&input, operation, retry_key))),
        };
        Self { key: Key::alone(format!("receipt#{owner}#{}", name.as_str())), input }
    }

    pub fn found_in(&self, items: &Items) -> Result<Option<Stored>> {
        match items.get(self.key.clone())? {
            Some(row) if row.input != self.input => {
                Err(Error::conflict("This retry key was already used with a different request"))
            }
            row => Ok(row.map(|row| row.data)),
        }
    }

    pub fn fill(&self, action: ActionId, output: Value, now: Time) -> Write {
        Write::create(self.key.clone(), &Stored { input: self.input.clone(), action, output }).expiring(now + KEPT_FOR)
    }
}
