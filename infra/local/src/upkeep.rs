//! `trama backup` and `trama rotate-key`.

use std::path::PathBuf;

use secrecy::ExposeSecret;
use trama::DataFolder;

#[derive(clap::Args)]
pub struct Folder {
    /// The data folder
    #[arg(long, default_value = crate::DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
}

#[derive(clap::Args)]
pub struct Backup {
    /// The folder to create
    to: PathBuf,
    #[command(flatten)]
    from: Folder,
}

pub fn back_up(Backup { to, from }: Backup) -> anyhow::Result<()> {
    trama::backup::make(&from.data, &to)?;
    println!("Backed up. To restore it, copy {} and start `trama serve --data` on the copy.", to.display());
    Ok(())
}

pub fn rotate_key(Folder { data }: &Folder) -> anyhow::Result<()> {
    DataFolder::check_exists(data)?;
    let folder = DataFolder::open(data)?;
    folder.add_secret(folder.secret()?.expose_secret())?;
    println!("The key is new. Everyone must sign in again; tokens and stored secrets stay.");
    Ok(())
}
