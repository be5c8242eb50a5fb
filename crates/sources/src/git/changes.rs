//! Compares two trees, entering only the folders that differ.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use gix::{
    ObjectId,
    bstr::{BStr, ByteSlice},
    objs::tree::{EntryKind, EntryRef},
};
use parking_lot::Mutex;
use rayon::prelude::*;
use truemark_core::{Kind, NodePath, limits};

use super::{blobs::Blob, fault::Fault, objects::Objects};
use crate::{Context, Entry, SourceError};

/// A few small trees that name each other can stand for billions of paths. So a walk that gets this far first
/// measures the whole tree, which takes one visit to each distinct folder.
const MEASURE_AFTER: usize = 200_000;
/// Folders of one depth are shared out between threads in runs of at least this many.
const FOLDERS_PER_TASK: usize = 16;
/// The reason that a blob's entry has until its content is taken.
pub(super) const NOT_READ: &str = "it was not read";

/// A listing whose blobs are yet to be read.
#[derive(Default)]
pub(super) struct Found {
    pub entries: Vec<(String, Entry)>,
    pub blobs: Vec<Blob>,
    pub links: Vec<Link>,
}

impl Found {
    fn append(&mut self, later: Self) {
        let start = self.entries.len();
        self.blobs.extend(later.blobs.into_iter().map(|blob| Blob { position: start + blob.position, ..blob }));
        self.entries.extend(later.entries);
        self.links.extend(later.links);
    }
}

/// A submodule's commit before and after. One of them is absent where the submodule came or went.
pub(super) struct Link {
    pub path: String,
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

/// What differs between the trees, and the paths in `unread` even where they do not. Every path starts with `prefix`,
/// which is empty or ends in a slash.
pub(super) fn between(
    objects: &Objects,
    prefix: &str,
    (old, new): (Option<ObjectId>, ObjectId),
    unread: &[&str],
    context: &Context<'_>,
) -> Result<Found, Fault> {
    let with_folders = |path| str::match_indices(path, '/').map(move |(end, _)| &path[..end]).chain([path]);
    let revisit = unread.iter().copied().flat_map(with_folders).collect();
    let walk = Walk { context, root: (prefix, new), revisit, visited: 0.into() };
    let (mut found, mut level) = (Found::default(), vec![Folder { prefix: prefix.into(), old, new: Some(new) }]);
    // A level at a time, so that a folder that cannot be listed has the last word on its path.
    while !level.is_empty() {
        for visit in walk.level(objects, &std::mem::take(&mut level))? {
            found.append(visit.found);
            level.extend(visit.below);
        }
    }
    Ok(found)
}

/// A folder before and after. Its `prefix` is its path, which is empty or ends in a slash.
struct Folder {
    prefix: String,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
}

/// What differs in one folder itself, and the folders in it that differ.
#[derive(Default)]
struct Visit {
    found: Found,
    below: Vec<Folder>,
}

/// What a tree's entry is to the partition.
enum Item {
    Folder(ObjectId),
    Blob(Kind, ObjectId),
    Submodule(ObjectId),
    Gap(Entry),
}

struct Walk<'a> {
    context: &'a Context<'a>,
    root: (&'a str, ObjectId),
    revisit: HashSet<&'a str>,
    visited: AtomicUsize,
}

impl Walk<'_> {
    fn level(&self, objects: &Objects, folders: &[Folder]) -> Result<Vec<Visit>, Fault> {
        if folders.len() < 2 * FOLDERS_PER_TASK {
            return folders.iter().map(|folder| self.folder(objects, folder)).collect();
        }
        // A handle on the objects serves one thread.
        let (shared, folders) = (Mutex::new(objects.clone()), folders.par_iter().with_min_len(FOLDERS_PER_TASK));
        folders.map_init(|| shared.lock().clone(), |objects, folder| self.folder(objects, folder)).collect()
    }

    fn folder(&self, objects: &Objects, Folder { prefix, old, new }: &Folder) -> Result<Visit, Fault> {
        self.context.check_cancelled()?;
        let (mut old_bytes, mut new_bytes, mut visit) = (Vec::new(), Vec::new(), Visit::default());
        let mut old = objects.tree(*old, &mut old_bytes)?.into_iter().peekable();
        let mut new = match objects.tree(*new, &mut new_bytes) {
            Err(Fault::Damaged(error)) if prefix != self.root.0 => {
                visit.found.entries.push((prefix.trim_end_matches('/').to_owned(), Entry::Unlisted(error.message)));
                return Ok(visit);
            }
            entries => entries?.into_iter().peekable(),
        };
        while let Some(name) = old.peek().into_iter().chain(new.peek()).map(|entry| entry.filename).min() {
            let is_named = |entry: &EntryRef<'_>| entry.filename == name;
            let (before, after) = (old.next_if(is_named), new.next_if(is_named));
            let is_revisited = || !self.revisit.is_empty() && self.revisit.contains(path_of(prefix, name).as_str());
            if before != after || is_revisited() {
                self.count_visit(objects)?;
                self.path(path_of(prefix, name), [before, after], &mut visit);
            }
        }
        Ok(visit)
    }

