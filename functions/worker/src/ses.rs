//! E-mail through Amazon SES.

use async_trait::async_trait;
use aws_sdk_sesv2::{
    Client,
    error::ProvideErrorMetadata,
    types::{Body, Content, Destination, EmailContent, Message},
};
use aws_types::SdkConfig;
use trama_shared::mail::{Mail, Mailer};

pub struct Ses(pub SdkConfig);

#[async_trait]
impl Mailer for Ses {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        let content = |text: &str| Content::builder().data(text).charset("UTF-8").build();
        let message =
            Message::builder().subject(content(mail.subject)?).body(Body::builder().text(content(&mail.text)?).build());
        let request = (Client::new(&self.0).send_email().from_email_address(mail.from))
            .destination(Destination::builder().to_addresses(mail.to).build())
            .content(EmailContent::builder().simple(message.build()).build());
        request
            .send()
            .await
            .map(drop)
            .map_err(|error| anyhow::anyhow!("SES: {error}: {}", error.message().unwrap_or_default()))
    }
}
