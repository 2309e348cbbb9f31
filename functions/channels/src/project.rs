//! A room's project: its files as layers in the blob store, each an archive of what changed since the one before.
//!
//! Layers never change, and a run works on its own copy. So all that runs share is this one record.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Commit, Ctx, Result,
    ids::{RoomId, RunId, Uuid, WorkspaceId},
    job::{Attempt, Handler, Job, Lane, Progress},
    operation::{Change, Method, Operation, Route},
    principal::Caller,
    store::{Key, Row, Store, Write, retry},
    time::Time,
};

use crate::rooms::{ARoom, ROOM_IN_INPUT};

pub(crate) fn operations() -> Vec<Operation> {
    let path = "/api/v1/channels/{channel_id}/workspace";
    vec![
        Operation::read("get_channel_workspace", "Whether a room's project is saved for its next run.", get)
            .route(Route::workspace(Method::Get, path))
            .action()
            .not_for_guests()
            .preload(ROOM_IN_INPUT),
        Operation::write(
            "rebuild_channel_workspace",
            "Mark a room's saved project stale, so that its next run installs afresh.",
            rebuild,
        )
        .route(Route::workspace(Method::Post, &format!("{path}/rebuild")))
        .action()
        .for_admins()
        .audit("workspace", &["channelId"])
        .preload(ROOM_IN_INPUT),
    ]
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub run: RunId,
    pub id: Uuid,
    pub chunks: u32,
    pub bytes: u64,
}

fn folder(room: RoomId) -> String {
    format!("projects/{room}")
}

impl Layer {
    pub fn chunk_name(&self, room: RoomId, number: u32) -> String {
        format!("{}/{}/{}.{number}", folder(room), self.run, self.id)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    pub layers: Vec<Layer>,
    /// The one that it is a clone of.
    pub repo: Option<String>,
    pub run: RunId,
    pub at: Time,
    /// The project's count when that run began.
    pub rebuilds: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Project {
    pub saved: Option<Saved>,
    /// How often an admin has asked for one.
    pub rebuilds: u32,
    /// The runs whose own layers must be kept, each with the others' that it began from.
    pub users: BTreeMap<RunId, Vec<Layer>>,
}

impl Project {
    pub fn key(workspace: WorkspaceId, room: RoomId) -> Key<Project> {
        Key::alone(format!("project#{workspace}#{room}"))
    }

    pub async fn load(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<(Option<Row<Self>>, Self)> {
        let found = store.get(Self::key(workspace, room)).await?;
        let project = found.as_deref().cloned().unwrap_or_default();
        Ok((found, project))
    }

    pub fn is_stale(&self) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.rebuilds < self.rebuilds)
    }

    fn listed_layers(&self) -> impl Iterator<Item = &Layer> {
        self.saved.iter().map(|saved| &saved.layers).chain(self.users.values()).flatten()
    }

    pub fn keeps(&self, layer: &Layer) -> bool {
        self.users.contains_key(&layer.run) || self.listed_layers().any(|kept| kept == layer)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Warmth {
    /// Nothing is saved.
    Cold,
    Ready,
    /// The next run keeps the sources, or clones them again, and nothing that was installed.
    Stale,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChannelWorkspace")]
struct Status {
    channel_id: RoomId,
    /// Whether Warm workspaces is on. While it is off, runs start cold and save nothing, whatever the status.
    enabled: bool,
    status: Warmth,
    saved_at: Option<Time>,
    /// The run that saved it.
    run_id: Option<RunId>,
    repo_full_name: Option<String>,
    /// Compressed.
    size_bytes: u64,
}

impl Status {
    fn of(who: &Caller, channel_id: RoomId, project: &Project) -> Self {
        let saved = project.saved.as_ref();
        Self {
            channel_id,
            enabled: who.workspace.features.warm_workspaces,
            status: saved.map_or(Warmth::Cold, |_| if project.is_stale() { Warmth::Stale } else { Warmth::Ready }),
            saved_at: saved.map(|saved| saved.at),
            run_id: saved.map(|saved| saved.run),
            repo_full_name: saved.and_then(|saved| saved.repo.clone()),
            size_bytes: saved.iter().flat_map(|saved| &saved.layers).map(|layer| layer.bytes).sum(),
        }
    }
}

async fn get(ctx: Ctx, who: Caller, input: ARoom) -> Result<Status> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    Ok(Status::of(&who, room.id, &Project::load(&ctx.store, room.workspace, room.id).await?.1))
}

async fn rebuild(ctx: Ctx, who: Caller, input: ARoom) -> Result<Change<Status>> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let (found, mut project) = Project::load(&ctx.store, room.workspace, room.id).await?;
    project.rebuilds += 1;
    let write = Write::save(Project::key(room.workspace, room.id), found.as_ref(), &project);
    Ok(Change { output: Status::of(&who, room.id, &project), commit: Commit::of([write]) })
}

/// Says that a run needs its layers no more, and erases those that nothing else does.
#[derive(Serialize, Deserialize)]
pub struct Release {
    pub room: RoomId,
    pub run: RunId,
}

impl Job for Release {
    const KIND: &'static str = "release_project";
    const LANE: Lane = Lane::Jobs;
}

pub(crate) fn release_handler() -> Handler {
    Handler::new(release)
}

/// A run becomes a user before it stores anything. So of the files that were listed first, the record accounts for all.
async fn release(ctx: Ctx, Attempt { workspace, .. }: Attempt, job: Release) -> Result<Progress<Release>> {
    let (store, room) = (&ctx.store, job.room);
    let mut unused = store.file_names(workspace, &folder(room)).await?;
    let leave = || async {
        let (found, mut project) = Project::load(store, workspace, room).await?;
        if let (Some(row), Some(_)) = (found, project.users.remove(&job.run)) {
            store.commit(vec![Write::replace(&row, &project)]).await?;
        }
        Ok(project)
    };
    let project = retry(leave).await?;
    let chunks = project.listed_layers().flat_map(|layer| (0..layer.chunks).map(|n| layer.chunk_name(room, n)));
    let (chunks, runs) = (HashSet::<_>::from_iter(chunks), Vec::from_iter(project.users.keys().map(RunId::to_string)));
    unused.retain(|name| !chunks.contains(name) && !runs.iter().any(|run| name.contains(run)));
    for name in unused {
        store.erase_file(workspace, &name).await?;
    }
    Ok(Progress::Done)
}

pub(crate) async fn erase(store: &Store, workspace: WorkspaceId, room: RoomId) -> Result<()> {
    store.commit(vec![Write::discard(Project::key(workspace, room))]).await?;
    store.erase_files_in(workspace, &folder(room)).await
}
