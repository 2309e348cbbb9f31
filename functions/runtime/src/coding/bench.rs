//! A run's sandbox for as long as one worker has the run. It is kept only while it matches the run's layers.

use std::time::Instant;

use anyhow::anyhow;
use serde_json::{Value, json};
use trama_channels::{
    env::{Env, Redactor},
    project::Project,
};
use trama_sandbox::{Command, Limits, Scope, Task};
use trama_shared::{
    Ctx, Error, Result,
    ids::RoomId,
    store::{Write, retry},
};

use super::{Draft, ProjectFact, Setup, layers::LayerStore, repository, tools};
use crate::{
    engine::{Fact, Run, calls::Invocation},
    external::{Batch, Report},
    sandbox::Sandbox,
};

#[derive(Default)]
pub struct Bench {
    pub(super) sandbox: Option<Sandbox>,
    /// It is ahead of the run's own while calls that were made together have not all ended.
    draft: Option<Draft>,
    facts: Vec<Fact>,
    reports: Vec<Report>,
}

/// What one call has at hand.
pub(super) struct Work<'a> {
    pub ctx: &'a Ctx,
    pub run: &'a Run,
    pub room: RoomId,
    pub setup: &'a Setup,
    pub sandbox: &'a mut Sandbox,
    pub redactor: &'a Redactor,
    pub reports: &'a mut Vec<Report>,
    env: Vec<(String, String)>,
    millis: u64,
}

impl Work<'_> {
    /// A command of the agent's, which has the room's values.
    pub fn command(&self, script: &str, args: &[&str], output_bytes: u64) -> Command {
        let limits =
            Limits { millis: self.millis.min(self.sandbox.limits.millis), output_bytes, ..self.sandbox.limits };
        Command {
            script: script.into(),
            args: args.iter().map(|arg| (*arg).into()).collect(),
            env: self.env.clone(),
            limits,
        }
    }
}

impl Bench {
    pub async fn close(&mut self) {
        if let Some(sandbox) = self.sandbox.take() {
            sandbox.close().await;
        }
    }

    /// The facts that must be recorded with the outcome, and the outcome, both without the room's secrets. A sandbox
    /// that has failed is [`Kind::Upstream`].
    pub async fn call(&mut self, ctx: &Ctx, run: &Run, invocation: &Invocation) -> Result<(Vec<Fact>, Result<String>)> {
        let (Some(setup), Some(room)) = (Setup::in_spec(&run.state.spec), run.state.spec.room) else {
            return Ok((Vec::new(), Err(Error::forbidden("Only a hosted agent's run in a room has a sandbox"))));
        };
        let (env, redactor) = Env::hand_out(ctx, run.workspace, room).await?;
        let outcome = self.make(ctx, LayerStore { ctx, run, room }, setup, invocation, (env, &redactor)).await;
        if self.sandbox.as_ref().is_some_and(Sandbox::is_busy) {
            self.close().await;
        }
        let outcome = match outcome {
            Ok(output) => Ok(redactor.redact(&output.to_string())),
            Err(error) if error.is_ours() => return Err(error),
            Err(error) => Err(Error::new(error.kind, redactor.redact(&error.public_message()))),
        };
        let batch = Batch::of_any_size(std::mem::take(&mut self.reports), run.state.reported, &redactor);
        self.facts.extend((!batch.events.is_empty()).then_some(Fact::Reported(batch)));
        Ok((std::mem::take(&mut self.facts), outcome))
    }

    async fn make(
        &mut self,
        ctx: &Ctx,
        shelf: LayerStore<'_>,
        setup: &Setup,
        invocation: &Invocation,
        (env, redactor): (Vec<(String, String)>, &Redactor),
    ) -> Result<Value> {
        let (LayerStore { run, room, .. }, call) = (&shelf, &invocation.call);
        let millis = invocation.terms.as_ref().ok_or_else(|| anyhow!("a call has no terms"))?.timeout_millis;
        self.prepare(ctx, &shelf, setup, redactor).await?;
        let (sandbox, reports) =
            (self.sandbox.as_mut().ok_or_else(|| anyhow!("no sandbox was made"))?, &mut self.reports);
        let mut work = Work { ctx, run, room: *room, setup, sandbox, redactor, reports, env, millis };
        let outcome = Box::pin(tools::perform(&mut work, &call.name, call.input().unwrap_or_default())).await;
        if !invocation.is_write() || sandbox.is_busy() {
            return outcome;
        }
        let unpushed = repository::unpushed(sandbox, run, redactor).await?;
        match shelf.store(sandbox, Scope::Changes).await {
            Ok(None) => {}
            Ok(Some((layer, sources))) => {
                let changed =
                    |(path, change): &(String, _)| Report::new("file.changed", json!({"path": path, "change": change}));
                self.reports.extend(sources.iter().map(changed));
                self.note(ProjectFact::Changed(layer, unpushed));
            }
            Err(error) => {
                self.close().await;
                let message = format!("What this call did to the files is undone: {}", error.message);
                return Err(if error.is_transient() { error } else { Error::conflict(message) });
            }
        }
        outcome
    }

