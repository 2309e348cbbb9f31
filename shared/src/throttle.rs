//! Limits on what anyone may try without a credential.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Context, Result,
    limits::too_many,
    store::{Key, Write, retry},
    time::Time,
};

/// An exact count of attempts at something that needs no credential, such as guessing a password.
pub struct Throttle {
    /// Names the attempts in the refusal, and in the table.
    pub what: &'static str,
    pub limit: u32,
    pub window: Duration,
}

#[derive(Serialize, Deserialize)]
struct Attempts {
    count: u32,
    until: Time,
}

impl Throttle {
    fn key(&self, ctx: &Context, subject: &str) -> Key<Attempts> {
        Key::alone(format!("throttle#{}", ctx.signer.fingerprint(&(self.what, subject)).as_str()))
    }

    /// Counts the attempt before it is made, so that attempts made at once cannot slip past the limit.
    pub async fn count(&self, ctx: &Context, subject: &str) -> Result<()> {
        let attempt = || async {
            let (found, now) = (ctx.store.get(self.key(ctx, subject)).await?, ctx.now());
            let (count, until) = found
                .as_ref()
                .filter(|found| now < found.until)
                .map_or((0, now + self.window), |found| (found.count, found.until));
            if count >= self.limit {
                return Err(too_many(format!("Too many {}", self.what), now, until));
            }
            let write = Write::save(self.key(ctx, subject), found.as_ref(), &Attempts { count: count + 1, until });
            ctx.store.commit(vec![write.expiring(until)]).await
        };
        if ctx.settings.rate_limits { retry(attempt).await } else { Ok(()) }
    }

    pub fn forgive(&self, ctx: &Context, subject: &str) -> Write {
        Write::discard(self.key(ctx, subject))
    }
}
