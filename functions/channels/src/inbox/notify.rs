//! The job that carries a message to the inboxes and agents that it addresses.
//!
//! Each delivery commits with a marker for that member and message, so repeating the job repeats nothing.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    doorbell::Topic,
    ids::{MemberId, MessageId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    records::{
        rooms::Room,
        summons::{Chain, Summons},
        workspace::{Handle, Member},
    },
    store::{Key, Range, Write, retry},
};

use super::{Notification, Reason, inbox, mentions::Mentions};
use crate::{messages::Message, rooms};

/// Up to this many mentions are delivered before the post is answered. More would slow it.
const INLINE_MENTIONS: usize = 8;
const MEMBERS_PER_ATTEMPT: usize = 200;
const DELIVERIES_AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
struct Notify {
    message: MessageId,
    author: MemberId,
    chain: Chain,
    /// Those not yet told. They go before the broadcast, so that their reason is `mention`.
    handles: Vec<String>,
    broadcast: bool,
    /// The last member that the broadcast has reached.
    reached: Option<String>,
}

impl Job for Notify {
    const KIND: &'static str = "notify";
    const LANE: Lane = Lane::Jobs;
}

#[derive(Serialize, Deserialize)]
struct Notified {}

impl Notified {
    fn key(workspace: WorkspaceId, message: MessageId, member: MemberId) -> Key<Notified> {
        Key::alone(format!("notified#{workspace}#{message}#{member}"))
    }
}

pub fn handler() -> Handler {
    Handler::new(notify)
}

pub fn schedule(
    ctx: &Ctx,
    commit: &mut Commit,
    workspace: WorkspaceId,
    id: MessageId,
    message: &Message,
    chain: Chain,
) {
    let mentions = Mentions::parse(&message.body);
    if mentions.is_empty() {
        return;
    }
    let Mentions { handles, broadcast } = mentions;
    let job = Notify {
        message: id,
        author: message.author,
        chain,
        handles: Vec::from_iter(handles),
        broadcast,
        reached: None,
    };
    if job.broadcast || job.handles.len() > INLINE_MENTIONS {
        commit.queue(ctx, workspace, &job);
    } else {
        commit.inline(ctx, workspace, &job, handler());
    }
}

async fn notify(ctx: Ctx, Attempt { workspace, .. }: Attempt, mut job: Notify) -> Result<Progress<Notify>> {
    let named = job.handles.split_off(job.handles.len().saturating_sub(MEMBERS_PER_ATTEMPT));
    let handles: Vec<_> = named.iter().map(|handle| Handle::key(workspace, handle)).collect();
    let room = Room::of(workspace).key(job.message.place().room);
    let wanted: Vec<_> = handles.iter().map(|key| key.address.clone()).chain([room.address.clone()]).collect();
    let items = ctx.store.get_all(wanted).await?;
    let Some(room) = items.get(room)? else { return Ok(Progress::Done) };

    let (mut recipients, reason) = if named.is_empty() {
        let range = Range { beyond: job.reached.take(), descending: false, limit: MEMBERS_PER_ATTEMPT };
        let (members, more) = rooms::occupants(&ctx.store, workspace, &room, range).await?;
        (job.broadcast, job.reached) = (more.has_more, more.cursor);
        (members, Reason::Broadcast)
    } else {
        let members = items.each(handles)?.iter().map(|handle| Member::key(workspace, handle.member)).collect();
        (rooms::present(&ctx.store, workspace, &room, &ctx.store.get_each(members).await?).await?, Reason::Mention)
    };
    recipients.retain(|member| member.id != job.author && !(member.hosted && reason == Reason::Broadcast));
    let (ctx, delivery) = (&ctx, &job);
    let deliver_to = |member| async move { retry(|| deliver(ctx, workspace, delivery, &member, reason)).await };
    stream::iter(recipients).map(Ok).try_for_each_concurrent(DELIVERIES_AT_ONCE, deliver_to).await?;
    Ok(if job.handles.is_empty() && !job.broadcast { Progress::Done } else { Progress::Continue(job) })
}

async fn deliver(ctx: &Ctx, workspace: WorkspaceId, job: &Notify, member: &Member, reason: Reason) -> Result<()> {
    let marker = Notified::key(workspace, job.message, member.id);
    let mut commit = Commit::of([Write::create(marker.clone(), &Notified {})]);
    if member.hosted {
        commit.queue(ctx, workspace, &Summons { agent: member.id, message: job.message, chain: job.chain });
    } else {
        let inbox = inbox(workspace, member.id);
        let head = inbox.head(&ctx.store).await?;
        commit.write(inbox.append_at(head, ctx.now(), Notification { message: job.message, reason }).1);
        commit.ping(Topic::Inbox(workspace, member.id));
    }
    match commit.apply(ctx).await {
        Err(error) if error.kind == Kind::Contended && ctx.store.get(marker).await?.is_some() => Ok(()),
        outcome => outcome,
    }
}
