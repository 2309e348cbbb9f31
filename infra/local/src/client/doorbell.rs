//! Following an inbox. The doorbell says when to look, and a look each minute makes up for a ping that is lost.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{interval, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use trama_shared::doorbell::frame::{Dialect, Frame};

use super::{
    Remote,
    output::{cell, items},
};

const LOOK_EVERY: Duration = Duration::from_secs(60);
const HEARTBEAT: Duration = Duration::from_secs(60);
/// Before the key expires.
const RECONNECT_AFTER: Duration = Duration::from_secs(80 * 60);
const PAUSE_AFTER_A_LOSS: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Inbox {
    remote: Remote,
    cursor: Value,
    bell: Arc<Notify>,
    _listener: AbortOnDropHandle<()>,
}

impl Inbox {
    pub fn follow(remote: &Remote, since: Value) -> Self {
        let bell = Arc::new(Notify::new());
        let listener = AbortOnDropHandle::new(tokio::spawn(keep_listening(remote.clone(), bell.clone())));
        Self { remote: remote.clone(), cursor: since, bell, _listener: listener }
    }

    /// Waits for the next mentions, and gives them oldest first.
    pub async fn next(&mut self) -> anyhow::Result<Vec<Value>> {
        loop {
            let mut page = self.remote.insist("list_mentions", json!({"since": self.cursor})).await?;
            self.cursor = page["cursor"].take();
            if !items(&page["mentions"]).is_empty() {
                return Ok(items(&page["mentions"]).iter().rev().cloned().collect());
            }
            let _ = timeout(LOOK_EVERY, self.bell.notified()).await;
        }
    }
}

async fn keep_listening(remote: Remote, bell: Arc<Notify>) {
    let mut pause = PAUSE_AFTER_A_LOSS;
    loop {
        let began = tokio::time::Instant::now();
        if timeout(RECONNECT_AFTER, listen(&remote, &bell)).await.is_ok() {
            pause = if began.elapsed() > HEARTBEAT { PAUSE_AFTER_A_LOSS } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }
}

/// The bell also rings once it has joined.
pub async fn listen(remote: &Remote, bell: &Notify) -> anyhow::Result<()> {
    let wake = remote.call("get_wake", json!({})).await?;
    let url = format!("{}/websocket?vsn=1.0.0&apikey={}", cell(&wake["url"]), cell(&wake["key"]));
    let frame = |topic: String, event: &str| {
        Frame { join_ref: json!("1"), reference: json!("1"), topic, event: event.into(), payload: json!({}) }
            .encode(Dialect::Object)
            .into()
    };
    let (mut socket, _) = timeout(HEARTBEAT, tokio_tungstenite::connect_async(url)).await??;
    socket.send(frame(format!("realtime:{}", cell(&wake["topic"])), "phx_join")).await?;
    let (mut beats, mut has_heard) = (interval(HEARTBEAT), true);
    loop {
        tokio::select! {
            _ = beats.tick() => {
                ensure!(std::mem::take(&mut has_heard), "the doorbell is silent");
                socket.send(frame("phoenix".into(), "heartbeat")).await?;
            }
            message = socket.next() => {
                let heard = Frame::decode(message.context("the doorbell closed")??.to_text()?).map(|(frame, _)| frame);
                has_heard = true;
                // Joining counts as a ring, for what came while there was no connection.
                if heard.is_some_and(|frame| frame.topic != "phoenix") {
                    bell.notify_one();
                }
            }
        }
    }
}
