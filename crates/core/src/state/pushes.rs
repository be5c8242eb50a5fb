//! The fold of the changes that went upstream, which are remembered in case a rewrite of its history drops them.

use std::collections::HashSet;

use super::{LocalChange, PushedChange, State};
use crate::NodePath;

/// How many pushes to one path are told apart.
const PUSHES: usize = 8;

impl State {
    pub(super) fn remember_push(&mut self, path: &NodePath, revision: &Option<String>, change: LocalChange) {
        let Some(revision) = revision.clone() else { return };
        let pushes = self.pushed.entry(path.clone()).or_default();
        pushes.push(PushedChange { revision, change });
        if pushes.len() > PUSHES {
            // The two oldest become one, so that a rewrite of any depth still finds a base from before it.
            let oldest = pushes.remove(0).change;
            pushes[0].change = oldest.followed_by(pushes[0].change.clone());
        }
    }

    /// Forgets the latest `count` pushes to `path`, and returns them as one change.
    pub(super) fn take_pushes(&mut self, path: &NodePath, count: usize) -> Option<LocalChange> {
        let mut pushes = self.pushed.remove(path)?;
        let taken = pushes.split_off(pushes.len().saturating_sub(count));
        if !pushes.is_empty() {
            self.pushed.insert(path.clone(), pushes);
        }
        taken.into_iter().map(|pushed| pushed.change).reduce(LocalChange::followed_by)
    }

    /// A rewrite kept what the `dropped` revisions pushed to `paths`. From now on it stands or falls with `revision`.
    pub(super) fn keep_pushes(&mut self, paths: &[NodePath], dropped: &[String], revision: &Option<String>) {
        let Some(revision) = revision else { return };
        let dropped: HashSet<_> = dropped.iter().collect();
        for path in paths {
            let pushes = self.pushed.get_mut(path).into_iter().flatten();
            pushes.filter(|pushed| dropped.contains(&pushed.revision)).for_each(|it| it.revision.clone_from(revision));
        }
    }
}
