//! What the commands read: answers, files, and what they have kept.

use std::{
    io::{IsTerminal, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::{Serialize, de::DeserializeOwned};
use trama_shared::store::to_json;

pub fn ask(question: &str, is_secret: bool) -> anyhow::Result<String> {
    let input = std::io::stdin();
    if input.is_terminal() && is_secret {
        return Ok(rpassword::prompt_password(question)?);
    }
    if input.is_terminal() {
        eprint!("{question}");
    }
    Ok(input.lines().next().context("standard input is empty")??)
}

pub fn read_bytes(path: &str) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" { std::io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(path) };
    read.with_context(|| format!("cannot read {path}"))
}

pub fn read_text(path: &str) -> anyhow::Result<String> {
    Ok(trama_runtime::decode(&read_bytes(path)?)?)
}

pub fn folder() -> Option<PathBuf> {
    let base = std::env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(base.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("trama"))
}

pub fn read_file<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let read = || anyhow::Ok(serde_json::from_str(&trama_runtime::text_of(&std::fs::read(path)?)?)?);
    path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
}

/// The file is its user's alone, and is never seen half written.
pub fn write_file(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    let write = || {
        let folder = path.parent().context("it has no folder")?;
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(to_json(value).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
