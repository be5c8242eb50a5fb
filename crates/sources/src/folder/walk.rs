//! The parallel walk. Where the stat cache is of the partition's last listing, it lists only what differs from that.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{CWD, Stat};
use truemark_core::{NodePath, limits};

use super::{
    children::{Children, STORE_MARKER, is_store},
    file::{look_at, open_folder},
    gitignore::{self, Rules},
    ignore_cache,
    memo::Memo,
    name_cache::{self, NameCache},
    root::unusable,
    stamp::Stamp,
    stat_cache::{self, Block, Known, StatCache},
    threads,
};
use crate::{Entry, Fetch, Listing, SourceError};

/// A folder is shared out between threads in runs of at least this many files.
const FILES_PER_TASK: usize = 8;

type Entries = Vec<(String, Entry)>;

pub(super) fn list(root: &Path, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
    let context = &fetch.context;
    let [cache_file, ignore_file, name_file] = [stat_cache::FILE, ignore_cache::FILE, name_cache::FILE]
        .map(|file| if fetch.bypass_caches { Vec::new() } else { file.read(context.cache_dir) });
    let old = StatCache::parse(&cache_file).unwrap_or_default();
    let previous = fetch.previous.filter(|previous| previous.cursor == Some(&old.digest()));
    let handle = open_folder(CWD, root).map_err(|error| unusable(root, &error.into()))?;
    let walk = Walk {
        fetch,
        root,
        began: SystemTime::now(),
        changes_only: previous.is_some(),
        files_taken: 0.into(),
        old: &old,
        new: Mutex::default(),
        ignore_cache: Memo::parse(ignore_cache::FILE, &ignore_file),
        name_cache: NameCache::parse(&name_file, &handle),
    };
    let children = Children::of(&handle).map_err(|error| unusable(root, &error.into()))?;
    let rules = Rules::at_root(root, context.settings, &children).map_err(|error| unusable(root, &error))?;
    let runs = threads::apart(|| walk.folder(handle.as_fd(), "", children, rules))?;

    [&walk.ignore_cache, &walk.name_cache.memo].iter().for_each(|memo| memo.write(context.cache_dir));
    let new = walk.new.into_inner();
    if new != old {
        new.write(context.cache_dir);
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

struct Walk<'a> {
    fetch: &'a Fetch<'a>,
    root: &'a Path,
    began: SystemTime,
    changes_only: bool,
    files_taken: AtomicUsize,
    old: &'a StatCache<'a>,
    new: Mutex<StatCache<'a>>,
    ignore_cache: Memo<'a>,
    name_cache: NameCache<'a>,
}

impl<'a> Walk<'a> {
    /// Lists the folder whose path is `prefix`, which is empty or ends in a slash.
    fn folder(
        &self,
        handle: BorrowedFd<'_>,
        prefix: &str,
        mut children: Children,
        rules: Option<Arc<Rules>>,
    ) -> Result<Vec<Entries>, SourceError> {
        self.fetch.context.check_cancelled()?;
        let ignored = rules.as_deref().map(|rules| self.take_ignored(prefix, &mut children, rules)).transpose()?;
        let mut own = self.files(handle, prefix, children.files)?;
        own.extend(ignored.into_iter().flatten());
        own.extend(children.not_utf8.iter().map(|name| {
            let path = format!("{prefix}{}", name.as_bytes().escape_ascii());
            (path, Entry::Refused("its name is not UTF-8; rename or exclude it".into()))
        }));
        let below = children
            .folders
            .par_iter()
            .map(|name| self.subfolder(handle, name, format!("{prefix}{name}"), rules.as_ref()));
        let below: Vec<_> = below.collect::<Result<_, _>>()?;
        Ok([own].into_iter().chain(below.into_iter().flatten()).filter(|run| !run.is_empty()).collect())
    }

    /// Takes what git ignores out of `children`, and returns its entries.
    fn take_ignored(&self, prefix: &str, children: &mut Children, rules: &Rules) -> Result<Entries, SourceError> {
        let verdicts =
            ignore_cache::verdicts(&self.ignore_cache, rules, children).map_err(|error| unusable(self.root, &error))?;
        let (mut verdicts, mut entries, filter) = (verdicts.into_iter(), Entries::new(), self.fetch.context.filter);
        for (names, are_folders) in [(&mut children.files, false), (&mut children.folders, true)] {
            let paths = names.extract_if(.., |_| verdicts.next() == Some(true)).map(|name| [prefix, &name].concat());
            let wanted = paths.filter(|path| if are_folders { filter.enters(path) } else { filter.admits(path) });
            entries.extend(wanted.map(|path| (path, Entry::Ignored(gitignore::REASON.into()))));
        }
        Ok(entries)
    }

    fn subfolder(
        &self,
        parent: BorrowedFd<'_>,
        name: &str,
        path: String,
        outer: Option<&Arc<Rules>>,
    ) -> Result<Vec<Entries>, SourceError> {
        if !self.fetch.context.filter.enters(&path) {
            return Ok(Vec::new());
        }
        if let Err(invalid) = NodePath::new(&path) {
            return Ok(vec![vec![(path, Entry::Refused(invalid.reason))]]);
        }
        let open = || -> io::Result<_> {
            let handle = open_folder(parent, name)?;
            let children = self.name_cache.children(&handle, self.began)?;
            let rules = match self.fetch.context.settings.no_ignore {
                true => None,
                false => Rules::enter(outer, &self.root.join(&path), children.git_files())?,
            };
            Ok((handle, children, rules))
        };
        match open() {
            Ok((_, children, _)) if children.is_checkout => Ok(vec![vec![(path, Entry::Ignored("a checkout".into()))]]),
            Ok((handle, children, rules)) if !children.has_file(STORE_MARKER) || !is_store(&handle) => {
                self.folder(handle.as_fd(), &format!("{path}/"), children, rules)
            }
            Ok((handle, ..)) if self.is_own_store(&handle) => Ok(Vec::new()),
            Ok(_) => Ok(vec![vec![(path, Entry::Ignored("a Truemark store".into()))]]),
            // Even a folder that has vanished: it may have been moved to where the walk has already been.
            Err(error) => Ok(vec![vec![(path, Entry::Unlisted(error.to_string()))]]),
        }
    }

    fn is_own_store(&self, folder: &OwnedFd) -> bool {
        let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
        rustix::fs::fstat(folder).ok().map(identity)
            == rustix::fs::stat(self.fetch.context.store_dir).ok().map(identity)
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