    fn note(&mut self, fact: ProjectFact) {
        Draft::apply(&mut self.draft, &fact);
        self.facts.push(Fact::Project(fact));
    }

    async fn prepare(&mut self, ctx: &Ctx, shelf: &LayerStore<'_>, setup: &Setup, redactor: &Redactor) -> Result<()> {
        if self.sandbox.is_some() {
            return Ok(());
        }
        let (began, mut sandbox) = (Instant::now(), Sandbox::open(ctx).await?);
        match self.fill(ctx, shelf, setup, &mut sandbox, redactor, began).await {
            Ok(()) => self.sandbox = Some(sandbox),
            Err(error) => {
                sandbox.close().await;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn fill(
        &mut self,
        ctx: &Ctx,
        shelf: &LayerStore<'_>,
        setup: &Setup,
        sandbox: &mut Sandbox,
        redactor: &Redactor,
        began: Instant,
    ) -> Result<()> {
        let known = self.draft.clone().or_else(|| shelf.run.state.project.clone());
        let (mut draft, start) = retry(|| enlist(shelf, setup, known.as_ref())).await?;
        let restored = shelf.restore(sandbox, &draft.layers()).await;
        match restored {
            Err(error) if !error.is_transient() => return self.give_up_on(shelf, start, error).await,
            restored => restored?,
        }
        sandbox.perform(Task::Mark).await?;
        if start == Start::Resumed {
            self.draft = Some(draft);
            return Ok(());
        }
        if start == Start::Stale {
            sandbox.perform(Task::Uninstall).await?;
        }
        if let Some(linked) = &setup.repo {
            repository::check_out(
                sandbox,
                &linked.reach(ctx, shelf.run.workspace).await?,
                linked,
                &repository::branch_of(shelf.run),
            )
            .await?;
        }
        draft.unpushed = repository::unpushed(sandbox, shelf.run, redactor).await?;
        draft.own.extend(shelf.store(sandbox, Scope::Changes).await?.map(|(layer, _)| layer));
        let opened = json!({"warm": start == Start::Warm, "durationMs": began.elapsed().as_millis() as u64});
        self.reports.push(Report::new("workspace.opened", opened));
        self.note(ProjectFact::Opened(draft));
        Ok(())
    }

    /// A saved project that does not unpack may only be over a limit that has been lowered, so it stays until an admin
    /// has asked for a rebuild.
    async fn give_up_on(&self, shelf: &LayerStore<'_>, start: Start, error: Error) -> Result<()> {
        if start == Start::Stale {
            let (store, workspace) = (&shelf.ctx.store, shelf.run.workspace);
            let forget = || async {
                let (found, project) = Project::load(store, workspace, shelf.room).await?;
                let saved = project.saved.clone().filter(|_| !project.is_stale());
                store
                    .commit(vec![Write::save(
                        Project::key(workspace, shelf.room),
                        found.as_ref(),
                        &Project { saved, ..project },
                    )])
                    .await
            };
            retry(forget).await?;
        }
        let advice = match start {
            Start::Stale => "It has been discarded, and the next call starts from nothing",
            _ => "An admin's `rebuild_channel_workspace` discards it",
        };
        Err(Error::conflict(format!("The saved project cannot be restored: {}. {advice}", error.message)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Cold,
    Warm,
    Stale,
    /// From the run's own ledger.
    Resumed,
}

/// Chooses the layers to begin from, and has them kept. A retry inherits its own, unless they have been erased since.
async fn enlist(
    LayerStore { ctx, run, room }: &LayerStore<'_>,
    setup: &Setup,
    known: Option<&Draft>,
) -> Result<(Draft, Start)> {
    let (found, mut project) = Project::load(&ctx.store, run.workspace, *room).await?;
    let (draft, start) = match known.filter(|draft| draft.layers().iter().all(|layer| project.keeps(layer))) {
        Some(draft) if project.users.contains_key(&run.id) => return Ok((draft.clone(), Start::Resumed)),
        Some(draft) => (draft.clone(), Start::Resumed),
        None => {
            let (repo, is_stale) = (setup.repo.as_ref().map(|repo| &repo.name), project.is_stale());
            let is_to_be_cloned = |was: &String| repo.is_some_and(|repo| is_stale || !repo.eq_ignore_ascii_case(was));
            let saved = project
                .saved
                .as_ref()
                .filter(|saved| setup.is_warm && !saved.repo.as_ref().is_some_and(is_to_be_cloned));
            let draft = Draft {
                base: saved.map(|saved| saved.layers.clone()).unwrap_or_default(),
                follows: project.saved.as_ref().map(|saved| saved.run),
                rebuilds: project.rebuilds,
                is_kept: setup.is_warm,
                ..Draft::default()
            };
            (draft, saved.map_or(Start::Cold, |_| if is_stale { Start::Stale } else { Start::Warm }))
        }
    };
    project.users.insert(run.id, draft.layers());
    ctx.store.commit(vec![Write::save(Project::key(run.workspace, *room), found.as_ref(), &project)]).await?;
    Ok((draft, start))
}
