//! What the model knows of the partition.

use std::collections::{BTreeMap, BTreeSet};

use truemark::{OnConflict, PreserveReason, PruneMode, Settings};

use super::{
    guard::Guard,
    node::{Node, clash, is_within},
    step::Who,
    upstream::{Files, Found, Item},
};

/// How many of a node's latest changes a write is compared with.
const CHANGES_COMPARED: usize = 5;

#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    pub files: Files,
    pub local: BTreeMap<String, Local>,
    /// The import's version under each of the system's writes.
    pub overwritten: BTreeMap<String, Option<Node>>,
    pub claims: BTreeSet<String>,
    pub shipped_paths: BTreeSet<String>,
    pub shipped_content: BTreeSet<[u32; 3]>,
    /// The last listing, while the settings would give the same.
    pub listing: Option<Found>,
    /// The nodes of the last listing, whatever the settings are now.
    pub manifest: Files,
    /// The revision that the last run read.
    pub revision: Option<u64>,
    /// What the last run that did not fail left undone.
    pub undone: Option<Undone>,
    /// Whether nothing has happened to the partition since that run.
    pub untouched: bool,
    /// What that run's validator refused, and whether the settings are still those of then.
    pub refused: Files,
    pub refusals_stand: bool,
    pub has_veto: bool,
    pub guard: Guard,
    /// Every change of each node, oldest first.
    pub history: BTreeMap<String, Vec<PastChange>>,
    /// People's deletes that only upstream's absence settled.
    pub absent: BTreeMap<String, Local>,
    /// The latest changes that arrived upstream for each path, oldest first.
    pub pushed: BTreeMap<String, Vec<Pushed>>,
}

#[derive(Clone, Default)]
pub struct Local {
    pub base: Option<Node>,
    /// Whether the base is from a source that the partition has left.
    pub foreign: bool,
    /// Who wrote it, with the latest last.
    pub writers: Vec<Who>,
    /// What a push set out with, until that is known to have arrived. A delete is `Some(None)`.
    pub offered: Option<Option<Node>>,
    /// Whether upstream took it back, so that no push may send it until it is resolved.
    pub taken_back: bool,
    /// Where a person moved it from.
    pub moved_from: Option<String>,
}

impl Local {
    /// Whether a run may merge it or move it without asking.
    pub fn has_usable_base(&self) -> bool {
        self.base.is_some() && !self.foreign && !self.taken_back
    }

    /// Both as one change, on the base of this one.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.writers.retain(|writer| !later.writers.contains(writer));
        self.writers.extend(&later.writers);
        Self { base: self.base, writers: self.writers, moved_from: later.moved_from.or(self.moved_from), ..later }
    }
}

#[derive(Clone)]
pub struct Pushed {
    pub revision: u64,
    pub node: Option<Node>,
    pub change: Local,
}

#[derive(Clone, Copy)]
pub struct PastChange {
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// Who wrote it, unless it came from upstream.
    pub writer: Option<Who>,
    /// Whether `gc` may have freed the bytes before it.
    pub is_trimmed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Undone {
    /// Where upstream's version is unknown, so is the reason.
    pub preserved: BTreeMap<String, Option<PreserveReason>>,
    pub failed: BTreeSet<String>,
    pub unpruned: BTreeSet<String>,
    pub prune_refused: bool,
}

impl Undone {
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// The code of the error that a command must end in.
pub type Refused = &'static str;

impl Model {
    pub fn new(settings: Settings, has_veto: bool) -> Self {
        Self {
            settings,
            files: Files::new(),
            local: BTreeMap::new(),
            overwritten: BTreeMap::new(),
            claims: BTreeSet::new(),
            shipped_paths: BTreeSet::new(),
            shipped_content: BTreeSet::new(),
            listing: None,
            manifest: Files::new(),
            revision: None,
            undone: None,
            untouched: false,
            refused: Files::new(),
            refusals_stand: false,
            has_veto,
            guard: Guard::default(),
            history: BTreeMap::new(),
            absent: BTreeMap::new(),
            pushed: BTreeMap::new(),
        }
    }

    pub fn held(&self, path: &str) -> Option<Node> {
        self.files.get(path).copied()
    }

    pub fn hold(&mut self, path: &str, node: Option<Node>, writer: Option<Who>) {
        let before = match node {
            Some(node) => self.files.insert(path.into(), node),
            None => self.files.remove(path),
        };
        let change = PastChange { before, after: node, writer, is_trimmed: false };
        self.history.entry(path.into()).or_default().push(change);
    }

    /// The latest changes of a node whose texts are sure to be stored, oldest first.
    pub fn recent_changes(&self, path: &str) -> &[PastChange] {
        let all = self.history.get(path).map_or(&[][..], Vec::as_slice);
        let count = all.iter().rev().take(CHANGES_COMPARED).take_while(|change| !change.is_trimmed).count();
        &all[all.len() - count..]
    }

    pub fn trim_history(&mut self) {
        self.history.values_mut().flatten().for_each(|change| change.is_trimmed = true);
    }

    pub fn has_room(&self, path: &str, node: Option<Node>) -> bool {
        node.is_none() || !self.files.keys().any(|other| clash(path, other))
    }

    pub fn is_excluded(&self, path: &str) -> bool {
        self.settings.exclude.iter().any(|rule| match rule.strip_prefix('*') {
            Some(ending) => path.split('/').any(|part| part.ends_with(ending)),
            None => path.split('/').next() == rule.strip_prefix('/'),
        })
    }

    pub fn is_claimed(&self, path: &str) -> bool {
        self.claims.iter().any(|claim| is_within(path, claim))
    }

    pub fn merges(&self) -> bool {
        self.settings.on_conflict == OnConflict::Merge
    }

    pub fn may_prune(&self, path: &str) -> bool {
        match self.settings.prune {
            PruneMode::Mirror => true,
            PruneMode::Owned => self.shipped_paths.contains(path),
            PruneMode::Never => false,
        }
    }
}

/// Upstream's node at `path`, or that it has none. The outer `None` is that the listing does not tell.
pub fn upstream_at(listing: &Found, path: &str) -> Option<Option<Node>> {
    match listing.get(path) {
        Some(Item::Node(node)) => Some(Some(*node)),
        None if !is_unlisted(listing, path) => Some(None),
        _ => None,
    }
}

fn is_unlisted(listing: &Found, path: &str) -> bool {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    folders.into_iter().any(|folder| listing.get(folder) == Some(&Item::Unlisted))
}
