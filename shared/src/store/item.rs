//! Keys, versions and rows, and how they are laid out in an item.

use std::{collections::HashMap, fmt::Display, marker::PhantomData, ops::Deref};

use anyhow::Context;
use aws_sdk_dynamodb::types::AttributeValue;
use serde::{Serialize, de::DeserializeOwned};

use crate::Result;

/// The names of an item's attributes.
pub mod attribute {
    pub const PARTITION: &str = "pk";
    pub const SORT: &str = "sk";
    pub const VERSION: &str = "v";
    pub const DOCUMENT: &str = "d";
    /// In place of the document: its path in the blob store.
    pub const BLOB: &str = "blob";
    pub const TTL: &str = "ttl";
    pub const SHARD: &str = "shard";
    pub const DUE: &str = "due";
}

pub(super) type Attributes = HashMap<String, AttributeValue>;

pub fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("Trama's types have string keys and no fallible fields")
}

pub(super) fn take_text(attributes: &mut Attributes, name: &str) -> Result<String> {
    match attributes.remove(name) {
        Some(AttributeValue::S(text)) => Ok(text),
        _ => Err(anyhow::anyhow!("an item has no `{name}`").into()),
    }
}

/// A primary key, whatever it holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub partition: String,
    pub sort: String,
}

impl Address {
    pub(super) fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::with_capacity(7);
        attributes.insert(attribute::PARTITION.into(), AttributeValue::S(self.partition.clone()));
        attributes.insert(attribute::SORT.into(), AttributeValue::S(self.sort.clone()));
        attributes
    }

    pub(super) fn take(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self {
            partition: take_text(attributes, attribute::PARTITION)?,
            sort: take_text(attributes, attribute::SORT)?,
        })
    }
}

/// A partition whose items each hold a `T`.
pub struct Partition<T> {
    pub(super) name: String,
    holds: PhantomData<fn() -> T>,
}

impl<T> Partition<T> {
    pub fn new(name: String) -> Self {
        Self { name, holds: PhantomData }
    }

    pub fn key(&self, sort: impl Display) -> Key<T> {
        Key::at(Address { partition: self.name.clone(), sort: sort.to_string() })
    }
}

/// The key of an item that holds a `T`.
pub struct Key<T> {
    pub address: Address,
    holds: PhantomData<fn() -> T>,
}

impl<T> Key<T> {
    /// The key of an item that has a partition to itself.
    pub fn alone(partition: String) -> Self {
        Self::at(Address { partition, sort: "-".into() })
    }

    pub(super) fn at(address: Address) -> Self {
        Self { address, holds: PhantomData }
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        Self::at(self.address.clone())
    }
}

/// Two random marks: one for the write that created the item, one for its latest. By them a write whose
/// reply was lost recognises its own first try.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Version(pub String);

impl Version {
    const MARK_LENGTH: usize = 12;

    pub fn first() -> Self {
        Self(Self::mark().repeat(2))
    }

    pub fn next(&self) -> Self {
        Self(format!("{}{}", self.creator(), Self::mark()))
    }

    pub fn creator(&self) -> &str {
        self.0.get(..Self::MARK_LENGTH).unwrap_or_default()
    }

    fn mark() -> String {
        format!("{:012x}", crate::ids::random().as_u64_pair().0 >> 16)
    }
}

/// An item as it was read, before its document is given a type.
pub(super) struct Stored {
    pub version: Version,
    pub document: String,
}

impl Stored {
    pub fn decode<T: DeserializeOwned>(&self, key: Key<T>) -> Result<Row<T>> {
        let data = serde_json::from_str(&self.document)
            .with_context(|| format!("an item is not a {}", std::any::type_name::<T>()))?;
        Ok(Row { key, version: self.version.clone(), data })
    }
}

/// A `T` with the key and version that it was read at.
#[derive(Clone)]
pub struct Row<T> {
    pub key: Key<T>,
    pub(super) version: Version,
    pub data: T,
}

impl<T> Deref for Row<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}
