//! What a run must do.

use std::collections::{BTreeMap, BTreeSet};

use truemark::{Outcome, PreserveReason};

use super::{
    model::{Local, Model, is_unlisted},
    node::{Node, clash},
    upstream::{Files, Found, Item},
};

/// The path whose prune the host vetoes, in the worlds that have a veto.
pub const VETOED: &str = "a/kept";

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub reconcile: bool,
    pub force: bool,
    pub approved: bool,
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

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    pub written: BTreeSet<String>,
    pub pruned: BTreeSet<String>,
    pub merged: BTreeSet<String>,
    pub settled: BTreeSet<String>,
    pub discarded: BTreeSet<String>,
    /// People's deletes that settle unless the prune is refused. It is empty once that is known.
    pub gone_upstream_too: BTreeSet<String>,
}

pub struct Run {
    pub outcome: Outcome,
    pub changes: Changes,
    /// Whether it found all as the last run left it.
    pub repeats: bool,
}

impl Model {
    /// What the source ships under the settings. Excluded means absent.
    pub fn listing_of(&self, mut found: Found) -> Found {
        let is_excluded = |path: &str| {
            self.settings.exclude.iter().any(|rule| match rule.strip_prefix('*') {
                Some(ending) => path.split('/').any(|part| part.ends_with(ending)),
                None => path.split('/').next() == rule.strip_prefix('/'),
            })
        };
        found.retain(|path, _| !is_excluded(path));
        for item in found.values_mut() {
            if matches!(item, Item::Node(node) if node.exceeds(self.settings.max_node_size)) {
                *item = Item::Unreadable;
            }
        }
        found
    }

    pub fn is_converged(&self) -> bool {
        self.untouched && self.undone.as_ref().is_some_and(Undone::is_nothing)
    }

    pub fn run(&mut self, listing: Option<Found>, options: Options) -> Run {
        let Some(listing) = listing else {
            self.untouched = false;
            return Run { outcome: Outcome::Failed, changes: Changes::default(), repeats: false };
        };
        let is_same = self.untouched && self.listing.as_ref() == Some(&listing);
        if is_same && self.is_converged() && !options.reconcile && !options.force {
            return Run { outcome: Outcome::Skipped, changes: Changes::default(), repeats: true };
        }
        let (mut changes, mut undone) = (Changes::default(), Undone::default());
        self.refused.clear();
        let known = self.files.keys().chain(self.local.keys()).chain(self.overwritten.keys()).chain(listing.keys());
        for path in known.cloned().collect::<BTreeSet<_>>() {
            self.judge(path, &listing, options, &mut changes, &mut undone);
        }
        let unlisted = listing.iter().filter(|(_, item)| **item == Item::Unlisted);
        undone.failed.extend(unlisted.map(|(folder, _)| format!("{folder}/")));
        undone.prune_refused = is_partial(&listing) || !options.approved && self.is_accident(&listing, &changes);
        for path in std::mem::take(&mut changes.gone_upstream_too) {
            if undone.prune_refused {
                undone.preserved.insert(path, Some(PreserveReason::Deleted));
            } else {
                self.overwritten.remove(&path);
                changes.settled.extend(self.local.remove(&path).map(|_| path));
            }
        }
        if undone.prune_refused {
            for path in std::mem::take(&mut changes.pruned) {
                match self.local.get(&path) {
                    Some(local) => drop(undone.preserved.insert(path.clone(), self.reason(&path, local, None))),
                    None => drop(undone.unpruned.insert(path)),
                }
            }
        }
        self.stop_clashes(&listing, &mut changes, &mut undone);
        self.land(&listing, &mut changes);
        let repeats = is_same && changes == Changes::default() && self.undone.as_ref() == Some(&undone);
        (self.listing, self.undone, self.untouched, self.refusals_stand) = (Some(listing), Some(undone), true, true);
        Run { outcome: Outcome::Imported, changes, repeats }
    }

