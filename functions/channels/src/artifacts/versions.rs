//! Storing a version's files, and reading them back.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use trama_shared::{
    Context, Error, Result,
    ids::{self, ArtifactId, MemberId, RoomId, RunId, WorkspaceId},
    secrets::sha256_hex,
    store::{Store, Write, retry},
};

use super::{Artifact, Contents, Version, folder};

pub const MAX_BYTES: usize = 25 * 1024 * 1024;
/// In base64 it then fits a Lambda's response.
const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;
const MAX_FILES: usize = 500;
const MAX_PATH_BYTES: usize = 300;
const MAX_VERSIONS: usize = 100;
const MAX_PER_ROOM: usize = 50;
const FILES_AT_ONCE: usize = 8;
const INDEX: &str = "index.html";

fn blob_name(room: RoomId, artifact: ArtifactId, hash: &str) -> String {
    format!("{}/{artifact}/{hash}", folder(room))
}

/// What an agent has made.
pub struct Build {
    pub workspace: WorkspaceId,
    pub room: RoomId,
    pub agent: MemberId,
    pub run: RunId,
    pub title: String,
    pub summary: Option<String>,
    /// The folder among the files that is to be served, with its slash, or empty for all.
    pub site: String,
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Build {
    fn check(&self) -> Result<()> {
        let is_plain =
            |path: &str| path.len() <= MAX_PATH_BYTES && !path.split('/').any(|part| part.trim_matches('.').is_empty());
        let unfit = self.files.iter().find(|(path, bytes)| bytes.len() > MAX_FILE_BYTES || !is_plain(path));
        Err(Error::invalid(match unfit {
            Some((path, _)) if is_plain(path) => format!("{path} is larger than 4 MB"),
            Some((path, _)) => {
                format!("{path} must be a relative path of at most {MAX_PATH_BYTES} bytes, with a name in each part")
            }
            None if self.files.len() > MAX_FILES => format!("An app has at most {MAX_FILES} files"),
            None if !self.files.contains_key(&format!("{}{INDEX}", self.site)) => {
                format!("The app's folder has no {}{INDEX}", self.site)
            }
            None => return Ok(()),
        }))
    }

    /// Adds it as the next version of the room's app of this title, unless it is the same as the latest.
    pub async fn save(&self, ctx: &Context) -> Result<Artifact> {
        self.check()?;
        let files = self.files.iter().map(|(path, bytes)| (path.clone(), sha256_hex(bytes))).collect();
        let (contents, new_id) = (Contents { site: self.site.clone(), files }, ArtifactId(ids::random()));
        retry(|| self.add(ctx, &contents, new_id)).await
    }

    async fn add(&self, ctx: &Context, contents: &Contents, new_id: ArtifactId) -> Result<Artifact> {
        let (store, workspace, room) = (&ctx.store, self.workspace, self.room);
        let (found, mut writes) = (Artifact::titled(store, workspace, room, &self.title).await?, Vec::new());
        let mut artifact = match &found {
            Some(found) => found.data.clone(),
            None if store.all(&Artifact::titles(workspace, room)).await?.len() >= MAX_PER_ROOM => {
                return Err(Error::conflict(format!(
                    "A room has at most {MAX_PER_ROOM} apps; a person must delete one"
                )));
            }
            None => {
                writes.push(Write::create(Artifact::title_key(workspace, room, &self.title), &new_id));
                let title = self.title.clone();
                Artifact {
                    id: new_id,
                    room,
                    title,
                    versions: Vec::new(),
                    kept: None,
                    published: None,
                    restarts: 0,
                    github: None,
                }
            }
        };
        let (id, all) = (artifact.id, Artifact::contents(workspace, artifact.id));
        let latest = store.get(all.key(artifact.latest())).await?;
        if latest.as_deref() == Some(contents) {
            return Ok(artifact);
        }
        if artifact.versions.len() >= MAX_VERSIONS {
            return Err(Error::conflict(format!("An app has at most {MAX_VERSIONS} versions; give it a new title")));
        }
        let mut stored = HashSet::<_>::from_iter(latest.iter().flat_map(|latest| latest.files.values()));
        let new = contents.files.values().zip(self.files.values()).filter(|(hash, _)| stored.insert(hash));
        let put = async |(hash, bytes): (&String, &Vec<u8>)| {
            store.put_file(workspace, &blob_name(room, id, hash), bytes.clone()).await
        };
        let puts = Vec::from_iter(new.map(&put));
        stream::iter(puts).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
        artifact.versions.push(Version {
            number: artifact.latest() + 1,
            summary: self.summary.clone(),
            agent_id: self.agent,
            run_id: self.run,
            created_at: ctx.now(),
            file_count: self.files.len(),
            size_bytes: self.files.values().map(Vec::len).sum(),
        });
        writes.push(Write::create(all.key(artifact.latest()), contents));
        writes.push(Write::save(Artifact::key(workspace, id), found.as_ref(), &artifact));
        store.commit(writes).await.map(|()| artifact)
    }
}

/// A version, to be read.
pub struct Site {
    workspace: WorkspaceId,
    room: RoomId,
    artifact: ArtifactId,
    contents: Contents,
}

impl Site {
    pub async fn of(store: &Store, workspace: WorkspaceId, artifact: &Artifact, version: u32) -> Result<Self> {
        let contents = store.get(Artifact::contents(workspace, artifact.id).key(version)).await?;
        let contents = contents.ok_or_else(|| Error::not_found("Artifact"))?.data;
        Ok(Self { workspace, room: artifact.room, artifact: artifact.id, contents })
    }

    /// The folder that is served.
    pub fn folder(&self) -> &str {
        &self.contents.site
    }

    /// Of the file that is served at this path.
    pub fn hash_at(&self, path: &str) -> Option<&str> {
        self.contents.files.get(&format!("{}{path}", self.contents.site)).map(String::as_str)
    }

    pub async fn file(&self, store: &Store, hash: &str) -> Result<Vec<u8>> {
        store.file(self.workspace, &blob_name(self.room, self.artifact, hash)).await
    }

    /// All of its files, the source too.
    pub async fn files(&self, store: &Store) -> Result<Vec<(&str, Vec<u8>)>> {
        let reads = Vec::from_iter(self.contents.files.values().map(|hash| self.file(store, hash)));
        let all: Vec<_> = stream::iter(reads).buffered(FILES_AT_ONCE).try_collect().await?;
        Ok(self.contents.files.keys().map(String::as_str).zip(all).collect())
    }
}
