//! The doorbell within the process, for long-polls and WebSockets alike.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use trama_shared::doorbell::{Doorbell, Listener, Topic};

#[derive(Clone, Default)]
pub struct LocalDoorbell {
    /// Only the topics that someone is listening to.
    bells: Arc<Mutex<HashMap<Topic, watch::Sender<()>>>>,
    closed: CancellationToken,
}

impl LocalDoorbell {
    /// Ends every wait, now and from now on.
    pub fn close(&self) {
        self.closed.cancel();
    }
}

#[async_trait]
impl Doorbell for LocalDoorbell {
    async fn ring(&self, topic: &Topic) {
        if let Some(bell) = self.bells.lock().get(topic) {
            bell.send_replace(());
        }
    }

    fn listen(&self, topic: Topic) -> Box<dyn Listener> {
        let rings = self.bells.lock().entry(topic).or_default().subscribe();
        Box::new(Ear { doorbell: self.clone(), topic, rings: Some(rings) })
    }
}

struct Ear {
    doorbell: LocalDoorbell,
    topic: Topic,
    rings: Option<watch::Receiver<()>>,
}

#[async_trait]
impl Listener for Ear {
    async fn rung(&mut self) -> bool {
        let Some(rings) = &mut self.rings else { return false };
        self.doorbell.closed.run_until_cancelled(rings.changed()).await.is_some_and(|rung| rung.is_ok())
    }
}

impl Drop for Ear {
    fn drop(&mut self) {
        let mut bells = self.doorbell.bells.lock();
        self.rings = None;
        if bells.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            bells.remove(&self.topic);
        }
    }
}
