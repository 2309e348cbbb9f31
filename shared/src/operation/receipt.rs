//! Receipts, which let a caller repeat a mutation without repeating its effect.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Operation, Risk};
use crate::{
    Error, Result,
    ids::{ActionId, Tenure},
    principal::Proof,
    records::workspace::Role,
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
    standing: Option<Standing>,
}

/// A caller's place in their workspace. A handler may have relied on it, so no replay is given to less.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Standing {
    pub tenure: Tenure,
    pub role: Role,
}

/// The place of the receipt for one retry key, on one operation, from one credential.
pub(super) struct Slot {
    pub key: Key<Stored>,
    input: Fingerprint,
}

impl Slot {
    pub fn new(signer: &Signer, proof: Option<&Proof>, operation: &Operation, retry_key: &str, input: &Value) -> Self {
        let input = signer.fingerprint(&(proof.map(|proof| proof.workspace), input));
        let name = |credential| Fingerprint::of(&(credential, operation.name, retry_key));
        let (owner, name) = match proof {
            // Callers with no credential share their keys, so theirs are told apart by the whole request.
            None => ("anyone".into(), Fingerprint::of(&(&input, name(None)))),
            // Kept with the account: once refreshed, a sign-in acts in the next workspace, and a repeat must not hit that.
            Some(proof) if proof.is_sign_in() && operation.policy.risk == Risk::Destructive => {
                (proof.member.to_string(), name(Some(proof.credential)))
            }
            Some(proof) => (proof.workspace.to_string(), name(Some(proof.credential))),
        };
        Self { key: Key::alone(format!("receipt#{owner}#{}", name.as_str())), input }
    }

    pub fn found_in(&self, items: &Items, now: Option<Standing>) -> Result<Option<Stored>> {
        let Some(stored) = items.get(self.key.clone())?.map(|row| row.data) else { return Ok(None) };
        if stored.input != self.input {
            return Err(Error::conflict("This retry key was already used with a different request"));
        }
        if stored.standing.is_some_and(|then| now.is_none_or(|now| now.tenure != then.tenure || now.role < then.role)) {
            return Err(Error::forbidden(
                "This call was made with a role or a membership that the caller no longer has",
            ));
        }
        Ok(Some(stored))
    }

    pub fn fill(&self, action: ActionId, output: Value, standing: Option<Standing>, now: Time) -> Write {
        Write::create(self.key.clone(), &Stored { input: self.input.clone(), action, output, standing })
            .expiring(now + KEPT_FOR)
    }
}
