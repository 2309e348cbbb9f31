//! Durable runs: the engine, the models and tools that it drives, what can be run, and the views of its ledgers.

pub mod briefing;
pub mod engine;
pub mod external;
pub mod fsm;
pub mod history;
pub mod mcp;
pub mod model;
pub mod reasoning;
pub mod sandbox;
pub mod sessions;
pub mod usage;

mod coding;
pub mod control;
mod documents;
mod hosted;
mod prompts;
mod shelf;
mod skills;
mod start_run;
mod tools;
mod views;
mod workflows;

use std::sync::{Arc, LazyLock};

use trama_shared::{job::Handler, operation::Operation};

pub use documents::{decode, from_yaml, text_of};
pub use hosted::vet_equipment;
pub use tools::Toolbox;

/// The tools that runs may be given: the workspace's operations, and the built-in ones.
pub fn toolbox() -> &'static Toolbox {
    static ALL: LazyLock<Toolbox> = LazyLock::new(|| {
        let delegate = vec![hosted::delegate_tool().into()];
        Toolbox::new([trama_channels::operations(), trama_tasks::operations(), delegate].concat())
    });
    &ALL
}

pub fn operations() -> Vec<Arc<Operation>> {
    let groups = [
        start_run::operations(),
        views::operations(),
        control::operations(),
        tools::operations(),
        external::operations(),
        mcp::operations(),
        workflows::operations(),
        skills::operations(),
        prompts::operations(),
        vec![fsm::operation(), reasoning::operation()],
    ];
    groups.into_iter().flatten().map(Arc::new).collect()
}

pub fn job_handlers() -> [Handler; 6] {
    [
        engine::handler(None),
        engine::steer::alarm_handler(),
        hosted::summons_handler(),
        hosted::gather_handler(),
        external::dispatch::handler(),
        coding::export_handler(),
    ]
}
