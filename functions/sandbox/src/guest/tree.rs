//! The sandbox's files at one moment, and how two such moments differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Metadata, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};

use crate::{Change, HOME, MAX_FILES, MAX_LISTED_CHANGES, PROJECT, ROOT, Scope};

/// File times come from a clock that moves in steps of up to this.
const TICK: Duration = Duration::from_millis(10);
const HISTORY: &str = ".git";
const INSTALLED: [&str; 2] = ["node_modules", "__pycache__"];
/// A folder that holds one of these is a build's cache, or a virtual environment.
const SIGNS_OF_INSTALLING: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// By paths from the root. A folder comes just before what it holds.
#[derive(Default)]
pub struct Tree(BTreeMap<PathBuf, Metadata>);

pub struct Difference<'a> {
    pub removed: BTreeSet<&'a Path>,
    pub written: Vec<(&'a Path, &'a Metadata)>,
}

fn from_root(path: &'static str) -> &'static Path {
    Path::new(&path[ROOT.len() + 1..])
}

/// No program can set a file's change time, so no edit goes unseen.
fn changed_at(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
}

fn is_same(old: &Metadata, new: &Metadata) -> bool {
    old.mode() == new.mode() && (new.is_dir() || (changed_at(old), old.ino()) == (changed_at(new), new.ino()))
}

/// The outermost of `units` that holds the path.
fn unit_of<'a>(path: &'a Path, units: &BTreeSet<&Path>) -> Option<&'a Path> {
    path.ancestors().filter(|folder| units.contains(folder)).last()
}

impl Tree {
    /// Sockets and pipes are left out. What its owner cannot read is made readable.
    pub fn scan() -> anyhow::Result<Self> {
        let (mut all, mut folders) = (BTreeMap::new(), vec![PathBuf::from(ROOT)]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).context("a folder is nested too deeply, or cannot be read")? {
                let (path, mut about) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                let needed = if about.is_dir() { 0o700 } else { 0o400 };
                if about.mode() & needed != needed {
                    fs::set_permissions(&path, Permissions::from_mode(about.mode() | needed))?;
                    about = path.symlink_metadata()?;
                }
                folders.extend(about.is_dir().then(|| path.clone()));
                if about.is_dir() || about.is_file() || about.is_symlink() {
                    all.insert(path.strip_prefix(ROOT)?.to_owned(), about);
                }
                ensure!(all.len() as u64 <= MAX_FILES, "there are more than the limit of {MAX_FILES} files");
            }
        }
        Ok(Self(all))
    }

    /// As they would be unpacked: a sparse file at its full length, and a file with several names once.
    pub fn bytes(&self) -> u64 {
        let files = self.0.values().filter(|about| about.is_file()).map(|about| (about.ino(), about.len()));
        BTreeMap::from_iter(files).into_values().fold(0, u64::saturating_add)
    }

    /// Otherwise a second change within one tick would leave a file looking as it did.
    pub fn let_the_clock_move_on(&self) {
        let latest = self.0.values().map(changed_at).max();
        let pause = latest.and_then(|latest| (latest + TICK).duration_since(SystemTime::now()).ok());
        std::thread::sleep(pause.unwrap_or_default().min(TICK));
    }

    /// The folders that tools have filled, and can fill again.
    pub fn installed(&self) -> impl Iterator<Item = &Path> {
        let folders = self.0.keys().filter_map(|path| match path.file_name()?.to_str()? {
            name if INSTALLED.contains(&name) => Some(path.as_path()),
            name if SIGNS_OF_INSTALLING.contains(&name) => path.parent(),
            _ => None,
        });
        folders.filter(|folder| folder.iter().count() > 1).chain([from_root(HOME)])
    }

    /// The folders that make sense only whole.
    fn units<'a>(&'a self, old: &'a Self) -> BTreeSet<&'a Path> {
        let histories = self.0.keys().chain(old.0.keys()).filter(|path| path.ends_with(HISTORY));
        self.installed().chain(old.installed()).chain(histories.map(PathBuf::as_path)).collect()
    }

    fn changes<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = (&'a Path, &'a Metadata, Change)> {
        let gone = old.0.iter().filter(|(path, was)| self.0.get(*path).is_none_or(|now| now.is_dir() != was.is_dir()));
        let written = self.0.iter().filter_map(|(path, now)| match old.0.get(path) {
            None => Some((path.as_path(), now, Change::Added)),
            Some(was) => (!is_same(was, now)).then_some((path.as_path(), now, Change::Modified)),
        });
        gone.map(|(path, was)| (path.as_path(), was, Change::Deleted)).chain(written)
    }

    pub fn since<'a>(&'a self, old: &'a Self, scope: Scope) -> Difference<'a> {
        let units = if scope == Scope::Units { self.units(old) } else { BTreeSet::new() };
        let (mut removed, mut written) = (BTreeSet::new(), BTreeSet::new());
        for (path, _, change) in self.changes(old) {
            match (unit_of(path, &units), change) {
                (Some(unit), _) => removed.insert(unit),
                (None, Change::Deleted) => unit_of(path, &removed).is_none() && removed.insert(path),
                (None, _) => written.insert(path),
            };
        }
        let is_written = |(path, _): &(&Path, _)| {
            scope == Scope::Everything || written.contains(path) || unit_of(path, &removed).is_some()
        };
        let written = self.0.iter().map(|(path, about)| (path.as_path(), about)).filter(is_written).collect();
        Difference { removed, written }
    }

    pub fn sources_changed_since(&self, old: &Self) -> Vec<(String, Change)> {
        let units = self.units(old);
        let sources = self.changes(old).filter(|(path, about, _)| !about.is_dir() && unit_of(path, &units).is_none());
        let in_project = |(path, _, change): (&Path, _, _)| {
            Some((path.strip_prefix(from_root(PROJECT)).ok()?.to_string_lossy().into_owned(), change))
        };
        sources.filter_map(in_project).take(MAX_LISTED_CHANGES).collect()
    }
}
