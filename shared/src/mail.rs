//! Sending e-mail: by SES on AWS, and by SMTP or into the data folder on one machine.

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;

use crate::ids::DeliveryId;

/// In lower case, with its domain in ASCII, which is all that SES takes.
pub fn plain_address(typed: &str) -> String {
    let address = typed.trim().to_lowercase();
    let in_ascii = |(name, domain)| Some(format!("{name}@{}", Url::parse(&format!("http://{domain}")).ok()?.domain()?));
    address.rsplit_once('@').filter(|(_, domain)| !domain.is_ascii()).and_then(in_ascii).unwrap_or(address)
}

#[derive(Clone, Default)]
pub struct Mail {
    pub from: String,
    /// A bare address.
    pub to: String,
    pub subject: String,
    pub text: String,
    pub personal: Option<Personal>,
}

impl Mail {
    /// SES wants ASCII. Readers decode whatever looks like an encoded word of RFC 2047, so that is itself encoded too.
    pub fn subject_header(&self) -> String {
        if self.subject.is_ascii() && !self.subject.contains("=?") {
            return self.subject.clone();
        }
        // Eleven characters always fit in one word.
        let word = |piece: &[char]| format!("=?utf-8?b?{}?=", BASE64_STANDARD.encode(String::from_iter(piece)));
        Vec::from_iter(Vec::from_iter(self.subject.chars()).chunks(11).map(word)).join(" ")
    }
}

/// What a founder's e-mail has beside its text.
#[derive(Clone)]
pub struct Personal {
    /// The same for each try.
    pub id: DeliveryId,
    pub html: String,
    pub reply_to: String,
    pub unsubscribe_url: String,
}

impl Personal {
    /// The tag by which SES's events name the id.
    pub const TAG: &str = "trama-delivery";

    /// Those of RFC 8058, for unsubscribing in one click.
    pub fn headers(&self) -> [(&'static str, String); 2] {
        [
            ("List-Unsubscribe", format!("<{}>", self.unsubscribe_url)),
            ("List-Unsubscribe-Post", "List-Unsubscribe=One-Click".into()),
        ]
    }
}

/// An error after which the e-mail is known not to have gone. After any other, it may have.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct NotSent {
    pub reason: String,
    /// The server says that there is no such mailbox.
    pub is_bounce: bool,
}

#[async_trait]
pub trait Mailer: Send + Sync {
    /// It tries once, since no provider recognises a second try.
    async fn send(&self, mail: Mail) -> anyhow::Result<()>;
}
