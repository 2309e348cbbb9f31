//! A workspace's workflows, prompts and skills: each has an id and versions, and a small card in a list.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use trama_shared::{
    Error, Result,
    ids::WorkspaceId,
    input::Paging,
    store::{More, Partition, Row, Store, Write},
};

/// A page of the runtime API. Its list is `data`, as that API's clients expect.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Listed<T> {
    pub data: Vec<T>,
    #[serde(flatten)]
    pub more: More,
}

/// The order of versions: by their numbers, with `1.0-beta` before `1.0`.
fn rank(version: &str) -> (Vec<u64>, bool, String) {
    let (release, label) =
        version.split_at(version.find(|c: char| c.is_alphabetic() && !"vV".contains(c)).unwrap_or(version.len()));
    let numbers = release.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (numbers.collect(), label.is_empty(), label.into())
}

pub trait Shelved: Serialize + DeserializeOwned + Sized {
    const KIND: &str;
    type Card: Serialize + DeserializeOwned;

    /// Its id, and its version.
    fn place(&self) -> (&str, &str);
    fn card(&self) -> Self::Card;

    fn versions(workspace: WorkspaceId, id: &str) -> Partition<Self> {
        Partition::new(format!("{}#{workspace}#{id}", Self::KIND))
    }

    fn cards(workspace: WorkspaceId) -> Partition<Self::Card> {
        Partition::new(format!("{}-list#{workspace}", Self::KIND))
    }

    /// Highest last.
    async fn every_version(store: &Store, workspace: WorkspaceId, id: &str) -> Result<Vec<Self>> {
        let mut all = store.all(&Self::versions(workspace, id)).await?;
        all.sort_by_cached_key(|one| rank(one.place().1));
        Ok(all)
    }

    async fn row(store: &Store, workspace: WorkspaceId, id: &str, version: &str) -> Result<Option<Row<Self>>> {
        store.get(Self::versions(workspace, id).key(version)).await
    }

    /// With no version, the highest.
    async fn find(store: &Store, workspace: WorkspaceId, id: &str, version: Option<&str>) -> Result<Option<Self>> {
        match version {
            Some(version) => Ok(Self::row(store, workspace, id, version).await?.map(|row| row.data)),
            None => Ok(Self::every_version(store, workspace, id).await?.pop()),
        }
    }

    async fn list(store: &Store, workspace: WorkspaceId, paging: Paging) -> Result<Listed<Self::Card>> {
        let (data, more) = store.list(&Self::cards(workspace), paging.range()).await?.split();
        Ok(Listed { data, more })
    }

    fn save(&self, workspace: WorkspaceId, over: Option<&Row<Self>>) -> [Write; 2] {
        let (id, version) = self.place();
        let card = Write::overwrite(Self::cards(workspace).key(format_args!("{id} {version}")), &self.card());
        [Write::save(Self::versions(workspace, id).key(version), over, self), card]
    }

    fn remove(&self, workspace: WorkspaceId) -> [Write; 2] {
        let (id, version) = self.place();
        [
            Write::discard(Self::versions(workspace, id).key(version)),
            Write::discard(Self::cards(workspace).key(format_args!("{id} {version}"))),
        ]
    }

    /// The writes that remove one version, or all of them. There are none if there is nothing to remove.
    async fn removal(store: &Store, workspace: WorkspaceId, id: &str, version: Option<&str>) -> Result<Vec<Write>> {
        let all = Self::every_version(store, workspace, id).await?;
        Ok(all
            .iter()
            .filter(|one| version.is_none_or(|version| version == one.place().1))
            .flat_map(|one| one.remove(workspace))
            .collect())
    }

    /// Refuses a version too many for all of them to be removed in one transaction.
    async fn check_room(store: &Store, workspace: WorkspaceId, id: &str) -> Result<()> {
        const MAX_VERSIONS: usize = 40;
        match Self::every_version(store, workspace, id).await?.len() < MAX_VERSIONS {
            true => Ok(()),
            false => {
                Err(Error::invalid(format!("A {} has at most {MAX_VERSIONS} versions; delete an old one", Self::KIND)))
            }
        }
    }
}
