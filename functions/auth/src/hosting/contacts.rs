//! What founders know of one address, whether or not it has an account, and whether they may write to it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Context, Error, Result,
    ids::{self, DeliveryId, GiftId, Uuid},
    store::{Key, Partition, Row, Store, Write},
    time::Time,
};

pub const UNSUBSCRIBE_PATH: &str = "/unsubscribe";

/// Only the last can be lifted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    OptedOut,
    Complained,
    Bounced,
    DoNotContact,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub email: String,
    pub notes: Option<String>,
    pub follow_up_at: Option<Time>,
    pub blocks: BTreeSet<Block>,
    /// Oldest first.
    pub deliveries: Vec<DeliveryId>,
    pub gifts: Vec<GiftId>,
    /// Its holder can unsubscribe the address, and nothing else. It is stored, so that it outlasts any signing key.
    opt_out: Uuid,
}

impl Contact {
    pub fn all() -> Partition<Contact> {
        Partition::new("contacts".into())
    }

    pub fn by_opt_out(key: Uuid) -> Key<String> {
        Key::alone(format!("opt-out#-#{key}"))
    }

    pub fn unsubscribe_url(&self, ctx: &Context) -> String {
        format!("{}{UNSUBSCRIBE_PATH}/{}", ctx.settings.public_url, self.opt_out)
    }

    pub fn check_reachable(&self) -> Result<()> {
        let Some(block) = self.blocks.first() else { return Ok(()) };
        let reason = match block {
            Block::OptedOut => "has unsubscribed",
            Block::Complained => "has reported an e-mail as spam",
            Block::Bounced => "has bounced",
            Block::DoNotContact => "is marked do-not-contact",
        };
        Err(Error::conflict(format!("Nothing is sent to this address, which {reason}")))
    }
}

/// A contact as it was read, or a new one, and as it is being changed.
pub struct Draft {
    found: Option<Row<Contact>>,
    pub contact: Contact,
}

impl Draft {
    pub async fn load(store: &Store, email: &str) -> Result<Self> {
        let found = store.get(Contact::all().key(email)).await?;
        let contact = found.as_deref().cloned().unwrap_or_else(|| Contact {
            email: email.into(),
            notes: None,
            follow_up_at: None,
            blocks: BTreeSet::new(),
            deliveries: Vec::new(),
            gifts: Vec::new(),
            opt_out: ids::random(),
        });
        Ok(Self { found, contact })
    }

    pub fn writes(&self) -> Vec<Write> {
        let (Contact { email, opt_out, .. }, found) = (&self.contact, self.found.as_ref());
        let pointer = found.is_none().then(|| Write::create(Contact::by_opt_out(*opt_out), email));
        [Write::save(Contact::all().key(email), found, &self.contact)].into_iter().chain(pointer).collect()
    }
}

pub async fn block(store: &Store, email: &str, block: Block) -> Result<Vec<Write>> {
    let mut draft = Draft::load(store, email).await?;
    Ok(if draft.contact.blocks.insert(block) { draft.writes() } else { Vec::new() })
}
