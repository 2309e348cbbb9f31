//! All of a table at one moment, to go back to.

use std::collections::{BTreeSet, HashMap};

use trama_shared::store::{
    Address, Store, Write,
    table::{Content, Expect, Item, Version},
};

use crate::Setup;

pub(crate) async fn addresses(store: &Store) -> Vec<Address> {
    let (mut all, mut beyond) = (Vec::new(), None);
    loop {
        let (page, next) = store.scan_page(beyond.as_ref(), |_| true).await.unwrap();
        all.extend(page);
        beyond = next;
        if beyond.is_none() {
            return all;
        }
    }
}

pub(crate) async fn items(store: &Store) -> Vec<Item> {
    store.table().get(&addresses(store).await).await.unwrap()
}

pub struct Checkpoint<'a> {
    setup: &'a Setup,
    items: HashMap<Address, Item>,
}

impl<'a> Checkpoint<'a> {
    pub async fn of(setup: &'a Setup) -> Self {
        setup.server.0.iter().for_each(|server| drop(server.traps.take_written()));
        let items = items(&setup.store).await.into_iter().map(|item| (item.address.clone(), item)).collect();
        Self { setup, items }
    }

    /// Blobs stay as they are.
    pub async fn restore(&self) {
        let store = &self.setup.store;
        let writes = Vec::from_iter(self.changed().await.into_iter().map(|address| self.undoing(address)));
        for batch in writes.chunks(100) {
            store.table().commit(batch).await.unwrap();
        }
        store.settle().await.unwrap();
    }

    async fn changed(&self) -> BTreeSet<Address> {
        if let Some(server) = &self.setup.server.0 {
            return server.traps.take_written();
        }
        let mut changed = BTreeSet::from_iter(self.items.keys().cloned());
        for Item { address, version, .. } in items(&self.setup.store).await {
            match self.items.get(&address).is_some_and(|item| item.version == version) {
                true => changed.remove(&address),
                false => changed.insert(address),
            };
        }
        changed
    }

    fn undoing(&self, address: Address) -> Write {
        let item = self.items.get(&address);
        let content =
            item.map(|item| Content { body: item.body.clone(), expires: item.expires, due: item.due.clone() });
        let version = item.map_or(Version(String::new()), |item| item.version.clone());
        Write { address, expect: Expect::Anything, content, version }
    }
}
