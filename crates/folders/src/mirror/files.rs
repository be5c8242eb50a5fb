//! The files of one version: writing them, sharing them with the next version, and noticing damage.
//!
//! Two things show that a file was touched, without reading it. The fraction of a second in its mtime is derived from
//! its hash and mode, and any write resets that. And its ctime is later than the seal, a time that the mirror records
//! once it has finished making and removing links, which move the ctime too.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, ErrorKind, Read},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, Stat},
    io::Errno,
};
use truemark::{
    Kind, Version,
    disk::{Stamp, kind_of},
};

use crate::{
    by_folder::{ByFolder, split},
    disk,
    error::{Context, Result},
    partition::Partition,
};

/// How far the mtime of a file that changes several times a second may run ahead of the clock.
const SECONDS_AHEAD: i64 = 60;

pub(super) type Tree = ByFolder<Version>;

/// How a folder differs from the tree that it should hold.
#[derive(Default)]
pub(super) struct Damage {
    /// The tree's paths that are missing or wrong.
    pub paths: BTreeSet<String>,
    /// Whether the folder has anything that the tree has not.
    pub has_strays: bool,
    /// Whether a file had to be read. It will be again, until the next seal.
    pub was_read: bool,
}

impl Damage {
    pub fn is_any(&self) -> bool {
        self.has_strays || !self.paths.is_empty()
    }
}

pub(super) fn inspect(root: io::Result<File>, tree: &Tree, sealed_at: i64) -> Damage {
    let visit = |folder: &File, prefix: &str, listing: &mut disk::Listing| {
        let (mut damage, folders, files) = (Damage::default(), listing.folders.len(), tree.folder(prefix));
        listing.folders.retain(|name| tree.has_within(&format!("{prefix}{name}/")));
        damage.has_strays = listing.folders.len() < folders
            || !listing.not_utf8.is_empty()
            || listing.files.iter().any(|name| files.is_none_or(|files| !files.contains_key(name)));
        damage.paths.extend(tree.paths_outside(prefix, &listing.folders));
        for (name, version) in files.into_iter().flatten() {
            let stat = disk::stat(folder, name).ok().flatten().filter(|stat| looks_like(stat, version));
            let is_suspect = stat.is_some_and(|stat| Stamp::of(&stat).changed_at() > sealed_at);
            damage.was_read |= is_suspect;
            if stat.is_none() || is_suspect && disk::hash_node(folder, name, version.kind).ok() != Some(*version) {
                damage.paths.insert([prefix, name].concat());
            }
        }
        damage
    };
    let mut all = Damage::default();
    for visited in disk::walk(root, String::new(), &visit) {
        let unreadable = |(prefix, _): (String, _)| Damage {
            paths: tree.paths_within(&prefix).collect(),
            has_strays: true,
            was_read: false,
        };
        let damage = visited.unwrap_or_else(unreadable);
        all.paths.extend(damage.paths);
        all.has_strays |= damage.has_strays;
        all.was_read |= damage.was_read;
    }
    all
}

fn looks_like(stat: &Stat, version: &Version) -> bool {
    // Some file systems keep only whole seconds.
    let has_mark = [0, u64::from(mark(version, stat))].contains(&stat.st_mtime_nsec);
    kind_of(stat) == Some(version.kind)
        && stat.st_size as u64 == version.size
        && (version.kind == Kind::Symlink || has_mark && stat.st_mode & 0o222 == 0)
}

/// The nanoseconds of a file's mtime. They are whole microseconds, which more file systems keep.
fn mark(version: &Version, stat: &Stat) -> u32 {
    ((version.hash.leading_bits() ^ u64::from(stat.st_mode)) % 999_999 + 1) as u32 * 1000
}

