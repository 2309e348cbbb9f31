//! A session's command log, which makes its runs go one at a time, in order.
//!
//! Only the first unfinished command has a job. A later one marks its predecessor, and that run's last
//! commit creates the job. Both are conditional on the predecessor's version, so no turn is ever missed,
//! and a waiting command costs nothing.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    doorbell::Topic,
    ids::{self, MemberId, RunId, WorkspaceId},
    input::Line,
    job::Handler,
    log::{Entry, Head, Log},
    principal::Principal,
    records::handovers::Summons,
    secrets::Fingerprint,
    store::{Row, Store, retry},
    time::Time,
};

use crate::engine::{Drive, Fact, Run, Spec, Task, ledger, listing::Listing};

/// How long a request that waits for its turn has to take it, before a worker does.
const HEAD_START: Duration = Duration::from_secs(3);

pub type SessionName = Line<256>;

/// Each member has their own sessions, and names them as they like.
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub owner: MemberId,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    pub run: RunId,
    pub key: Option<String>,
    pub completed_at: Option<Time>,
    /// How many workers it took, once it is complete.
    pub attempts: u32,
    /// The run that waits for this one.
    next: Option<Successor>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Successor {
    run: RunId,
    /// Its request is waiting to drive it.
    is_attended: bool,
}

/// A run to be started.
pub struct Submission {
    pub workspace: WorkspaceId,
    pub run: RunId,
    /// The caller's retry key.
    pub key: Option<String>,
    pub spec: Spec,
    /// The facts that a fork begins with.
    pub inherited: Vec<Fact>,
}

pub struct Submitted {
    pub command: Option<Entry<Command>>,
    pub is_repeat: bool,
}

impl Submission {
    /// A retry key always leads to the same run, so the run's own first step is its receipt.
    pub fn new(who: &Principal, session: Session, request: &impl Serialize, task: Task) -> Self {
        let (workspace, key, mut spec) =
            (who.workspace.id, who.notes.retry_key.clone(), Spec::new(who.member.id, session, task));
        let run = RunId(key.as_ref().map_or_else(ids::random, |key| ids::derived(&(workspace, &spec.session, key))));
        (spec.request, spec.proof) = (key.as_ref().map(|_| Fingerprint::of(request)), Some(who.proof.for_a_run()));
        Self { workspace, run, key, spec, inherited: Vec::new() }
    }

    /// A message and an agent have one run. The agent has one session for each thread, so it answers there in order.
    pub fn summoned(workspace: WorkspaceId, summons: &Summons, task: Task) -> Self {
        let (Summons { agent, message, chain }, place) = (*summons, summons.message.place());
        let session = Session { owner: agent, name: format!("thread:{}", place.root().id()) };
        let mut spec = Spec { room: Some(place.room), ..Spec::new(chain.person, session, task) };
        spec.labels.agent = Some(agent.to_string());
        Self { workspace, run: RunId::of_summons(workspace, message, agent), key: None, spec, inherited: Vec::new() }
    }

    /// Adds the run, or finds that this request already has. With `inline`, a run whose turn it is has been
    /// driven by the time this returns.
    pub async fn submit(&self, ctx: &Ctx, inline: Option<&Handler>) -> Result<Submitted> {
        let attempt = || async {
            let (command, commit) = self.enqueue(ctx, inline).await?;
            match commit.apply(ctx).await {
                Ok(()) => Ok(Submitted { command, is_repeat: false }),
                Err(error) if error.kind == Kind::Contended => self.repeat(&ctx.store).await?.ok_or(error),
                Err(error) => Err(error),
            }
        };
        retry(attempt).await
    }

    /// The commit that adds the run, after its session's last if it takes turns. It fails if that run already exists.
    pub async fn enqueue(&self, ctx: &Ctx, inline: Option<&Handler>) -> Result<(Option<Entry<Command>>, Commit)> {
        let (workspace, run, now, mut commit) = (self.workspace, self.run, ctx.now(), Commit::default());
        let (commands, takes_turns) = (self.spec.session.commands(workspace), self.spec.takes_turns());
        let last = if takes_turns { commands.last(&ctx.store).await? } else { None };
        let command = Command { run, key: self.key.clone(), completed_at: None, attempts: 0, next: None };
        let head = last.as_ref().map(|last| last.head()).unwrap_or_default();
        let (command, write) = takes_turns.then(|| commands.append_at(head, now, command)).unzip();
        let spec = Arc::new(Spec { command: command.as_ref().map(|command| command.seq), ..self.spec.clone() });
        let facts = [&[Fact::Created(spec.clone())], &self.inherited[..]].concat();
        commit.write_all(write.into_iter().chain([ledger(workspace, run).append_at(Head::default(), now, facts).1]));
        commit.write_all(Listing::of_new(&Run::unwritten(workspace, run, now, spec)));
        match (last.filter(|last| last.value.completed_at.is_none()), inline) {
            (Some(last), _) => {
                let next = Some(Successor { run, is_attended: inline.is_some() });
                commit.write(Log::revise(&last, Command { next, ..last.value.clone() }));
            }
            (None, Some(handler)) => commit.inline(ctx, workspace, &Drive::first(run), handler.clone()),
            (None, None) => commit.queue(ctx, workspace, &Drive::first(run)),
        }
        Ok((command, commit))
    }

    async fn repeat(&self, store: &Store) -> Result<Option<Submitted>> {
        if self.key.is_none() {
            return Ok(None);
        }
        let first_step = store.get(ledger(self.workspace, self.run).key(1)).await?;
        let Some(Fact::Created(spec)) = first_step.as_ref().and_then(|step| step.value.first()) else {
            return Ok(None);
        };
        if spec.request != self.spec.request {
            return Err(crate::control::key_reused());
        }
        let command = spec.session.command(store, self.workspace, spec.command).await?;
        Ok(Some(Submitted { command: command.map(|command| command.data), is_repeat: true }))
    }
}

impl Session {
    pub fn of(who: &Principal, name: impl Into<String>) -> Self {
        Self { owner: who.member.id, name: name.into() }
    }

    pub fn commands(&self, workspace: WorkspaceId) -> Log<Command> {
        Log::new(format!("commands#{workspace}#{}#{}", self.owner, self.name))
    }

    async fn command(
        &self,
        store: &Store,
        workspace: WorkspaceId,
        seq: Option<u64>,
    ) -> Result<Option<Row<Entry<Command>>>> {
        let Some(seq) = seq else { return Ok(None) };
        store.get(self.commands(workspace).key(seq)).await
    }

    /// The commit that marks the run's command finished and hands the session to the next, unless that has been done.
    pub(crate) async fn release(&self, ctx: &Ctx, run: &Run) -> Result<Commit> {
        let command = self.command(&ctx.store, run.workspace, run.state.spec.command).await?;
        let Some(command) = command.filter(|command| command.value.completed_at.is_none()) else {
            return Ok(Commit::default());
        };
        let (completed_at, attempts) = (Some(ctx.now().max(command.at)), run.state.leases);
        let mut commit =
            Commit::of([Log::revise(&command, Command { completed_at, attempts, ..command.value.clone() })]);
        commit.ping(Topic::RunRest(run.id));
        if let Some(Successor { run: next, is_attended }) = command.value.next {
            commit.queue_after(
                ctx,
                run.workspace,
                &Drive::first(next),
                if is_attended { HEAD_START } else { Duration::ZERO },
            );
            commit.ping(Topic::RunRest(next));
        }
        Ok(commit)
    }
}
