//! The parallel walk. Every name is opened relative to its folder's handle and never through a symlink.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    time::SystemTime,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
};
use truemark_core::{Content, Kind, NodePath};

use super::{
    push::STAGING_NAME,
    stat_cache::{Block, Stamp, StatCache},
    unusable,
};
use crate::{Entry, Fetch, SourceError};

/// A large folder is shared out between threads in runs of this many files.
const FILES_PER_TASK: usize = 256;
/// A file that changes under three reads in a row is left for the next run.
const READS_PER_FILE: usize = 3;

type Entries = Vec<(String, Entry)>;

pub(super) fn list(root: &Path, fetch: &Fetch<'_>) -> Result<Entries, SourceError> {
    let cache_dir = fetch.context.cache_dir;
    let cache_file = if fetch.bypass_caches { Vec::new() } else { StatCache::read(cache_dir) };
    let walk = Walk {
        fetch,
        began: SystemTime::now(),
        store: rustix::fs::stat(fetch.context.store_dir).ok(),
        cache: StatCache::parse(&cache_file).unwrap_or_default(),
        blocks: Mutex::default(),
    };
    if root.starts_with(fetch.context.store_dir) {
        return Err(SourceError::invalid("the source is inside the store; give another folder, or another `--store`"));
    }
    let handle = open_folder(CWD, root).map_err(|error| unusable(root, &error.into()))?;
    let children = children(&handle).map_err(|error| unusable(root, &error.into()))?;
    let mut runs = walk.folder(handle.as_fd(), "", children)?;
    if let Err(error) = walk.cache.replace(&walk.blocks.lock(), cache_dir) {
        tracing::warn!(%error, "the stat cache could not be written");
    }
    let mut entries = Vec::with_capacity(runs.iter().map(Vec::len).sum());
    runs.iter_mut().for_each(|run| entries.extend(std::mem::take(run)));
    Ok(entries)
}

pub(super) fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    rustix::fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Without blocking, in case a pipe has taken the file's place.
pub(super) fn open_file(parent: impl AsFd, name: &str) -> Result<File, Errno> {
    rustix::fs::openat(parent, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
        .map(File::from)
}

/// The kind of node that `stat` describes, if it is one.
pub(super) fn kind_of(stat: &Stat) -> Option<Kind> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile if Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR) => Some(Kind::Executable),
        FileType::RegularFile => Some(Kind::File),
        FileType::Symlink => Some(Kind::Symlink),
        _ => None,
    }
}

#[derive(Default)]
struct Children {
    files: Vec<String>,
    folders: Vec<String>,
    not_utf8: Vec<CString>,
}

fn children(folder: &OwnedFd) -> Result<Children, Errno> {
    let mut children = Children::default();
    for child in Dir::read_from(folder)? {
        let child = child?;
        let kind = match child.file_type() {
            FileType::Unknown => rustix::fs::statat(folder, child.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                .map(|stat| FileType::from_raw_mode(stat.st_mode))?,
            known => known,
        };
        match child.file_name().to_str() {
            Ok("." | ".." | ".git" | STAGING_NAME) => {}
            Ok(name) if kind == FileType::Directory => children.folders.push(name.to_owned()),
            Ok(name) => children.files.push(name.to_owned()),
            Err(_) => children.not_utf8.push(child.file_name().to_owned()),
        }
    }
    children.files.sort_unstable();
    children.folders.sort_unstable();
    Ok(children)
}

struct Walk<'a> {
    fetch: &'a Fetch<'a>,
    began: SystemTime,
    store: Option<Stat>,
    cache: StatCache<'a>,
    blocks: Mutex<Vec<(String, Block)>>,
}

