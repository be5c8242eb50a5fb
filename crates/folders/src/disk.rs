//! File operations below one root. Each folder is opened by name from its parent and never through a symlink, so no
//! path can lead outside the root.

use std::{
    ffi::CString,
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
};
use truemark::{
    Hash, Kind, Version,
    disk::{kind_of, open_file},
};

use crate::by_folder::{ancestors, split};

/// Up to this many files and folders are synced one by one. For more, syncing the whole file system is quicker.
const SYNCED_SINGLY: usize = 32;

pub(crate) fn open_folder(parent: &File, name: &str) -> io::Result<File> {
    Ok(truemark::disk::open_folder(parent, name)?.into())
}

/// Opens the folder at `path`, which may be empty or end in a slash.
pub(crate) fn descend(root: &File, path: &str) -> io::Result<File> {
    path.split_terminator('/').try_fold(open_folder(root, ".")?, |folder, name| open_folder(&folder, name))
}

/// Like [`descend`], and makes the folders that are missing.
pub(crate) fn make_folders(root: &File, path: &str) -> io::Result<File> {
    path.split_terminator('/').try_fold(open_folder(root, ".")?, |folder, name| {
        open_folder(&folder, name).or_else(|_| match rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open_folder(&folder, name),
            Err(error) => Err(error.into()),
        })
    })
}

/// Turns the errors that mean "nothing is there" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG) => Ok(None),
        _ => result.map(Some),
    }
}

pub(crate) fn stat(folder: &File, name: &str) -> io::Result<Option<Stat>> {
    if_present(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into))
}

pub(crate) fn is_folder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

/// A file's bytes, or a symlink's target.
pub(crate) fn open_node(folder: &File, name: &str, kind: Kind) -> io::Result<Box<dyn Read>> {
    Ok(match kind {
        Kind::Symlink => Box::new(io::Cursor::new(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes())),
        _ => Box::new(open_file(folder, name)?),
    })
}

pub(crate) fn hash_node(folder: &File, name: &str, kind: Kind) -> io::Result<Version> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(open_node(folder, name, kind)?)?;
    Ok(Version { kind, size: hasher.count(), hash: hasher.finalize().into() })
}

pub(crate) fn version_of(kind: Kind, bytes: &[u8]) -> Version {
    Version { kind, size: bytes.len() as u64, hash: Hash::of(bytes) }
}

/// The node at `path`. A folder or a special file is none.
pub(crate) fn version_at(root: &File, path: &str) -> io::Result<Option<Version>> {
    let (prefix, name) = split(path);
    let Some(folder) = if_present(descend(root, prefix))? else { return Ok(None) };
    stat(&folder, name)?.as_ref().and_then(kind_of).map(|kind| hash_node(&folder, name, kind)).transpose()
}

/// Makes a node where nothing is yet. `mode` is that of an executable, before the umask. A symlink has no handle.
pub(crate) fn create_node(
    folder: &File,
    name: &str,
    kind: Kind,
    mode: u32,
    content: &mut dyn Read,
) -> io::Result<Option<File>> {
    if kind == Kind::Symlink {
        let mut target = Vec::new();
        // No target may be this long, so what is cut off here is refused below.
        content.take(1 << 16).read_to_end(&mut target)?;
        // The system calls an empty target a missing file.
        let created = if target.is_empty() { Err(Errno::INVAL) } else { rustix::fs::symlinkat(target, folder, name) };
        return Ok(created.map(|()| None)?);
    }
    let mode = Mode::from_raw_mode(if kind == Kind::Executable { mode } else { mode & 0o666 });
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, mode)?);
    io::copy(content, &mut file)?;
    Ok(Some(file))
}

