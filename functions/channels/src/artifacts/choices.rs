//! What only a person decides about an app, other than its address.

use schemars::JsonSchema;
use serde::Deserialize;
use trama_shared::{
    Commit, Ctx, Result,
    ids::ArtifactId,
    input::Whole,
    operation::{Change, Done, Operation},
    principal::{Caller, Principal},
    records::handovers::AppExport,
    store::{Row, Write},
};

use super::{
    Artifact, Erase, Export, address,
    read::{AnArtifact, Summary},
    removal,
};
use crate::{links::Repo, rooms::check_may_post};

pub fn for_a_person(operation: Operation) -> Operation {
    operation
        .action()
        .interactive()
        .not_for_guests()
        .audit("artifact", &["artifactId", "version", "address", "repoFullName"])
}

pub fn operations() -> Vec<Operation> {
    let restart = "Start an app's previews afresh: what they stored in browsers is left behind, and open ones end.";
    let connect = "Open a pull request that adds an app's kept version to a repository.";
    vec![
        for_a_person(Operation::write(
            "keep_native_artifact_version",
            "Choose the version of an app that publishing takes.",
            keep,
        )),
        for_a_person(Operation::write("restart_native_artifact_preview", restart, restart_previews)),
        for_a_person(Operation::write("connect_native_artifact_github", connect, connect_github)).for_admins(),
        for_a_person(Operation::write(
            "delete_native_artifact",
            "Delete an app and all its versions, for good.",
            delete,
        ))
        .for_admins()
        .destructive()
        .confirm("delete app permanently"),
    ]
}

/// An app that is being changed by someone who may post in its room.
pub struct Draft {
    row: Row<Artifact>,
    pub artifact: Artifact,
    pub commit: Commit,
}

impl Draft {
    pub async fn open(ctx: &Ctx, who: &Principal, id: ArtifactId) -> Result<Self> {
        let (row, room) = Artifact::find(ctx, who, id).await?;
        check_may_post(&room, &who.member)?;
        Self::of(ctx, who, row).await
    }

    pub async fn of(ctx: &Ctx, who: &Principal, row: Row<Artifact>) -> Result<Self> {
        let mut artifact = row.data.clone();
        address::forget_lost(&ctx.store, who.workspace.id, std::slice::from_mut(&mut artifact)).await?;
        Ok(Self { row, artifact, commit: Commit::default() })
    }

    pub fn finish(mut self, ctx: &Ctx, who: &Principal) -> Result<Change<Summary>> {
        self.commit.write(Write::replace(&self.row, &self.artifact));
        Ok(Change { output: Summary::of(ctx, who.workspace.id, &self.artifact), commit: self.commit })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AVersion {
    pub artifact_id: ArtifactId,
    pub version: Whole,
}

async fn keep(ctx: Ctx, who: Caller, input: AVersion) -> Result<Change<Summary>> {
    let mut draft = Draft::open(&ctx, &who, input.artifact_id).await?;
    draft.artifact.kept = Some(draft.artifact.version(input.version.0)?);
    draft.finish(&ctx, &who)
}

async fn restart_previews(ctx: Ctx, who: Caller, input: AnArtifact) -> Result<Change<Summary>> {
    let mut draft = Draft::open(&ctx, &who, input.artifact_id).await?;
    draft.artifact.restarts += 1;
    draft.finish(&ctx, &who)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Connect {
    artifact_id: ArtifactId,
    repo_full_name: Repo,
}

async fn connect_github(ctx: Ctx, who: Caller, input: Connect) -> Result<Change<Summary>> {
    let mut draft = Draft::open(&ctx, &who, input.artifact_id).await?;
    let (version, repo) = (draft.artifact.chosen(), input.repo_full_name.0);
    draft.artifact.github = Some(Export { repo_full_name: repo.clone(), version, pull_request_url: None, error: None });
    let job = AppExport { artifact: input.artifact_id, version, repo, by: who.member.id };
    draft.commit.queue(&ctx, who.workspace.id, &job);
    draft.finish(&ctx, &who)
}

async fn delete(ctx: Ctx, who: Caller, input: AnArtifact) -> Result<Change<Done>> {
    let Draft { artifact, mut commit, .. } = Draft::open(&ctx, &who, input.artifact_id).await?;
    commit.write_all(removal(&ctx.store, who.workspace.id, &artifact).await?);
    commit.queue(&ctx, who.workspace.id, &Erase { room: artifact.room, artifact: artifact.id });
    Ok(Change::done(commit))
}
