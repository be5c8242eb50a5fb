//! Finds the files that differ from their bases.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    time::SystemTime,
};

use rayon::prelude::*;
use truemark::{
    Kind, NodePath, Version,
    disk::{Stamp, is_checkout, kind_of, leads_into_mirror},
};

use super::{
    ignores::{CONFLICT_SUFFIX, Ignores, is_reserved},
    state::Entry,
};
use crate::{
    by_folder::{ByFolder, ancestors, split},
    disk,
};

/// What a scan found at one path. A file that is as it was has no finding.
pub(super) enum Finding {
    /// It is not its base. Absent if it was deleted.
    Edited(Option<Version>),
    /// It had to be read, and is its base after all.
    Restamped(Stamp),
    Ignored,
    /// It is the text of a conflict.
    ConflictText,
    /// It cannot be read, or cannot be a node. For a folder, this stands for all that it holds.
    Unusable(String),
}

pub(super) type Findings = BTreeMap<String, Finding>;

/// Looks at the whole checkout, or at `paths` and all below them.
pub(super) fn scan(root: &File, entries: &ByFolder<Entry>, paths: Option<&BTreeSet<String>>, limit: u64) -> Findings {
    let scan = Scan { root, entries, limit, ignores: Ignores::new(root), began: SystemTime::now() };
    match paths {
        None => scan.tree(String::new()).into_iter().collect(),
        Some(paths) => {
            paths.par_iter().filter(|path| !is_reserved(path)).flat_map_iter(|path| scan.path(path)).collect()
        }
    }
}

struct Scan<'a> {
    root: &'a File,
    entries: &'a ByFolder<Entry>,
    /// The size of the largest node.
    limit: u64,
    ignores: Ignores<'a>,
    began: SystemTime,
}

type Found = Vec<(String, Finding)>;

fn deleted(path: String) -> (String, Finding) {
    (path, Finding::Edited(None))
}

fn unusable(error: impl ToString) -> Finding {
    Finding::Unusable(error.to_string())
}

