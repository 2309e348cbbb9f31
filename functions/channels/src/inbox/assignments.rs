//! Telling a member that a task is theirs. It is said in a real message, so it reaches an inbox, summons an agent
//! and can be answered like any other.

use trama_shared::{
    Ctx, Result,
    ids::{JobId, WorkspaceId},
    job::{Attempt, Handler, Progress},
    records::{handovers::Assignment, rooms::EnteredRoom, workspace::Member},
    store::retry,
};

use crate::{
    messages::{Draft, Voice, compose},
    once::Once,
    rooms::{self, dms, members},
};

const MARKDOWN_SIGNS: &str = r"\`*_[]<>~&@";

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, assignment: Assignment| async move {
        retry(|| announce(&ctx, attempt.workspace, attempt.job, &assignment)).await.map(|()| Progress::Done)
    })
}

async fn announce(ctx: &Ctx, workspace: WorkspaceId, job: JobId, assignment: &Assignment) -> Result<()> {
    let keys = [assignment.assigner, assignment.assignee].map(|id| Member::key(workspace, id));
    let (mut members, once) = futures::try_join!(ctx.store.get_each(keys.into()), Once::first(ctx, workspace, &job))?;
    members.iter_mut().take(1).for_each(|assigner| assigner.mandate = assignment.mandate);
    let ([assigner, assignee], Some(once)) = (&members[..], once) else { return Ok(()) };
    let Some(room) = venue(ctx, workspace, assignment, &members).await? else { return Ok(()) };
    let mut body = format!("Assigned T-{} to {}", assignment.number, assignee.mention());
    // The tracker is closed to guests.
    if !members::has_guests(&ctx.store, room.workspace, room.id).await? {
        body += ": ";
        body.extend(
            assignment.title.chars().flat_map(|c| MARKDOWN_SIGNS.contains(c).then_some('\\').into_iter().chain([c])),
        );
    }
    let voice = Voice::Assignment { task: assignment.task, assignee: assignee.id };
    once.apply(ctx, compose(ctx, &room, Draft { author: assigner, body, parent: None, voice }).await?.commit).await
}

/// The task's room if the assigner may post there, or else the DM of the two. One who is bound to a room stays in it.
async fn venue(
    ctx: &Ctx,
    workspace: WorkspaceId,
    assignment: &Assignment,
    both: &[Member],
) -> Result<Option<EnteredRoom>> {
    if let Some(room) = assignment.room.or(assignment.mandate.room) {
        let room = EnteredRoom::load(&ctx.store, workspace, &both[0], room).await?;
        if room.as_ref().is_none_or(|room| rooms::check_may_post(room, &both[0]).is_ok()) {
            return Ok(room);
        }
    }
    if assignment.mandate.room.is_some() {
        return Ok(None);
    }
    let (dm, commit) = dms::find_or_create(&ctx.store, workspace, both).await?;
    commit.apply(ctx).await?;
    EnteredRoom::load(&ctx.store, workspace, &both[0], dm).await
}
