//! `trama export` and `trama import`. They work on the store itself, as its operator, and not through the API:
//! they carry private rooms and accounts, which no member's token can read.

mod archive;
mod slack;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use trama::DataFolder;
use trama_shared::{
    aws,
    ids::WorkspaceId,
    records::{format, workspace::Workspace},
    settings::Variables,
    store::Store,
};
use zip::ZipArchive;

#[derive(clap::Args)]
struct Deployment {
    /// The data folder, whose server must be stopped
    #[arg(long, default_value = crate::DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// A deployment on AWS instead: its TableName output. Credentials and AWS_REGION come from the environment
    #[arg(long, requires = "bucket", conflicts_with = "data", value_name = "NAME")]
    table: Option<String>,
    /// Its BucketName output
    #[arg(long, requires = "table", value_name = "NAME")]
    bucket: Option<String>,
}

impl Deployment {
    /// The folder stays locked for as long as it is held.
    async fn open(self) -> anyhow::Result<(Store, Option<DataFolder>)> {
        let (store, folder) = match self.table.zip(self.bucket) {
            Some((table, bucket)) => (aws::operators_store(&Variables::of_process(), table, bucket)?, None),
            None => {
                let folder = DataFolder::open(&self.data)?;
                folder.secret()?;
                (folder.store(folder.table()?)?, Some(folder))
            }
        };
        format::ensure(&store).await?;
        Ok((store, folder))
    }
}

#[derive(clap::Args)]
struct OneWorkspace {
    /// The workspace's id [default: the first owner's]
    #[arg(long, value_name = "ID")]
    workspace: Option<WorkspaceId>,
    #[command(flatten)]
    deployment: Deployment,
}

impl OneWorkspace {
    async fn open(self) -> anyhow::Result<(Store, Option<DataFolder>, Workspace)> {
        let Deployment { data, table, .. } = &self.deployment;
        if table.is_none() {
            DataFolder::check_exists(data)?;
        }
        let (store, folder) = self.deployment.open().await?;
        let id = self.workspace.or(trama_auth::operators_workspace(&store).await?);
        let id = id.context("this deployment has no workspace yet; start it and set it up first")?;
        let workspace = store.get(Workspace::key(id)).await?;
        let workspace = workspace.with_context(|| format!("there is no workspace {id}; name one with --workspace"))?;
        Ok((store, folder, workspace.data))
    }
}

#[derive(clap::Args)]
pub struct Export {
    /// The archive to write
    #[arg(default_value = "trama-export.zip")]
    file: PathBuf,
    #[command(flatten)]
    source: OneWorkspace,
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Import {
    #[command(subcommand)]
    product: Option<Product>,
    /// An archive from `trama export`
    #[arg(required = true)]
    file: Option<PathBuf>,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    deployment: Deployment,
}

#[derive(clap::Args)]
struct Trust {
    /// Give an account here what belongs to its e-mail address, even if that address is not verified
    #[arg(long)]
    trust_unverified: bool,
}

#[derive(clap::Subcommand)]
enum Product {
    /// Add the people, rooms and messages of a Slack export to a workspace. Run it again to resume
    Slack {
        /// The zip file from Slack
        file: PathBuf,
        #[command(flatten)]
        trust: Trust,
        #[command(flatten)]
        target: OneWorkspace,
    },
}

#[tokio::main]
pub async fn export(Export { file, source }: Export) -> anyhow::Result<()> {
    let (store, _lock, workspace) = source.open().await?;
    archive::write(&store, &workspace, &file).await
}

#[tokio::main]
pub async fn import(options: Import) -> anyhow::Result<()> {
    if let Some(Product::Slack { file, trust, target }) = options.product {
        let export = slack::Export::open(&file)?;
        let (store, _lock, workspace) = target.open().await?;
        return slack::import(&store, workspace.id, export, trust.trust_unverified).await;
    }
    let archive = archive::Archive::open(&options.file.unwrap_or_default())?;
    let (store, _lock) = options.deployment.open().await?;
    archive.restore(&store, options.trust.trust_unverified).await
}

/// It is drawn only on a terminal.
fn progress_bar(length: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:40} {percent:>3}%  {eta} left  {wide_msg}").expect("a valid template");
    ProgressBar::new(length as u64).with_style(style)
}

fn open_zip(path: &Path) -> anyhow::Result<ZipArchive<File>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    ZipArchive::new(file).with_context(|| format!("{} is not a whole zip file", path.display()))
}

/// One entry of a zip file, which may claim any size and unpack to any other.
fn read_entry(entry: impl Read) -> anyhow::Result<Vec<u8>> {
    const MAX_BYTES: usize = 256 * 1024 * 1024;
    let mut bytes = Vec::new();
    entry.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is larger than the limit of 256 MB");
    Ok(bytes)
}
