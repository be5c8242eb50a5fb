//! Brings in what others did, without ever destroying a save.
//!
//! No check can rule out that a file is saved just as it is replaced, or later through a handle that was open all
//! along. So an update swaps the old file into the state folder and keeps it for a while. If it turns out to hold a
//! save, it is put back, and is an edit like any other.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    io::{self, Read},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rustix::{
    fs::{AtFlags, RenameFlags, renameat_with},
    io::Errno,
};
use truemark::{Version, disk::Stamp};

use super::{
    ignores::{CONFLICT_SUFFIX, is_reserved},
    state::{Entry, Replacement, STATE_DIR, State},
};
use crate::{
    by_folder::split,
    disk,
    error::{Context, Result},
    partition::Partition,
};

/// The folder in the state folder that holds new files before an update and old ones after it.
pub(super) const SWAP_DIR: &str = "swap";
/// How long a displaced file is kept, at least.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// How many replaced versions of a file are remembered.
const EARLIER_VERSIONS: usize = 4;

pub(super) struct Updater<'a> {
    root: &'a File,
    swap: File,
    state: &'a mut State,
}

fn updating() -> String {
    "update the checkout".into()
}

impl<'a> Updater<'a> {
    pub fn new(root: &'a File, state: &'a mut State) -> Result<Self> {
        let swap = disk::make_folders(root, &format!("{STATE_DIR}/{SWAP_DIR}")).context(updating)?;
        Ok(Self { root, swap, state })
    }

    /// Gives the files at `paths`, which were just found unedited, the partition's versions. Returns those that
    /// were updated, and those that failed with the reasons.
    pub fn update(
        &mut self,
        partition: &Partition,
        paths: &[String],
    ) -> Result<(Vec<String>, BTreeMap<String, String>)> {
        let is_off_limits = |path: &&String| is_reserved(path) || path.ends_with(CONFLICT_SUFFIX);
        let (off_limits, paths): (Vec<_>, Vec<_>) = paths.iter().partition(is_off_limits);
        let mut failed: BTreeMap<_, _> =
            off_limits.into_iter().map(|path| (path.clone(), "a checkout keeps that name for itself".into())).collect();
        let plan =
            |(path, id): (&String, u64)| Replacement::new(id, path, self.state.base(path), self.state.theirs(path));
        let mut planned: Vec<_> = paths.into_iter().zip(self.state.header.next_id..).map(plan).collect();
        if planned.is_empty() {
            return Ok((Vec::new(), failed));
        }
        let before: HashMap<_, _> =
            planned.iter().map(|it| (it.id, it.from.and_then(|_| self.stamp_at(&it.path)))).collect();
        // Deletes go first, since a new file may need the name of a folder that they empty, or the reverse.
        planned.sort_by_key(|replacement| replacement.to.is_some());
        self.remove_unrecorded().context(updating)?;
        self.state.header.next_id += planned.len() as u64;

        let stamps = self.stage(partition, &planned, &mut failed)?;
        planned.retain(|replacement| !failed.contains_key(&replacement.path));
        let recorded = self.state.header.replacements.len();
        self.state.header.replacements.extend(planned.iter().cloned());
        self.state.save().context(updating)?;

        let began = SystemTime::now();
        planned.retain(|replacement| {
            // Staging took time. A file that was saved meanwhile has an edit now, and is left alone.
            let is_as_before =
                replacement.from.is_none() || self.stamp_at(&replacement.path) == before[&replacement.id];
            let fail = |error| failed.insert(replacement.path.clone(), explain(&error));
            is_as_before && self.make(replacement).map_err(fail).is_ok()
        });
        let paths = planned.iter().map(|replacement| replacement.path.as_str());
        disk::sync_paths(self.root, paths).and_then(|()| self.swap.sync_all()).context(updating)?;
        let synced = SystemTime::now();
        self.state.header.replacements.truncate(recorded);
        let updated = planned.iter().map(|replacement| replacement.path.clone()).collect();
        for replacement in planned {
            let staged = stamps.get(&replacement.id).and_then(|staged| staged.if_settled(began));
            let stamp = staged.and_then(|staged| self.stamp_at(&replacement.path).filter(|now| now.is_renamed(staged)));
            self.record(replacement, stamp.and_then(|stamp| stamp.if_settled(synced)));
        }
        self.state.save().context(updating)?;
        Ok((updated, failed))
    }

