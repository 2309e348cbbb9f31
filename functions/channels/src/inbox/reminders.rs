//! Has a person e-mailed about what has waited in their inbox while they were away.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::{MemberId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    records::{
        handovers::Reminder,
        workspace::{Member, MemberKind},
    },
    store::{Write, retry},
};

use super::{
    Reason, inbox,
    unread::{Item, Marks, items},
};

const AFTER: Duration = Duration::from_secs(5 * 60);
const COUNTED: usize = 50;

#[derive(Serialize, Deserialize)]
struct Check {
    member: MemberId,
    /// The entry that has waited. One e-mail covers all that came after it too.
    entry: u64,
}

impl Job for Check {
    const KIND: &'static str = "inbox_check";
    const LANE: Lane = Lane::Jobs;
}

pub(super) fn arrange(
    ctx: &Ctx,
    commit: &mut Commit,
    workspace: WorkspaceId,
    member: &Member,
    entry: u64,
    reason: Reason,
) {
    if ctx.settings.mail_from.is_some() && member.kind == MemberKind::Person && reason != Reason::Broadcast {
        commit.queue_at(workspace, &Check { member: member.id, entry }, ctx.now() + AFTER);
    }
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, job: Check| async move {
        retry(|| check(&ctx, attempt.workspace, &job)).await.map(|()| Progress::Done)
    })
}

async fn check(ctx: &Ctx, workspace: WorkspaceId, job: &Check) -> Result<()> {
    let Some(member) = Member::find(&ctx.store, workspace, job.member).await? else { return Ok(()) };
    let found = ctx.store.get(Marks::key(workspace, &member)).await?;
    let mut marks = found.as_deref().copied().unwrap_or_default();
    if marks.told >= job.entry {
        return Ok(());
    }
    let mut newest = inbox(workspace, member.id).window(&ctx.store, None, None, COUNTED).await?.rows;
    newest.retain(|entry| entry.seq > marks.told && entry.value.reason != Reason::Broadcast);
    let (mut waiting, mut commit) = (items(&ctx.store, workspace, &member, newest).await?, Commit::default());
    let is_approval = |item: &Item| item.entry.value.reason == Reason::Approval;
    waiting.retain(|item| if is_approval(item) { item.message.value.awaits_approval() } else { item.is_unread });
    // What came later has a check of its own.
    let Some(last) = waiting.last().filter(|_| waiting[0].entry.seq <= job.entry) else { return Ok(()) };
    let approvals = waiting.iter().filter(|item| is_approval(item)).count();
    marks.told = last.entry.seq;
    commit.write(Write::save(Marks::key(workspace, &member), found.as_ref(), &marks));
    commit.queue(ctx, workspace, &Reminder { account: member.id, approvals, mentions: waiting.len() - approvals });
    commit.apply(ctx).await
}
