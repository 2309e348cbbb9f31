//! Apps going out of a sandbox and back in: `save_app`, `open_app`, and a person's export to GitHub.

use std::{collections::BTreeMap, io::Read};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trama_channels::{
    artifacts::{Artifact, Build, MAX_BYTES, Site},
    env::Redactor,
    links::Linked,
};
use trama_shared::{
    Ctx, Error, Result,
    ids::WorkspaceId,
    input::{Line, Whole},
    job::{Attempt, Handler, Progress},
    records::handovers::AppExport,
    store::{Write, retry},
};

use super::{
    bench::Work,
    files::InProject,
    repository::{self, Proposal},
};
use crate::sandbox::Sandbox;

/// Names that begin with a dot hold history and settings, such as `.git` and `.env`.
const GATHER: &str = r#"[ -d "$1" ] || { echo "$1 is no folder" >&2; exit 1; }
cd "$1"; tar -cf - --hard-dereference --exclude='.[!/]*' --exclude=node_modules ."#;
const SPREAD: &str = r#"mkdir -p "$1"; tar -xmf - -C "$1""#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Save {
    title: Line<80>,
    /// Links, `node_modules`, and names that begin with a dot are left out.
    folder: InProject,
    /// If it is built, the folder within that one to serve, such as `dist`. The rest is kept as its source.
    site: Option<InProject>,
    /// What is new in this version.
    summary: Option<Line<300>>,
}

/// It is read in memory, so no name in it can reach a file system.
fn files_in(archive: &[u8]) -> std::io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        if entry.header().entry_type().is_file() {
            entry.read_to_end(&mut bytes)?;
            files.insert(entry.path()?.to_string_lossy().trim_start_matches("./").into(), bytes);
        }
    }
    Ok(files)
}

pub(super) async fn save(work: &mut Work<'_>, Save { title, folder, site, summary }: Save) -> Result<Value> {
    let (workspace, run) = (work.run.workspace, work.run.id);
    let archive = work.sandbox.run(GATHER, &[&folder], &[], MAX_BYTES as u64).await?;
    let files = files_in(&archive).map_err(|_| Error::conflict("The folder could not be read"))?;
    if let Some((path, _)) = files
        .iter()
        .find(|(path, bytes)| [path.as_bytes(), bytes].iter().any(|part| work.redactor.finds_a_secret_in(part)))
    {
        return Err(Error::conflict(format!("{path} holds one of the room's secrets, which every visitor could read")));
    }
    let site = site.and_then(|site| Some(format!("{}/", site.strip_prefix("./")?))).unwrap_or_default();
    let agent = work.run.state.spec.agent.unwrap_or(work.run.state.spec.user);
    let build = Build {
        workspace,
        room: work.room,
        agent,
        run,
        title: title.into(),
        summary: summary.map(Into::into),
        site,
        files,
    };
    let app = build.save(work.ctx).await?;
    Ok(
        json!({"artifactId": app.id, "version": app.latest(), "previewUrl": app.preview_url(work.ctx, workspace, app.latest())}),
    )
}

/// Gives the names of the files.
async fn spread(ctx: &Ctx, sandbox: &mut Sandbox, site: &Site, folder: &str) -> Result<Vec<String>> {
    let (files, mut archive) = (site.files(&ctx.store).await?, tar::Builder::new(Vec::new()));
    for (path, bytes) in &files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, &bytes[..]).map_err(Error::internal)?;
    }
    sandbox.run(SPREAD, &[folder], &archive.into_inner().map_err(Error::internal)?, 0).await?;
    Ok(files.into_iter().map(|(path, _)| path.into()).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    title: Line<80>,
    folder: InProject,
    /// Without it, the latest.
    version: Option<Whole>,
}

pub(super) async fn open(work: &mut Work<'_>, Open { title, folder, version }: Open) -> Result<Value> {
    let (store, workspace) = (&work.ctx.store, work.run.workspace);
    let app = Artifact::titled(store, workspace, work.room, &title)
        .await?
        .ok_or_else(|| Error::not_found("An app of this title"))?;
    let version = version.map_or(Ok(app.latest()), |version| app.version(version.0))?;
    let site = Site::of(store, workspace, &app, version).await?;
    let files = spread(work.ctx, work.sandbox, &site, &folder).await?;
    Ok(json!({"version": version, "site": site.folder(), "files": files}))
}

pub fn export_handler() -> Handler {
    Handler::new(|ctx: Ctx, Attempt { workspace, .. }, job: AppExport| async move {
        let outcome = match export(&ctx, workspace, &job).await {
            Err(error) if error.is_ours() => return Err(error),
            outcome => outcome.map_err(|error| error.public_message()),
        };
        let record = || async {
            let Some(row) = ctx.store.get(Artifact::key(workspace, job.artifact)).await? else { return Ok(()) };
            let mut app = row.data.clone();
            let asked =
                app.github.as_mut().filter(|asked| (&asked.repo_full_name, asked.version) == (&job.repo, job.version));
            let Some(asked) = asked else { return Ok(()) };
            (asked.pull_request_url, asked.error) = (outcome.clone().ok(), outcome.clone().err());
            ctx.store.commit(vec![Write::replace(&row, &app)]).await
        };
        retry(record).await.map(|()| Progress::Done)
    })
}

/// Gives the pull request's URL.
async fn export(ctx: &Ctx, workspace: WorkspaceId, job: &AppExport) -> Result<String> {
    let app =
        ctx.store.get(Artifact::key(workspace, job.artifact)).await?.ok_or_else(|| Error::not_found("Artifact"))?;
    let (linked, branch) =
        (Linked { name: job.repo.clone(), branch: None, by: job.by }, repository::branch_for(&app.id));
    let (repo, site, redactor) = futures::try_join!(
        linked.reach(ctx, workspace),
        Site::of(&ctx.store, workspace, &app, job.version),
        Redactor::of(ctx, workspace, Some(app.room))
    )?;
    let series = format!("{}, version ", app.title);
    let proposal =
        Proposal { title: format!("{series}{}", job.version).try_into().map_err(Error::invalid)?, body: None };
    if !crate::sandbox::serves(ctx, workspace).await? {
        return Err(Error::conflict("The operator gives this workspace no sandbox"));
    }
    let mut sandbox = Sandbox::open(ctx).await?;
    let pull = async {
        repository::check_out(&mut sandbox, &repo, &linked, &branch).await?;
        repository::step(&mut sandbox, &["remove_what_was_added", &series]).await?;
        spread(ctx, &mut sandbox, &site, ".").await?;
        repository::step(&mut sandbox, &["stage_even_the_ignored"]).await?;
        repository::publish(&mut sandbox, &repo, (&linked, &branch), &proposal, &redactor).await
    };
    let pull = pull.await;
    sandbox.close().await;
    Ok(pull?.url)
}
