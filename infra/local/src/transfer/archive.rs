//! A whole workspace as one zip file: every item and file that it owns, as stored, and its members' accounts.
//!
//! It knows no kind of record, so whatever a workspace can hold moves with it.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Write as _},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trama_auth::{Arrival, Traveller};
use trama_shared::{
    ids::{MemberId, WorkspaceId},
    records::{
        credentials::Credential,
        format,
        workspace::{Member, Workspace},
    },
    store::{Portable, Store, Write},
};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{open_zip, progress_bar, read_entry};

const MANIFEST: &str = "trama.json";
const ACCOUNTS: &str = "accounts.json";
const ITEMS: &str = "items.jsonl";
const FILES: &str = "files/";
/// Few enough that the largest docs fit in memory.
const ITEMS_AT_ONCE: usize = 64;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    workspace: WorkspaceId,
    name: String,
    items: usize,
    files: Vec<String>,
}

pub async fn write(store: &Store, workspace: &Workspace, path: &Path) -> anyhow::Result<()> {
    ensure!(!path.exists(), "{} already exists; choose another name", path.display());
    // Only its owner can read it, and it gets its name only once it is whole.
    let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write {}", path.display()))?;
    let (mut zip, options) = (ZipWriter::new(draft), SimpleFileOptions::default().large_file(true));

    let (owner, mut addresses, mut beyond) = (workspace.id.to_string(), Vec::new(), None);
    loop {
        let (page, next) = store.scan_page(beyond.as_ref(), |address| address.owner() == owner).await?;
        addresses.extend(page);
        beyond = next;
        if beyond.is_none() {
            break;
        }
    }
    let files = store.file_names(workspace.id, "").await?;
    let (progress, mut items) = (progress_bar(addresses.len() + files.len()), 0);
    zip.start_file(ITEMS, options)?;
    for batch in addresses.chunks(ITEMS_AT_ONCE) {
        let mut lines = Vec::new();
        for item in store.portable(batch).await? {
            serde_json::to_writer(&mut lines, &item)?;
            lines.push(b'\n');
            items += 1;
        }
        zip.write_all(&lines)?;
        progress.inc(batch.len() as u64);
    }
    for name in &files {
        zip.start_file(format!("{FILES}{name}"), options)?;
        zip.write_all(&store.file(workspace.id, name).await?)?;
        progress.inc(1);
    }
    let accounts = Traveller::all(store, workspace.id).await?;
    zip.start_file(ACCOUNTS, options)?;
    zip.write_all(&serde_json::to_vec(&accounts)?)?;
    let manifest =
        Manifest { format: format::VERSION, workspace: workspace.id, name: workspace.name.clone(), items, files };
    zip.start_file(MANIFEST, options)?;
    zip.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
    let draft = zip.finish()?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path).with_context(|| format!("cannot write {}", path.display()))?;
    progress.finish_and_clear();
    println!(
        "Exported {} to {}: {items} records, {} files and {} accounts.\nIt holds private rooms and password hashes; keep it safe.",
        workspace.name,
        path.display(),
        manifest.files.len(),
        accounts.len()
    );
    Ok(())
}

pub struct Archive {
    zip: ZipArchive<File>,
    manifest: Manifest,
}

fn read_json<T: DeserializeOwned>(zip: &mut ZipArchive<File>, name: &str) -> anyhow::Result<T> {
    Ok(serde_json::from_slice(&read_entry(zip.by_name(name)?)?)?)
}

