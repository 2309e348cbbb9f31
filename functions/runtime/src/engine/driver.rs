//! Carries a run forward: record the intent, perform the effect, record the outcome.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    doorbell::Topic,
    ids::{JobId, RunId},
    job::{Attempt, Handler, Job, Lane, Progress},
    store::retry,
};

use super::{Effect, Fact, Run, Step, Task, decide, decide::on_context, ledger};
use crate::{Toolbox, history, hosted, model};

/// With less time than this left, a fresh worker takes the next effect.
const TIME_FOR_AN_EFFECT: Duration = Duration::from_secs(model::TIMEOUT.as_secs() + 30);

/// The job of taking a run to its end. It exists only while the run is first in its session.
#[derive(Serialize, Deserialize)]
pub struct Drive {
    pub run: RunId,
}

impl Job for Drive {
    const KIND: &'static str = "run";
    const LANE: Lane = Lane::Runs;

    fn id(&self) -> JobId {
        JobId(self.run.0)
    }
}

pub fn handler(tools: Toolbox) -> Handler {
    Handler::new(move |ctx, attempt, job| drive(ctx, tools.clone(), attempt, job))
}

async fn drive(ctx: Ctx, tools: Toolbox, attempt: Attempt, job: Drive) -> Result<Progress<Drive>> {
    let run = Run::load(&ctx.store, attempt.workspace, job.run).await?;
    let Some(run) = run.filter(|run| !run.state.has_ended()) else { return Ok(Progress::Done) };
    let mut driver = Driver { ctx: &ctx, tools, run, unsaved: Vec::new() };
    driver.record([Fact::Leased]);
    let mut has_progressed = false;
    loop {
        let decision = decide(&driver.run.state, ctx.now());
        let is_late = attempt.deadline.is_some_and(|deadline| Instant::now() + TIME_FOR_AN_EFFECT > deadline);
        // A run that gets somewhere has its job's attempts counted afresh, so restarts alone never park it.
        if (is_late || attempt.number > 1) && has_progressed && decision.effect != Effect::Finish {
            driver.save(Commit::default()).await?;
            return Ok(Progress::Continue(job));
        }
        driver.record(decision.facts);
        match decision.effect {
            Effect::GatherContext => driver.gather_context().await?,
            Effect::CallModel => driver.call_model().await?,
            Effect::CallTools => driver.call_tools().await?,
            Effect::Finish => return driver.finish().await.map(|()| Progress::Done),
        }
        has_progressed |= decision.effect != Effect::GatherContext;
    }
}

struct Driver<'a> {
    ctx: &'a Ctx,
    tools: Toolbox,
    /// Its state already includes the unsaved facts.
    run: Run,
    unsaved: Step,
}

impl Driver<'_> {
    fn record(&mut self, facts: impl IntoIterator<Item = Fact>) {
        for fact in facts {
            self.run.state.apply(&fact);
            self.unsaved.push(fact);
        }
    }

    /// Fails if another worker has appended since: this one is then stale, and must stop.
    async fn save(&mut self, mut commit: Commit) -> Result<()> {
        let facts = std::mem::take(&mut self.unsaved);
        let (step, write) = ledger(self.run.workspace, self.run.id).append_at(self.run.head, self.ctx.now(), facts);
        commit.write(write);
        commit.ping(Topic::RunStep(self.run.id));
        commit.apply(self.ctx).await?;
        self.run.head = step.head();
        Ok(())
    }

    async fn gather_context(&mut self) -> Result<()> {
        let (store, workspace, state) = (&self.ctx.store, self.run.workspace, &self.run.state);
        let context = match &state.spec.task {
            Task::React(_) => Ok(Vec::new()),
            Task::Chat { .. } => {
                Ok(history::context(store, workspace, &state.spec.session, state.background_bytes()).await?)
            }
            Task::Answer(summons) => hosted::context(store, workspace, summons, state.background_bytes()).await?,
        };
        self.record(on_context(state, context));
        Ok(())
    }

    async fn call_model(&mut self) -> Result<()> {
        self.save(Commit::default()).await?;
        let state = &self.run.state;
        let name = state.spec.model.as_ref().ok_or_else(|| anyhow!("a run with no model was told to call one"))?;
        let (tools, deadline) = (self.tools.definitions(state.tools()), state.react().and_then(|react| react.deadline));
        let outcome = model::complete(self.ctx, name, &state.conversation, &tools, deadline).await?;
        self.record([outcome.map_or_else(Fact::ModelFailed, Fact::ModelAnswered)]);
        Ok(())
    }

    async fn call_tools(&mut self) -> Result<()> {
        self.save(Commit::default()).await?;
        while let Some(call) = self.run.state.pending_calls.front() {
            let outcome = self.tools.call(self.ctx, &self.run, call).await?;
            self.record([Fact::ToolFinished(outcome)]);
        }
        Ok(())
    }

    /// The result and the last step commit together, so however often a run is tried, it answers once.
    async fn finish(&self) -> Result<()> {
        let (ctx, run, ledger) = (self.ctx, &self.run, ledger(self.run.workspace, self.run.id));
        let attempt = || async {
            let spec = &run.state.spec;
            let (mut commit, release) = futures::try_join!(
                self.result(),
                spec.session.release(ctx, run.workspace, spec.command, run.state.leases)
            )?;
            let (step, write) = ledger.append_at(run.head, ctx.now(), self.unsaved.clone());
            commit.merge(release);
            commit.write(write);
            commit.ping(Topic::RunStep(run.id));
            commit.ping(Topic::RunEnd(run.id));
            match commit.apply(ctx).await {
                Err(error) if error.kind == Kind::Contended && ctx.store.get(ledger.key(step.seq)).await?.is_some() => {
                    Err(anyhow!("another worker has taken over run {}", run.id).into())
                }
                outcome => outcome,
            }
        };
        retry(attempt).await
    }

    async fn result(&self) -> Result<Commit> {
        match &self.run.state.spec.task {
            Task::React(_) => Ok(Commit::default()),
            Task::Chat { message } => history::add_exchange(self.ctx, &self.run, message).await,
            Task::Answer(summons) => hosted::post_result(self.ctx, &self.run, summons).await,
        }
    }
}
