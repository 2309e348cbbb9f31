//! The jobs by which one function hands work to another.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{ArtifactId, MemberId, MessageId, RoomId, TaskId},
    job::{Job, Lane},
    records::workspace::Mandate,
};

/// How far a message is from the last one that a person wrote.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Chain {
    pub origin: MessageId,
    pub person: MemberId,
    /// The agents' answers between the two.
    pub hops: u32,
    /// Its runs get nothing from outside their room: a guest could hear it, or a token bound to the room has asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shut_in: bool,
    /// An automation led to it, so it sets off no automation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_automated: bool,
}

impl Chain {
    pub fn begun_by(origin: MessageId, person: MemberId) -> Self {
        Self { origin, person, hops: 0, is_shut_in: false, is_automated: false }
    }

    pub fn onward(self) -> Self {
        Self { hops: self.hops + 1, ..self }
    }
}

/// From a room to the run engine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Summons {
    pub agent: MemberId,
    pub message: MessageId,
    pub chain: Chain,
}

impl Job for Summons {
    const KIND: &'static str = "summons";
    const LANE: Lane = Lane::Jobs;
}

/// From the tracker to the assignee's inbox.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub task: TaskId,
    pub number: u64,
    pub title: String,
    pub room: Option<RoomId>,
    pub assigner: MemberId,
    pub assignee: MemberId,
    #[serde(default)]
    pub mandate: Mandate,
}

impl Job for Assignment {
    const KIND: &'static str = "assignment";
    const LANE: Lane = Lane::Jobs;
}

/// From a deleted room to the tracker.
#[derive(Serialize, Deserialize)]
pub struct RoomDeleted {
    pub room: RoomId,
    /// Then its tasks stay, since everyone who uses the tracker could already see them.
    pub was_public: bool,
}

impl Job for RoomDeleted {
    const KIND: &'static str = "room_deleted";
    const LANE: Lane = Lane::Jobs;
}

/// From an inbox to its person's e-mail address.
#[derive(Serialize, Deserialize)]
pub struct Reminder {
    pub account: MemberId,
    pub approvals: usize,
    pub mentions: usize,
}

impl Job for Reminder {
    const KIND: &'static str = "reminder";
    const LANE: Lane = Lane::Jobs;
}

/// From an app's page to a sandbox, which makes a pull request of one version.
#[derive(Serialize, Deserialize)]
pub struct AppExport {
    pub artifact: ArtifactId,
    pub version: u32,
    pub repo: String,
    pub by: MemberId,
}

impl Job for AppExport {
    const KIND: &'static str = "app_export";
    const LANE: Lane = Lane::Runs;
}
