//! E-mail from one machine: through an SMTP server, or with none into files.

use std::{io, path::PathBuf, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use lettre::{
    AsyncFileTransport, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{
        Body, Mailbox, MultiPart, SinglePart,
        header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue},
    },
    transport::smtp,
};
use trama_shared::{
    mail::{Mail, Mailer, NotSent},
    settings::{Settings, Variables},
};

/// The status code of RFC 3463. A bare 550 is as often about the sender.
const NO_SUCH_MAILBOX: &str = "5.1.1 ";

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
    let hosting = &settings.hosting;
    for (name, address) in
        [("TRAMA_OUTREACH_FROM", &hosting.outreach_from), ("TRAMA_OUTREACH_REPLY_TO", &hosting.outreach_reply_to)]
    {
        address
            .as_deref()
            .map(str::parse::<Mailbox>)
            .transpose()
            .with_context(|| format!("{name} must be an e-mail address"))?;
    }
    Ok(Arc::new(mailer))
}

impl LocalMailer {
    fn part(&self, kind: ContentType, text: String) -> SinglePart {
        let part = SinglePart::builder().header(kind);
        match self {
            LocalMailer::Smtp(_) => part.body(text),
            // Unencoded, so that the operator can copy a link straight out of the file.
            LocalMailer::Files(_) => part.body(Body::dangerous_pre_encoded(
                text.replace('\n', "\r\n").into(),
                ContentTransferEncoding::EightBit,
            )),
        }
    }

    fn compose(&self, mail: Mail) -> anyhow::Result<Message> {
        let subject = mail.subject_header();
        let (from, text): (Mailbox, _) = (mail.from.parse()?, self.part(ContentType::TEXT_PLAIN, mail.text));
        let id = mail.personal.as_ref().map(|personal| format!("<{}@{}>", personal.id, from.email.domain()));
        let head =
            Message::builder().from(from).to(Mailbox::new(None, mail.to.parse()?)).subject(subject).message_id(id);
        let Some(personal) = mail.personal else { return Ok(head.singlepart(text)?) };
        let headers =
            personal.headers().map(|(name, value)| HeaderValue::new(HeaderName::new_from_ascii_str(name), value));
        let head =
            headers.into_iter().fold(head.reply_to(personal.reply_to.parse()?), |head, header| head.raw_header(header));
        Ok(head.multipart(
            MultiPart::alternative().singlepart(text).singlepart(self.part(ContentType::TEXT_HTML, personal.html)),
        )?)
    }
}

/// An e-mail has not gone if the server has said no, or has never answered the door.
fn failure(error: smtp::Error) -> anyhow::Error {
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
    if error.status().is_none() && cause.is_none_or(|cause| cause.kind() != io::ErrorKind::ConnectionRefused) {
        return error.into();
    }
    let reason = error.to_string();
    NotSent { is_bounce: error.is_permanent() && reason.contains(NO_SUCH_MAILBOX), reason }.into()
}

#[async_trait]
impl Mailer for LocalMailer {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        let message = self.compose(mail).map_err(|error| NotSent { reason: error.to_string(), is_bounce: false })?;
        match self {
            LocalMailer::Smtp(server) => drop(server.send(message).await.map_err(failure)?),
            LocalMailer::Files(folder) => {
                let id = AsyncFileTransport::<Tokio1Executor>::new(folder).send(message).await?;
                tracing::info!(
                    "no SMTP server is set, so an e-mail went to {}",
                    folder.join(format!("{id}.eml")).display()
                );
            }
        }
        Ok(())
    }
}