/// Makes a node that may take the place of `old`. It gets that file's permissions, so that a private one stays private.
pub(crate) fn create_successor(
    folder: &File,
    name: &str,
    kind: Kind,
    old: Option<Stat>,
    content: &mut dyn Read,
) -> io::Result<()> {
    let Some(old) = old.filter(|old| matches!(kind_of(old), Some(Kind::File | Kind::Executable))) else {
        return create_node(folder, name, kind, 0o777, content).map(drop);
    };
    let plain = old.st_mode & 0o666;
    let mode = if kind == Kind::Executable { plain | (plain & 0o444) >> 2 | 0o100 } else { plain };
    let file = create_node(folder, name, kind, 0o700, content)?;
    file.map_or(Ok(()), |file| Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(mode))?))
}

/// Removes the folders above `path` that are empty, innermost first.
pub(crate) fn remove_empty_folders(root: &File, path: &str) {
    for (prefix, name) in ancestors(path).rev().map(split) {
        let removed =
            descend(root, prefix).and_then(|parent| Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?));
        if if_present(removed).is_err() {
            return;
        }
    }
}

/// Removes a folder with all that it holds, if it is there.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Makes what happened at `paths` survive a power cut: the files' content, and the names in every folder above them.
pub(crate) fn sync_paths<'a>(root: &File, paths: impl Iterator<Item = &'a str>) -> io::Result<()> {
    let mut all = std::collections::BTreeSet::new();
    for path in paths {
        all.extend(ancestors(path).chain([path, "."]));
        if all.len() > SYNCED_SINGLY {
            return Ok(rustix::fs::syncfs(root)?);
        }
    }
    // In parallel, since syncs that wait together share one write of the file system's journal.
    all.into_par_iter().map(split).try_for_each(|(prefix, name)| {
        if_present(descend(root, prefix).and_then(|folder| Ok(open_file(&folder, name)?)))?
            .map_or(Ok(()), |it| it.sync_all())
    })
}

/// Replaces the file `name` in `folder` whole or not at all, and durably.
pub(crate) fn replace_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let aside = folder.join(format!("{name}.new"));
    let mut file = File::create(&aside)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(aside, folder.join(name))?;
    File::open(folder)?.sync_all()
}

/// A folder's names, in order.
#[derive(Default)]
pub(crate) struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
    pub not_utf8: Vec<CString>,
}

impl Listing {
    pub fn of(folder: &File) -> io::Result<Self> {
        let mut listing = Self::default();
        for child in Dir::read_from(folder)? {
            let child = child?;
            match (child.file_name().to_str(), child.file_type()) {
                (Ok("." | ".."), _) => {}
                (Ok(name), FileType::Directory) => listing.folders.push(name.to_owned()),
                (Ok(name), FileType::Unknown) if stat(folder, name)?.as_ref().is_some_and(is_folder) => {
                    listing.folders.push(name.to_owned());
                }
                (Ok(name), _) => listing.files.push(name.to_owned()),
                (Err(_), _) => listing.not_utf8.push(child.file_name().to_owned()),
            }
        }
        listing.files.sort_unstable();
        listing.folders.sort_unstable();
        Ok(listing)
    }
}

/// Walks in parallel from the folder at `prefix`. `visit` gets each folder, and leaves in its listing the subfolders
/// to enter. A folder that cannot be read has its error in place of a result.
pub(crate) fn walk<T: Send>(
    folder: io::Result<File>,
    prefix: String,
    visit: &(impl Fn(&File, &str, &mut Listing) -> T + Sync),
) -> Vec<Result<T, (String, io::Error)>> {
    let (mut listing, folder) = match folder.and_then(|folder| Ok((Listing::of(&folder)?, folder))) {
        Ok(opened) => opened,
        Err(error) => return vec![Err((prefix, error))],
    };
    let own = visit(&folder, &prefix, &mut listing);
    let enter = |name: &String| walk(open_folder(&folder, name), format!("{prefix}{name}/"), visit);
    let mut results: Vec<_> = listing.folders.par_iter().flat_map_iter(enter).collect();
    results.push(Ok(own));
    results
}
