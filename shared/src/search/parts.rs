//! The items that segments are made of, and this process's copies of them.
//!
//! A segment never changes and its id is never used again, so a copy cannot go stale. It holds only hashes and ids,
//! and gives no access.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, LazyLock},
};

use quick_cache::{Weighter, sync::Cache};
use serde::{Deserialize, Serialize};

use super::Index;
use crate::{
    Result,
    ids::Uuid,
    store::{Key, Partition, Store, contended},
};

const KEPT_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// The time of each page's first posting.
    Times,
    Sieve,
    Page(usize),
    Bucket(usize),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Part::Times => f.write_str("times"),
            Part::Sieve => f.write_str("sieve"),
            Part::Page(number) => write!(f, "page#{number}"),
            Part::Bucket(number) => write!(f, "terms#{number}"),
        }
    }
}

/// A segment's id, and one of its parts.
pub type Name = (Uuid, Part);

pub fn key(index: Index, (segment, part): Name) -> Key<Content> {
    Partition::new(format!("{}#{segment}", index.name("segment"))).key(part)
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Times(Vec<i64>),
}

#[derive(Clone)]
struct InBytes;

impl Weighter<Name, Arc<Content>> for InBytes {
    fn weight(&self, name: &Name, content: &Arc<Content>) -> u64 {
        let held = match &**content {
            Content::Text(text) => text.len(),
            Content::Times(times) => size_of_val(&times[..]),
        };
        (size_of_val(name) + size_of::<Content>() + held) as u64
    }
}

static KEPT: LazyLock<Cache<Name, Arc<Content>, InBytes>> =
    LazyLock::new(|| Cache::with_weighter(KEPT_BYTES as usize / 4096, KEPT_BYTES, InBytes));

#[derive(Default)]
pub struct Parts(HashMap<Name, Arc<Content>>);

impl Parts {
    /// Those that this process has already.
    pub fn at_hand(names: &[Name]) -> Self {
        Self(names.iter().filter_map(|name| Some((*name, KEPT.get(name)?))).collect())
    }

    /// Reads the others in one round, and keeps them.
    pub async fn fetch(store: &Store, index: Index, mut names: Vec<Name>) -> Result<Self> {
        let mut parts = Self::at_hand(&names);
        names.retain(|name| !parts.0.contains_key(name));
        for (name, content) in Self::read(store, index, &names).await?.0 {
            KEPT.insert(name, content.clone());
            parts.0.insert(name, content);
        }
        Ok(parts)
    }

    /// From the table, and not kept.
    pub async fn read(store: &Store, index: Index, names: &[Name]) -> Result<Self> {
        let keys = Vec::from_iter(names.iter().map(|name| key(index, *name)));
        let items = store.get_all(Vec::from_iter(keys.iter().map(|key| key.address.clone()))).await?;
        let found = |(name, key): (&Name, _)| Ok((*name, Arc::new(items.get(key)?.ok_or_else(contended)?.data)));
        names.iter().zip(keys).map(found).collect::<Result<_>>().map(Self)
    }

    pub fn text(&self, name: Name) -> &str {
        if let Some(Content::Text(text)) = self.0.get(&name).map(Arc::as_ref) { text } else { "" }
    }

    pub fn times(&self, segment: Uuid) -> &[i64] {
        if let Some(Content::Times(times)) = self.0.get(&(segment, Part::Times)).map(Arc::as_ref) { times } else { &[] }
    }
}
