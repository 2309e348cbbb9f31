//! Erasing all that has one owner. It reads the whole table, so it is work for a job.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use super::{Address, Key, Store, Write, unavailable, write::blob_folder};
use crate::Result;

const KEYS_PER_PAGE: usize = 2000;
const DELETES_AT_ONCE: usize = 16;

impl Store {
    /// Deletes the items of one page of the table that are `doomed`. Gives how many, and where the next page begins.
    pub async fn erase_page(
        &self,
        beyond: Option<&Address>,
        doomed: impl Fn(&Address) -> bool,
    ) -> Result<(usize, Option<Address>)> {
        let (mut addresses, more) = self.table.scan(beyond, KEYS_PER_PAGE).await?;
        let next = addresses.last().filter(|_| more).cloned();
        addresses.retain(doomed);
        let count = addresses.len();
        let delete = |address| self.commit(vec![Write::discard(Key::<()>::at(address))]);
        stream::iter(addresses).map(Ok).try_for_each_concurrent(DELETES_AT_ONCE, delete).await?;
        Ok((count, next))
    }

    pub async fn erase_blobs(&self, owner: &str) -> Result<()> {
        let blobs = &(self.blobs)()?;
        let delete = |blob: object_store::ObjectMeta| async move { blobs.delete(&blob.location).await };
        blobs
            .list(Some(&blob_folder(owner).into()))
            .try_for_each_concurrent(DELETES_AT_ONCE, delete)
            .await
            .map_err(unavailable)
    }
}
