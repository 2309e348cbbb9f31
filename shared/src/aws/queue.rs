//! Job messages over SQS.

use async_trait::async_trait;
use aws_types::SdkConfig;
use tokio::sync::OnceCell;

use crate::{
    job::{Lane, Queue, Ticket},
    settings::Variables,
    store::to_json,
};

const MAX_DELAY_SECONDS: u128 = 900;

pub struct SqsQueue {
    config: SdkConfig,
    client: OnceCell<aws_sdk_sqs::Client>,
    jobs_url: String,
    runs_url: String,
}

impl SqsQueue {
    pub fn new(config: &SdkConfig, variables: &Variables) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            client: OnceCell::new(),
            jobs_url: variables.require("TRAMA_JOBS_QUEUE_URL")?,
            runs_url: variables.require("TRAMA_RUNS_QUEUE_URL")?,
        })
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, ticket: Ticket) -> anyhow::Result<()> {
        let client = self.client.get_or_init(|| async { aws_sdk_sqs::Client::new(&self.config) }).await;
        let url = match ticket.lane {
            Lane::Jobs => &self.jobs_url,
            Lane::Runs => &self.runs_url,
        };
        client
            .send_message()
            .queue_url(url)
            .message_body(to_json(&ticket.message))
            // On a standard queue a group orders nothing; it keeps one busy workspace from delaying the others.
            .message_group_id(ticket.message.workspace.to_string())
            .delay_seconds(ticket.delay.as_millis().div_ceil(1000).min(MAX_DELAY_SECONDS) as i32)
            .send()
            .await?;
        Ok(())
    }
}