impl Scan<'_> {
    fn path(&self, path: &str) -> Found {
        if ancestors(path).any(|folder| self.is_other_checkout(folder)) {
            return Found::new();
        }
        let ((prefix, name), below) = (split(path), format!("{path}/"));
        let look = || -> io::Result<Found> {
            let folder = disk::if_present(disk::descend(self.root, prefix))?;
            let stat = folder.as_ref().map(|folder| disk::stat(folder, name)).transpose()?.flatten();
            let entry = self.entries.get(path);
            let own = match folder.filter(|_| stat.is_some_and(|stat| !disk::is_folder(&stat))) {
                Some(folder) => self.file(&folder, prefix, name, entry),
                None => entry.map(|_| deleted(path.to_owned())),
            };
            let mut found = match stat.is_some_and(|stat| disk::is_folder(&stat)) {
                true => self.unless_entered(path).map_or_else(|| self.tree(below.clone()), |finding| vec![finding]),
                false => self.entries.paths_within(&below).map(deleted).collect(),
            };
            found.extend(own);
            Ok(found)
        };
        look().unwrap_or_else(|error| vec![(path.to_owned(), unusable(error))])
    }

    fn tree(&self, prefix: String) -> Found {
        let visit = |folder: &File, prefix: &str, listing: &mut disk::Listing| self.folder(folder, prefix, listing);
        let unlisted = |(prefix, error): (String, _)| vec![(prefix.trim_end_matches('/').to_owned(), unusable(error))];
        let visited = disk::walk(disk::descend(self.root, &prefix), prefix, &visit);
        visited.into_iter().flat_map(|found| found.unwrap_or_else(unlisted)).collect()
    }

    fn folder(&self, folder: &File, prefix: &str, listing: &mut disk::Listing) -> Found {
        let (mut found, tracked) = (Found::new(), self.entries.folder(prefix));
        found.extend(self.entries.paths_outside(prefix, &listing.folders).into_iter().map(deleted));
        listing.folders.retain(|name| !is_reserved(name));
        listing.folders.retain(|name| {
            let finding = self.unless_entered(&[prefix, name].concat());
            finding.map(|finding| found.push(finding)).is_none()
        });
        for (name, entry) in tracked.into_iter().flatten() {
            found.extend(self.file(folder, prefix, name, Some(entry)));
        }
        let mut tracked_names = tracked.into_iter().flat_map(BTreeMap::keys).peekable();
        for name in &listing.files {
            while tracked_names.next_if(|tracked| *tracked < name).is_some() {}
            if tracked_names.next_if_eq(&name).is_none() && !is_reserved(name) {
                found.extend(self.file(folder, prefix, name, None));
            }
        }
        let not_utf8 = listing.not_utf8.iter().map(|name| format!("{prefix}{}", name.as_bytes().escape_ascii()));
        found.extend(not_utf8.map(|path| (path, unusable("its name is not UTF-8; rename it"))));
        found
    }

    /// Why the folder at `path` is not entered, if it is not.
    fn unless_entered(&self, path: &str) -> Option<(String, Finding)> {
        if self.entries.has_within(&format!("{path}/")) {
            return None;
        }
        let finding = self.unless_new(path, true).or_else(|| self.is_other_checkout(path).then_some(Finding::Ignored));
        Some((path.to_owned(), finding?))
    }

    fn is_other_checkout(&self, path: &str) -> bool {
        !self.entries.has_within(&format!("{path}/")) && disk::descend(self.root, path).is_ok_and(is_checkout)
    }

    /// Why something that is not tracked cannot be added, if it cannot.
    fn unless_new(&self, path: &str, is_folder: bool) -> Option<Finding> {
        match self.ignores.ignores(path, is_folder) {
            _ if path.ends_with(CONFLICT_SUFFIX) => Some(Finding::ConflictText),
            Ok(true) => Some(Finding::Ignored),
            Ok(false) => NodePath::new(path).err().map(|invalid| unusable(invalid.reason)),
            Err(error) => Some(unusable(format!("a `.gitignore` file above it cannot be read: {error}"))),
        }
    }

    fn file(&self, folder: &File, prefix: &str, name: &str, entry: Option<&Entry>) -> Option<(String, Finding)> {
        let look = || -> io::Result<Option<Finding>> {
            let Some(stat) = disk::stat(folder, name)?.filter(|stat| !disk::is_folder(stat)) else {
                return Ok(entry.map(|_| Finding::Edited(None)));
            };
            let stamp = Stamp::of(&stat);
            match entry {
                Some(entry) if entry.stamp == Some(stamp) => return Ok(None),
                None if let Some(finding) = self.unless_new(&[prefix, name].concat(), false) => {
                    return Ok(Some(finding));
                }
                _ => {}
            }
            let (size, base) = (stat.st_size as u64, entry.map(|entry| entry.base));
            let Some(kind) = kind_of(&stat) else {
                return Ok(Some(if entry.is_some() { unusable("it is a special file") } else { Finding::Ignored }));
            };
            if entry.is_none()
                && kind == Kind::Symlink
                && leads_into_mirror(rustix::fs::readlinkat(folder, name, Vec::new())?.as_bytes())
            {
                return Ok(Some(Finding::Ignored));
            }
            if size > self.limit && base.is_none_or(|base| base.size != size) {
                let reason = format!("its {size} bytes are past the limit of {}; raise `--max-node-size`", self.limit);
                return Ok(Some(unusable(reason)));
            }
            Ok(match disk::hash_node(folder, name, kind)? {
                version if Some(version) == base => stamp.if_settled(self.began).map(Finding::Restamped),
                version => Some(Finding::Edited(Some(version))),
            })
        };
        let finding = look().unwrap_or_else(|error| Some(unusable(error)))?;
        Some(([prefix, name].concat(), finding))
    }
}
