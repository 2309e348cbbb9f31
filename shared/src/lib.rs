//! What every Trama function stands on: the store, and on it the operation, log, job and doorbell
//! mechanisms, with the records that more than one function reads.

pub mod aws;
pub mod context;
pub mod doorbell;
pub mod error;
pub mod http;
pub mod ids;
pub mod input;
pub mod job;
pub mod limits;
pub mod log;
pub mod mail;
pub mod models;
pub mod operation;
pub mod outbound;
pub mod principal;
pub mod records;
pub mod redaction;
pub mod search;
pub mod secrets;
pub mod settings;
pub mod store;
pub mod telemetry;
pub mod throttle;
pub mod time;

mod commit;

pub use commit::Commit;
pub use context::{Context, Ctx};
pub use error::{Error, Kind, Result};
