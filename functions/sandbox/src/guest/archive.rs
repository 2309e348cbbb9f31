//! A difference as a `.tar.gz`. Its first entry lists the paths to remove, with a NUL after each.
//!
//! Every path is resolved beneath the root, so neither `..` nor a link leads out of it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail};
use cap_std::fs::Dir;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tar::{Archive, Builder, Entry, EntryType, Header};

use super::tree::Difference;
use crate::ROOT;

/// A header has whole seconds, and build tools compare finer times.
const EXACT_TIME: &str = "mtime";

pub fn pack(difference: &Difference, output: impl Write) -> anyhow::Result<()> {
    if difference.removed.is_empty() && difference.written.is_empty() {
        return Ok(());
    }
    let (mut archive, mut header) = (Builder::new(GzEncoder::new(output, Compression::fast())), Header::new_gnu());
    let removed = Vec::from_iter(difference.removed.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]));
    let (removed, mut first_names) = (removed.concat(), HashMap::new());
    header.set_size(removed.len() as u64);
    archive.append_data(&mut header, "removed", &removed[..])?;
    for (path, about) in &difference.written {
        let (whole_path, mut header) = (Path::new(ROOT).join(path), Header::new_gnu());
        header.set_metadata(about);
        let first_name = *first_names.entry(about.ino()).or_insert(*path);
        if about.is_symlink() {
            // The library tidies a target that fits in the header, which git would take for a change.
            let target = fs::read_link(whole_path)?;
            match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                Ok(()) => archive.append_data(&mut header, path, io::empty())?,
                Err(_) => archive.append_link(&mut header, path, target)?,
            }
        } else if about.is_dir() {
            archive.append_data(&mut header, path, io::empty())?;
        } else if first_name != *path {
            header.set_entry_type(EntryType::Link);
            header.set_size(0);
            archive.append_link(&mut header, path, first_name)?;
        } else {
            let time = format!("{}.{:09}", about.mtime(), about.mtime_nsec());
            archive.append_pax_extensions([(EXACT_TIME, time.as_bytes())])?;
            archive.append_data(&mut header, path, fs::File::open(whole_path)?)?;
        }
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

pub fn unpack(root: &Dir, input: impl Read) -> anyhow::Result<()> {
    let (mut archive, mut removed) = (Archive::new(GzDecoder::new(input)), Vec::new());
    let mut entries = archive.entries()?;
    entries.next().context("the archive is empty")??.read_to_end(&mut removed)?;
    for path in removed.split(|byte| *byte == 0).filter(|path| !path.is_empty()) {
        remove(root, Path::new(OsStr::from_bytes(path)))?;
    }
    for entry in entries {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        write(root, &path, &mut entry).with_context(|| format!("{} cannot be unpacked", path.display()))?;
    }
    // The checksum is at the very end.
    Ok(io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)?)
}

pub fn remove(root: &Dir, path: &Path) -> anyhow::Result<()> {
    match root.symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(about) if about.is_dir() => Ok(root.remove_dir_all(path)?),
        _ => Ok(root.remove_file(path)?),
    }
}

fn write(root: &Dir, path: &Path, entry: &mut Entry<impl Read>) -> anyhow::Result<()> {
    let (kind, permissions) = (entry.header().entry_type(), Permissions::from_mode(entry.header().mode()? & 0o777));
    if !(kind.is_dir() && root.symlink_metadata(path).is_ok_and(|about| about.is_dir())) {
        remove(root, path)?;
    }
    // Another run may have removed the folder that this one wrote in, or put a file in its place.
    if let Some(folder) = path.parent().filter(|folder| !root.is_dir(folder)) {
        let is_file = |place: &&Path| root.symlink_metadata(place).is_ok_and(|about| about.is_file());
        folder.ancestors().find(is_file).map_or(Ok(()), |file| root.remove_file(file))?;
        root.create_dir_all(folder)?;
    }
    match (kind, entry.link_name()?) {
        (EntryType::Directory, _) => {
            root.create_dir_all(path)?;
            root.set_permissions(path, cap_std::fs::Permissions::from_std(permissions))?;
        }
        (EntryType::Symlink, Some(target)) => root.symlink_contents(target, path)?,
        (EntryType::Link, Some(target)) => root.hard_link(target, root, path)?,
        (EntryType::Regular, _) => {
            let (time, mut file) = (exact_time(entry), root.create(path)?.into_std());
            io::copy(entry, &mut file)?;
            file.set_permissions(permissions)?;
            time.map_or(Ok(()), |time| file.set_modified(time))?;
        }
        _ => bail!("it is no file, folder or link"),
    }
    Ok(())
}

fn exact_time(entry: &mut Entry<impl Read>) -> Option<SystemTime> {
    let field = entry.pax_extensions().ok()??.flatten().find(|field| field.key() == Ok(EXACT_TIME))?;
    let (seconds, nanos) = field.value().ok()?.split_once('.')?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds.parse().ok()?, nanos.parse().ok()?))
}