impl Archive {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut zip = open_zip(path)?;
        let manifest: Manifest = read_json(&mut zip, MANIFEST).with_context(|| {
            format!("{} is not from `trama export`; for Slack's, use `trama import slack`", path.display())
        })?;
        let (theirs, ours) = (manifest.format, format::VERSION);
        ensure!(theirs == ours, "the archive has format version {theirs}, and this release reads only version {ours}");
        Ok(Self { zip, manifest })
    }

    /// The workspace's own record is written last. Until then nobody can enter it, and the import can be run again.
    pub async fn restore(mut self, store: &Store, trusts_unverified: bool) -> anyhow::Result<()> {
        let (id, name) = (self.manifest.workspace, self.manifest.name.clone());
        ensure!(store.get(Workspace::key(id)).await?.is_none(), "the workspace {name} is already here");
        ensure!(
            !trama_auth::is_being_erased(store, id).await?,
            "{name} is still being erased here; let the server finish"
        );
        let arrivals = self.arrivals(store, trusts_unverified).await?;
        let merged = Vec::from_iter(arrivals.iter().filter(|arrival| arrival.ids.0 != arrival.ids.1));

        let progress = progress_bar(self.manifest.items + self.manifest.files.len());
        let renames =
            Vec::from_iter(merged.iter().map(|arrival| (arrival.ids.0.to_string(), arrival.ids.1.to_string())));
        let (record, jobs) =
            self.restore_items(store, &renames, &progress).await.context("the records were not imported")?;
        for file in &self.manifest.files {
            let bytes = self.zip.by_name(&format!("{FILES}{file}")).map_err(Into::into).and_then(read_entry);
            store.put_file(id, file, bytes.with_context(|| format!("the archive's file {file} is damaged"))?).await?;
            progress.inc(1);
        }
        let mut notices = String::new();
        for Arrival { email, ids, .. } in merged {
            change_id(store, id, *ids).await?;
            notices +=
                &format!("\n{email} keeps the account that they had here, and needs new tokens, their agents' too.");
        }
        for arrival in arrivals {
            store.commit(arrival.writes).await?;
        }
        store.commit_each(jobs).await?;
        store.commit(vec![record]).await?;
        store.settle().await?;
        progress.finish_and_clear();
        println!("Imported {name}, as the workspace {id}.{notices}");
        Ok(())
    }

    async fn arrivals(&mut self, store: &Store, trusts_unverified: bool) -> anyhow::Result<Vec<Arrival>> {
        let travellers: Vec<Traveller> =
            read_json(&mut self.zip, ACCOUNTS).context("the archive's accounts are damaged")?;
        let (mut arrivals, mut taken) = (Vec::new(), HashSet::new());
        for traveller in travellers {
            let arrival = traveller.arrive(store, self.manifest.workspace, trusts_unverified).await?;
            ensure!(taken.insert(arrival.ids.1), "{} and another member would become one account here", arrival.email);
            arrivals.push(arrival);
        }
        Ok(arrivals)
    }

    /// Gives back, unwritten, the workspace's own record and its jobs.
    async fn restore_items(
        &mut self,
        store: &Store,
        renames: &[(String, String)],
        progress: &indicatif::ProgressBar,
    ) -> anyhow::Result<(Write, Vec<Write>)> {
        let (own, owner) = (Workspace::key(self.manifest.workspace).address, self.manifest.workspace.to_string());
        let (mut record, mut jobs, mut batch, mut count) = (None, Vec::new(), Vec::new(), 0);
        for line in BufReader::new(self.zip.by_name(ITEMS)?).lines() {
            let line = renames.iter().fold(line?, |line, (old, new)| line.replace(old, new));
            count += 1;
            let item: Portable =
                serde_json::from_str(&line).with_context(|| format!("line {count} of {ITEMS} is damaged"))?;
            match item {
                item if item.address.owner() != owner => bail!("line {count} of {ITEMS} belongs to another workspace"),
                item if item.address == own => record = Some(item.into_write()),
                item if item.is_job() => jobs.push(item.into_write()),
                item => batch.push(item.into_write()),
            }
            if batch.len() == ITEMS_AT_ONCE {
                store.commit_each(std::mem::take(&mut batch)).await?;
                progress.set_position(count as u64);
            }
        }
        store.commit_each(batch).await?;
        ensure!(
            count == self.manifest.items,
            "the archive should have {} records, and has {count}",
            self.manifest.items
        );
        Ok((record.context("the archive has no record of the workspace itself")?, jobs))
    }
}

/// A token spells its member's id, so those from before the change are of no use.
async fn change_id(store: &Store, workspace: WorkspaceId, (old, new): (MemberId, MemberId)) -> anyhow::Result<()> {
    let member = store.get(Member::key(workspace, new)).await?.context("an account in the archive has no member")?;
    let first_id = member.first_id.or(Some(old));
    store.commit(vec![Write::replace(&member, &Member { first_id, ..member.data.clone() })]).await?;
    Ok(store.clear(&Credential::of(workspace, new)).await?)
}
