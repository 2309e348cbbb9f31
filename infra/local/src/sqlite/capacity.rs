//! What DynamoDB would charge for a call, so that `--server-timing` shows on a laptop what a request costs on AWS.
//!
//! It leaves out that a write is charged for the item it replaces, if that was larger.

use trama_shared::store::{
    Address, Write,
    table::{Body, Item},
};

const READ_UNIT: usize = 4096;
const WRITE_UNIT: usize = 1024;
/// The attributes' names and the version.
const OVERHEAD: usize = 30;
/// Index reads are eventually consistent, which halves their price.
pub const OF_INDEX_PAGE: f64 = 0.5;

pub fn size(address: &Address, (Body::Document(text) | Body::Blob(text)): &Body) -> usize {
    OVERHEAD + address.partition.len() + address.sort.len() + text.len()
}

fn units(bytes: usize, unit: usize) -> f64 {
    bytes.div_ceil(unit).max(1) as f64
}

/// Each key is charged by itself, even if it holds nothing.
pub fn of_get(keys: usize, found: &[Item]) -> f64 {
    (keys - found.len()) as f64
        + found.iter().map(|item| units(size(&item.address, &item.body), READ_UNIT)).sum::<f64>()
}

pub fn of_query(items: &[Item]) -> f64 {
    units(items.iter().map(|item| size(&item.address, &item.body)).sum(), READ_UNIT)
}

/// A transaction doubles the price of its items, and an entry in the index is a write more.
pub fn of_commit(writes: &[Write]) -> f64 {
    let factor = if writes.len() > 1 { 2.0 } else { 1.0 };
    let price = |write: &Write| match &write.content {
        Some(content) => {
            factor * units(size(&write.address, &content.body), WRITE_UNIT) + f64::from(content.due.is_some())
        }
        None => factor,
    };
    writes.iter().map(price).sum()
}
