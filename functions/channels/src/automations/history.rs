//! An automation's firings, and what became of their runs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    ids::{self, AutomationId, MessageId, RunId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    records::runs::RunStatus,
    store::{Partition, Range, Store, Write},
    time::{DAY, Time},
};

const SHOWN: usize = 20;
const KEPT_FOR: Duration = Duration::from_secs(90 * DAY.as_secs());

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AutomationRun")]
pub struct Firing {
    fired_at: Time,
    message_id: Option<MessageId>,
    run_id: Option<RunId>,
    /// Null if it was skipped.
    status: Option<RunStatus>,
    /// Why it started no run.
    skipped: Option<String>,
}

impl Firing {
    pub fn new(outcome: Result<(MessageId, RunId), &str>, fired_at: Time) -> Self {
        let (message_id, run_id) = outcome.ok().unzip();
        Self {
            fired_at,
            message_id,
            run_id,
            status: run_id.map(|_| RunStatus::Queued),
            skipped: outcome.err().map(Into::into),
        }
    }

    pub fn of(workspace: WorkspaceId, automation: AutomationId) -> Partition<Firing> {
        Partition::new(format!("firings#{workspace}#{automation}"))
    }

    pub fn write(&self, workspace: WorkspaceId, automation: AutomationId) -> Write {
        let key = Self::of(workspace, automation).key(format_args!("{}#{}", self.fired_at, ids::random()));
        Write::create(key, self).expiring(self.fired_at + KEPT_FOR)
    }

    /// Newest first.
    pub async fn latest(store: &Store, workspace: WorkspaceId, automation: AutomationId) -> Result<Vec<Self>> {
        let mut firings = store
            .query(&Self::of(workspace, automation), Range { descending: true, ..Range::first(SHOWN) })
            .await?
            .split()
            .0;
        let key = |firing: &Self| firing.run_id.map(|run| RunStatus::key(workspace, run));
        let statuses = store.get_all(Vec::from_iter(firings.iter().filter_map(key).map(|key| key.address))).await?;
        for firing in &mut firings {
            let status = key(firing).map(|key| statuses.get(key)).transpose()?.flatten();
            firing.status = status.map(|row| row.data).or(firing.status);
        }
        Ok(firings)
    }
}

#[derive(Serialize, Deserialize)]
pub struct EraseHistory(pub AutomationId);

impl Job for EraseHistory {
    const KIND: &'static str = "erase_automation";
    const LANE: Lane = Lane::Jobs;
}

pub fn erase_handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, EraseHistory(id)| async move {
        ctx.store.clear(&Firing::of(attempt.workspace, id)).await.map(|()| Progress::Done)
    })
}
