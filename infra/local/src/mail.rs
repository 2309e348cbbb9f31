//! E-mail from one machine: through an SMTP server, or with none into files.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use lettre::{
    AsyncFileTransport, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{
        Body, Mailbox,
        header::{ContentTransferEncoding, ContentType},
    },
};
use trama_shared::{
    mail::{Mail, Mailer},
    settings::{Settings, Variables},
};

enum LocalMailer {
    Smtp(AsyncSmtpTransport<Tokio1Executor>),
    Files(PathBuf),
}

/// Reads `TRAMA_SMTP_URL`, and settles who the sender is.
pub fn mailer(variables: &Variables, settings: &mut Settings, folder: PathBuf) -> anyhow::Result<Arc<dyn Mailer>> {
    let mailer = match variables.get("TRAMA_SMTP_URL") {
        // The URL may hold a password, so the parser's own complaint is not passed on.
        Some(url) => {
            let server = AsyncSmtpTransport::<Tokio1Executor>::from_url(&url).ok();
            let server = server
                .context("TRAMA_SMTP_URL must look like smtps://user:password@host or smtp://host:587?tls=required")?;
            settings.mail_from.as_ref().context("TRAMA_SMTP_URL needs TRAMA_MAIL_FROM, the sender's address")?;
            LocalMailer::Smtp(server.build())
        }
        None => LocalMailer::Files(folder),
    };
    let from = settings.mail_from.get_or_insert_with(|| "Trama <trama@localhost>".into());
    from.parse::<Mailbox>().context("TRAMA_MAIL_FROM must be an e-mail address")?;
    Ok(Arc::new(mailer))
}

#[async_trait]
impl Mailer for LocalMailer {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        let envelope = Message::builder().from(mail.from.parse()?).to(Mailbox::new(None, mail.to.parse()?));
        let envelope = envelope.subject(mail.subject).message_id(None).header(ContentType::TEXT_PLAIN);
        match self {
            LocalMailer::Smtp(server) => drop(server.send(envelope.body(mail.text)?).await?),
            LocalMailer::Files(folder) => {
                // Unencoded, so that the operator can copy a link straight out of the file.
                let body = Body::dangerous_pre_encoded(
                    mail.text.replace('\n', "\r\n").into(),
                    ContentTransferEncoding::EightBit,
                );
                let id = AsyncFileTransport::<Tokio1Executor>::new(folder).send(envelope.body(body)?).await?;
                tracing::info!(
                    "no SMTP server is set, so an e-mail went to {}",
                    folder.join(format!("{id}.eml")).display()
                );
            }
        }
        Ok(())
    }
}