    /// Writes the new files into the swap folder, durably, and returns their stamps.
    fn stage(
        &self,
        partition: &Partition,
        planned: &[Replacement],
        failed: &mut BTreeMap<String, String>,
    ) -> Result<BTreeMap<u64, Stamp>> {
        let writes: Vec<_> = planned.iter().filter(|replacement| replacement.to.is_some()).collect();
        let nodes: Vec<_> = writes.iter().filter_map(|write| Some((write.path.as_str(), write.to?))).collect();
        let outcomes = Mutex::new((BTreeMap::new(), failed));
        partition.read_each(&nodes, &|index, content| {
            let content = content.map_err(io::Error::other);
            match content.and_then(|content| self.stage_one(writes[index], nodes[index].1, content)) {
                Ok(stamp) => outcomes.lock().0.extend(stamp.map(|stamp| (writes[index].id, stamp))),
                Err(error) => drop(outcomes.lock().1.insert(writes[index].path.clone(), error.to_string())),
            }
            Ok(())
        })?;
        let names: Vec<_> = writes.iter().map(|write| write.id.to_string()).collect();
        disk::sync_paths(&self.swap, names.iter().map(String::as_str)).context(updating)?;
        Ok(outcomes.into_inner().0)
    }

    fn stage_one(&self, write: &Replacement, version: Version, content: &mut dyn Read) -> io::Result<Option<Stamp>> {
        let (name, (prefix, old_name)) = (write.id.to_string(), split(&write.path));
        let old = write.from.map(|_| disk::stat(&disk::descend(self.root, prefix)?, old_name)).transpose()?.flatten();
        disk::create_successor(&self.swap, &name, version.kind, old, content)?;
        Ok(disk::stat(&self.swap, &name)?.as_ref().map(Stamp::of))
    }

    /// One rename, which either happens or does not.
    fn make(&self, Replacement { id, path, from, to, .. }: &Replacement) -> io::Result<()> {
        let (id, (prefix, name)) = (id.to_string(), split(path));
        if to.is_none() {
            renameat_with(disk::descend(self.root, prefix)?, name, &self.swap, id, RenameFlags::NOREPLACE)?;
            disk::remove_empty_folders(self.root, path);
        } else if from.is_some() {
            renameat_with(&self.swap, id, disk::descend(self.root, prefix)?, name, RenameFlags::EXCHANGE)?;
        } else {
            let folder = disk::make_folders(self.root, prefix)?;
            let create = || renameat_with(&self.swap, &id, &folder, name, RenameFlags::NOREPLACE);
            // An empty folder is not in the way.
            create().or_else(|error| {
                rustix::fs::unlinkat(&folder, name, AtFlags::REMOVEDIR).or(Err(error)).and_then(|()| create())
            })?;
        }
        Ok(())
    }

    fn stamp_at(&self, path: &str) -> Option<Stamp> {
        let (prefix, name) = split(path);
        disk::stat(&disk::descend(self.root, prefix).ok()?, name).ok()?.as_ref().map(Stamp::of)
    }

    fn record(&mut self, replacement: Replacement, stamp: Option<Stamp>) {
        let old = self.state.entries().get(&replacement.path);
        let mut earlier: Vec<_> =
            old.into_iter().flat_map(|old| old.earlier.iter().copied().chain([old.base])).collect();
        earlier.drain(..earlier.len().saturating_sub(EARLIER_VERSIONS));
        self.state.set_entry(&replacement.path, replacement.to.map(|base| Entry { base, stamp, earlier }));
        if replacement.from.is_some() {
            self.state.header.replacements.push(Replacement { made_at: Some(SystemTime::now()), ..replacement });
        }
    }

