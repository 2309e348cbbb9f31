//! The Phoenix channel frames that `@supabase/realtime-js` speaks.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{EVENT, Topic};
use crate::store::to_json;

/// `vsn` 1.0.0 writes a frame as an object, and 2.0.0 as an array.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    Object,
    Array,
}

/// The fields are in the array dialect's order, so serde reads both dialects.
#[derive(Serialize, Deserialize)]
pub struct Frame {
    #[serde(default)]
    pub join_ref: Value,
    #[serde(default, rename = "ref")]
    pub reference: Value,
    pub topic: String,
    pub event: String,
    #[serde(default)]
    pub payload: Value,
}

impl Frame {
    pub fn decode(text: &str) -> Option<(Frame, Dialect)> {
        let dialect = if text.trim_start().starts_with('[') { Dialect::Array } else { Dialect::Object };
        Some((serde_json::from_str(text).ok()?, dialect))
    }

    pub fn encode(&self, dialect: Dialect) -> String {
        match dialect {
            Dialect::Object => to_json(self),
            Dialect::Array => to_json(&(&self.join_ref, &self.reference, &self.topic, &self.event, &self.payload)),
        }
    }

    pub fn ping(topic: &Topic) -> Frame {
        Frame {
            join_ref: Value::Null,
            reference: Value::Null,
            topic: topic.channel(),
            event: "broadcast".into(),
            payload: json!({"type": "broadcast", "event": EVENT, "payload": {}}),
        }
    }

    /// Accepts this frame, or refuses it with a reason.
    pub fn reply(self, refusal: Option<&str>) -> Frame {
        let payload = match refusal {
            None => json!({"status": "ok", "response": {}}),
            Some(reason) => json!({"status": "error", "response": {"reason": reason}}),
        };
        Frame { event: "phx_reply".into(), payload, ..self }
    }
}
