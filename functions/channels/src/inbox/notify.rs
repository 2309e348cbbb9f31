//! The job that carries a message to the inboxes and agents that it addresses.
//!
//! Each delivery commits with a marker for that member and message, so neither repeating the job nor editing the
//! message repeats anything.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    doorbell::Topic,
    ids::{MemberId, MessageId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    records::{
        handovers::{Chain, Summons},
        rooms::{EnteredRoom, Room, present},
        workspace::{Handle, Member, MemberKind},
    },
    store::{Key, Range, Store, Write, retry},
};

use super::{Notification, Reason, chains::Tally, inbox, mentions::Mentions, reminders};
use crate::{
    messages::{Draft, Message, Voice, compose},
    rooms::members,
};

/// Up to this many mentions are delivered before the post is answered. More would slow it.
const INLINE_MENTIONS: usize = 8;
const MEMBERS_PER_ATTEMPT: usize = 200;
const DELIVERIES_AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Notify {
    message: MessageId,
    author: MemberId,
    author_kind: MemberKind,
    chain: Chain,
    /// Those who are told by id, and why.
    #[serde(default)]
    only: Option<(Vec<MemberId>, Reason)>,
    /// Those not yet told. They go before the rest of the room, so that their reason is `mention`.
    handles: Vec<String>,
    /// Why the rest of the room is told, if it is.
    everyone: Option<Reason>,
    /// The last of them that has been reached.
    reached: Option<String>,
}

impl Job for Notify {
    const KIND: &'static str = "notify";
    const LANE: Lane = Lane::Jobs;
}

#[derive(Serialize, Deserialize)]
struct Notified {
    /// For an agent, where in a chain the message was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chain: Option<Chain>,
}

impl Notified {
    fn key(workspace: WorkspaceId, message: MessageId, member: MemberId) -> Key<Notified> {
        Key::alone(format!("notified#{workspace}#{message}#{member}"))
    }
}

/// Nothing, unless the message was addressed to the agent.
pub async fn chain_of_summons(
    store: &Store,
    workspace: WorkspaceId,
    message: MessageId,
    agent: MemberId,
) -> Result<Option<Chain>> {
    Ok(store.get(Notified::key(workspace, message, agent)).await?.and_then(|marker| marker.chain))
}

pub fn handler() -> Handler {
    Handler::new(notify)
}

impl Notify {
    fn nobody(id: MessageId, message: &Message) -> Self {
        let (author, author_kind, chain) = (message.author, message.author_kind, Chain::begun_by(id, message.author));
        Self { message: id, author, author_kind, chain, only: None, handles: Vec::new(), everyone: None, reached: None }
    }

    /// The one rule: those whom it mentions, and the whole room if that is a DM or the message is a broadcast.
    pub fn addressees(id: MessageId, message: &Message) -> Option<Self> {
        let Mentions { handles, broadcast } = Mentions::parse(&message.body);
        let everyone = if id.place().room.is_dm() { Some(Reason::Dm) } else { broadcast.then_some(Reason::Broadcast) };
        let job = Self { handles: Vec::from_iter(handles), everyone, ..Self::nobody(id, message) };
        (!job.is_done()).then_some(job)
    }

    /// For a message whose mentions do not count.
    pub fn of_a_dm(id: MessageId, message: &Message) -> Option<Self> {
        id.place().room.is_dm().then(|| Self { everyone: Some(Reason::Dm), ..Self::nobody(id, message) })
    }

    pub fn only(id: MessageId, message: &Message, members: Vec<MemberId>, reason: Reason) -> Option<Self> {
        (!members.is_empty()).then(|| Self { only: Some((members, reason)), ..Self::nobody(id, message) })
    }

    pub fn schedule(mut self, ctx: &Ctx, commit: &mut Commit, workspace: WorkspaceId, chain: Chain) {
        self.chain = chain;
        if self.everyone == Some(Reason::Broadcast) || self.handles.len() > INLINE_MENTIONS {
            commit.queue(ctx, workspace, &self);
        } else {
            commit.inline(ctx, workspace, &self, handler());
        }
    }

    fn is_done(&self) -> bool {
        self.only.is_none() && self.handles.is_empty() && self.everyone.is_none()
    }

    fn wakes(&self, member: &Member, reason: Reason) -> bool {
        let summons = match reason {
            Reason::Mention | Reason::Assignment | Reason::Automation => true,
            // Or two agents in one DM would answer each other.
            Reason::Dm => self.author_kind == MemberKind::Person,
            Reason::Broadcast | Reason::Approval => false,
        };
        member.id != self.author && (summons || !member.is_summoned())
    }

