//! Publishing. Addresses belong to the whole deployment, so no export carries a claim to one, and deleting a workspace
//! leaves its claims behind. An address is therefore an app's only while each names the other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Error, Result,
    ids::{ArtifactId, WorkspaceId},
    input::Line,
    operation::{Change, Method, Operation, Route},
    principal::{Caller, Principal},
    records::{rooms::Room, workspace::Workspace},
    store::{Key, Row, Store, Write},
};

use super::{
    Artifact, Published, Site,
    choices::{Draft, for_a_person},
    domain,
    read::{AnArtifact, Summary},
};

pub fn operations() -> Vec<Operation> {
    let publish_it = "Put an app's kept version, or else its latest, on the open web.";
    vec![
        for_a_person(Operation::write("publish_native_artifact", publish_it, publish)).provided("Zero to one is on."),
        for_a_person(Operation::write(
            "unpublish_native_artifact",
            "Take an app off the web, and free its address.",
            unpublish,
        )),
        Operation::write(
            "move_native_artifact",
            "Move a published app to another address. The old one is then free.",
            move_to,
        )
        .route(Route::workspace(Method::Put, "/api/v1/artifacts/{artifact_id}/address"))
        .action()
        .not_for_guests()
        .audit("artifact", &["artifactId", "address"]),
    ]
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Claim {
    workspace: WorkspaceId,
    artifact: ArtifactId,
}

/// The second part is no workspace's id, even where the address is one.
fn claim_key(address: &str) -> Key<Claim> {
    Key::alone(format!("address#-#{address}"))
}

fn is_address(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    (3..=63).contains(&text.len()) && text.split('-').all(is_word)
}

/// From the address alone, or from the whole host or URL.
fn read(ctx: &Ctx, typed: &str) -> Result<String> {
    let (domain, host) = (domain(ctx)?, typed.rsplit("://").next().unwrap_or_default().trim_end_matches('/'));
    let address = domain.label_in(host).unwrap_or_else(|| host.to_lowercase());
    if !is_address(&address) {
        return Err(Error::invalid_field("address", "must be 3 to 63 letters and digits, with single hyphens between"));
    }
    let is_trama_itself = domain.url_of(&address).rsplit("://").next().and_then(|host| domain.label_in(host)).is_none();
    if is_trama_itself { Err(taken(&address)) } else { Ok(address) }
}

fn taken(address: &str) -> Error {
    Error::conflict(format!("The address {address} is taken"))
}

/// The claim, and the app if that holds it.
async fn holder(store: &Store, address: &str) -> Result<(Option<Row<Claim>>, Option<Artifact>)> {
    let Some(claim) = store.get(claim_key(address)).await? else { return Ok((None, None)) };
    let names_it = |artifact: &Artifact| artifact.published.as_ref().is_some_and(|live| live.address == address);
    let artifact = store.get(Artifact::key(claim.workspace, claim.artifact)).await?.map(|row| row.data);
    Ok((Some(claim), artifact.filter(names_it)))
}

pub async fn published_at(store: &Store, address: &str) -> Result<Option<Site>> {
    let found = if is_address(address) { holder(store, address).await? } else { (None, None) };
    let (Some(claim), Some(artifact)) = found else { return Ok(None) };
    let (workspace, version) = (claim.workspace, artifact.published.as_ref().map_or(0, |live| live.version));
    // Deleting either takes a while to reach the app.
    let (home, room, site) = futures::try_join!(
        store.get(Workspace::key(workspace)),
        store.get(Room::key(workspace, artifact.room)),
        Site::of(store, workspace, &artifact, version)
    )?;
    Ok(home.and(room).map(|_| site))
}

/// Makes those whose claims are gone unpublished.
pub async fn forget_lost(store: &Store, workspace: WorkspaceId, artifacts: &mut [Artifact]) -> Result<()> {
    let published = artifacts.iter().filter_map(|artifact| artifact.published.as_ref());
    let claims = store.get_all(Vec::from_iter(published.map(|live| claim_key(&live.address).address))).await?;
    for artifact in artifacts {
        let claim = artifact.published.as_ref().map(|live| claims.get(claim_key(&live.address))).transpose()?.flatten();
        if claim.as_deref() != Some(&Claim { workspace, artifact: artifact.id }) {
            artifact.published = None;
        }
    }
    Ok(())
}

pub async fn release(store: &Store, workspace: WorkspaceId, artifact: &Artifact) -> Result<Option<Write>> {
    let Some(live) = &artifact.published else { return Ok(None) };
    let claim = store.get(claim_key(&live.address)).await?;
    Ok(claim.filter(|claim| claim.data == Claim { workspace, artifact: artifact.id }).as_ref().map(Write::delete))
}

/// The new claim, the old one's end and the app commit together.
async fn settle(ctx: &Ctx, who: &Principal, mut draft: Draft, live: Published) -> Result<Change<Summary>> {
    let (workspace, artifact) = (who.workspace.id, draft.artifact.id);
    if draft.artifact.published.as_ref().is_none_or(|old| old.address != live.address) {
        let (found, None) = holder(&ctx.store, &live.address).await? else { return Err(taken(&live.address)) };
        draft.commit.write(Write::save(claim_key(&live.address), found.as_ref(), &Claim { workspace, artifact }));
        draft.commit.write_all(release(&ctx.store, workspace, &draft.artifact).await?);
    }
    draft.artifact.published = Some(live);
    draft.finish(ctx, who)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Publish {
    artifact_id: ArtifactId,
    /// Without it, the one that it has.
    address: Option<Line<400>>,
}

async fn publish(ctx: Ctx, who: Caller, input: Publish) -> Result<Change<Summary>> {
    let mut draft = Draft::open(&ctx, &who, input.artifact_id).await?;
    who.workspace.features.check_zero_to_one()?;
    let address = match (input.address, &draft.artifact.published) {
        (Some(typed), _) => read(&ctx, &typed)?,
        (None, Some(live)) => live.address.clone(),
        (None, None) => return Err(Error::invalid_field("address", "is required the first time")),
    };
    let version = *draft.artifact.kept.insert(draft.artifact.chosen());
    settle(&ctx, &who, draft, Published { address, version, by: who.member.id, at: ctx.now() }).await
}

/// It works in an archived room too.
async fn unpublish(ctx: Ctx, who: Caller, input: AnArtifact) -> Result<Change<Summary>> {
    let mut draft = Draft::of(&ctx, &who, Artifact::find(&ctx, &who, input.artifact_id).await?.0).await?;
    draft.commit.write_all(release(&ctx.store, who.workspace.id, &draft.artifact).await?);
    draft.artifact.published = None;
    draft.finish(&ctx, &who)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Move {
    artifact_id: ArtifactId,
    /// What comes before the apps' domain.
    address: Line<400>,
}

async fn move_to(ctx: Ctx, who: Caller, input: Move) -> Result<Change<Summary>> {
    let draft = Draft::open(&ctx, &who, input.artifact_id).await?;
    let unpublished = || Error::conflict("The app is not published; a person publishes it on its page");
    let live =
        Published { address: read(&ctx, &input.address)?, ..draft.artifact.published.clone().ok_or_else(unpublished)? };
    settle(&ctx, &who, draft, live).await
}
