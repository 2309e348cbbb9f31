//! Apps as callers see them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Context, Ctx, Result,
    ids::{ArtifactId, MemberId, RoomId, WorkspaceId},
    operation::Operation,
    principal::Caller,
    time::Time,
};

use super::{Artifact, Export, Published, Version, address};
use crate::rooms::{ARoom, ROOM_IN_INPUT};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::read("list_native_artifacts", "The apps that agents have built in a room.", list)
            .for_all_clients()
            .seldom_used()
            .preload(ROOM_IN_INPUT),
        Operation::read("get_native_artifact", "One app, with its versions and their previews.", get)
            .for_all_clients()
            .seldom_used(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Artifact")]
pub struct Summary {
    id: ArtifactId,
    channel_id: RoomId,
    title: String,
    /// Its page in the web app.
    url: String,
    latest_version: u32,
    kept_version: Option<u32>,
    published: Option<Publication>,
    github: Option<Export>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Publication {
    address: String,
    url: String,
    version: u32,
    published_by: MemberId,
    published_at: Time,
}

impl Summary {
    /// Its address must be known to be its own.
    pub fn of(ctx: &Context, workspace: WorkspaceId, artifact: &Artifact) -> Self {
        let published = artifact.published.clone().zip(ctx.settings.apps.as_ref());
        Self {
            id: artifact.id,
            channel_id: artifact.room,
            title: artifact.title.clone(),
            url: artifact.page_url(ctx, workspace),
            latest_version: artifact.latest(),
            kept_version: artifact.kept,
            published: published.map(|(Published { address, version, by, at }, domain)| Publication {
                url: domain.url_of(&address),
                address,
                version,
                published_by: by,
                published_at: at,
            }),
            github: artifact.github.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    artifacts: Vec<Summary>,
}

async fn list(ctx: Ctx, who: Caller, input: ARoom) -> Result<Listed> {
    let room = who.require_room(&ctx, input.channel_id).await?;
    let mut all = Artifact::in_room(&ctx.store, room.workspace, room.id).await?;
    address::forget_lost(&ctx.store, room.workspace, &mut all).await?;
    Ok(Listed { artifacts: all.iter().map(|artifact| Summary::of(&ctx, room.workspace, artifact)).collect() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AnArtifact {
    pub artifact_id: ArtifactId,
}

#[derive(Serialize, JsonSchema)]
struct Detail {
    #[serde(flatten)]
    summary: Summary,
    /// Oldest first.
    versions: Vec<Previewable>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Previewable {
    #[serde(flatten)]
    version: Version,
    /// For a browser in which a member of the room is signed in.
    preview_url: String,
}

async fn get(ctx: Ctx, who: Caller, input: AnArtifact) -> Result<Detail> {
    let (workspace, mut found) = (who.workspace.id, [Artifact::find(&ctx, &who, input.artifact_id).await?.0.data]);
    address::forget_lost(&ctx.store, workspace, &mut found).await?;
    let [artifact] = found;
    let previewable = |version: &Version| Previewable {
        preview_url: artifact.preview_url(&ctx, workspace, version.number),
        version: version.clone(),
    };
    Ok(Detail {
        summary: Summary::of(&ctx, workspace, &artifact),
        versions: artifact.versions.iter().map(previewable).collect(),
    })
}
