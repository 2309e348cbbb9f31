//! A run is its ledger: a log of facts, and everything else is folded from them.
//!
//! [`decide`] is pure: from a run's state it gives the facts to record and the next effect. The driver
//! commits them, performs the effect, and records its outcome with the next decision. So a step is one
//! write, and after a crash nothing that was recorded is done again.

mod agent;
mod audience;
pub mod calls;
mod decide;
mod driver;
mod effects;
mod facts;
mod ledger;
pub mod listing;
mod pen;
mod purse;
pub mod reviews;
mod spec;
pub mod stages;
mod state;
pub mod steer;

pub use audience::Audience;
pub use decide::{Decision, Effect, decide};
pub(crate) use decide::{close, fail, through, wait};
pub use driver::{Drive, handler};
pub use facts::{Fact, Failure};
pub use ledger::{Run, Step, ledger};
pub(crate) use pen::Pen;
pub use spec::{Budget, Chat, Fork, Labels, Reference, SkillUse, Spec, Task};
pub use stages::Stage;
pub use state::{Phase, State};
