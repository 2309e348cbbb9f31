//! The listening side of the doorbell: realtime clients joining their topic over a WebSocket.

mod gateway;
mod protocol;

pub use gateway::handle;
pub use protocol::{Grant, Step};
