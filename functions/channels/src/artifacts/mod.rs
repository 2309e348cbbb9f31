//! Apps: small static sites that agents build in a room. Agents add versions; only a person keeps or publishes one.

mod address;
mod choices;
mod preview;
mod read;
mod versions;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Context, Ctx, Error, Result,
    ids::{ArtifactId, MemberId, RoomId, RunId, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    operation::Operation,
    principal::Principal,
    records::rooms::{EnteredRoom, RoomName},
    settings::AppsDomain,
    store::{Key, Partition, Row, Store, Write},
    time::Time,
};

pub use address::published_at;
pub use preview::{KEY_PARAMETER, PREVIEW_LASTS, is_preview, previewed_at};
pub use versions::{Build, MAX_BYTES, Site};

pub(crate) fn operations() -> Vec<Operation> {
    [read::operations(), choices::operations(), address::operations(), preview::operations()]
        .into_iter()
        .flatten()
        .collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Artifact {
    pub id: ArtifactId,
    pub room: RoomId,
    pub title: String,
    /// Numbered from 1.
    pub versions: Vec<Version>,
    kept: Option<u32>,
    published: Option<Published>,
    /// Part of each preview's origin, so that raising it starts them all afresh.
    restarts: u32,
    pub github: Option<Export>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ArtifactVersion")]
pub struct Version {
    pub number: u32,
    summary: Option<String>,
    agent_id: MemberId,
    run_id: RunId,
    created_at: Time,
    file_count: usize,
    size_bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Published {
    address: String,
    version: u32,
    by: MemberId,
    at: Time,
}

/// With neither a URL nor an error, it is under way.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ArtifactExport")]
pub struct Export {
    pub repo_full_name: String,
    pub version: u32,
    pub pull_request_url: Option<String>,
    pub error: Option<String>,
}

/// One version's files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Contents {
    /// The folder that is served, with its slash, or empty for all. The rest is source.
    site: String,
    /// The SHA-256 of each, which names it in the blob store.
    files: BTreeMap<String, String>,
}

impl Artifact {
    pub fn key(workspace: WorkspaceId, id: ArtifactId) -> Key<Artifact> {
        Key::alone(format!("artifact#{workspace}#{id}"))
    }

    /// By their titles, which are unique in a room.
    fn titles(workspace: WorkspaceId, room: RoomId) -> Partition<ArtifactId> {
        Partition::new(format!("artifacts#{workspace}#{room}"))
    }

    fn title_key(workspace: WorkspaceId, room: RoomId, title: &str) -> Key<ArtifactId> {
        Self::titles(workspace, room).key(format_args!("#{}", RoomName::fold(title)))
    }

    fn contents(workspace: WorkspaceId, id: ArtifactId) -> Partition<Contents> {
        Partition::new(format!("artifact-files#{workspace}#{id}"))
    }

    pub async fn in_room(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<Vec<Self>> {
        let ids = store.all(&Self::titles(workspace, room)).await?;
        store.get_each(ids.into_iter().map(|id| Self::key(workspace, id)).collect()).await
    }

    pub async fn titled(store: &Store, workspace: WorkspaceId, room: RoomId, title: &str) -> Result<Option<Row<Self>>> {
        let Some(id) = store.get(Self::title_key(workspace, room, title)).await? else { return Ok(None) };
        store.get(Self::key(workspace, id.data)).await
    }

    /// If it is in one of the caller's rooms.
    async fn find(ctx: &Context, who: &Principal, id: ArtifactId) -> Result<(Row<Self>, EnteredRoom)> {
        let missing = || Error::not_found("Artifact");
        let artifact = ctx.store.get(Self::key(who.workspace.id, id)).await?.ok_or_else(missing)?;
        let room = who.enter(ctx, artifact.room).await?.ok_or_else(missing)?;
        Ok((artifact, room))
    }

    pub fn latest(&self) -> u32 {
        self.versions.len() as u32
    }

    /// The one that a person has chosen, or else the latest.
    fn chosen(&self) -> u32 {
        self.kept.unwrap_or(self.latest())
    }

    pub fn version(&self, number: u64) -> Result<u32> {
        let known = u32::try_from(number).ok().filter(|number| (1..=self.latest()).contains(number));
        known.ok_or_else(|| Error::invalid_field("version", format!("must be from 1 to {}", self.latest())))
    }

    pub fn page_url(&self, ctx: &Context, workspace: WorkspaceId) -> String {
        format!("{}/w/{workspace}/apps/{}", ctx.settings.public_url, self.id)
    }

    /// It holds no secret: it leads the room's members on, once they are signed in.
    pub fn preview_url(&self, ctx: &Context, workspace: WorkspaceId, version: u32) -> String {
        format!("{}?preview={version}", self.page_url(ctx, workspace))
    }
}

fn domain(ctx: &Context) -> Result<&AppsDomain> {
    let absent = || Error::conflict("This deployment has no domain for apps; its operator sets TRAMA_APPS_URL");
    ctx.settings.apps.as_ref().ok_or_else(absent)
}

fn folder(room: RoomId) -> String {
    format!("apps/{room}")
}

#[derive(Serialize, Deserialize)]
struct Erase {
    room: RoomId,
    artifact: ArtifactId,
}

impl Job for Erase {
    const KIND: &'static str = "erase_artifact";
    const LANE: Lane = Lane::Jobs;
}

pub(crate) fn erase_handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, .. }, job: Erase| async move {
        ctx.store.clear(&Artifact::contents(workspace, job.artifact)).await?;
        ctx.store.erase_files_in(workspace, &format!("{}/{}", folder(job.room), job.artifact)).await?;
        Ok(Progress::Done)
    })
}

async fn removal(store: &Store, workspace: WorkspaceId, artifact: &Artifact) -> Result<Vec<Write>> {
    let title = Write::discard(Artifact::title_key(workspace, artifact.room, &artifact.title));
    let address = address::release(store, workspace, artifact).await?;
    Ok([Write::discard(Artifact::key(workspace, artifact.id)), title].into_iter().chain(address).collect())
}

pub(crate) async fn erase_all(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<()> {
    for artifact in Artifact::in_room(store, workspace, room).await? {
        store.clear(&Artifact::contents(workspace, artifact.id)).await?;
        store.commit(removal(store, workspace, &artifact).await?).await?;
    }
    store.erase_files_in(workspace, &folder(room)).await
}
