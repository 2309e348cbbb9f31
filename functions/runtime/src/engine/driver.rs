//! Carries a run forward: record the intent, perform the effect, record the outcome.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Kind, Result,
    ids::{self, JobId, RunId},
    job::{Attempt, Handler, Job, Lane, Progress},
    store::retry,
    telemetry::{self, ACTIVITY},
};

use super::{
    Audience, Decision, Effect, Fact, Failure, Pen, Phase, Run, decide,
    effects::Means,
    fail, ledger,
    purse::{self, Funding},
};
use crate::model::{self, Quote};

/// With less time than this left, a fresh worker takes the next effect.
const TIME_FOR_AN_EFFECT: Duration = Duration::from_secs(model::TIMEOUT.as_secs() + 30);
const LONGEST_WAIT_FOR_MONEY: Duration = Duration::from_secs(180);
/// Pulls apart runs that reach for one budget at once.
const JOSTLE: Duration = Duration::from_millis(10);
const LOOK_FOR_CANCELLATION_EVERY: Duration = Duration::from_secs(1);

/// The job of taking a run on until it ends or parks. It exists only while the run is first in its session.
#[derive(Serialize, Deserialize)]
pub struct Drive {
    run: RunId,
    /// Each waking has its own job, since the one before may not have been deleted yet.
    round: u32,
}

impl Drive {
    pub fn first(run: RunId) -> Self {
        Self { run, round: 0 }
    }

    pub fn of(run: &Run) -> Self {
        Self { run: run.id, round: run.state.round }
    }
}

impl Job for Drive {
    const KIND: &'static str = "run";
    const LANE: Lane = Lane::Runs;

    fn id(&self) -> JobId {
        JobId(ids::derived(self))
    }
}

pub fn handler(audience: Option<Arc<Audience>>) -> Handler {
    Handler::new(move |ctx, attempt, job: Drive| {
        let means = Means { ctx, audience: audience.clone(), bench: Default::default() };
        async move {
            let span = tracing::info_span!("run", id = %job.run);
            let progress = tracing::Instrument::instrument(drive(&means, attempt, job), span).await;
            means.bench.into_inner().close().await;
            progress
        }
    })
}

async fn drive(means: &Means, attempt: Attempt, job: Drive) -> Result<Progress<Drive>> {
    let ctx = &means.ctx;
    let Some(run) = Run::load(&ctx.store, attempt.workspace, job.run).await? else { return Ok(Progress::Done) };
    if run.state.has_ended() {
        return free_session(ctx, &run).await;
    }
    if run.state.is_parked || run.state.round != job.round {
        return Ok(Progress::Done);
    }
    let mut driver =
        Driver { ctx, saved_leases: run.state.leases, pen: Pen::new(run), news: Vec::new(), waited: Duration::ZERO };
    driver.learn(vec![Fact::Leased]);
    let mut has_progressed = false;
    loop {
        let Decision { mut facts, effect } = decide(&driver.pen.run.state, ctx.now());
        let is_late = attempt.deadline.is_some_and(|deadline| Instant::now() + TIME_FOR_AN_EFFECT > deadline);
        let is_slow = matches!(effect, Effect::Think(_) | Effect::CallModel | Effect::CallTools | Effect::RuleOnCalls);
        // A run that gets somewhere has its job's attempts counted afresh, so restarts alone never park it.
        let hands_over = is_slow && has_progressed && (is_late || attempt.number > 1);
        let (mut inquiry, mut reservation) = (None, None);
        if !hands_over {
            // The intent comes last, and is recorded only once it is paid for.
            let intent = facts.pop();
            driver.pen.record(facts);
            inquiry = means.prepare(&driver.pen.run, &effect).await?;
            if let Some(inquiry) = &inquiry {
                match driver.pay(&inquiry.quote).await? {
                    Payment::Made(commit) => reservation = commit,
                    Payment::NotYet if driver.pen.run.state.has_ended() => {
                        return free_session(ctx, &driver.pen.run).await;
                    }
                    Payment::NotYet | Payment::Refused => continue,
                }
                driver.pen.record([Fact::Staked(driver.pen.run.state.purse.stake_for(&inquiry.quote))]);
            }
            driver.pen.record(intent);
            if effect == Effect::Finish && driver.pen.run.state.project.is_some() {
                reservation = Box::pin(means.bench.lock().await.put_away(ctx, &driver.pen.run)).await?;
            }
            if matches!(effect, Effect::Nothing | Effect::GatherContext | Effect::RuleOnCalls) {
                driver.pen.record(means.perform(&driver.pen.run, &effect).await?);
                continue;
            }
        }
        match driver.save(reservation).await? {
            Saved::Yes if hands_over => return Ok(Progress::Continue(job)),
            Saved::Yes if driver.pen.run.state.is_at_rest() => {
                let state = &driver.pen.run.state;
                let failure = if let Phase::Failed(failure) = &state.phase { Some(&*failure.code) } else { None };
                tracing::info!(target: ACTIVITY, run = %job.run, ended = state.has_ended(), failure, "a run is at rest");
                telemetry::count("FailedRuns", failure.iter().len());
                return Ok(Progress::Done);
            }
            Saved::Yes => {
                let run = &driver.pen.run;
                let work = async {
                    match inquiry {
                        Some(inquiry) => means.ask(run, inquiry).await,
                        None => means.perform(run, &effect).await,
                    }
                };
                let outcomes = tokio::select! {
                    biased;
                    outcomes = work => outcomes?,
                    ended = cancellation(ctx, run) => return free_session(ctx, &ended?).await,
                };
                driver.learn(outcomes);
                has_progressed = true;
            }
            Saved::Overtaken if driver.pen.run.state.has_ended() => return free_session(ctx, &driver.pen.run).await,
            Saved::Overtaken => {}
        }
    }
}

