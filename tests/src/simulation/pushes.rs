//! What a push must send, and how a person's change stands again when upstream takes it back.

use std::collections::BTreeSet;

use truemark::PreserveReason;

use super::{
    model::{Local, Model, Pushed, upstream_at},
    node::Node,
    upstream::Head,
};

/// How many pushes to one path are told apart.
const PUSHES: usize = 8;

/// What a run learns about people's changes before it plans.
#[derive(Default)]
pub struct Recalled {
    pub deletes_restored: usize,
    pub pushes_restored: usize,
    /// Dropped pushes that there was no need to restore.
    pub pushes_kept: usize,
}

impl Model {
    /// The changes that a push sends just after a run, and those that it holds back.
    pub fn outgoing(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        let Some(undone) = self.undone.as_ref().filter(|_| self.untouched) else { return Default::default() };
        let may_go = |path: &String| {
            let is_clean = undone.preserved.get(path).is_some_and(|reason| *reason != Some(PreserveReason::Conflict));
            let is_on_upstream = self.manifest.get(path) == self.local[path].base.as_ref();
            is_clean
                && is_on_upstream
                && !undone.prune_refused
                && !self.is_excluded(path)
                && !self.local[path].taken_back
        };
        let unclaimed = self.local.keys().filter(|path| !self.is_claimed(path)).cloned();
        let (mut sent, mut held_back): (BTreeSet<_>, _) = unclaimed.partition(may_go);
        sent.retain(|path| self.held(path) != self.local[path].base);
        let moves: Vec<_> = self.local.keys().filter_map(|path| Some([path, self.unpushed_move(path)?])).collect();
        while let Some(halves) = moves.iter().find(|[to, from]| sent.contains(*to) != sent.contains(*from)) {
            held_back.extend(halves.iter().filter_map(|half| sent.take(*half)));
        }
        (sent, held_back)
    }

    /// Where the node at `path` was moved from, if both paths differ from upstream's.
    pub fn unpushed_move(&self, path: &str) -> Option<&String> {
        let is_changed = |path: &str| self.local.get(path).is_some_and(|local| local.base != self.held(path));
        let from = self.local[path].moved_from.as_ref().filter(|from| is_changed(path) && is_changed(from))?;
        (self.held(path).is_some() && self.local[from].base.is_some() && !self.local[from].foreign).then_some(from)
    }

    pub fn offer(&mut self, path: &str) {
        let node = self.held(path);
        self.local.entry(path.into()).and_modify(|local| local.offered = Some(node));
    }

    /// What was offered is upstream, so it is the base of whatever was written since.
    pub fn arrive(&mut self, path: &str, revision: Option<u64>) {
        let Some(local) = self.local.get_mut(path) else { return };
        let Some(node) = local.offered.take() else { return };
        if let Some(revision) = revision {
            let pushes = self.pushed.entry(path.into()).or_default();
            pushes.push(Pushed { revision, node, change: local.clone() });
            if pushes.len() > PUSHES {
                let oldest = pushes.remove(0).change;
                pushes[0].change = oldest.followed_by(pushes[0].change.clone());
            }
        }
        (local.base, local.foreign, local.moved_from) = (node, false, None);
        local.writers.drain(..local.writers.len() - 1);
    }

    pub fn recall(&mut self, head: &Head) -> Recalled {
        let mut recalled = Recalled::default();
        let was_rewritten = self.revision.is_some_and(|last| head.dropped.contains(&last));
        for (path, mut pushes) in self.pushed.clone() {
            let first = pushes.iter().position(|pushed| was_rewritten && head.dropped.contains(&pushed.revision));
            let Some((first, revision)) = first.zip(head.revision) else { continue };
            let theirs = upstream_at(&head.found, &path);
            let lost = (first..pushes.len()).find(|index| !self.is_kept(&path, &pushes[*index..], theirs));
            if let Some((lost, node)) = lost.zip(pushes.last().and_then(|last| self.restorable(&path, last.node))) {
                let change = pushes.drain(lost..).map(|pushed| pushed.change).reduce(Local::followed_by);
                self.restore(&path, node, change.expect("a push was lost"));
                recalled.pushes_restored += 1;
            }
            for kept in &mut pushes[first..] {
                kept.revision = revision;
                recalled.pushes_kept += 1;
            }
            self.pushed.insert(path, pushes);
        }
        for (path, delete) in self.absent.clone() {
            let is_free = !self.is_claimed(&path) && !self.local.contains_key(&path);
            let Some(theirs) = upstream_at(&head.found, &path).flatten().filter(|_| is_free) else { continue };
            if delete.base.is_some_and(|base| base.fields == theirs.fields) {
                self.restore(&path, None, Local { base: Some(theirs), ..delete });
                recalled.deletes_restored += 1;
            }
            self.absent.remove(&path);
        }
        for (path, local) in self.local.clone() {
            if local.offered.is_some() && local.offered == upstream_at(&head.found, &path) {
                self.arrive(&path, head.revision);
            }
        }
        recalled
    }

    /// Whether upstream has the first of these dropped pushes, or what replaced it. `theirs` is absent if the listing
    /// does not tell.
    fn is_kept(&self, path: &str, pushes: &[Pushed], theirs: Option<Option<Node>>) -> bool {
        let (Some(theirs), base, local) = (theirs, pushes[0].change.base, self.local.get(path)) else { return false };
        let synced = local.map(|local| local.base).or(self.overwritten.get(path).copied()).unwrap_or(self.held(path));
        let has = |node: Option<Node>| match (base, node, theirs) {
            (Some(_), Some(node), Some(theirs)) => Node::merge(base, node, theirs) == Some(theirs),
            _ => node == theirs || node == base,
        };
        local.is_some_and(|local| local.offered == Some(theirs)) || has(synced) || pushes.iter().any(|it| has(it.node))
    }

    /// What the node is once a push of `pushed` is a local change again, if it can be one.
    fn restorable(&self, path: &str, pushed: Option<Node>) -> Option<Option<Node>> {
        let held = self.held(path);
        if self.local.contains_key(path) {
            Some(held)
        } else if self.is_claimed(path) {
            (held.is_some() == pushed.is_some()).then_some(held)
        } else {
            self.has_room(path, pushed).then_some(pushed)
        }
    }

    fn restore(&mut self, path: &str, node: Option<Node>, mut change: Local) {
        self.hold(path, node, None);
        self.overwritten.remove(path);
        self.absent.remove(path);
        if let Some(later) = self.local.remove(path) {
            change = change.followed_by(later);
            let moved = self.local.values_mut().filter(|other| other.moved_from.as_deref() == Some(path));
            moved.for_each(|other| other.taken_back = true);
        }
        self.local.insert(path.into(), Local { foreign: false, taken_back: true, ..change });
        self.untouched = false;
    }
}
