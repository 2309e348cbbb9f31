//! Records that several functions read. Each builds its own keys; `docs/data-model.md` lists them all.

pub mod credentials;
pub mod format;
pub mod rooms;
pub mod summons;
pub mod workspace;
