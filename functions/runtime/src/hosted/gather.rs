//! The job that looks at a manager and its specialists after any of them has changed. It redraws the plans, gives the
//! manager the results that are all in, and cancels what a manager that has ended left behind.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use trama_channels::messages::cards::{Card, RunGraph};
use trama_shared::{
    Ctx, Result,
    ids::{RunId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    store::retry,
};

use super::{fanout::node, thread::Cards};
use crate::{
    control,
    engine::{Fact, Run, calls::CallPhase, steer::steer},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Gather {
    pub manager: RunId,
}

impl Job for Gather {
    const KIND: &'static str = "gather";
    const LANE: Lane = Lane::Jobs;
}

pub fn handler() -> Handler {
    Handler::new(|ctx: Ctx, attempt: Attempt, job: Gather| async move {
        retry(|| gather(&ctx, attempt.workspace, job.manager)).await.map(|()| Progress::Done)
    })
}

async fn gather(ctx: &Ctx, workspace: WorkspaceId, id: RunId) -> Result<()> {
    let Some(manager) = Run::load(&ctx.store, workspace, id).await? else { return Ok(()) };
    let (cards, mut joined) =
        (ctx.store.get(Cards::key(&manager)).await?.map(|row| row.data).unwrap_or_default(), Vec::new());
    for (number, (call, plan)) in manager.state.plans.iter().enumerate() {
        // The card is read before the runs, so that an older view of them cannot be written over a newer.
        let card = match cards.plans.get(&number) {
            Some(card) => Card::load(&ctx.store, workspace, *card).await?,
            None => None,
        };
        let (latest, specialists) = futures::try_join!(
            manager.reload(&ctx.store),
            try_join_all(plan.parts.iter().map(|part| Run::load(&ctx.store, workspace, part.run)))
        )?;
        let nodes = plan.parts.iter().zip(&specialists).filter_map(|(part, run)| Some(node(run.as_ref()?, part.agent)));
        let graph = manager
            .state
            .spec
            .summons()
            .map(|summons| RunGraph { manager: node(&latest, summons.agent), specialists: nodes.collect() });
        let redrawn =
            card.zip(graph).map(|(card, graph)| Card::Plan(graph).over(workspace, cards.plans[&number], &card, None));
        redrawn.unwrap_or_default().apply(ctx).await?;

        let is_awaited = manager.state.calls.all[*call].phase == CallPhase::Delegated && !manager.state.has_ended();
        if is_awaited && specialists.iter().flatten().all(|run| run.state.has_ended()) {
            joined.push(Fact::CallEnded { call: *call, outcome: Ok(plan.results(&specialists).to_string()), tries: 1 });
        }
        for orphan in
            specialists.into_iter().flatten().filter(|run| manager.state.has_ended() && !run.state.has_ended())
        {
            control::stop(ctx, orphan, None, Some("Its manager's run has ended".into()), None)
                .await?
                .1
                .apply(ctx)
                .await?;
        }
    }
    if joined.is_empty() { Ok(()) } else { steer(ctx, manager, joined).await?.1.apply(ctx).await }
}
