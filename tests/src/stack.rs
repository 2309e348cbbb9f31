//! The suite's other host: the Lambda binaries on an emulator, as `tests/stack/suite/lambdas.test.mjs` deploys them.

use std::{cell::Cell, collections::HashMap, ops::Deref, sync::LazyLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use trama_shared::{aws, mail::Mail, settings::Variables, store::Store};

use crate::{Client, block_on};

/// The stacks that no test is using, or nothing if the suite runs in process.
static FREE: LazyLock<Option<Mutex<Vec<String>>>> = LazyLock::new(|| {
    std::env::var("TRAMA_TEST_STACKS").ok().map(|urls| Mutex::new(urls.split(' ').map(Into::into).collect()))
});

thread_local!(static HOLDS_ONE: Cell<bool> = const { Cell::new(false) });

/// Ends a test that reaches where a Lambda cannot be reached. The runner reports it as skipped.
pub(crate) fn only_in_process(what: &str) {
    assert!(FREE.is_none(), "only in process: {what}");
}

/// Something that a deployment has only if its server is in this process.
pub struct InProcess<T>(pub(crate) Option<T>, pub(crate) &'static str);

impl<T> Deref for InProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        only_in_process(self.1);
        self.0.as_ref().unwrap()
    }
}

#[derive(Deserialize)]
pub(crate) struct Stack {
    pub url: String,
    table: String,
    bucket: String,
    environment: HashMap<String, String>,
}

impl Stack {
    /// An empty one whose functions have these variables, if the suite runs on stacks.
    pub async fn lease(variables: &HashMap<&'static str, String>) -> Option<Self> {
        let free = FREE.as_ref()?;
        if HOLDS_ONE.replace(true) {
            only_in_process("a second deployment");
        }
        let (url, test) = (free.lock().pop().unwrap(), std::thread::current());
        let asked = json!({"test": test.name(), "variables": variables});
        let stack: Self = serde_json::from_slice(&control(&url, "reset", asked.to_string()).await).unwrap();
        let store = stack.store();
        store.discard_each(crate::checkpoint::addresses(&store).await).await.unwrap();
        Some(stack)
    }

    pub fn store(&self) -> Store {
        let environment = self.environment.clone();
        let variables = Variables::new(move |name| environment.get(name).cloned());
        aws::operators_store(&variables, self.table.clone(), self.bucket.clone()).unwrap()
    }

    /// What SES has been given since the lease began.
    pub fn sent_mail(&self) -> Vec<Mail> {
        let sent: Vec<[String; 2]> =
            serde_json::from_slice(&block_on(control(&self.url, "mail", "{}".into()))).unwrap();
        sent.into_iter().map(|[to, text]| Mail { to, text, ..Mail::default() }).collect()
    }
}

async fn control(url: &str, command: &str, body: String) -> Vec<u8> {
    let answer = Client::anonymous(url).open("POST", &format!("/_suite/{command}"), body).await.unwrap();
    answer.error_for_status().unwrap().bytes().await.unwrap().into()
}

impl Drop for Stack {
    fn drop(&mut self) {
        HOLDS_ONE.set(false);
        FREE.iter().for_each(|free| free.lock().push(self.url.clone()));
    }
}
