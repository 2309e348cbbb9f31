//! The conversation with a client, whoever holds the socket.

use serde::{Deserialize, Serialize};
use trama_shared::{
    Context,
    doorbell::{
        KeyClaims, Topic,
        frame::{Dialect, Frame},
    },
    time::Time,
};

/// What a connection's key allows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grant {
    pub topic: Topic,
    pub expires: Time,
}

/// What to do about a frame, before sending its reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Join(Dialect),
    Leave,
    Stay,
}

impl Grant {
    /// From the `apikey` in the connection's query string.
    pub fn from_key(ctx: &Context, key: Option<&str>) -> Option<Grant> {
        let (KeyClaims { topic }, expires) = ctx.signer.verify(key?, ctx.now()).ok()?;
        Some(Grant { topic, expires })
    }

    /// Gives nothing for text that is not a frame.
    pub fn answer(&self, text: &str, now: Time) -> Option<(Step, String)> {
        let (frame, dialect) = Frame::decode(text)?;
        let is_granted = frame.topic == self.topic.channel();
        let (step, refusal) = match frame.event.as_str() {
            "heartbeat" | "access_token" => (Step::Stay, None),
            "phx_join" if !is_granted => (Step::Stay, Some("This key does not open that topic")),
            "phx_join" if now >= self.expires => {
                (Step::Stay, Some("The key has expired; get another from /api/v1/me/wake"))
            }
            "phx_join" => (Step::Join(dialect), None),
            "phx_leave" => (if is_granted { Step::Leave } else { Step::Stay }, None),
            _ => (Step::Stay, Some("The doorbell only sends")),
        };
        Some((step, frame.reply(refusal).encode(dialect)))
    }
}
