//! Schedules. A firing commits with the timer for the next, so none is lost or repeated.

use croner::parser::{CronParser, Seconds};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Error, Result,
    ids::{AutomationId, RoomId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    store::{Write, retry},
    time::Time,
};

use super::{Automation, Cause, Trigger};

#[derive(Serialize, Deserialize)]
struct Due {
    room: RoomId,
    automation: AutomationId,
    at: Time,
}

impl Job for Due {
    const KIND: &'static str = "automation_due";
    const LANE: Lane = Lane::Jobs;
}

impl Trigger {
    /// Nothing, for any trigger but a schedule.
    pub(super) fn next_after(&self, time: Time) -> Result<Option<Time>> {
        let Trigger::Schedule { cron, timezone } = self else { return Ok(None) };
        let unknown = |_| Error::invalid_field("trigger", "its timezone must be a name such as Europe/Madrid, or UTC");
        let zone = TimeZone::get(&timezone.as_deref().unwrap_or("UTC").replace(' ', "_")).map_err(unknown)?;
        let refused = |_| {
            Error::invalid_field("trigger", "its cron must be five fields that name some time, such as `0 9 * * 1-5`")
        };
        let cron = CronParser::builder().seconds(Seconds::Disallowed).build().parse(cron).map_err(refused)?;
        let from = Timestamp::from_second(time.seconds()).map_err(Error::internal)?.to_zoned_datetime(zone);
        Ok(Some(Time::from_seconds(cron.find_next_occurrence(&from, false).map_err(refused)?.timestamp().as_second())))
    }
}

impl Automation {
    pub(super) fn set_timer(&self, commit: &mut Commit, workspace: WorkspaceId) {
        if let Some(at) = self.next_at {
            commit.queue_at(workspace, &Due { room: self.room, automation: self.id, at }, at);
        }
    }
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, due: Due| async move {
        retry(|| ring(&ctx, attempt.workspace, &due)).await.map(|()| Progress::Done)
    })
}

/// The times that passed while Trama was down fire as one.
async fn ring(ctx: &Ctx, workspace: WorkspaceId, due: &Due) -> Result<()> {
    let found = ctx.store.get(Automation::of(workspace, due.room).key(due.automation)).await?;
    let Some(row) = found.filter(|automation| automation.next_at == Some(due.at)) else { return Ok(()) };
    let next =
        Automation { next_at: row.trigger.next_after(ctx.now().max(due.at)).unwrap_or_default(), ..row.data.clone() };
    let (_, mut commit) = row.fire(ctx, workspace, Cause::default()).await?;
    commit.write(Write::replace(&row, &next));
    next.set_timer(&mut commit, workspace);
    commit.apply(ctx).await
}
