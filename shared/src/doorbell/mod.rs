//! A ping with no content, which tells a listener that looking is worthwhile.
//!
//! Pings may be lost and prove nothing. The store is the truth, and it is read with the usual checks.

pub mod frame;

use std::{fmt, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::{
    Context, Result,
    ids::{MemberId, RoomId, RunId, WorkspaceId},
    secrets::Claims,
    store::Partition,
    time::Time,
};

/// The name of the broadcast event that a ping is.
pub const EVENT: &str = "wake";
/// It is under the two hours after which API Gateway closes a WebSocket.
pub const KEY_LIFE: Duration = Duration::from_secs(100 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Inbox(WorkspaceId, MemberId),
    /// Something in a room or its threads has changed.
    Room(WorkspaceId, RoomId),
    /// Some public room has a new post.
    Commons(WorkspaceId),
    /// This and the next are for requests that wait on a run. No key opens them to a WebSocket.
    RunStep(RunId),
    RunRest(RunId),
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Topic::Inbox(workspace, member) => write!(f, "inbox:{workspace}:{member}"),
            Topic::Room(workspace, room) => write!(f, "room:{workspace}:{room}"),
            Topic::Commons(workspace) => write!(f, "commons:{workspace}"),
            Topic::RunStep(run) => write!(f, "run-step:{run}"),
            Topic::RunRest(run) => write!(f, "run-rest:{run}"),
        }
    }
}

impl Topic {
    pub fn is_for_sockets(&self) -> bool {
        !matches!(self, Self::RunStep(_) | Self::RunRest(_))
    }

    /// It checks no access.
    pub fn key(self, ctx: &Context) -> Result<String> {
        ctx.signer.sign(&KeyClaims { topic: self }, ctx.now() + KEY_LIFE)
    }

    /// The name that a realtime client joins it by.
    pub fn channel(&self) -> String {
        format!("realtime:{self}")
    }
}

/// What a doorbell key says: the one topic that it opens.
#[derive(Serialize, Deserialize)]
pub struct KeyClaims {
    pub topic: Topic,
}

impl Claims for KeyClaims {
    const PURPOSE: &'static str = "doorbell";
}

/// An API Gateway connection that has joined a topic. Its sort key is the connection id.
#[derive(Serialize, Deserialize)]
pub struct Subscription {
    pub dialect: frame::Dialect,
    pub expires: Time,
}

impl Subscription {
    pub fn of(topic: &Topic) -> Partition<Subscription> {
        Partition::new(format!("subscriptions#{topic}"))
    }
}

#[async_trait]
pub trait Doorbell: Send + Sync {
    async fn ring(&self, topic: &Topic);

    /// Hears every ring from now on.
    fn listen(&self, topic: Topic) -> Box<dyn Listener>;
}

#[async_trait]
pub trait Listener: Send {
    /// Returns when it is worth looking again, or with `false` when the server is stopping.
    async fn rung(&mut self) -> bool;
}

/// A long-poll's wait. Start it before the first look, so that nothing slips in between.
pub struct Vigil {
    listener: Option<Box<dyn Listener>>,
    until: Instant,
}

impl Vigil {
    pub fn start(doorbell: &dyn Doorbell, topic: Topic, wait: Duration) -> Self {
        Self { listener: (!wait.is_zero()).then(|| doorbell.listen(topic)), until: Instant::now() + wait }
    }

    /// Waits for a reason to look again. Says `false` once time is up.
    pub async fn again(&mut self) -> bool {
        match &mut self.listener {
            Some(listener) => timeout_at(self.until, listener.rung()).await.unwrap_or(false),
            None => false,
        }
    }
}