    /// Takes the next batch of the room's members off the job.
    async fn next_batch(&mut self, store: &Store, workspace: WorkspaceId) -> Result<Option<(Vec<Member>, Reason)>> {
        let named = self.handles.split_off(self.handles.len().saturating_sub(MEMBERS_PER_ATTEMPT));
        let handles: Vec<_> = named.iter().map(|handle| Handle::key(workspace, handle)).collect();
        let room = Room::key(workspace, self.message.place().room);
        let wanted: Vec<_> = handles.iter().map(|key| key.address.clone()).chain([room.address.clone()]).collect();
        let items = store.get_all(wanted).await?;
        let Some(room) = items.get(room)? else { return Ok(None) };

        let (ids, reason) = match (self.only.take(), self.everyone) {
            (Some(only), _) => only,
            (None, Some(reason)) if named.is_empty() => {
                let range = Range { beyond: self.reached.take(), descending: false, limit: MEMBERS_PER_ATTEMPT };
                let (members, more) = members::occupants(store, workspace, &room, range).await?;
                (self.everyone, self.reached) = (more.has_more.then_some(reason), more.cursor);
                return Ok(Some((members, reason)));
            }
            (None, _) => (items.each(handles)?.iter().map(|handle| handle.member).collect(), Reason::Mention),
        };
        let found = store.get_each(ids.into_iter().map(|id| Member::key(workspace, id)).collect()).await?;
        Ok(Some((present(store, workspace, &room, &found).await?, reason)))
    }
}

async fn notify(ctx: Ctx, Attempt { workspace, .. }: Attempt, mut job: Notify) -> Result<Progress<Notify>> {
    let Some((mut recipients, reason)) = job.next_batch(&ctx.store, workspace).await? else {
        return Ok(Progress::Done);
    };
    recipients.retain(|member| job.wakes(member, reason));
    let (ctx, delivery) = (&ctx, &job);
    let deliver_to = |member| async move { retry(|| deliver(ctx, workspace, delivery, &member, reason)).await };
    stream::iter(recipients).map(Ok).try_for_each_concurrent(DELIVERIES_AT_ONCE, deliver_to).await?;
    Ok(if job.is_done() { Progress::Done } else { Progress::Continue(job) })
}

async fn deliver(ctx: &Ctx, workspace: WorkspaceId, job: &Notify, member: &Member, reason: Reason) -> Result<()> {
    let marker = Notified::key(workspace, job.message, member.id);
    let mut commit = Commit::of([Write::create(
        marker.clone(),
        &Notified { chain: (member.kind == MemberKind::Agent).then_some(job.chain) },
    )]);
    let is_counted =
        member.is_summoned() || (member.kind == MemberKind::Agent && job.chain.hops > 0 && reason != Reason::Broadcast);
    // Or a repeat of a delivery that was admitted could be taken for one too many.
    if is_counted && job.chain.hops > 0 && ctx.store.get(marker.clone()).await?.is_some() {
        return Ok(());
    }
    let tally = if is_counted { Some(Tally::load(&ctx.store, workspace, job.chain).await?) } else { None };
    if tally.as_ref().is_some_and(|tally| !tally.admits(1)) {
        return stop(ctx, workspace, job.message, member, tally.and_then(Tally::stop)).await;
    }
    commit.write_all(tally.map(|tally| tally.count(1)));
    if member.is_summoned() {
        commit.queue(ctx, workspace, &Summons { agent: member.id, message: job.message, chain: job.chain });
    } else {
        let inbox = inbox(workspace, member.id);
        let head = inbox.head(&ctx.store).await?;
        commit.write(inbox.append_at(head, ctx.now(), Notification { message: job.message, reason }).1);
        reminders::arrange(ctx, &mut commit, workspace, member, head.seq + 1, reason);
        commit.ping(Topic::Inbox(workspace, member.id));
    }
    match commit.apply(ctx).await {
        Err(error) if error.kind == Kind::Contended && ctx.store.get(marker).await?.is_some() => Ok(()),
        outcome => outcome,
    }
}

/// Says, once for a chain, that it has gone too far.
async fn stop(
    ctx: &Ctx,
    workspace: WorkspaceId,
    message: MessageId,
    agent: &Member,
    mark: Option<Write>,
) -> Result<()> {
    let Some((mark, room)) = mark.zip(EnteredRoom::load(&ctx.store, workspace, agent, message.place().room).await?)
    else {
        return Ok(());
    };
    let body = format!("Agents stop here: {}. Mention an agent to go on.", Tally::rule());
    let mut commit =
        match compose(ctx, &room, Draft { author: agent, body, parent: Some(message), voice: Voice::Notice }).await {
            Err(error) if error.kind == Kind::NotFound => return Ok(()),
            posted => posted?.commit,
        };
    commit.write(mark);
    commit.apply(ctx).await
}