impl Walk<'_> {
    /// Lists the folder whose path is `prefix`, which is empty or ends in a slash.
    fn folder(&self, handle: BorrowedFd<'_>, prefix: &str, children: Children) -> Result<Vec<Entries>, SourceError> {
        self.fetch.context.check_cancelled()?;
        let mut own = self.files(handle, prefix, &children.files)?;
        own.extend(children.not_utf8.iter().map(|name| {
            let path = format!("{prefix}{}", name.as_bytes().escape_ascii());
            (path, Entry::name_not_utf8())
        }));
        let below = children.folders.par_iter().map(|name| self.subfolder(handle, name, format!("{prefix}{name}")));
        let below: Vec<_> = below.collect::<Result<_, _>>()?;
        Ok([own].into_iter().chain(below.into_iter().flatten()).collect())
    }

    fn subfolder(&self, parent: BorrowedFd<'_>, name: &str, path: String) -> Result<Vec<Entries>, SourceError> {
        if !self.fetch.context.filter.enters(&path) {
            return Ok(Vec::new());
        }
        if let Err(invalid) = NodePath::new(&path) {
            return Ok(vec![vec![(path, Entry::Refused(invalid.reason))]]);
        }
        let opened = open_folder(parent, name).and_then(|handle| {
            let stat = rustix::fs::fstat(&handle)?;
            let is_store = self.store.is_some_and(|store| (store.st_dev, store.st_ino) == (stat.st_dev, stat.st_ino));
            Ok((if is_store { Children::default() } else { children(&handle)? }, handle))
        });
        match opened {
            Ok((children, handle)) => self.folder(handle.as_fd(), &format!("{path}/"), children),
            // Even a folder that has vanished: it may have been moved to where the walk has already been.
            Err(error) => Ok(vec![vec![(path, Entry::Unlisted(io::Error::from(error).to_string()))]]),
        }
    }

    fn files(&self, handle: BorrowedFd<'_>, prefix: &str, names: &[String]) -> Result<Entries, SourceError> {
        let stat = |name: &String| {
            let path = [prefix, name].concat();
            let admitted = self.fetch.context.filter.admits(&path);
            admitted.then(|| (path, rustix::fs::statat(handle, name, AtFlags::SYMLINK_NOFOLLOW)))
        };
        let found: Vec<_> = names.par_iter().with_min_len(FILES_PER_TASK).filter_map(stat).collect();

        let mut known = self.cache.folder(prefix);
        let mut recall =
            |path: &str, stat: &Result<Stat, Errno>| known.content(&path[prefix.len()..], stat.as_ref().ok()?);
        let recalled: Vec<_> = found.iter().map(|(path, stat)| recall(path, stat)).collect();

        let read = found.into_par_iter().zip(recalled).with_min_len(FILES_PER_TASK).map(|((path, stat), recalled)| {
            let (entry, stamp) = self.file(handle, &path[prefix.len()..], stat, recalled)?;
            Ok((path, entry, stamp))
        });
        let mut block = Block::default();
        let entries = read.collect::<Result<Vec<_>, SourceError>>()?.into_iter().map(|(path, entry, stamp)| {
            if let (Entry::Node(version), Some(stamp)) = (&entry, stamp) {
                block.push(&path[prefix.len()..], stamp, version.hash);
            }
            (path, entry)
        });
        let entries = entries.collect();
        if !block.0.is_empty() {
            self.blocks.lock().push((prefix.to_owned(), block));
        }
        Ok(entries)
    }

    /// One file's entry, with the stamp under which its hash may be remembered.
    fn file(
        &self,
        folder: BorrowedFd<'_>,
        name: &str,
        stat: Result<Stat, Errno>,
        recalled: Option<Content>,
    ) -> Result<(Entry, Option<Stamp>), SourceError> {
        let unreadable = |error: Errno| Ok((Entry::unreadable(io::Error::from(error)), None));
        let mut stat = match stat {
            Ok(stat) => stat,
            Err(error) => return unreadable(error),
        };
        for _ in 0..READS_PER_FILE {
            let Some(kind) = kind_of(&stat) else { return Ok((Entry::Ignored("a special file".into()), None)) };
            if let Some(refusal) = self.fetch.oversize(stat.st_size as u64) {
                return Ok((refusal, None));
            }
            if let Some(content) = recalled {
                return Ok((Entry::Node(content.as_kind(kind)), Some(Stamp::of(&stat))));
            }
            match self.read(folder, name, kind, &stat)? {
                Err(error) => return unreadable(error),
                Ok((entry, after)) if Stamp::of(&after) == Stamp::of(&stat) => {
                    return Ok((entry, Stamp::is_settled(&stat, self.began).then(|| Stamp::of(&stat))));
                }
                // What was read may be half of one version and half of the next.
                Ok((_, after)) => stat = after,
            }
        }
        Ok((Entry::unreadable("it kept changing while it was read"), None))
    }

    /// Reads a node, and returns its `stat` from after the read.
    fn read(
        &self,
        folder: BorrowedFd<'_>,
        name: &str,
        kind: Kind,
        stat: &Stat,
    ) -> Result<Result<(Entry, Stat), Errno>, SourceError> {
        let (entry, after) = if kind == Kind::Symlink {
            match rustix::fs::readlinkat(folder, name, Vec::new()) {
                Ok(target) => (self.fetch.take(kind, target.as_bytes())?, Ok(*stat)),
                Err(error) => return Ok(Err(error)),
            }
        } else {
            match open_file(folder, name) {
                Ok(mut file) => {
                    (self.fetch.take_stream(kind, stat.st_size as u64, &mut file)?, rustix::fs::fstat(&file))
                }
                Err(error) => return Ok(Err(error)),
            }
        };
        Ok(after.map(|after| (entry, after)))
    }
}
