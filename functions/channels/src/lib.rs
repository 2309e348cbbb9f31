//! Rooms, their messages and threads, and the inboxes that mentions reach.

pub mod artifacts;
mod automations;
mod budgets;
pub mod emoji;
pub mod env;
mod inbox;
pub mod links;
pub mod messages;
mod once;
pub mod project;
pub mod rooms;
mod status;

use std::sync::Arc;

use trama_shared::{job::Handler, operation::Operation};

pub use inbox::{chains::Tally, mentions::Mentions, notify::chain_of_summons};

pub fn operations() -> Vec<Arc<Operation>> {
    let groups = [
        rooms::operations(),
        messages::operations(),
        inbox::operations(),
        links::operations(),
        automations::operations(),
        budgets::operations(),
        env::operations(),
        project::operations(),
        artifacts::operations(),
        emoji::operations(),
        status::operations(),
    ];
    groups.into_iter().flatten().map(Arc::new).collect()
}

pub fn job_handlers() -> Vec<Handler> {
    vec![
        inbox::notify::handler(),
        inbox::assignments::handler(),
        inbox::reminders::handler(),
        rooms::deletion::handler(),
        messages::files::handler(),
        project::release_handler(),
        artifacts::erase_handler(),
        budgets::notice_handler(),
        automations::schedule::handler(),
        automations::triggers::said_handler(),
        automations::triggers::pull_request_handler(),
        automations::history::erase_handler(),
    ]
}
