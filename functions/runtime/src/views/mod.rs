//! The runtime API's views of ledgers and command logs.

mod commands;
mod events;
mod run;

use trama_shared::{
    Ctx, Error, Kind, Result,
    ids::RunId,
    operation::{Method, Operation, Route},
    principal::Principal,
    records::workspace::Role,
};

pub use commands::CommandView;

use crate::engine::{Run, Spec, Task};

pub fn operations() -> Vec<Operation> {
    vec![commands::operation(), events::operation(), run::operation()]
}

fn run_route(suffix: &str) -> Route {
    Route::runtime(Method::Get, &format!("/api/v1/runtime/runs/{{runId}}{suffix}"))
        .code(Kind::NotFound, "RUN_NOT_FOUND")
}

/// A run in a room belongs to the room's readers, guests aside. Any other is its user's and the admins'.
async fn check_visible(ctx: &Ctx, who: &Principal, run: &Run) -> Result<()> {
    let spec = &run.state.spec;
    let is_visible = match &spec.task {
        Task::Answer(summons) => {
            who.member.role > Role::Guest && who.enter(ctx, summons.message.place().room).await?.is_some()
        }
        _ => spec.user == who.member.id || who.acts_as_admin(),
    };
    if is_visible { Ok(()) } else { Err(missing()) }
}

/// For a request that has waited, during which its caller may have lost the right.
async fn check_still_visible(ctx: &Ctx, who: &Principal, run: &Run) -> Result<()> {
    check_visible(ctx, &who.again(ctx, Vec::new()).await?, run).await
}

fn missing() -> Error {
    Error::not_found("Run")
}

fn session_id(spec: &Spec) -> String {
    format!("user:{}:session:{}", spec.session.owner, spec.session.name)
}

fn command_id(run: RunId) -> String {
    format!("command:{run}")
}