/// Hard-links the files of `tree` into the empty folder `to`, apart from those to `skip`. Returns the paths that could
/// not be linked, for instance because the file system has no hard links.
pub(super) fn link(from: &File, to: &File, tree: &Tree, skip: &BTreeSet<String>) -> Vec<String> {
    let link_folder = |(prefix, files): (&str, &BTreeMap<String, Version>)| {
        let is_skipped = |name: &str| !skip.is_empty() && skip.contains(&[prefix, name].concat());
        let names: Vec<_> = files.keys().filter(|name| !is_skipped(name)).collect();
        let open = || Some((disk::descend(from, prefix).ok()?, disk::make_folders(to, prefix).ok()?));
        let folders = if names.is_empty() { None } else { open() };
        let is_linked = |name: &str| {
            folders
                .as_ref()
                .is_some_and(|(from, to)| rustix::fs::linkat(from, name, to, name, AtFlags::empty()).is_ok())
        };
        names.into_iter().filter(|name| !is_linked(name)).map(|name| [prefix, name].concat()).collect::<Vec<_>>()
    };
    tree.folders_within("").collect::<Vec<_>>().into_par_iter().flat_map_iter(link_folder).collect()
}

/// Takes `paths` out of `root`, with the folders that they leave empty.
pub(super) fn remove(root: &File, paths: &BTreeSet<String>) -> io::Result<()> {
    for path in paths {
        let (prefix, name) = split(path);
        match disk::descend(root, prefix).and_then(|folder| Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)) {
            Ok(()) => disk::remove_empty_folders(root, path),
            // It is a folder of other paths, whose turn will come.
            Err(error) if error.kind() == ErrorKind::IsADirectory => {}
            failed => drop(disk::if_present(failed)?),
        }
    }
    Ok(())
}

/// Writes the nodes that `tree` has at `paths`, and returns those that this file system cannot hold, with the reasons.
/// `live` is the version that they will replace. With `may_be_gone`, content that cannot be read is left out too.
pub(super) fn write(
    partition: &Partition,
    (root, live): (&File, Option<&File>),
    tree: &Tree,
    paths: &BTreeSet<String>,
    may_be_gone: bool,
) -> Result<BTreeMap<String, String>> {
    let nodes: Vec<_> = paths.iter().filter_map(|path| Some((path.as_str(), *tree.get(path)?))).collect();
    let unwritable = Mutex::new(BTreeMap::new());
    partition.read_each(&nodes, &|index, content| {
        let (path, version) = nodes[index];
        let reason = match content.map(|content| write_node((root, live), path, version, content)) {
            Ok(Err(error)) if is_lasting(&error) => error.to_string(),
            Err(gone) if may_be_gone || gone.is_restriction() => gone.to_string(),
            written => return written?.context(|| format!("write `{path}` into the mirror")),
        };
        unwritable.lock().insert(path.to_owned(), reason);
        Ok(())
    })?;
    let unwritable = unwritable.into_inner();
    unwritable.keys().for_each(|path| disk::remove_empty_folders(root, path));
    Ok(unwritable)
}

/// Whether the fault lies in the node's name or target, so that trying again cannot help.
fn is_lasting(error: &io::Error) -> bool {
    let lasting = [Errno::NAMETOOLONG, Errno::INVAL, Errno::ILSEQ, Errno::EXIST, Errno::NOTDIR, Errno::LOOP];
    Errno::from_io_error(error).is_some_and(|errno| lasting.contains(&errno))
}

fn write_node(
    (root, live): (&File, Option<&File>),
    path: &str,
    version: Version,
    content: &mut dyn Read,
) -> io::Result<()> {
    let (prefix, name) = split(path);
    let Some(file) = disk::create_node(&disk::make_folders(root, prefix)?, name, version.kind, 0o555, content)? else {
        return Ok(());
    };
    let stat = rustix::fs::fstat(&file)?;
    // Web servers and Python tell a changed file by its mtime in whole seconds, so each version gets a later one. It
    // starts a second back, which keeps the fraction out of the future.
    let old = live.and_then(|live| disk::stat(&disk::descend(live, prefix).ok()?, name).ok()?);
    let after_old = old.map(|old| old.st_mtime + 1).filter(|second| *second < stat.st_mtime + SECONDS_AHEAD);
    let second = after_old.unwrap_or(0).max(stat.st_mtime - 1);
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(second.max(0) as u64, mark(&version, &stat)))
}
