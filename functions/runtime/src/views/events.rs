//! Reading a run's events, and following them as they happen.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Ctx, Result,
    doorbell::{Topic, Vigil},
    ids::RunId,
    input::{Wait, Whole},
    operation::{Method, Operation},
    principal::Caller,
};

use super::{
    chronicle::{EventView, MAX_EVENTS, Narrator},
    run_route, sight_again,
};

pub fn operation() -> Operation {
    Operation::read(
        "list_run_events",
        "A run's events, oldest first: up to 2,000, after a sequence number. It can wait for new ones.",
        list,
    )
    .route(run_route(Method::Get, "/events"))
}

#[derive(Deserialize, JsonSchema)]
struct ListEvents {
    #[serde(rename = "runId")]
    run: RunId,
    after: Option<Whole>,
    #[serde(default)]
    wait_ms: Wait,
}

async fn list(ctx: Ctx, who: Caller, input: ListEvents) -> Result<Vec<EventView>> {
    let mut vigil = Vigil::start(&*ctx.doorbell, Topic::RunStep(input.run), input.wait_ms.get());
    let mut narrator = Narrator::new(input.run, input.after.unwrap_or_default().0, MAX_EVENTS);
    let (mut run, mut sight) =
        super::load_watching(&ctx, &who, input.run, |fact, step, before| narrator.add(fact, step, before)).await?;
    let mut has_waited = false;
    while narrator.events.is_empty() && !run.state.has_ended() && vigil.again().await {
        run.catch_up(&ctx.store, |fact, step, before| narrator.add(fact, step, before)).await?;
        has_waited = true;
    }
    if has_waited {
        sight = sight_again(&ctx, &who, &run).await?;
    }
    Ok(narrator.events.iter().map(|event| event.view(&run, sight)).collect())
}
