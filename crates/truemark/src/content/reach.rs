//! Which content a partition's log refers to. `verify`, `gc` and `backup` all go by this.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use truemark_core::{Event, Hash, NodePath, PageError, Pages, PartitionName, Record, Resolution, State, Tree, Version};
use truemark_store::{Head, Store, StoreError};

use crate::model::{Error, Result};

/// Visits the nodes on the pages of `tree` that are not in `seen`, and returns the pages that are lost.
pub(crate) fn walk(
    store: &Store,
    tree: Tree,
    seen: &mut HashSet<Hash>,
    mut visit: impl FnMut(&NodePath, Version) -> Result<()>,
) -> Result<Vec<Hash>> {
    let (mut pending, mut lost) = (Vec::from_iter(tree.root), Vec::new());
    while let Some(hash) = pending.pop() {
        if !seen.insert(hash) {
            continue;
        }
        match store.load(hash) {
            Ok(page) => {
                page.nodes().iter().try_for_each(|(path, version)| visit(path, *version))?;
                pending.extend(page.children().collect::<Vec<_>>().into_iter().rev());
            }
            Err(PageError::Lost(_)) => lost.push(hash),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(lost)
}

pub(crate) fn has_lost_pages(store: &Store, tree: Tree) -> Result<bool> {
    Ok(!walk(store, tree, &mut HashSet::new(), |_, _| Ok(()))?.is_empty())
}

/// Everything that a log mentions, each with the event that does.
#[derive(Default)]
pub(crate) struct Mentions {
    trees: Vec<(u64, Tree, Role)>,
    lists: Vec<(u64, Hash)>,
    writes: Vec<Write>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Manifest,
    Nodes,
    /// Only its paths are used. The bodies are reached some other way, or not needed.
    Paths,
}

struct Write {
    seq: u64,
    path: NodePath,
    version: Version,
    by_person: bool,
}

/// The content that a partition needs.
#[derive(Default)]
pub(crate) struct Needs {
    pub pages: HashSet<Hash>,
    pub lost_pages: Vec<(u64, Hash)>,
    pub lists: Vec<(u64, Hash)>,
    /// Each body with one place where it is used.
    pub bodies: HashMap<Hash, (u64, NodePath)>,
    /// Kept if it is there: bases that a purge may have taken, and what is lost of history that the owner gave up.
    pub optional: HashSet<Hash>,
    /// Whether lost pages hide some of the partition's current nodes.
    hides_nodes: bool,
}

impl Needs {
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        let lists = self.lists.iter().map(|(_, hash)| hash);
        self.pages.iter().chain(lists).chain(self.bodies.keys()).chain(&self.optional).copied()
    }

    /// The content to keep when all else is freed.
    pub fn into_live(self, partition: &PartitionName) -> Result<HashSet<Hash>> {
        if self.hides_nodes {
            return Err(StoreError::Damaged(format!(
                "`{partition}` has lost part of its list of nodes, so nothing was freed; put the pack back or sync \
                 the partition, and then try again"
            ))
            .into());
        }
        Ok(self.hashes().collect())
    }

    /// The owner gave up the history before `kept_from`, and what is lost of it can never come back.
    fn excuse_before(&mut self, kept_from: u64) {
        let is_given_up = |(seq, _): &mut (u64, Hash)| *seq < kept_from;
        for (_, page) in self.lost_pages.extract_if(.., is_given_up) {
            self.pages.remove(&page);
            self.optional.insert(page);
        }
        self.optional.extend(self.lists.extract_if(.., is_given_up).map(|(_, list)| list));
        for required in self.lists.iter().map(|(_, list)| list).chain(self.bodies.keys()) {
            self.optional.remove(required);
        }
    }

    fn add(&mut self, seq: u64, path: &NodePath, version: Version) {
        self.bodies.entry(version.hash).or_insert_with(|| (seq, path.clone()));
    }
}

impl Mentions {
    /// Reads the whole log up to `head`.
    pub fn of(store: &Store, partition: &PartitionName, head: Head) -> Result<Self> {
        let mut mentions = Self::default();
        for sealed in store.records(partition, Head::genesis(partition), head.seq) {
            mentions.apply(&sealed?.record);
        }
        Ok(mentions)
    }

    pub fn apply(&mut self, record: &Record) {
        let (seq, event) = (record.seq, &record.event);
        if let Some(transition) = event.transition() {
            // A salvage starts from a tree whose pages are known to be lost.
            let from = (!matches!(event, Event::NodesLost(_))).then_some((seq, transition.from, Role::Paths));
            self.trees.extend(from.into_iter().chain([(seq, transition.to, Role::Nodes)]));
        }
        if let Some(upstream) = event.upstream() {
            self.trees.extend([(seq, upstream.manifest, Role::Manifest), (seq, upstream.retired, Role::Paths)]);
        }
        self.lists.extend(event.lists().map(|list| (seq, list)));
        let by_person = match event {
            Event::NodeWritten { author, .. } => Some(author.name().is_some()),
            Event::ChangeResolved { how: Resolution::Merge, .. }
            | Event::ChangeRestored { .. }
            | Event::ChangeMoved { .. } => Some(true),
            _ => None,
        };
        if let Some((by_person, (path, _, Some(version)))) = by_person.zip(event.write()) {
            self.writes.push(Write { seq, path: path.clone(), version, by_person });
        }
        self.state.apply(record);
    }

    /// What must stay for every point from `kept_from` on to be readable, and every point to be listed.
    pub fn needs(&self, store: &Store, partition: &PartitionName, kept_from: u64) -> Result<Needs> {
        let purged_at = self.state.purged_at;
        let horizon = kept_from.max(purged_at);
        let (oldest, _) = store.state_at(partition, horizon)?;
        let mut needs = Needs { lists: self.lists.clone(), ..Needs::default() };

        let oldest_trees = [(horizon, oldest.tree, Role::Nodes), (horizon, oldest.manifest(), Role::Manifest)];
        let (whole, listed): (Vec<_>, Vec<_>) =
            self.trees.iter().partition(|(seq, _, role)| *seq > horizon && *role != Role::Paths);
        let mut pages = HashSet::new();
        let whole = oldest_trees.iter().chain(whole).map(|tree| (tree, true));
        for (&(seq, tree, _), with_bodies) in whole.chain(listed.into_iter().map(|tree| (tree, false))) {
            let lost = walk(store, tree, &mut pages, |path, version| {
                if with_bodies {
                    needs.add(seq, path, version);
                }
                Ok(())
            })?;
            needs.lost_pages.extend(lost.into_iter().map(|page| (seq, page)));
        }
        needs.pages = pages;

        let versions = oldest.recent.iter().chain(oldest.local.iter().map(|(path, change)| (path, &change.version)));
        versions
            .filter_map(|(path, version)| Some((path, (*version)?)))
            .for_each(|(path, version)| needs.add(horizon, path, version));
        let bases = oldest.local.iter().map(|(path, change)| (path, &change.base)).chain(&oldest.system);
        for (path, base) in bases.filter_map(|(path, base)| Some((path, (*base)?))) {
            match purged_at {
                0 => needs.add(horizon, path, base),
                _ if kept_from > purged_at => drop(needs.optional.insert(base.hash)),
                _ => {}
            }
        }

        let old_personal = self.writes.iter().filter(|write| write.seq <= kept_from && write.by_person);
        let only_here = self.never_shipped(store, old_personal.map(|write| write.version.hash).collect())?;
        let kept = self
            .writes
            .iter()
            .filter(|write| write.seq > kept_from || write.by_person && only_here.contains(&write.version.hash));
        kept.for_each(|write| needs.add(write.seq, &write.path, write.version));
        let redacted: BTreeSet<_> = self.state.redacted.keys().copied().collect();
        let is_back = self.unredacted_places(store, &redacted)?;
        for erased in redacted.iter().filter(|hash| !is_back.contains_key(hash)) {
            needs.bodies.remove(erased);
            needs.optional.remove(erased);
        }
        needs.hides_nodes = !needs.lost_pages.is_empty() && has_lost_pages(store, self.state.tree)?;
        needs.excuse_before(kept_from);
        Ok(needs)
    }

    /// Those of `hashes` that the log mentions after it last redacted them, or at all if it never did, each with a
    /// node that had it.
    pub fn unredacted_places(&self, store: &Store, hashes: &BTreeSet<Hash>) -> Result<BTreeMap<Hash, NodePath>> {
        let redacted_at = |hash: &Hash| self.state.redacted.get(hash).copied().unwrap_or(0);
        let (mut places, mut seen) = (BTreeMap::new(), HashSet::new());
        let Some(earliest) = hashes.iter().map(redacted_at).min() else { return Ok(places) };
        let mut note = |seq: u64, path: &NodePath, Version { hash, .. }: Version| {
            if hashes.contains(&hash) && seq > redacted_at(&hash) {
                places.insert(hash, path.clone());
            }
            Ok(())
        };
        self.writes.iter().try_for_each(|write| note(write.seq, &write.path, write.version))?;
        // Newest first, since a page that several trees have is visited only once.
        for &(seq, tree, _) in self.trees.iter().rev().filter(|(seq, _, role)| *seq > earliest && *role != Role::Paths)
        {
            walk(store, tree, &mut seen, |path, version| note(seq, path, version))?;
        }
        Ok(places)
    }

    /// Those of `hashes` that no manifest has.
    fn never_shipped(&self, store: &Store, mut hashes: HashSet<Hash>) -> Result<HashSet<Hash>> {
        let mut seen = HashSet::new();
        for (_, manifest, _) in self.trees.iter().filter(|(_, _, role)| *role == Role::Manifest) {
            if hashes.is_empty() {
                break;
            }
            walk(store, *manifest, &mut seen, |_, version| {
                hashes.remove(&version.hash);
                Ok(())
            })?;
        }
        Ok(hashes)
    }
}

/// Frees what no log needs from the packs, and returns how many bytes that was.
pub(crate) fn collect(store: &Store) -> Result<u64> {
    store.collect(|| {
        let mut live = HashSet::new();
        for name in store.partitions()? {
            let mentions = Mentions::of(store, &name, store.head(&name)?)?;
            live.extend(mentions.needs(store, &name, mentions.state.kept_from)?.into_live(&name)?);
            live.extend(store.latest_snapshot(&name)?);
        }
        Ok::<_, Error>(live)
    })
}