    /// The table for one path.
    fn judge(&mut self, path: String, listing: &Found, options: Options, changes: &mut Changes, undone: &mut Undone) {
        let theirs = match listing.get(&path) {
            _ if self.is_claimed(&path) => return,
            Some(Item::Unreadable) => return undone.failed.extend([path]),
            Some(Item::Node(node)) => Some(*node),
            _ if is_unlisted(listing, &path) => {
                return undone.preserved.extend(self.local.contains_key(&path).then_some((path, None)));
            }
            _ => None,
        };
        if let Some(refused) = theirs.filter(|node| node.is_invalid() && self.held(&path) != theirs) {
            self.refused.insert(path.clone(), refused);
            return undone.failed.extend([path]);
        }
        if self.merges() && !options.force && self.merge(&path, theirs) {
            changes.merged.insert(path.clone());
        }
        match (self.local.get(&path), theirs) {
            (Some(Local { base: Some(_), .. }), None) if self.held(&path).is_none() => {
                changes.gone_upstream_too.insert(path);
            }
            _ if self.held(&path) == theirs => {
                self.overwritten.remove(&path);
                changes.settled.extend(self.local.remove(&path).map(|_| path));
            }
            (Some(local), _) if !options.force => {
                undone.preserved.insert(path.clone(), self.reason(&path, local, theirs));
            }
            (_, Some(_)) => drop(changes.written.insert(path)),
            (None, None) if !self.may_prune(&path) => {}
            _ if self.has_veto && path == VETOED && !is_partial(listing) => {
                undone.preserved.insert(path, Some(PreserveReason::Vetoed));
            }
            _ => drop(changes.pruned.insert(path)),
        }
    }

    fn merge(&mut self, path: &str, theirs: Option<Node>) -> bool {
        let Some(Local { base: base @ Some(_), foreign: false }) = self.local.get(path).copied() else { return false };
        let sides = self.held(path).zip(theirs).filter(|(ours, other)| ours != other && theirs != base);
        let Some(merged) = sides.and_then(|(ours, theirs)| Node::merge(base, ours, theirs)) else { return false };
        self.hold(path, Some(merged));
        self.local.insert(path.into(), Local { base: theirs, foreign: false });
        true
    }

    fn reason(&self, path: &str, local: &Local, theirs: Option<Node>) -> Option<PreserveReason> {
        Some(match (local.base, self.held(path)) {
            _ if theirs != local.base || local.foreign => PreserveReason::Conflict,
            (None, _) => PreserveReason::Added,
            (Some(_), Some(_)) => PreserveReason::Edited,
            (Some(_), None) => PreserveReason::Deleted,
        })
    }

    fn is_accident(&self, listing: &Found, changes: &Changes) -> bool {
        let was_local = |path: &String| self.local.contains_key(path) || changes.settled.contains(path);
        let is_imports = |path: &&String| !was_local(path) && !self.is_claimed(path);
        let before = self.files.keys().filter(is_imports).count();
        let arriving = changes.written.iter().filter(|path| self.held(path).is_none()).count();
        let loss = changes.pruned.iter().filter(is_imports).count().saturating_sub(arriving);
        let is_large = loss >= 10 && loss * 100 > before * usize::from(self.settings.max_shrink);
        is_large || listing.is_empty() && !changes.pruned.is_empty()
    }

    /// A node that stays keeps out those that would be above or below it.
    fn stop_clashes(&self, listing: &Found, changes: &mut Changes, undone: &mut Undone) {
        for path in changes.written.clone() {
            let blockers = self.files.keys().filter(|other| clash(&path, other) && !changes.pruned.contains(*other));
            let (peoples, others): (Vec<_>, Vec<_>) =
                blockers.partition(|other| self.local.contains_key(*other) && undone.preserved.contains_key(*other));
            if peoples.is_empty() && others.is_empty() {
                continue;
            }
            changes.written.remove(&path);
            if peoples.is_empty() {
                undone.failed.insert(path);
            } else if let Some(local) = self.local.get(&path) {
                undone.preserved.insert(path.clone(), self.reason(&path, local, shipped(listing, &path)));
            }
            for blocker in peoples {
                let reason = undone.preserved.entry(blocker.clone()).or_default();
                *reason = reason.filter(|reason| *reason == PreserveReason::Vetoed).or(Some(PreserveReason::Conflict));
            }
        }
    }

    fn land(&mut self, listing: &Found, changes: &mut Changes) {
        for path in changes.written.iter().chain(&changes.pruned) {
            self.hold(path, shipped(listing, path));
            self.overwritten.remove(path);
            changes.discarded.extend(self.local.remove(path).map(|_| path.clone()));
        }
        let nodes: Files = listing.keys().filter_map(|path| Some((path.clone(), shipped(listing, path)?))).collect();
        self.shipped_content.extend(nodes.values().map(|node| node.fields));
        self.shipped_paths.extend(nodes.into_keys());
    }
}

fn shipped(listing: &Found, path: &str) -> Option<Node> {
    if let Some(Item::Node(node)) = listing.get(path) { Some(*node) } else { None }
}

fn is_partial(listing: &Found) -> bool {
    listing.values().any(|item| *item == Item::Unlisted)
}
