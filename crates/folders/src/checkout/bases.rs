//! The bytes of the versions that files were made from.
//!
//! Nearly all are in the partition. The checkout keeps the two kinds that are not. One is a save that was merged on its
//! way in: the partition has only the merge, but the person's next save may be an edit of their own text. The other is
//! the base that a conflict is finished from.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use truemark::{Hash, Version, limits};

use super::state::State;
use crate::{disk, error::Result, partition::Partition};

pub(super) struct Bases<'a> {
    dir: PathBuf,
    partition: &'a Partition,
}

impl<'a> Bases<'a> {
    pub fn new(state_dir: &Path, partition: &'a Partition) -> Self {
        Self { dir: state_dir.join("bases"), partition }
    }

    /// Absent if the version was purged or lost.
    pub fn read(&self, path: &str, version: Version) -> Result<Option<Vec<u8>>> {
        match fs::read(self.dir.join(version.hash.to_string())) {
            Ok(bytes) if Hash::of(&bytes) == version.hash => Ok(Some(bytes)),
            _ => self.partition.read(path, version),
        }
    }

    /// Like [`Bases::read`], and also absent if it is too large to merge.
    pub fn text(&self, path: &str, version: Version) -> Result<Option<Vec<u8>>> {
        if version.size > limits::TEXT_BYTES { Ok(None) } else { self.read(path, version) }
    }

    /// It is not synced: losing it turns a merge into a conflict, and no more.
    pub fn keep(&self, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        fs::write(self.dir.join(Hash::of(bytes).to_string()), bytes)
    }

    pub fn remove_unused(&self, state: &State) -> io::Result<()> {
        let Some(kept) = disk::if_present(fs::read_dir(&self.dir))? else { return Ok(()) };
        let entries = state.entries().folders_within("").flat_map(|(_, files)| files.values());
        // A base that is the partition's current version is in the partition.
        let bases = state.header.behind.keys().filter_map(|path| state.base(path));
        let used = entries.flat_map(|entry| entry.earlier.iter().copied()).chain(bases);
        let used = used.chain(state.header.conflicts.values().filter_map(|conflict| conflict.next_base));
        let used: HashSet<_> = used.map(|version| self.dir.join(version.hash.to_string())).collect();
        kept.flatten().map(|file| file.path()).filter(|path| !used.contains(path)).try_for_each(fs::remove_file)
    }
}
