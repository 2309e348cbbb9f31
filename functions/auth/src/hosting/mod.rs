//! Running Trama for others: founders' gifts and outreach, and plans.

pub mod acceptance;
mod checkout;
mod contacts;
mod deliveries;
mod feedback;
mod gifts;
mod invites;
mod letter;
mod outreach;
mod payments;
mod plan;
pub mod sending;

use trama_shared::{Error, Result, input::Whole, operation::Operation};

pub use feedback::MailEvent;

const MAX_MONTHS: u32 = 12;

pub fn operations() -> Vec<Operation> {
    let single = vec![plan::operation(), checkout::operation(), payments::operation(), feedback::operation()];
    [invites::operations(), acceptance::operations(), outreach::operations(), single].into_iter().flatten().collect()
}

fn from_one_to(most: u32, field: &str, given: Whole) -> Result<u32> {
    let fitting = u32::try_from(given.0).ok().filter(|number| (1..=most).contains(number));
    fitting.ok_or_else(|| Error::invalid_field(field, format!("must be from 1 to {most}")))
}
