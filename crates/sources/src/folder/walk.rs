//! The parallel walk. Where the stat cache is of the partition's last listing, it lists only what differs from that.

use std::{
    ffi::CString,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    time::SystemTime,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Stat},
    io::Errno,
};
use truemark_core::{NodePath, limits};

use super::{
    file::{look_at, open_folder},
    push::STAGING_NAME,
    stat_cache::{Block, Known, Stamp, StatCache},
    threads, unusable,
};
use crate::{Entry, Fetch, Listing, SourceError};

/// A folder is shared out between threads in runs of at least this many files.
const FILES_PER_TASK: usize = 8;

type Entries = Vec<(String, Entry)>;

pub(super) fn list(root: &Path, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
    let context = &fetch.context;
    if root.starts_with(context.store_dir) {
        return Err(SourceError::invalid("the source is inside the store; give another folder, or another `--store`"));
    }
    let cache_file = if fetch.bypass_caches { Vec::new() } else { StatCache::read(context.cache_dir) };
    let old = StatCache::parse(&cache_file).unwrap_or_default();
    let previous = fetch.previous.filter(|previous| previous.cursor == Some(&old.digest()));
    let walk = Walk {
        fetch,
        began: SystemTime::now(),
        store: rustix::fs::stat(context.store_dir).ok(),
        changes_only: previous.is_some(),
        files_taken: 0.into(),
        old: &old,
        new: Mutex::default(),
    };
    let handle = open_folder(CWD, root).map_err(|error| unusable(root, &error.into()))?;
    let children = children(&handle).map_err(|error| unusable(root, &error.into()))?;
    let runs = threads::apart(|| walk.folder(handle.as_fd(), "", children))?;

    let new = walk.new.into_inner();
    if new != old
        && let Err(error) = new.write(context.cache_dir)
    {
        tracing::warn!(%error, "the stat cache could not be written");
    }
    // Each old gap is taken back first. One that is still there follows, and the last entry for a path counts.
    let gaps = previous.iter().flat_map(|previous| previous.gaps).map(|gap| gap.path.clone());
    let gone = old.0.iter().filter(|(folder, _)| previous.is_some() && !new.0.contains_key(*folder));
    let gone = gone.flat_map(|(folder, block)| block.nodes().map(move |(name, _)| [folder, name].concat()));
    let mut entries: Entries = gaps.chain(gone).map(|path| (path, Entry::Removed)).collect();
    entries.reserve(runs.iter().map(Vec::len).sum());
    runs.into_iter().for_each(|run| entries.extend(run));
    Ok(Listing { cursor: Some(new.digest()), changes_only: previous.is_some(), ..Listing::full(entries) })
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
    changes_only: bool,
    files_taken: AtomicUsize,
    old: &'a StatCache<'a>,
    new: Mutex<StatCache<'a>>,
}

impl<'a> Walk<'a> {
    /// Lists the folder whose path is `prefix`, which is empty or ends in a slash.
    fn folder(&self, handle: BorrowedFd<'_>, prefix: &str, children: Children) -> Result<Vec<Entries>, SourceError> {
        self.fetch.context.check_cancelled()?;
        let mut own = self.files(handle, prefix, children.files)?;
        own.extend(children.not_utf8.iter().map(|name| {
            let path = format!("{prefix}{}", name.as_bytes().escape_ascii());
            (path, Entry::Refused("its name is not UTF-8; rename or exclude it".into()))
        }));
        let below = children.folders.par_iter().map(|name| self.subfolder(handle, name, format!("{prefix}{name}")));
        let below: Vec<_> = below.collect::<Result<_, _>>()?;
        Ok([own].into_iter().chain(below.into_iter().flatten()).filter(|run| !run.is_empty()).collect())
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

    fn files(&self, handle: BorrowedFd<'_>, prefix: &str, names: Vec<String>) -> Result<Entries, SourceError> {
        let old_block = self.old.0.get(prefix);
        let mut old_nodes = old_block.iter().flat_map(|block| block.nodes()).peekable();
        let (mut entries, mut files) = (Entries::new(), Vec::with_capacity(names.len()));
        let path_of = |name: &str| [prefix, name].concat();
        let mut note_gone = |name: &str| entries.extend(self.changes_only.then(|| (path_of(name), Entry::Removed)));
        for name in &names {
            std::iter::from_fn(|| old_nodes.next_if(|(old, _)| *old < name.as_str()))
                .for_each(|(old, _)| note_gone(old));
            let known = old_nodes.next_if(|(old, _)| old == name).map(|(_, known)| known);
            // What the last listing had was admitted under the same rules.
            if self.changes_only && known.is_some() || self.fetch.context.filter.admits(&path_of(name)) {
                files.push((name.as_str(), known));
            }
        }
        old_nodes.for_each(|(old, _)| note_gone(old));
        if self.files_taken.fetch_add(files.len(), Ordering::Relaxed) + files.len() > limits::NODES {
            return Err(SourceError::too_many_nodes());
        }

        let look = |&(name, known): &(&str, Option<Known>)| match known.is_none().then(|| NodePath::new(&path_of(name)))
        {
            Some(Err(invalid)) => Ok((Entry::Refused(invalid.reason), Stamp::UNSETTLED)),
            _ => look_at((handle, name), known, self.began, self.fetch),
        };
        let found: Vec<_> = files.par_iter().with_min_len(FILES_PER_TASK).map(look).collect::<Result<_, _>>()?;
        let nodes = files.iter().zip(&found).filter_map(|((name, _), (entry, stamp))| match entry {
            Entry::Node(version) => Some((*name, Known { stamp: *stamp, kind: version.kind, hash: version.hash })),
            _ => None,
        });
        self.remember(prefix, nodes);
        for ((name, known), (entry, _)) in files.into_iter().zip(found) {
            let is_as_listed = matches!((&entry, known), (Entry::Node(version), Some(known)) if known.is(version));
            entries.extend((!(self.changes_only && is_as_listed)).then(|| (path_of(name), entry)));
        }
        Ok(entries)
    }

    fn remember<'n>(&self, prefix: &str, nodes: impl Iterator<Item = (&'n str, Known)> + Clone)
    where
        'a: 'n,
    {
        let block = match self.old.0.get(prefix) {
            _ if nodes.clone().next().is_none() => return,
            Some(old) if old.nodes().eq(nodes.clone()) => old.clone(),
            _ => Block::of(nodes),
        };
        self.new.lock().0.insert(prefix.to_owned().into(), block);
    }
}
