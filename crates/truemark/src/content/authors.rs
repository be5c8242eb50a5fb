//! Which events last changed each node, and whom they credit.
//!
//! The index is derived from the log when it is first asked for, so writes pay nothing for it. It is saved now and
//! then, and can be lost at any time.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use imbl::OrdMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{
    Cause, Event, Hash, Kind, NodePath, PartitionName, Record, Resolution, Salvage, Tree, UpstreamCommit, Version,
};
use truemark_store::{Commit, Head, Store};

use crate::model::{Result, unless_lost};

const NOTE: &str = "change-index";
/// The index is saved once this many events, or this many changed paths, are only in memory.
const UNSAVED: u64 = 1024;
/// The same for a process that keeps the index in memory. A save rewrites a page for each path, and gains it nothing.
const UNSAVED_WHILE_CACHED: u64 = 16 * UNSAVED;

/// The last five events that changed one path, newest first and padded with zeros. Five fill a [`Version`], which lets
/// the index be a [`Tree`].
#[derive(Clone, Copy, Default)]
struct Changes([u64; 5]);

impl Changes {
    fn with(self, seq: u64) -> Self {
        let [a, b, c, d, _] = self.0;
        Self([seq, a, b, c, d])
    }

    fn encode(self) -> Version {
        let earlier = std::array::from_fn(|byte| self.0[1 + byte / 8].to_le_bytes()[byte % 8]);
        Version { kind: Kind::File, size: self.0[0], hash: Hash(earlier) }
    }

    fn decode(version: Version) -> Self {
        let (earlier, _) = version.hash.0.as_chunks();
        Self(std::array::from_fn(|at| at.checked_sub(1).map_or(version.size, |at| u64::from_le_bytes(earlier[at]))))
    }
}

/// The part of the index that is in the store.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Saved {
    /// The last event that it covers.
    head: Head,
    /// Its pages are there only while the store's epoch is this.
    epoch: u64,
    /// The event that filled the empty partition. Its nodes are not listed, so a first import costs nothing here.
    filled: u64,
    tree: Tree,
}

/// The index up to one event. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct ChangeIndex {
    head: Head,
    filled: u64,
    saved: Saved,
    unsaved: OrdMap<NodePath, Changes>,
}

impl ChangeIndex {
    /// The index up to event `seq`, from `cached` or the saved one if either is not past it, and else from the start.
    pub fn at(store: &Store, name: &PartitionName, cached: Option<Self>, seq: u64) -> Result<Self> {
        let (head, epoch) = (Head::genesis(name), store.epoch());
        let is_usable = |index: &Self| index.head.seq <= seq && index.saved.epoch == epoch;
        let of = |saved: Saved| Self { head: saved.head, filled: saved.filled, saved, unsaved: OrdMap::new() };
        let mut index = match cached.filter(is_usable) {
            Some(cached) => cached,
            None => store
                .note(name, NOTE)?
                .map(of)
                .filter(is_usable)
                .unwrap_or_else(|| of(Saved { head, epoch, filled: 0, tree: Tree::default() })),
        };
        for sealed in store.records(name, index.head, seq) {
            let sealed = sealed?;
            index.apply(store, &sealed.record)?;
            index.head = sealed.head();
        }
        Ok(index)
    }

    /// The last event that it covers.
    pub fn seq(&self) -> u64 {
        self.head.seq
    }

    /// Saves the index if enough is new. A failure, such as a full disk, only costs the next process time.
    pub fn save_if_due(&mut self, store: &Store, name: &PartitionName, is_cached: bool) {
        let enough = if is_cached { UNSAVED_WHILE_CACHED } else { UNSAVED };
        if (self.head.seq - self.saved.head.seq).max(self.unsaved.len() as u64) < enough {
            return;
        }
        let save = || {
            let edits = self.unsaved.iter().map(|(path, changes)| (path.clone(), Some(changes.encode())));
            let saved =
                Saved { head: self.head, filled: self.filled, tree: self.saved.tree.edit(edits, store)?, ..self.saved };
            let mut commit = Commit::at_epoch(saved.epoch);
            commit.note(name, NOTE, Some(&saved));
            Result::<_>::Ok(store.commit(commit).map(|()| saved)?)
        };
        match save() {
            Ok(saved) => (self.saved, self.unsaved) = (saved, OrdMap::new()),
            Err(error) => tracing::debug!(%error, "the index of changes was not saved"),
        }
    }

