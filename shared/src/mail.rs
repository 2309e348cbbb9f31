//! Sending e-mail: by SES on AWS, and by SMTP or into the data folder on one machine.

use async_trait::async_trait;

pub struct Mail {
    pub from: String,
    /// A bare address.
    pub to: String,
    pub subject: &'static str,
    pub text: String,
}

#[async_trait]
pub trait Mailer: Send + Sync {
    async fn send(&self, mail: Mail) -> anyhow::Result<()>;
}