    fn path(&self, path: String, sides: [Option<EntryRef<'_>>; 2], Visit { found, below }: &mut Visit) {
        let [before, after] = sides.map(|entry| self.item(&path, entry?));
        let folder = |item: &Option<Item>| if let Some(Item::Folder(id)) = item { Some(*id) } else { None };
        let (old, new) = (folder(&before), folder(&after));
        below.extend(old.or(new).map(|_| Folder { prefix: format!("{path}/"), old, new }));
        let commit = |item: &Option<Item>| if let Some(Item::Submodule(id)) = item { Some(*id) } else { None };
        if let (old, new @ Some(_)) | (old @ Some(_), new) = (commit(&before), commit(&after)) {
            found.links.push(Link { path: path.clone(), old, new });
        }
        let entry = match (before, after) {
            (_, Some(Item::Blob(kind, id))) => {
                found.blobs.push(Blob { id, kind, position: found.entries.len() });
                Some(Entry::unreadable(NOT_READ))
            }
            (_, Some(Item::Gap(entry))) => Some(entry),
            (Some(Item::Blob(..) | Item::Gap(_)), _) => Some(Entry::Removed),
            _ => None,
        };
        found.entries.extend(entry.map(|entry| (path, entry)));
    }

    /// Nothing, if the rules leave it out.
    fn item(&self, path: &str, entry: EntryRef<'_>) -> Option<Item> {
        let filter = self.context.filter;
        let is_folder = entry.mode.is_tree() || entry.mode.is_commit() && self.context.settings.submodules;
        if !(if is_folder { filter.enters(path) } else { filter.admits(path) }) {
            return None;
        }
        if !entry.filename.is_utf8() {
            return Some(Item::Gap(Entry::name_not_utf8()));
        }
        if let Err(invalid) = NodePath::new(path) {
            return Some(Item::Gap(Entry::Refused(invalid.reason)));
        }
        let id = entry.oid.to_owned();
        Some(match entry.mode.kind() {
            EntryKind::Tree => Item::Folder(id),
            EntryKind::Blob => Item::Blob(Kind::File, id),
            EntryKind::BlobExecutable => Item::Blob(Kind::Executable, id),
            EntryKind::Link => Item::Blob(Kind::Symlink, id),
            EntryKind::Commit if is_folder => Item::Submodule(id),
            EntryKind::Commit => Item::Gap(Entry::Ignored("a submodule, and `--submodules` is off".into())),
        })
    }

    fn count_visit(&self, objects: &Objects) -> Result<(), Fault> {
        let is_too_large = match self.visited.fetch_add(1, Ordering::Relaxed) + 1 {
            MEASURE_AFTER => self.measure(objects, self.root, &mut HashMap::new()) > limits::NODES,
            // Each of the two trees may be as large as the limit.
            visited => visited > 2 * limits::NODES,
        };
        if is_too_large {
            return Err(SourceError::invalid(format!(
                "the tree has more than {} files and folders; narrow it with `--subdir` or `--exclude`",
                limits::NODES
            ))
            .into());
        }
        Ok(())
    }

    /// How many files and folders lie below a folder. One that cannot be read is the walk's to report.
    fn measure(
        &self,
        objects: &Objects,
        (prefix, id): (&str, ObjectId),
        known: &mut HashMap<ObjectId, usize>,
    ) -> usize {
        if let Some(&size) = known.get(&id) {
            return size;
        }
        let mut bytes = Vec::new();
        let entries = objects.tree(Some(id), &mut bytes).unwrap_or_default();
        let mut size = entries.len();
        for entry in entries.into_iter().filter(|entry| entry.mode.is_tree()) {
            let path = path_of(prefix, entry.filename);
            if let Some(Item::Folder(child)) = self.item(&path, entry) {
                size = size.saturating_add(self.measure(objects, (&format!("{path}/"), child), known));
            }
        }
        known.insert(id, size);
        size
    }
}

fn path_of(prefix: &str, name: &BStr) -> String {
    name.to_str().map_or_else(|_| format!("{prefix}{}", name.escape_ascii()), |name| [prefix, name].concat())
}
