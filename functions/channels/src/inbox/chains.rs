//! What keeps agents from summoning each other for ever: each message knows how far it is from a person's.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trama_shared::{
    Context, Result,
    ids::{MessageId, WorkspaceId},
    records::{
        handovers::Chain,
        workspace::{Member, MemberKind},
    },
    store::{Key, Row, Store, Write},
};

use super::{inbox, notify::chain_of_summons};

const MAX_HOPS: u32 = 8;
const MAX_RUNS: u32 = 24;
/// Trama cannot see why an external agent posts. This soon after it was addressed, it is taken to be answering.
const ANSWERS_WITHIN: Duration = Duration::from_secs(3600);

/// The chain of a member's message.
pub async fn of(ctx: &Context, workspace: WorkspaceId, author: &Member, id: MessageId) -> Result<Chain> {
    if let Some(chain) = author.mandate.chain {
        return Ok(chain.onward());
    }
    let latest =
        if author.kind == MemberKind::Agent { inbox(workspace, author.id).last(&ctx.store).await? } else { None };
    let answered = match latest.filter(|entry| ctx.now() < entry.at + ANSWERS_WITHIN) {
        Some(entry) => chain_of_summons(&ctx.store, workspace, entry.value.message, author.id).await?,
        None => None,
    };
    let chain = answered.map_or(Chain::begun_by(id, author.id), Chain::onward);
    Ok(Chain { person: author.id, is_shut_in: author.mandate.is_shut_in, ..chain })
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Count {
    runs: u32,
    is_stopped: bool,
}

/// What one person's message has set off.
pub struct Tally {
    key: Key<Count>,
    found: Option<Row<Count>>,
    count: Count,
    hops: u32,
}

impl Tally {
    pub async fn load(store: &Store, workspace: WorkspaceId, chain: Chain) -> Result<Self> {
        let key = Key::alone(format!("chain#{workspace}#{}", chain.origin));
        let found = store.get(key.clone()).await?;
        Ok(Self { count: found.as_deref().copied().unwrap_or_default(), key, found, hops: chain.hops })
    }

    pub fn rule() -> String {
        format!("one person's message leads to at most {MAX_HOPS} answers in a row, and {MAX_RUNS} in all")
    }

    pub fn admits(&self, runs: usize) -> bool {
        self.hops < MAX_HOPS && self.count.runs + runs as u32 <= MAX_RUNS
    }

    pub fn count(self, runs: usize) -> Write {
        Write::save(self.key, self.found.as_ref(), &Count { runs: self.count.runs + runs as u32, ..self.count })
    }

    /// Nothing, if it has been stopped before.
    pub(super) fn stop(self) -> Option<Write> {
        (!self.count.is_stopped)
            .then(|| Write::save(self.key, self.found.as_ref(), &Count { is_stopped: true, ..self.count }))
    }
}
