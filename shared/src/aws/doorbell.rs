//! The doorbell over API Gateway's WebSocket API.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_apigatewaymanagement::{Client, config::Builder};
use aws_types::SdkConfig;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use crate::{
    Result,
    doorbell::{Doorbell, Listener, Subscription, Topic, frame::Frame},
    store::{Range, Row, Store, Write},
    time::Clock,
};

/// A Lambda cannot be rung, so a long-poll looks this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const SUBSCRIPTIONS_PER_PAGE: usize = 100;

/// Sends text to WebSocket connections.
pub struct Gateway {
    config: Builder,
    client: OnceCell<Client>,
}

impl Gateway {
    pub fn new(config: &SdkConfig, endpoint: String) -> Self {
        Self { config: Builder::from(config).endpoint_url(endpoint), client: OnceCell::new() }
    }

    /// Says whether the connection is still there.
    pub async fn post(&self, connection: &str, text: String) -> anyhow::Result<bool> {
        let client = self.client.get_or_init(|| async { Client::from_conf(self.config.clone().build()) }).await;
        match client.post_to_connection().connection_id(connection).data(text.into_bytes().into()).send().await {
            Ok(_) => Ok(true),
            Err(error) if error.as_service_error().is_some_and(|error| error.is_gone_exception()) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

pub struct GatewayDoorbell {
    pub store: Store,
    pub gateway: Arc<Gateway>,
    pub clock: Clock,
}

impl GatewayDoorbell {
    async fn ping_all(&self, topic: &Topic) -> Result<()> {
        let mut beyond = None;
        loop {
            let range = Range { beyond, descending: false, limit: SUBSCRIPTIONS_PER_PAGE };
            let page = self.store.query(&Subscription::of(topic), range).await?;
            beyond = page.cursor();
            let ping = |subscription| async move { log_loss(self.ping(topic, subscription).await) };
            stream::iter(page.rows).for_each_concurrent(16, ping).await;
            if beyond.is_none() {
                return Ok(());
            }
        }
    }

    async fn ping(&self, topic: &Topic, subscription: Row<Subscription>) -> Result<()> {
        let (connection, frame) = (&subscription.key.address.sort, Frame::ping(topic).encode(subscription.dialect));
        if (self.clock)() < subscription.expires && self.gateway.post(connection, frame).await? {
            return Ok(());
        }
        self.store.commit(vec![Write::discard(subscription.key)]).await
    }
}

fn log_loss(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "a ping was lost");
    }
}

#[async_trait]
impl Doorbell for GatewayDoorbell {
    async fn ring(&self, topic: &Topic) {
        if topic.is_for_sockets() {
            log_loss(self.ping_all(topic).await);
        }
    }

    fn listen(&self, _: Topic) -> Box<dyn Listener> {
        Box::new(Interval)
    }
}

struct Interval;

#[async_trait]
impl Listener for Interval {
    async fn rung(&mut self) -> bool {
        tokio::time::sleep(LOOK_EVERY).await;
        true
    }
}
