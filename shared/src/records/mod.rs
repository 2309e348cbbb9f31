//! Records that several functions read. Each builds its own keys; `docs/data-model.md` lists them all.

pub mod budgets;
pub mod credentials;
pub mod format;
pub mod founder;
pub mod funds;
pub mod handovers;
mod member_view;
pub mod rooms;
pub mod runs;
pub mod workspace;

pub use member_view::MemberView;
