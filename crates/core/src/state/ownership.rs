//! The fold of people's changes: whose a node is, and what becomes of a change until upstream has it.

use std::sync::Arc;

use super::{LocalChange, Offer, State};
use crate::{Author, NodePath, Record, Reversal, Version};

impl State {
    pub(super) fn change_mut(&mut self, path: &NodePath) -> Option<&mut LocalChange> {
        self.local.get_mut(path).map(Arc::make_mut)
    }

    pub(super) fn take_change(&mut self, path: &NodePath) -> Option<LocalChange> {
        self.local.remove(path).map(Arc::unwrap_or_clone)
    }

    /// Ownership follows authors: a person's write makes a local change, and the system's never ends one.
    pub(super) fn own(
        &mut self,
        path: &NodePath,
        previous: Option<Version>,
        version: Option<Version>,
        by: &Author,
        record: &Record,
    ) {
        if let Some(change) = self.change_mut(path) {
            return change.write(version, by, record.message());
        }
        let base = self.system.remove(path).unwrap_or(previous);
        if *by == Author::System {
            self.system.insert(path.clone(), base);
        } else {
            self.deleted.remove(path);
            let mut change = LocalChange::on(base);
            change.write(version, by, record.message());
            self.local.insert(path.clone(), change.into());
        }
    }

    /// A moved node keeps the credit of those who wrote it at its old path, and stays held back if it was.
    pub(super) fn carry_over(&mut self, from: &NodePath, to: &NodePath) {
        let Some(old) = self.local.get(from).map(|old| LocalChange::clone(old)) else { return };
        if let Some(change) = self.change_mut(to) {
            (change.writers, change.messages) = (old.writers, old.messages);
            change.reversal = old.reversal.or(change.reversal);
            change.moved_from = old.moved_from.or_else(|| old.base.map(|_| from.clone())).filter(|from| from != to);
        }
    }

    pub(super) fn follow_move(&mut self, from: &NodePath, to: &NodePath) {
        let Some(change) = self.take_change(from) else { return };
        // If the person had moved it too, that move now starts at upstream's new path.
        let was_moved = |(_, other): &(&NodePath, &Arc<LocalChange>)| other.moved_from.as_ref() == Some(from);
        let moved =
            change.version.is_none().then(|| self.local.iter().find(was_moved)).flatten().map(|(path, _)| path.clone());
        moved.and_then(|path| self.change_mut(&path)).into_iter().for_each(|other| other.moved_from = Some(to.clone()));
        self.system.remove(to);
        self.deleted.remove(to);
        self.local.insert(to.clone(), LocalChange { offered: None, review_branch: None, ..change }.into());
    }

    pub(super) fn settle(&mut self, path: &NodePath) {
        let is_unsent_delete = |change: &LocalChange| {
            change.version.is_none()
                && change.base.is_some()
                && change.offered.is_none_or(|offer| offer.version.is_some())
        };
        if let Some(change) = self.take_change(path).filter(is_unsent_delete) {
            self.deleted.insert(path.clone(), change);
        }
    }

    /// Makes `change` local again, together with whatever was written on it since.
    pub(super) fn restore(
        &mut self,
        path: &NodePath,
        mut change: LocalChange,
        [version, base]: [Option<Version>; 2],
        cause: Reversal,
    ) {
        self.deleted.remove(path);
        self.system.remove(path);
        if let Some(later) = self.take_change(path) {
            change = change.followed_by(later);
            // If a person has moved the node, the content that upstream took back is at the new path.
            let moved = self.local.iter().filter(|(_, other)| other.moved_from.as_ref() == Some(path));
            for moved in moved.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
                self.change_mut(&moved).into_iter().for_each(|other| other.reversal = Some(cause));
            }
        }
        let change = LocalChange { version, base, foreign_base: false, reversal: Some(cause), ..change };
        self.local.insert(path.clone(), change.into());
    }

    pub(super) fn offer(&mut self, path: &NodePath, version: Option<Version>) {
        if let Some(change) = self.change_mut(path) {
            change.offered = Some(Offer { version, messages: change.messages.len() });
        }
    }

    pub(super) fn send(&mut self, path: &NodePath, revision: &Option<String>, has_arrived: bool) {
        let Some(change) = self.local.get(path).map(|change| LocalChange::clone(change)) else { return };
        match change.offered {
            Some(_) if has_arrived => self.arrive(path, revision),
            Some(_) => {}
            // Format 1 logged no offers, so which version went is not certain, and the base stays.
            None => {
                self.offer(path, change.version);
                self.remember_push(path, &revision.clone().filter(|_| has_arrived), change);
            }
        }
    }

    pub(super) fn arrive(&mut self, path: &NodePath, revision: &Option<String>) {
        let Some(change) = self.change_mut(path) else { return };
        let Some(offer) = change.offered else { return };
        let sent = LocalChange { version: offer.version, offered: None, ..change.clone() };
        change.accept(offer);
        self.remember_push(path, revision, sent);
    }
}
