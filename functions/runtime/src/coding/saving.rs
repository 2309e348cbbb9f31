//! Saving a run's files for the room's next run. That commits with the run's answer, so whoever follows it up finds them.

use std::time::Duration;

use trama_channels::project::{Layer, Project, Release, Saved};
use trama_sandbox::{Scope, Task};
use trama_shared::{Commit, Ctx, Kind, Result, records::workspace::Workspace, store::Write, time::DAY};

use super::{Bench, Draft, Setup, layers::Shelf, tools};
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
        let (shelf, mut layers) = (Shelf { ctx, run, room }, draft.layers());
        let rival = project.saved.as_ref().filter(|saved| Some(saved.run) != draft.follows);
        let is_rebuilt = rival.is_none() && project.saved.as_ref().is_some_and(|saved| saved.rebuilds < draft.rebuilds);
        let is_wanted = workspace.is_some_and(|workspace| workspace.features.warm_workspaces);
        if !is_wanted || (draft.own.is_empty() && !is_rebuilt) || !layers.iter().all(|layer| project.keeps(layer)) {
            return Ok(None);
        }
        let repo = setup.repo.as_ref().map(|repo| repo.name.clone());
        let better = match rival {
            // A clone is on one thread's branch, and its truth is on GitHub, so there the later run's stands whole.
            Some(rival) if repo.is_none() && rival.repo.is_none() => {
                self.lay_over(ctx, &shelf, draft, &rival.layers).await
            }
            _ if is_untidy(&layers) || (is_rebuilt && !draft.base.is_empty()) => {
                self.pack_anew(ctx, &shelf, setup).await
            }
            _ => Ok(layers.clone()),
        };
        match better {
            Ok(better) => layers = better,
            Err(error) if error.is_transient() && error.kind != Kind::Upstream => return Err(error),
            Err(error) => tracing::warn!(run = %run.id, %error, "a project is saved as the run left it"),
        }
        project.saved = Some(Saved { layers, repo, run: run.id, at: ctx.now(), rebuilds: draft.rebuilds });
        Ok(Some(Commit::of([Write::save(Project::key(run.workspace, room), found.as_ref(), &project)])))
    }

    async fn pack_anew(&mut self, ctx: &Ctx, shelf: &Shelf<'_>, setup: &Setup) -> Result<Vec<Layer>> {
        self.prepare(ctx, shelf, setup).await?;
        let sandbox = self.sandbox.as_mut().ok_or_else(|| anyhow::anyhow!("no sandbox was made"))?;
        Ok(Vec::from_iter(shelf.store(sandbox, Scope::Everything).await?.map(|(layer, _)| layer)))
    }

    /// Both runs' changes stand. Where they meet, this one's file or folder of dependencies replaces the other's whole.
    async fn lay_over(&mut self, ctx: &Ctx, shelf: &Shelf<'_>, draft: &Draft, theirs: &[Layer]) -> Result<Vec<Layer>> {
        self.close().await;
        let mut sandbox = Sandbox::open(ctx).await?;
        let changes = async {
            shelf.restore(&mut sandbox, &draft.base).await?;
            sandbox.perform(Task::Mark).await?;
            shelf.restore(&mut sandbox, &draft.own).await?;
            shelf.store(&mut sandbox, Scope::Units).await
        };
        let changes = changes.await;
        sandbox.close().await;
        Ok(theirs.iter().copied().chain(changes?.map(|(layer, _)| layer)).collect())
    }
}
