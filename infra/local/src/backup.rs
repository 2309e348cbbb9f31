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
    data_folder::{BLOBS, SECRET, TABLE, open_private, private_folder, sync_folder},
};

const WANTED: &str = "backup-wanted";
const COPIES: &str = "backup";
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
    // As the server's user may be another, the folder gets the owner of the data.
    private_folder(&folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        std::os::unix::fs::chown(&folder, Some(data.metadata()?.uid()), None)?;
    }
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
            if entry.file_type().is_dir() {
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

/// `to` appears only once it is whole.
pub fn make(data: &Path, to: &Path) -> anyhow::Result<()> {
    ensure!(data.join(TABLE).exists(), "there is no data folder {}; name one with --data", data.display());
    ensure!(!to.exists(), "{} exists already", to.display());
    let draft = PathBuf::from_iter(to).with_added_extension("partial");
    ensure!(!draft.exists(), "{} is left from a backup that did not end; delete it", draft.display());
    let turn = open_private(&data.join("backup-lock"))?;
    turn.try_lock().context("another backup is under way")?;
    // Before, for the blobs that are erased later, and afterwards for those that are new.
    copy_blobs(data, &draft)?;
    copy_table(data)?;
    copy_blobs(data, &draft)?;
    copy_file(&data.join(COPIES).join(TABLE), &draft.join(TABLE))?;
    fs::remove_dir_all(data.join(COPIES))?;
    copy_file(&data.join(SECRET), &draft.join(SECRET))?;
    sync_folder(&draft)?;
    fs::rename(draft, to)?;
    Ok(sync_folder(&to.join(".."))?)
}
