//! A branch for review that already has commits of its own. A push adds to it, and undoes nobody's work there.

use std::collections::{HashSet, VecDeque};

use gix::ObjectId;

use super::{
    commit::COMMITTER,
    screen::Change,
    trees::{Slot, Trees},
};
use crate::git::{Fault, objects::Objects};

/// How many commits of each side are looked at.
const HISTORY: usize = 10_000;

pub(super) struct Review {
    pub tip: ObjectId,
    /// The tip's tree.
    pub tree: ObjectId,
    /// The tree that the branch started from.
    fork: ObjectId,
    /// The trees before and after each commit on the branch that a push did not make.
    others: Vec<(ObjectId, ObjectId)>,
}

impl Review {
    /// Nothing, if the branch is merged. Then a push starts again from `synced`, which is no forced push either.
    pub fn of(objects: &Objects, tip: ObjectId, synced: ObjectId, shallow: &[ObjectId]) -> Result<Option<Self>, Fault> {
        let read = |id| {
            let mut commit = objects.commit(id)?;
            commit.parents.retain(|_| !shallow.contains(&id));
            Ok::<_, Fault>(commit)
        };
        let (mut merged, mut queue) = (HashSet::from([synced]), VecDeque::from([synced]));
        while let Some(id) = queue.pop_front().filter(|_| merged.len() < HISTORY && !merged.contains(&tip)) {
            queue.extend(read(id)?.parents.into_iter().filter(|&parent| merged.insert(parent)));
        }
        if merged.contains(&tip) {
            return Ok(None);
        }
        let (mut id, mut commit) = (tip, read(tip)?);
        let (tree, mut others) = (commit.tree, Vec::new());
        for _ in 0..HISTORY {
            let Some(&parent_id) = commit.parents.first().filter(|_| !merged.contains(&id)) else { break };
            let parent = read(parent_id)?;
            if commit.committer != COMMITTER {
                others.push((parent.tree, commit.tree));
            }
            (id, commit) = (parent_id, parent);
        }
        Ok(Some(Self { tip, tree, fork: commit.tree, others }))
    }

    /// Why the change cannot go on this branch. `upstream` is what the followed branch has at its path.
    pub fn objection(
        &self,
        change: &Change<'_>,
        upstream: Option<Slot>,
        trees: &Trees<'_>,
    ) -> Result<Option<String>, Fault> {
        let file_in = |tree| Ok::<_, Fault>(trees.get(tree, &change.path)?.filter(|slot| !slot.mode.is_tree()));
        let (on_branch, at_fork) = (file_in(self.tree)?, file_in(self.fork)?);
        // To a merge this would look like no change, as the delete of a file that is newer than the branch does.
        if change.slot == at_fork && change.slot != upstream {
            return Ok(Some("the branch started before upstream changed it; push to a new `--branch`".into()));
        }
        if on_branch != change.slot && on_branch != upstream {
            for &(before, after) in &self.others {
                if file_in(after)? == on_branch && file_in(before)? != on_branch {
                    let reason = "someone else changed it on the branch; merge the branch, or push to a new `--branch`";
                    return Ok(Some(reason.into()));
                }
            }
        }
        Ok(None)
    }
}
