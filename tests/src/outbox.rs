use async_trait::async_trait;
use parking_lot::Mutex;
use trama_shared::mail::{Mail, Mailer};

use crate::stack::only_in_process;

/// Keeps what would be sent.
#[derive(Default)]
pub struct Outbox {
    sent: Mutex<Vec<Mail>>,
    next_failure: Mutex<Option<anyhow::Error>>,
}

impl Outbox {
    pub(crate) fn replace(&self, sent: Vec<Mail>) {
        *self.sent.lock() = sent;
    }

    pub fn fail_once(&self, error: impl Into<anyhow::Error>) {
        only_in_process("a failure of the mailer");
        *self.next_failure.lock() = Some(error.into());
    }

    /// What founders have written to an address.
    pub fn letters(&self, to: &str) -> Vec<Mail> {
        only_in_process("an e-mail's headers");
        self.sent.lock().iter().filter(|mail| mail.to == to && mail.personal.is_some()).cloned().collect()
    }

    pub fn texts(&self, to: &str) -> Vec<String> {
        self.sent.lock().iter().filter(|mail| mail.to == to).map(|mail| mail.text.clone()).collect()
    }

    /// The tokens in the links of one kind, `reset` or `verify`, that were sent to an address.
    pub fn tokens(&self, to: &str, kind: &str) -> Vec<String> {
        let token = |mail: &Mail| {
            Some(mail.text.split_once(&format!("/join#{kind}="))?.1.split_whitespace().next()?.to_owned())
        };
        self.sent.lock().iter().filter(|mail| mail.to == to).filter_map(token).collect()
    }
}

#[async_trait]
impl Mailer for Outbox {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        self.next_failure.lock().take().map_or(Ok(()), Err)?;
        self.sent.lock().push(mail);
        Ok(())
    }
}
