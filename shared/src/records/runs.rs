//! What the rest of Trama knows of a run, without reading its ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{RunId, WorkspaceId},
    store::Key,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Queued,
    Running,
    WaitingHuman,
    Completed,
    Failed,
    Cancelled,
}

impl RunStatus {
    /// Kept only for runs that an automation led to, for its history.
    pub fn key(workspace: WorkspaceId, run: RunId) -> Key<RunStatus> {
        Key::alone(format!("run-status#{workspace}#{run}"))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "HumanTaskStatus")]
pub enum ReviewStatus {
    Pending,
    Approved,
    Rejected,
    Expired,
    /// Its run ended first.
    Cancelled,
}

impl ReviewStatus {
    /// What a decision names as `expectedRevision`. A human task changes once.
    pub fn revision(self) -> u32 {
        if self == Self::Pending { 1 } else { 2 }
    }
}
