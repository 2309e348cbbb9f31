//! Rooms, their messages and threads, and the inboxes that mentions reach.

mod inbox;
pub mod messages;
mod rooms;

use std::sync::Arc;

use trama_shared::operation::Operation;

pub use inbox::{mentions::Mentions, notify::handler as notify_handler};

pub fn operations() -> Vec<Arc<Operation>> {
    [rooms::operations(), messages::operations(), inbox::operations()].into_iter().flatten().map(Arc::new).collect()
}
