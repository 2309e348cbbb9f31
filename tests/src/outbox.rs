use async_trait::async_trait;
use parking_lot::Mutex;
use trama_shared::mail::{Mail, Mailer};

/// Keeps what would be sent.
#[derive(Default)]
pub struct Outbox(Mutex<Vec<Mail>>);

impl Outbox {
    pub fn texts(&self, to: &str) -> Vec<String> {
        self.0.lock().iter().filter(|mail| mail.to == to).map(|mail| mail.text.clone()).collect()
    }

    /// The tokens in the links of one kind, `reset` or `verify`, that were sent to an address.
    pub fn tokens(&self, to: &str, kind: &str) -> Vec<String> {
        let token = |mail: &Mail| {
            Some(mail.text.split_once(&format!("/join#{kind}="))?.1.split_whitespace().next()?.to_owned())
        };
        self.0.lock().iter().filter(|mail| mail.to == to).filter_map(token).collect()
    }
}

#[async_trait]
impl Mailer for Outbox {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        self.0.lock().push(mail);
        Ok(())
    }
}
