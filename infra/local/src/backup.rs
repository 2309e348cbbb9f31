//! A copy of a data folder, which is itself a data folder.
//!
//! Only the process that has the table open can copy it. So a running server is asked by a file, and answers with another.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use walkdir::WalkDir;

use crate::{
    DataFolder, SqliteTable,
    data_folder::{BLOBS, SECRET, TABLE, give_to_owner_of, open_private, private_folder, sync_folder},
};

const WANTED: &str = "backup-wanted";
const COPIES: &str = ".table-copy";
const LOOK_EVERY: Duration = Duration::from_millis(500);
const TIME_TO_NOTICE: Duration = Duration::from_secs(10);
const TIME_TO_COPY: Duration = Duration::from_secs(1800);

/// The server's side, for as long as it runs.
pub async fn answer_requests(data: PathBuf, table: Arc<SqliteTable>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if data.join(WANTED).exists() {
            let (data, table) = (data.clone(), table.clone());
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || answer(&data, &table)).await {
                tracing::warn!(error = format!("{error:#}"), "a backup failed");
            }
        }
    }
}

fn answer(data: &Path, table: &SqliteTable) -> anyhow::Result<()> {
    let folder = data.join(COPIES);
    fs::remove_file(data.join(WANTED))?;
    let draft = folder.join("draft");
    let outcome = open_private(&draft).map_err(Into::into).and_then(|_| table.copy_to(&draft));
    match &outcome {
        Ok(()) => fs::rename(draft, folder.join(TABLE))?,
        // That also gives a full disk its room back.
        Err(_) => fs::remove_dir_all(folder)?,
    }
    outcome
}

fn wait_until(patience: Duration, is_so: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !is_so() && began.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(10));
    }
    is_so()
}

/// Leaves it in [`COPIES`].
fn copy_table(data: &Path) -> anyhow::Result<()> {
    let (folder, wanted) = (data.join(COPIES), data.join(WANTED));
    fs::remove_dir_all(&folder).ok();
    private_folder(&folder).and_then(|()| give_to_owner_of(data, &folder))?;
    open_private(&wanted)?;
    if let Ok(free) = DataFolder::open(data) {
        return answer(data, &*free.table()?);
    }
    if !wait_until(TIME_TO_NOTICE, || !wanted.exists()) {
        fs::remove_file(wanted)?;
        bail!("the process that is using {} does not answer", data.display());
    }
    wait_until(TIME_TO_COPY, || folder.join(TABLE).exists() || !folder.exists());
    ensure!(folder.join(TABLE).exists(), "the server could not copy its table; its log says why");
    Ok(())
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, open_private(to)?);
    io::copy(&mut source, &mut copy)?;
    copy.sync_all()
}

/// Those that the copy lacks. The server may erase one meanwhile.
fn copy_blobs(data: &Path, to: &Path) -> anyhow::Result<()> {
    for entry in WalkDir::new(data.join(BLOBS)).contents_first(true) {
        let copied = entry.map_err(io::Error::from).and_then(|entry| {
            let place = to.join(entry.path().strip_prefix(data).map_err(io::Error::other)?);
            if entry.path().is_dir() {
                private_folder(&place).and_then(|()| sync_folder(&place))
            } else if place.exists() {
                Ok(())
            } else {
                private_folder(place.parent().unwrap_or(to)).and_then(|()| copy_file(entry.path(), &place))
            }
        });
        copied.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

fn fill(data: &Path, draft: &Path) -> anyhow::Result<()> {
    // Before, for the blobs that are erased later, and afterwards for those that are new.
    copy_blobs(data, draft)?;
    copy_table(data)?;
    copy_blobs(data, draft)?;
    copy_file(&data.join(COPIES).join(TABLE), &draft.join(TABLE))?;
    copy_file(&data.join(SECRET), &draft.join(SECRET))?;
    Ok(sync_folder(draft)?)
}

/// `to` appears only once it is whole.
pub fn make(data: &Path, to: &Path) -> anyhow::Result<()> {
    DataFolder::check_exists(data)?;
    ensure!(!to.exists(), "{} exists already", to.display());
    let draft = PathBuf::from_iter(std::path::absolute(to)?.iter()).with_added_extension("partial");
    ensure!(!draft.exists(), "{} is left from a backup that was interrupted; delete it", draft.display());
    let existing = draft.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
    ensure!(!existing.starts_with(data.canonicalize()?), "a backup must be outside the data folder");
    let turn = open_private(&data.join("backup-lock"))?;
    turn.try_lock().context("another backup is under way")?;
    let outcome = fill(data, &draft).and_then(|()| Ok(fs::rename(&draft, to)?));
    // What is left would keep a full disk full.
    for folder in [data.join(COPIES), draft] {
        fs::remove_dir_all(folder).ok();
    }
    outcome
        .and_then(|()| Ok(sync_folder(&to.join(".."))?))
        .with_context(|| format!("cannot back up to {}", to.display()))
}