    fn apply(&mut self, store: &Store, record: &Record) -> Result<()> {
        match (&record.event, record.event.transition()) {
            (Event::Removed {}, _) => (self.filled, self.saved.tree, self.unsaved) = Default::default(),
            (_, Some(_)) if self.filled == 0 && self.unsaved.is_empty() && self.saved.tree.len == 0 => {
                self.filled = record.seq
            }
            (_, Some(transition)) => {
                for difference in transition.from.diff_from(transition.to, "", &Salvage(store)) {
                    self.add(store, &difference?.path, record.seq)?;
                }
            }
            (event, None) => {
                if let Some((path, ..)) = event.write().filter(|(_, before, after)| before != after) {
                    self.add(store, path, record.seq)?;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, store: &Store, path: &NodePath, seq: u64) -> Result<()> {
        self.unsaved.insert(path.clone(), self.changes(store, path)?.with(seq));
        Ok(())
    }

    fn changes(&self, store: &Store, path: &str) -> Result<Changes> {
        match self.unsaved.get(path) {
            Some(changes) => Ok(*changes),
            None => Ok(self.saved.tree.get(path, &Salvage(store))?.map(Changes::decode).unwrap_or_default()),
        }
    }

    /// The last few events that changed `path` after the partition was first filled, newest first.
    pub fn recent(&self, store: &Store, path: &str) -> Result<impl Iterator<Item = u64> + use<>> {
        Ok(self.changes(store, path)?.0.into_iter().take_while(|seq| *seq > 0))
    }

    /// Tells which event made the node at a path what it is. Paths must be asked about in order, from `start` on, so
    /// that one pass over the index serves a whole listing.
    pub fn last_from<'a>(self, store: &'a Store, start: &str) -> impl FnMut(&str) -> Result<u64> + use<'a> {
        let mut saved = self.saved.tree.entries_from(start, store).peekable();
        move |path| {
            while saved.next_if(|entry| entry.as_ref().is_ok_and(|(earlier, _)| earlier.as_str() < path)).is_some() {}
            let Changes([last, ..]) = match (self.unsaved.get(path), saved.peek()) {
                (Some(changes), _) => *changes,
                (None, Some(Ok((found, changes)))) if found.as_str() == path => Changes::decode(*changes),
                // A lookup can get past a lost page, where the pass cannot.
                (None, Some(Err(_))) => self.changes(store, path)?,
                (None, _) => Changes::default(),
            };
            Ok(if last > 0 { last } else { self.filled })
        }
    }
}

/// Who changed a node, and when.
#[derive(Clone)]
pub(crate) struct Credit {
    /// The author of a write or of the source's commit. Any other import is the system's, whoever asked for the run.
    pub by: Cause,
    pub at: Timestamp,
    /// The write's message, or the subject of the source's commit.
    pub message: Option<Arc<str>>,
    /// The source's commit.
    pub revision: Option<Arc<str>>,
}

/// Looks credits up in one log, and reads each event once.
pub(crate) struct Credits<'a> {
    store: &'a Store,
    name: &'a PartitionName,
    /// For each event: its own credit, and those of the paths that the source's commits name.
    events: HashMap<u64, (Credit, HashMap<String, Credit>)>,
}

impl<'a> Credits<'a> {
    pub fn new(store: &'a Store, name: &'a PartitionName) -> Self {
        Self { store, name, events: HashMap::new() }
    }

    /// The credit for what event `seq` did to `path`.
    pub fn of(&mut self, seq: u64, path: &str) -> Result<&Credit> {
        let (own, by_path) = match self.events.entry(seq) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(credits_in(self.store, &self.store.record(self.name, seq)?.record)?)
            }
        };
        Ok(by_path.get(path).unwrap_or(own))
    }
}

fn credits_in(store: &Store, record: &Record) -> Result<(Credit, HashMap<String, Credit>)> {
    let takes_upstreams = matches!(record.event, Event::ChangeResolved { how: Resolution::Theirs, .. });
    let by = record.event.author().filter(|_| !takes_upstreams).map_or(Cause::System, Cause::from);
    let own = Credit { by, at: record.at, message: record.message().cloned(), revision: None };
    let list = record.event.transition().and_then(|transition| transition.commits);
    let commits: Option<Vec<UpstreamCommit>> =
        unless_lost(list.map(|list| Ok(store.read_value(list)?)).transpose())?.flatten();
    let mut by_path = HashMap::new();
    for UpstreamCommit { revision, author, at, subject, paths } in commits.into_iter().flatten().rev() {
        let (message, revision) = (Some(subject.into()), Some(revision.into()));
        let credit = Credit { by: Cause::Person(author.into()), at, message, revision };
        by_path.extend(paths.into_iter().map(|path| (path, credit.clone())));
    }
    Ok((own, by_path))
}
