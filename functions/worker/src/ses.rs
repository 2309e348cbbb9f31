//! E-mail through Amazon SES.

use async_trait::async_trait;
use aws_sdk_sesv2::{
    Client,
    config::{self, retry::RetryConfig},
    error::ProvideErrorMetadata,
    types::{Body, Content, Destination, EmailContent, Message, MessageHeader, MessageTag},
};
use aws_types::SdkConfig;
use trama_shared::mail::{Mail, Mailer, NotSent, Personal};

pub struct Ses {
    pub sdk: SdkConfig,
    /// It has SES report bounces and complaints.
    pub configuration_set: Option<String>,
}

#[async_trait]
impl Mailer for Ses {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        let client = Client::from_conf(config::Builder::from(&self.sdk).retry_config(RetryConfig::disabled()).build());
        let content = |text: &str| Content::builder().data(text).charset("UTF-8").build();
        let (mut message, mut body) =
            (Message::builder().subject(content(&mail.subject_header())?), Body::builder().text(content(&mail.text)?));
        let mut request = (client.send_email().from_email_address(mail.from))
            .destination(Destination::builder().to_addresses(mail.to).build())
            .set_configuration_set_name(self.configuration_set.clone());
        if let Some(personal) = &mail.personal {
            let tag = MessageTag::builder().name(Personal::TAG).value(personal.id.to_string()).build()?;
            (body, request) =
                (body.html(content(&personal.html)?), request.reply_to_addresses(&personal.reply_to).email_tags(tag));
            for (name, value) in personal.headers() {
                message = message.headers(MessageHeader::builder().name(name).value(value).build()?);
            }
        }
        let sent =
            request.content(EmailContent::builder().simple(message.body(body.build()).build()).build()).send().await;
        sent.map(drop).map_err(|error| {
            let reason = format!("SES: {error}: {}", error.message().unwrap_or_default());
            match error.raw_response().is_some_and(|response| response.status().is_client_error()) {
                true => NotSent { reason, is_bounce: false }.into(),
                false => anyhow::anyhow!(reason),
            }
        })
    }
}