    /// Finishes an update that was cut short, puts late saves back, and lets go of displaced files that have been kept
    /// long enough. Returns the paths that have a save again.
    pub fn review(&mut self) -> Result<Vec<String>> {
        self.try_review().context(updating)
    }

    fn try_review(&mut self) -> io::Result<Vec<String>> {
        let replacements = std::mem::take(&mut self.state.header.replacements);
        let (count, mut late) = (replacements.len(), Vec::new());
        for mut replacement in replacements {
            let (name, now) = (replacement.id.to_string(), SystemTime::now());
            let stamp = disk::stat(&self.swap, &name)?.as_ref().map(Stamp::of);
            let held = match stamp {
                Some(_) if stamp == replacement.checked => replacement.from,
                _ => disk::version_at(&self.swap, &name)?,
            };
            let is_late = stamp.is_some() && (held.is_none() || held != replacement.from && held != replacement.to);
            late.extend(is_late.then_some(replacement.id));
            replacement.checked = stamp.and_then(|stamp| stamp.if_settled(now)).filter(|_| held == replacement.from);
            match replacement.made_at.map(|at| at.elapsed().unwrap_or_default()) {
                // It was made if the swap folder no longer holds what it held before: the new file, or nothing.
                None if is_late || held != replacement.to => self.record(replacement, None),
                Some(age) if stamp.is_some() && (is_late || age < KEPT_FOR) => {
                    self.state.header.replacements.push(replacement);
                }
                _ => {}
            }
        }
        let restored = late.into_iter().filter_map(|id| self.put_back(id).transpose()).collect();
        if self.state.header.replacements.len() < count {
            self.state.save()?;
            self.remove_unrecorded()?;
        }
        restored
    }

    /// If the file at the path has been edited too, the late save goes beside it.
    fn put_back(&mut self, id: u64) -> io::Result<Option<String>> {
        let Some(index) = self.state.header.replacements.iter().position(|it| it.id == id) else { return Ok(None) };
        let Replacement { path, from, .. } = self.state.header.replacements[index].clone();
        let base = self.state.base(&path);
        if disk::version_at(self.root, &path)? == base {
            // The base goes back first. After a crash, the late save must not pass for an edit of the new version.
            self.state.header.replacements[index].to = base;
            self.state.set_base(&path, from);
            self.state.save()?;
            if self.make(&Replacement::new(id, &path, base, from)).is_ok() {
                return disk::sync_paths(self.root, [path.as_str()].into_iter()).map(|()| Some(path));
            }
        }
        // At the top, if its own folder has become a file or its name is too long.
        let places = [format!("{path}.{id}{CONFLICT_SUFFIX}"), format!("{id}{CONFLICT_SUFFIX}")];
        let is_moved = |path: &String| self.make(&Replacement::new(id, path, None, from)).is_ok();
        Ok(places.into_iter().find(is_moved))
    }

    /// Only what no saved record names may go, since a record is judged by whether its file is there.
    fn remove_unrecorded(&mut self) -> io::Result<()> {
        self.state.save()?;
        let recorded: HashSet<_> = self.state.header.replacements.iter().map(|it| it.id.to_string()).collect();
        for name in disk::Listing::of(&self.swap)?.files.into_iter().filter(|name| !recorded.contains(name)) {
            rustix::fs::unlinkat(&self.swap, name, AtFlags::empty())?;
        }
        Ok(())
    }
}

fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::EXIST | Errno::NOTDIR | Errno::LOOP) => "something that is not committed is in its way".into(),
        Some(Errno::INVAL) => "this file system cannot swap two files; make the checkout on a local disk".into(),
        _ => error.to_string(),
    }
}