/// For a run that someone else has ended.
async fn free_session(ctx: &Ctx, run: &Run) -> Result<Progress<Drive>> {
    retry(|| async { run.state.spec.session.release(ctx, run).await?.apply(ctx).await }).await.map(|()| Progress::Done)
}

/// Returns if the run is ended from outside.
async fn cancellation(ctx: &Ctx, run: &Run) -> Result<Run> {
    let mut seen = run.head.seq;
    loop {
        tokio::time::sleep(LOOK_FOR_CANCELLATION_EVERY).await;
        // A look that fails is no reason to drop an effect.
        if let Ok(Some(_)) = ctx.store.get(ledger(run.workspace, run.id).key(seen + 1)).await {
            match run.reload(&ctx.store).await {
                Ok(latest) if latest.state.has_ended() => return Ok(latest),
                latest => seen = latest.map_or(seen, |latest| latest.head.seq),
            }
        }
    }
}

enum Saved {
    Yes,
    /// Someone steered the run first. The driver now has their facts, and must decide again.
    Overtaken,
}

enum Payment {
    /// With what must commit together with the intent, unless the run already holds enough.
    Made(Option<Commit>),
    NotYet,
    /// The run has been failed.
    Refused,
}

struct Driver<'a> {
    ctx: &'a Ctx,
    pen: Pen,
    /// Those of the unsaved facts that stand whatever anyone else adds: the lease, and effects' outcomes.
    news: Vec<Fact>,
    saved_leases: u32,
    /// For money that other runs hold.
    waited: Duration,
}

impl Driver<'_> {
    fn learn(&mut self, facts: Vec<Fact>) {
        self.news.clone_from(&facts);
        self.pen.record(facts);
    }

    async fn pay(&mut self, quote: &Quote) -> Result<Payment> {
        let failure = match purse::arrange(self.ctx, &self.pen.run, quote).await? {
            Funding::Covered => return Ok(Payment::Made(None)),
            Funding::Granted(fact, commit) => {
                self.pen.record([fact]);
                return Ok(Payment::Made(Some(commit)));
            }
            Funding::Released(fact, commit) => {
                self.pen.record([fact]);
                return self.save(Some(commit)).await.map(|_| Payment::NotYet);
            }
            Funding::Wait if self.waited < LONGEST_WAIT_FOR_MONEY => {
                let pause = (self.waited / 4).clamp(JOSTLE, Duration::from_secs(2)).mul_f64(0.5 + fastrand::f64());
                self.waited += pause;
                tokio::time::sleep(pause).await;
                return Ok(Payment::NotYet);
            }
            Funding::Wait => Failure::new(
                Failure::OVER_BUDGET,
                "What is left of the monthly budget is held by runs that are under way.",
            ),
            Funding::Refused(failure) => failure,
        };
        self.pen.record(fail(&self.pen.run.state, failure).facts);
        Ok(Payment::Refused)
    }

    /// Fails if another worker has taken the run: this one is then stale, and must stop. A reservation of money, or
    /// the saving of a project, holds only for what was read, so a step that has one is tried once and then decided again.
    async fn save(&mut self, reservation: Option<Commit>) -> Result<Saved> {
        let (ctx, pen, is_retry) = (self.ctx, &self.pen, AtomicBool::new(false));
        let attempt = || async {
            let (commit, head) = pen.step(ctx, true, is_retry.swap(true, Ordering::Relaxed)).await?;
            let next = || ctx.store.get(ledger(pen.run.workspace, pen.run.id).key(head.seq));
            match commit.apply(ctx).await {
                Err(error) if error.kind == Kind::Contended && next().await?.is_some() => Ok(None),
                outcome => outcome.map(|()| Some(head)),
            }
        };
        let head = match reservation {
            None => retry(attempt).await?,
            Some(mut commit) => {
                let (step, head) = pen.step(ctx, true, false).await?;
                commit.merge(step);
                match commit.apply(ctx).await {
                    Err(error) if error.kind == Kind::Contended => {
                        tokio::time::sleep(JOSTLE.mul_f64(fastrand::f64())).await;
                        None
                    }
                    outcome => outcome.map(|()| Some(head))?,
                }
            }
        };
        if let Some(head) = head {
            self.news.clear();
            self.pen.saved(head);
            self.saved_leases = self.pen.run.state.leases;
            return Ok(Saved::Yes);
        }
        let latest = self.pen.run.reload(&ctx.store).await?;
        if latest.state.leases != self.saved_leases {
            return Err(anyhow!("another worker has taken over run {}", latest.id).into());
        }
        self.pen = Pen::new(latest);
        if !self.pen.run.state.has_ended() {
            self.pen.record(self.news.clone());
        }
        Ok(Saved::Overtaken)
    }
}
