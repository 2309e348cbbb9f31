//! Rate limits that hold across instances.
//!
//! Each credential has a counter for the current minute. An instance leases a small block of calls from it and
//! spends that from memory, so most requests add no store call. The price is that calls leased by an instance
//! that then sits idle count as used.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Context, Error, Kind, Result,
    ids::{CredentialId, Uuid},
    principal::{Bearer, Proof},
    records::workspace::Member,
    store::{Address, Key, Row, Write, retry, to_json},
    time::Time,
};

const MINUTE_MILLIS: i64 = 60_000;
const BLOCKS_PER_MINUTE: u32 = 40;
const USE_IS_KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RateClass {
    Read,
    Write,
    /// Calls that spend model tokens.
    Run,
    Admin,
}

impl RateClass {
    pub fn per_minute(self) -> u32 {
        match self {
            RateClass::Read => 1200,
            RateClass::Write => 600,
            RateClass::Run | RateClass::Admin => 120,
        }
    }
}

/// A credential's latest use, to the minute, and what has been leased in that minute.
#[derive(Clone, Serialize, Deserialize)]
pub struct Use {
    pub at: Time,
    pub client: Option<String>,
    leased: HashMap<RateClass, u32>,
}

impl Use {
    /// `owner` is a token's workspace, or a sign-in's account.
    pub fn key(owner: Uuid, credential: CredentialId) -> Key<Use> {
        Key::alone(format!("use#{owner}#{credential}"))
    }

    fn of(proof: &Proof) -> Key<Use> {
        Self::key(if proof.is_sign_in() { proof.member.0 } else { proof.workspace.0 }, proof.credential)
    }
}

fn minute(time: Time) -> i64 {
    time.millis() / MINUTE_MILLIS
}

/// This instance's leases. Losing them loses nothing but a few calls of each allowance.
#[derive(Default)]
pub struct Leases(Mutex<Held>);

#[derive(Default)]
struct Held {
    minute: i64,
    leases: HashMap<(CredentialId, RateClass), Lease>,
}

impl Leases {
    /// Those of the current minute.
    fn current(&self, now: Time) -> MutexGuard<'_, Held> {
        let mut held = self.0.lock();
        if held.minute != minute(now) {
            *held = Held { minute: minute(now), leases: HashMap::new() };
        }
        held
    }
}

#[derive(Default)]
struct Lease {
    left: u32,
    /// The counter has no more to give this minute.
    is_last: bool,
}

impl Lease {
    /// Whether the call may go ahead, unless only the store can say.
    fn spend(&mut self) -> Option<bool> {
        let is_allowed = self.left > 0;
        self.left -= u32::from(is_allowed);
        (is_allowed || self.is_last).then_some(is_allowed)
    }
}

fn with_lease<T>(ctx: &Context, proof: &Proof, class: RateClass, action: impl FnOnce(&mut Lease) -> T) -> T {
    action(ctx.leases.current(ctx.now()).leases.entry((proof.credential, class)).or_default())
}

/// The counter, if [`admit`] is going to need it.
pub(crate) fn needs(ctx: &Context, proof: &Proof, class: RateClass) -> Option<Address> {
    // A look must not make an entry: the proof is unchecked, and anyone can spell new ids.
    let held = ctx.leases.current(ctx.now());
    let lease = held.leases.get(&(proof.credential, class));
    (!proof.is_run() && lease.is_none_or(|lease| lease.left == 0 && !lease.is_last)).then(|| Use::of(proof).address)
}

/// Counts one call, or refuses it. With limits off it still notes, once a minute, that the credential is in use.
pub async fn admit(ctx: &Context, who: &Bearer, class: RateClass) -> Result<()> {
    // A run has a budget instead.
    if who.proof.is_run() {
        return Ok(());
    }
    let mut tries = 0;
    let attempt = || {
        tries += 1;
        let is_first = tries == 1;
        async move {
            if let Some(is_allowed) = with_lease(ctx, &who.proof, class, Lease::spend) {
                return Ok(is_allowed);
            }
            let key = Use::of(&who.proof);
            let found = if is_first { who.get(ctx, key).await? } else { ctx.store.get(key).await? };
            let granted = lease_block(ctx, who, class, found).await?;
            let add = |lease: &mut Lease| {
                (lease.left, lease.is_last) = (lease.left.saturating_add(granted), granted == 0);
                lease.spend() == Some(true)
            };
            Ok(with_lease(ctx, &who.proof, class, add))
        }
    };
    if retry(attempt).await? {
        return Ok(());
    }
    let message = format!("A token may make {} calls a minute in the class {}", class.per_minute(), to_json(&class));
    Err(too_many(message, ctx.now(), Time::from_millis((minute(ctx.now()) + 1) * MINUTE_MILLIS)))
}

async fn lease_block(ctx: &Context, who: &Bearer, class: RateClass, found: Option<Row<Use>>) -> Result<u32> {
    let now = ctx.now();
    // An instance whose clock is behind counts against the later minute, and does not reset it.
    let current = found.as_deref().filter(|used| minute(used.at) >= minute(now));
    let mut leased = current.map(|used| used.leased.clone()).unwrap_or_default();
    let (taken, limit) = (leased.entry(class).or_default(), class.per_minute());
    let granted =
        if ctx.settings.rate_limits { limit.saturating_sub(*taken).min(limit / BLOCKS_PER_MINUTE) } else { u32::MAX };
    if granted > 0 {
        *taken = if ctx.settings.rate_limits { *taken + granted } else { 0 };
        let used = Use { at: current.map_or(now, |used| used.at.max(now)), client: who.notes.client.clone(), leased };
        let presence = (who.is_agent() && current.is_none())
            .then(|| Write::overwrite(Member::last_seen(who.proof.workspace, who.proof.member), &now));
        let writes = presence.into_iter().chain([Write::save(Use::of(&who.proof), found.as_ref(), &used)]);
        ctx.store.commit(writes.map(|write| write.expiring(now + USE_IS_KEPT_FOR)).collect()).await?;
    }
    Ok(granted)
}

pub(crate) fn too_many(message: String, now: Time, until: Time) -> Error {
    let seconds = (until.millis() - now.millis()).unsigned_abs().div_ceil(1000).max(1);
    Error::new(Kind::RateLimited, format!("{message}; try again in {seconds} s")).retry_after(seconds)
}
