//! Private previews. Each version has an origin of its own, and a key that is worth as much as its holder's sign-in.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trama_shared::{
    Ctx, Result,
    ids::{self, ArtifactId},
    operation::Operation,
    principal::{Caller, Principal, Proof},
    secrets::Claims,
};

use super::{Artifact, Site, choices::AVersion, domain};

pub const PREVIEW_LASTS: Duration = Duration::from_secs(8 * 3600);
pub const KEY_PARAMETER: &str = "trama-preview";
/// No address has two hyphens together.
const PREFIX: &str = "preview--";

pub fn operations() -> Vec<Operation> {
    let description = "A link that shows one version of an app, in any browser, for as long as the caller may see it.";
    vec![Operation::read("open_native_artifact_preview", description, open).action().interactive()]
}

#[derive(Serialize, Deserialize)]
struct Pass {
    viewer: Proof,
    artifact: ArtifactId,
    version: u32,
}

impl Claims for Pass {
    const PURPOSE: &'static str = "preview";
}

fn label(artifact: &Artifact, version: u32) -> String {
    format!("{PREFIX}{}", ids::derived(&(artifact.id, version, artifact.restarts)).simple())
}

pub fn is_preview(label: &str) -> bool {
    label.starts_with(PREFIX)
}

#[derive(Serialize, JsonSchema)]
struct Preview {
    url: String,
}

async fn open(ctx: Ctx, who: Caller, input: AVersion) -> Result<Preview> {
    let (artifact, _) = Artifact::find(&ctx, &who, input.artifact_id).await?;
    let version = artifact.version(input.version.0)?;
    let pass = Pass { viewer: who.proof.clone(), artifact: artifact.id, version };
    let key = ctx.signer.sign(&pass, ctx.now() + PREVIEW_LASTS)?;
    Ok(Preview { url: format!("{}/?{KEY_PARAMETER}={key}", domain(&ctx)?.url_of(&label(&artifact, version))) })
}

/// The sign-in and the room are checked for each file.
pub async fn previewed_at(ctx: &Ctx, host_label: &str, key: &str) -> Result<Option<Site>> {
    let Ok((pass, _)) = ctx.signer.verify::<Pass>(key, ctx.now()) else { return Ok(None) };
    let found = async {
        let who = Principal::new(pass.viewer.clone().verify(ctx, Vec::new()).await?.into())?;
        Artifact::find(ctx, &who, pass.artifact).await
    };
    match found.await {
        Ok((artifact, _)) if label(&artifact, pass.version) == host_label => {
            Site::of(&ctx.store, pass.viewer.workspace, &artifact, pass.version).await.map(Some)
        }
        Err(error) if error.is_transient() => Err(error),
        _ => Ok(None),
    }
}
