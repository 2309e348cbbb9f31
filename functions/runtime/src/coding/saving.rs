//! Saving a run's files for the room's next run. That commits with the run's answer, so whoever follows it up finds them.

use std::time::Duration;

use trama_channels::project::{Layer, Project, Release, Saved};
use trama_sandbox::{ROOT, Scope, Task};
use trama_shared::{Commit, Ctx, Result, records::workspace::Workspace, store::Write, time::DAY};

use super::{Bench, Draft, Setup, layers::LayerStore, repository, tools};
use crate::{
    engine::{Phase, Run},
    sandbox::Sandbox,
};

const MAX_LAYERS: usize = 24;
/// Less than this is not worth packing everything again for.
const SLACK_BYTES: u64 = 16 * 1024 * 1024;
const TIME_TO_RETRY: Duration = Duration::from_secs(7 * DAY.as_secs());

/// For the step with which a run ends.
pub fn release(ctx: &Ctx, run: &Run, commit: &mut Commit) {
    let (state, spec) = (&run.state, &run.state.spec);
    let has_used_one = || state.calls.all.iter().any(|made| tools::needs_a_sandbox(&made.call.name));
    let Some(room) = spec.room.filter(|_| Setup::in_spec(spec).is_some() && has_used_one()) else { return };
    match state.phase {
        Phase::Completed => commit.queue(ctx, run.workspace, &Release { room, run: run.id }),
        _ => commit.queue_at(run.workspace, &Release { room, run: run.id }, ctx.now() + TIME_TO_RETRY),
    }
}

fn is_untidy(layers: &[Layer]) -> bool {
    let sizes = || layers.iter().map(|layer| layer.bytes);
    layers.len() > MAX_LAYERS || sizes().sum::<u64>() > 2 * sizes().max().unwrap_or(0) + SLACK_BYTES
}

impl Bench {
    /// The commit fails if another run saves first.
    pub async fn put_away(&mut self, ctx: &Ctx, run: &Run) -> Result<Option<Commit>> {
        let (spec, draft) = (&run.state.spec, run.state.project.as_ref().filter(|draft| draft.is_kept));
        let (Some(draft), Some(setup), Some(room)) = (draft, Setup::in_spec(spec), spec.room) else { return Ok(None) };
        let (workspace, (found, mut project)) = futures::try_join!(
            ctx.store.get(Workspace::key(run.workspace)),
            Project::load(&ctx.store, run.workspace, room)
        )?;
        let (shelf, mut layers) = (LayerStore { ctx, run, room }, draft.layers());
        let rival = project.saved.as_ref().filter(|saved| Some(saved.run) != draft.follows);
        let is_rebuilt = rival.is_none() && project.saved.as_ref().is_some_and(|saved| saved.rebuilds < draft.rebuilds);
        let is_wanted = workspace.is_some_and(|workspace| workspace.features.warm_workspaces);
        if !is_wanted || (draft.own.is_empty() && !is_rebuilt) || !layers.iter().all(|layer| project.keeps(layer)) {
            return Ok(None);
        }
        let repo = setup.repo.as_ref().map(|repo| repo.name.clone());
        let rival = rival.filter(|rival| rival.repo == repo);
        let rework = async {
            if rival.is_none() && !is_untidy(&layers) && (!is_rebuilt || draft.base.is_empty()) {
                return Ok(layers.clone());
            }
            // It gives up its place first, since there may be only one.
            self.close().await;
            let mut sandbox = Sandbox::open(ctx).await?;
            let better = match rival {
                Some(rival) if repo.is_some() => take_threads(&mut sandbox, &shelf, draft, &rival.layers).await,
                Some(rival) => lay_over(&mut sandbox, &shelf, draft, &rival.layers).await,
                None => pack_anew(&mut sandbox, &shelf, draft).await,
            };
            sandbox.close().await;
            better
        };
        let better = rework.await;
        match better {
            Ok(better) => layers = better,
            Err(error) if error.is_ours() => return Err(error),
            Err(error) => tracing::warn!(run = %run.id, %error, "a project is saved as the run left it"),
        }
        project.saved = Some(Saved { layers, repo, run: run.id, at: ctx.now(), rebuilds: draft.rebuilds });
        Ok(Some(Commit::of([Write::save(Project::key(run.workspace, room), found.as_ref(), &project)])))
    }
}

/// `layers`, and then one with what has changed.
async fn extend(layers: &[Layer], sandbox: &mut Sandbox, shelf: &LayerStore<'_>, scope: Scope) -> Result<Vec<Layer>> {
    Ok(layers.iter().copied().chain(shelf.store(sandbox, scope).await?.map(|(layer, _)| layer)).collect())
}

async fn begin_again(sandbox: &mut Sandbox, shelf: &LayerStore<'_>, layers: &[Layer]) -> Result<()> {
    sandbox.run(r#"find "$1" -mindepth 1 -delete"#, &[ROOT], &[], 0).await?;
    shelf.restore(sandbox, layers).await?;
    sandbox.perform(Task::Mark).await
}

async fn pack_anew(sandbox: &mut Sandbox, shelf: &LayerStore<'_>, draft: &Draft) -> Result<Vec<Layer>> {
    shelf.restore(sandbox, &draft.layers()).await?;
    extend(&[], sandbox, shelf, Scope::Everything).await
}

/// Both runs' changes stand. Where they meet, this one's file or folder of dependencies replaces the other's whole.
async fn lay_over(
    sandbox: &mut Sandbox,
    shelf: &LayerStore<'_>,
    draft: &Draft,
    theirs: &[Layer],
) -> Result<Vec<Layer>> {
    begin_again(sandbox, shelf, &draft.base).await?;
    shelf.restore(sandbox, &draft.own).await?;
    let both = extend(theirs, sandbox, shelf, Scope::Units).await?;
    // Together they may not fit, and then this run's stand alone.
    begin_again(sandbox, shelf, &both).await?;
    extend(&both, sandbox, shelf, Scope::Changes).await
}

/// This run's clone stands, with every other thread as the other run left it.
async fn take_threads(
    sandbox: &mut Sandbox,
    shelf: &LayerStore<'_>,
    draft: &Draft,
    theirs: &[Layer],
) -> Result<Vec<Layer>> {
    shelf.restore(sandbox, theirs).await?;
    repository::step(sandbox, &["set_rival_aside"]).await?;
    begin_again(sandbox, shelf, &draft.layers()).await?;
    repository::step(sandbox, &["take_rivals_threads", &repository::branch_of(shelf.run)]).await?;
    extend(&draft.layers(), sandbox, shelf, Scope::Changes).await
}
