//! A workspace with one of each thing, in which every operation has an input that works.

mod doors;
mod table;
mod things;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trama_shared::operation::Operation;

use crate::{App, Setup};
pub use doors::{Attempt, Door, Scene, by_route};
pub use things::{Things, of_a_person, prepare_gift, save_app, verify_email};

pub const ROLES: [&str; 4] = ["guest", "member", "admin", "owner"];
pub const SCOPES: [&str; 3] = ["read", "write", "admin"];
const STRIPE_SECRET: &str = "whsec_of_a_test";

pub async fn deployment(overrides: &[(&'static str, &str)]) -> (App, Things) {
    let needed = [Setup::WITH_MAIL, ("TRAMA_PRIVATE_HOSTS", "127.0.0.1"), ("STRIPE_WEBHOOK_SECRET", STRIPE_SECRET)];
    let app = App::with(&[&needed, overrides].concat()).await;
    let things = things::common(&app).await;
    (app, things)
}

pub struct Row {
    pub doors: &'static str,
    pub role: Option<usize>,
    pub scope: Option<usize>,
    input: &'static str,
}

/// Each operation, with its row of the table.
pub fn rows() -> Vec<(Arc<Operation>, Row)> {
    let parse = |line: &'static str| {
        let (rule, input) = line.split_at(line.find('{').unwrap());
        let [name, doors, role, scope] = Vec::from_iter(rule.split_whitespace())[..] else {
            panic!("a bad row: {line}")
        };
        (
            name,
            Row {
                doors,
                role: ROLES.iter().position(|known| *known == role),
                scope: SCOPES.iter().position(|known| *known == scope),
                input,
            },
        )
    };
    let mut table = BTreeMap::from_iter(table::EXPECTED.trim().lines().map(parse));
    let pair = |operation: Arc<Operation>| {
        let row =
            table.remove(operation.name).unwrap_or_else(|| panic!("{} has no row in the access table", operation.name));
        (operation, row)
    };
    let rows = Vec::from_iter(trama_mcp::catalogue().iter().cloned().map(pair));
    assert_eq!(Vec::from_iter(table.into_keys()), Vec::<&str>::new(), "these rows name no operation");
    rows
}

impl Row {
    pub fn input(&self, things: &Things) -> Value {
        serde_json::from_str(&things.iter().fold(self.input.to_owned(), |input, (name, value)| {
            input.replace(&format!("\"${name}\""), &json!(value).to_string())
        }))
        .unwrap()
    }
}
