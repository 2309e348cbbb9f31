//! Clearing and deleting. A session's messages are erased once neither it nor a conversation still has them.

use serde::{Deserialize, Serialize};
use trama_runtime::{
    history::{self, Extent},
    sessions::Session,
};
use trama_shared::{
    Commit, Ctx, Result,
    ids::WorkspaceId,
    job::{Attempt, Handler, Job, Lane, Progress},
    operation::{Change, Done, Method, Operation},
    principal::{Caller, Principal},
    records::credentials::Permission,
    store::{Range, Write},
};

use super::{ASession, Conversation};
use crate::route;

const EXCHANGES_PER_ATTEMPT: usize = 500;

pub fn operations() -> Vec<Operation> {
    let (description, said) = (
        "Empty a session's temporary memory. Its permanent conversations keep their messages.",
        "The session is cleared",
    );
    vec![
        Operation::write("clear_chat", description, clear)
            .route(route(Method::Post, "/api/v1/chat/{sessionId}/clear").message(said))
            .api_key(Permission::ChatWrite)
            .trace("session", &["sessionId"]),
        Operation::write("clear_temp_memory", description, clear)
            .route(route(Method::Delete, "/api/v1/memory/temp/{sessionId}").message(said))
            .api_key(Permission::MemoryWrite)
            .trace("session", &["sessionId"]),
        Operation::write("delete_chat", "Delete a session's messages and its permanent conversations.", delete)
            .route(route(Method::Delete, "/api/v1/chat/{sessionId}").message("The session is deleted"))
            .api_key(Permission::ChatWrite)
            .provided("If the session has a permanent conversation, an API key needs memory:write too.")
            .trace("session", &["sessionId"]),
    ]
}

/// The commit that changes a session's extent, and erases what that lets go of.
pub async fn amend(
    ctx: &Ctx,
    workspace: WorkspaceId,
    session: Session,
    change: impl FnOnce(&mut Extent) -> Result<()>,
) -> Result<Commit> {
    let (found, mut extent) = Extent::load(&ctx.store, workspace, &session).await?;
    let unwanted =
        |extent: &Extent| extent.conversations.iter().map(|(_, after)| *after).fold(extent.cleared, u64::min);
    let erased = unwanted(&extent);
    change(&mut extent)?;
    let mut commit = Commit::default();
    if found.is_some() || extent.cleared_command > 0 || !extent.conversations.is_empty() {
        commit.write(Write::save(Extent::key(workspace, &session), found.as_ref(), &extent));
    }
    if unwanted(&extent) > erased {
        commit.queue(ctx, workspace, &EraseHistory { session, through: unwanted(&extent) });
    }
    Ok(commit)
}

/// The commit that empties the session's temporary memory, and makes any other change to its extent.
async fn empty(
    ctx: &Ctx,
    who: &Principal,
    input: ASession,
    also: impl FnOnce(&mut Extent) -> Result<()>,
) -> Result<Commit> {
    let session = Session::of(who, input.session_id);
    let last_command = session.commands(who.workspace.id).head(&ctx.store).await?.seq;
    let change = |extent: &mut Extent| {
        (extent.cleared, extent.cleared_command) = (extent.last, last_command);
        also(extent)
    };
    let mut commit = trama_runtime::control::unblock(ctx, who, &session).await?;
    commit.merge(amend(ctx, who.workspace.id, session, change).await?);
    Ok(commit)
}

async fn clear(ctx: Ctx, who: Caller, input: ASession) -> Result<Change<Done>> {
    empty(&ctx, &who, input, |_| Ok(())).await.map(Change::done)
}

async fn delete(ctx: Ctx, who: Caller, input: ASession) -> Result<Change<Done>> {
    let mut conversations = Vec::new();
    let release = |extent: &mut Extent| {
        conversations = std::mem::take(&mut extent.conversations);
        if conversations.is_empty() { Ok(()) } else { who.check_key_permits(Permission::MemoryWrite) }
    };
    let mut commit = empty(&ctx, &who, input, release).await?;
    commit.write_all(conversations.into_iter().map(|(id, _)| Write::discard(Conversation::of(&who).key(id))));
    Ok(Change::done(commit))
}

#[derive(Serialize, Deserialize)]
struct EraseHistory {
    session: Session,
    through: u64,
}

impl Job for EraseHistory {
    const KIND: &'static str = "erase_history";
    const LANE: Lane = Lane::Jobs;
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, job: EraseHistory| async move {
        let log = history::exchanges(attempt.workspace, &job.session);
        let mut doomed = ctx.store.query(log.partition(), Range::first(EXCHANGES_PER_ATTEMPT)).await?.rows;
        doomed.retain(|entry| entry.seq <= job.through);
        ctx.store.remove_unchanged(&doomed).await?;
        Ok(if doomed.last().is_some_and(|last| last.seq < job.through) {
            Progress::Continue(job)
        } else {
            Progress::Done
        })
    })
}
