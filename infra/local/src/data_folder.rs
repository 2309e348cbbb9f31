//! The folder that holds everything: the table, the blobs and the signing secret.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail};
use object_store::{ObjectStore, local::LocalFileSystem};
use secrecy::{ExposeSecret, SecretString};
use trama_shared::{
    secrets::{self, Signer},
    store::{Store, table::Table},
};

use crate::SqliteTable;

pub(crate) const TABLE: &str = "trama.db";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const SECRET: &str = "secret";

pub struct DataFolder {
    path: PathBuf,
    /// The system lets go of it when the process ends, however that happens.
    _lock: File,
}

impl DataFolder {
    pub fn check_exists(path: &Path) -> anyhow::Result<()> {
        anyhow::ensure!(path.join(TABLE).exists(), "there is no data folder {}; name one with --data", path.display());
        Ok(())
    }

    /// Creates the folder if need be, and takes it for this process alone.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let lock = private_folder(&path.join(BLOBS)).and_then(|()| open_private(&path.join("lock")));
        let lock = lock.with_context(|| format!("cannot use {} as the data folder", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another server is using {}; stop it, or choose another folder with --data", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the data folder"),
        }
    }

    pub fn table(&self) -> anyhow::Result<Arc<SqliteTable>> {
        let path = self.path.join(TABLE);
        // SQLite gives its other files the permissions of this one.
        open_private(&path).context("cannot open the database")?;
        SqliteTable::open(&path).map(Arc::new)
    }

    /// A store of `table` and this folder's blobs.
    pub fn store(&self, table: Arc<dyn Table>) -> anyhow::Result<Store> {
        let blobs: Arc<dyn ObjectStore> =
            Arc::new(LocalFileSystem::new_with_prefix(self.path.join(BLOBS))?.with_fsync(true));
        Ok(Store::new(table, move || Ok(blobs.clone())))
    }

    /// Where e-mail goes when there is no server to send it through.
    pub fn mail(&self) -> anyhow::Result<PathBuf> {
        let path = self.path.join("mail");
        private_folder(&path).context("cannot make the folder for e-mail")?;
        Ok(path)
    }

    /// The secret that all signing keys derive from, made on the first start.
    pub fn secret(&self) -> anyhow::Result<SecretString> {
        let path = self.path.join(SECRET);
        match fs::read_to_string(&path) {
            Ok(secret) if Signer::is_sound(&secret) => Ok(secret.trim().into()),
            Ok(_) => bail!("{} is damaged; restore it, or delete it to sign everyone out", path.display()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if self.path.join(TABLE).exists() {
                    tracing::warn!(
                        "{} is missing, so there is a new key, and stored secrets cannot be read",
                        path.display()
                    );
                }
                self.add_secret("")
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Puts a new secret before the `earlier` ones, and gives them all.
    pub fn add_secret(&self, earlier: &str) -> anyhow::Result<SecretString> {
        let all = format!("{}\n{earlier}", secrets::mint("", &[]).expose_secret());
        let (path, draft) = (self.path.join(SECRET), self.path.join("secret.new"));
        let mut file = open_private(&draft)?;
        give_to_owner_of(&self.path, &draft)?;
        file.set_len(0)?;
        file.write_all(all.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        sync_folder(&self.path)?;
        Ok(all.into())
    }
}

/// What root makes must still be the server's to use.
#[cfg(unix)]
pub(crate) fn give_to_owner_of(data: &Path, made: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};
    if rustix::process::geteuid().is_root() { chown(made, Some(data.metadata()?.uid()), None) } else { Ok(()) }
}

#[cfg(not(unix))]
pub(crate) fn give_to_owner_of(_: &Path, _: &Path) -> std::io::Result<()> {
    Ok(())
}

pub(crate) fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

pub(crate) fn private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub(crate) fn open_private(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}
