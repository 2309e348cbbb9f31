//! The blob store, which holds uploaded files and documents that are too large for an item.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use super::{AT_ONCE, Store, contended, unavailable};
use crate::{Result, ids::WorkspaceId};

pub(super) fn folder(owner: &str) -> String {
    format!("values/{owner}")
}

fn file_path(workspace: WorkspaceId, name: &str) -> String {
    format!("{}/files/{name}", folder(&workspace.to_string()))
}

impl Store {
    pub(super) async fn put_blob(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        (self.blobs)()?.put(&path.into(), bytes.into()).await.map(drop).map_err(unavailable)
    }

    /// A blob that is missing was deleted after its item was read, which counts as another writer getting in between.
    pub(super) async fn blob(&self, path: &str) -> Result<Vec<u8>> {
        match (self.blobs)()?.get(&path.into()).await {
            Err(object_store::Error::NotFound { .. }) => Err(contended()),
            found => Ok(found.map_err(unavailable)?.bytes().await.map_err(unavailable)?.into()),
        }
    }

    pub(super) async fn erase_blob(&self, path: String) -> Result<()> {
        // Otherwise a crash could bring back the item that points to it.
        self.settle().await?;
        match (self.blobs)()?.delete(&path.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map_err(unavailable),
        }
    }

    async fn list_folder(&self, folder: String) -> Result<Vec<String>> {
        let listing = (self.blobs)()?.list(Some(&folder.into()));
        listing.map_ok(|blob| blob.location.to_string()).try_collect().await.map_err(unavailable)
    }

    pub(super) async fn erase_folder(&self, folder: String) -> Result<()> {
        let paths = stream::iter(self.list_folder(folder).await?);
        paths.map(Ok).try_for_each_concurrent(AT_ONCE, |path| self.erase_blob(path)).await
    }

    /// Slashes in a file's name make folders.
    pub async fn put_file(&self, workspace: WorkspaceId, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.put_blob(&file_path(workspace, name), bytes).await
    }

    pub async fn file(&self, workspace: WorkspaceId, name: &str) -> Result<Vec<u8>> {
        self.blob(&file_path(workspace, name)).await
    }

    /// The whole names of those in a folder, or with an empty one of all.
    pub async fn file_names(&self, workspace: WorkspaceId, folder: &str) -> Result<Vec<String>> {
        let (root, paths) = (file_path(workspace, ""), self.list_folder(file_path(workspace, folder)).await?);
        Ok(paths.iter().filter_map(|path| path.strip_prefix(&root)).map(Into::into).collect())
    }

    pub async fn erase_file(&self, workspace: WorkspaceId, name: &str) -> Result<()> {
        self.erase_blob(file_path(workspace, name)).await
    }

    pub async fn erase_files_in(&self, workspace: WorkspaceId, folder: &str) -> Result<()> {
        self.erase_folder(file_path(workspace, folder)).await
    }
}
