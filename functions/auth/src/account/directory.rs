//! The list of all accounts, for founders to find people in. Accounts themselves have a partition each.

use serde::{Deserialize, Serialize};
use trama_shared::{
    store::{Partition, Write},
    time::Time,
};

use super::Account;

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub email: String,
    pub name: String,
    pub username: String,
    pub since: Time,
}

pub fn all() -> Partition<Listed> {
    Partition::new("directory".into())
}

pub fn entry(account: &Account) -> Write {
    let Account { email, display_name, username, created_at, .. } = account.clone();
    Write::overwrite(
        all().key(&email),
        &Listed { email: email.clone(), name: display_name, username, since: created_at },
    )
}
