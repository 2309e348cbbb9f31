//! The job by which a message in a room reaches the run engine.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{MemberId, MessageId},
    job::{Job, Lane},
};

/// How far a message is from the last one that a person wrote.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Chain {
    pub origin: MessageId,
    pub person: MemberId,
    /// The agents' answers between the two.
    pub hops: u32,
}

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
