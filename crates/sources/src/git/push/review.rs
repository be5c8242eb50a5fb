//! A branch for review that already has commits of its own. A push adds to it, and undoes nobody's work there.

use gix::{ObjectId, bstr::ByteSlice};

use super::{
    attributes::GITATTRIBUTES,
    change::Change,
    commit::TARGET_TRAILER,
    identity::Identity,
    trees::{Slot, Trees, folders_of},
    workshop::Workshop,
};
use crate::git::{
    fault::Fault,
    history::DEPTHS,
    objects::Commit,
    reference::{BRANCHES, Target, as_commit_id},
    snapshot::Snapshot,
    transfer::{Detail, Transfer},
};

/// How many commits of each side are looked at.
const HISTORY: usize = 10_000;

pub(super) struct Review {
    /// The tree that the changes go on.
    pub tree: ObjectId,
    /// Whether that tree is a merge with the synced commit, which is still to be committed.
    pub needs_merge: bool,
    /// The branch's short name.
    name: String,
    /// Why nothing at all can go on this branch.
    refusal: Option<String>,
    committer: Identity,
    /// The trees of the branch's tip, of the synced commit, and of the last commit that both descend from.
    tip: ObjectId,
    synced: ObjectId,
    fork: ObjectId,
    /// The commits that only the branch has, each before its parents.
    own: Vec<Commit>,
    /// The trees that the followed branch has had since the fork.
    upstream: Vec<ObjectId>,
}

impl Review {
    /// Nothing, if the branch is merged. Then a push starts again from the synced commit, which is no forced push
    /// either. `target` is what the partition follows.
    pub fn of(
        workshop: &Workshop<'_>,
        (tip, synced): (&Target, &Snapshot<'_>),
        (target, committer): (&str, &Identity),
        changes: &[Change<'_>],
    ) -> Result<Option<Self>, Fault> {
        let (trees, fork) = (&workshop.trees, find_fork(workshop, tip, synced)?);
        let name = tip.name.as_deref().unwrap_or_default().trim_start_matches(BRANCHES).to_owned();
        let (tip, synced) = (tip.id, synced.target.id);
        if fork == Some(tip) {
            return Ok(None);
        }
        let commits = |options: &[&str], from: ObjectId, to: ObjectId| -> Result<Vec<Commit>, Fault> {
            let git = workshop.git()?.args(["rev-list", &format!("--max-count={HISTORY}")]).args(options);
            let listed = git.args([format!("{from}..{to}")]).run()?;
            listed.lines().filter_map(as_commit_id).map(|id| trees.objects.commit(id)).collect()
        };
        let pushed = commits(&["--first-parent"], synced, tip)?;
        let refusal = match pushed.iter().filter_map(target_of).find(|other| *other != target) {
            Some(other) => {
                let other = other.trim_start_matches(BRANCHES).escape_debug();
                Some(format!("the branch has changes that are meant for `{other}`; push to another `--branch`"))
            }
            None => {
                fork.is_none().then(|| "the branch shares no history with upstream; push to another `--branch`".into())
            }
        };
        let mut review = Self {
            tree: trees.of(Some(tip))?,
            needs_merge: false,
            name,
            refusal,
            committer: committer.clone(),
            tip: trees.of(Some(tip))?,
            synced: trees.of(Some(synced))?,
            fork: trees.of(fork)?,
            own: commits(&["--topo-order"], synced, tip)?,
            upstream: commits(&["--first-parent"], tip, synced)?.iter().map(|commit| commit.tree).collect(),
        };
        if review.refusal.is_none()
            && let Some(merged) = review.merge(changes, trees)?
        {
            (review.tree, review.needs_merge) = (merged, true);
        }
        Ok(Some(review))
    }

    /// Why the change cannot go on this branch.
    pub fn objection(&self, change: &Change<'_>, trees: &Trees) -> Result<Option<String>, Fault> {
        let [on_branch, upstream, at_fork] = self.versions(&change.path, trees)?;
        let reason = if let Some(refusal) = &self.refusal {
            refusal
        } else if on_branch == change.slot && on_branch != at_fork {
            return Ok(None);
        } else if self.was_reverted(change, trees)? {
            "someone else reverted it on the branch; give it up with `resolve --theirs`, or push to a new `--branch`"
        } else if on_branch == at_fork && on_branch != change.slot && self.was_sent_here(change) {
            "it was pushed, and the branch was rewritten without it; `resolve --ours` lets it go again"
        } else if on_branch != upstream && !self.may_replace(change, trees)? {
            "someone else changed it on the branch; merge the branch, or push to a new `--branch`"
        } else if at_fork != upstream && !self.needs_merge {
            "upstream changed it after the branch started, and the two cannot be merged; push to a new `--branch`"
        } else {
            return Ok(None);
        };
        Ok(Some(reason.into()))
    }

    /// The merge of the synced commit into the branch, if one is needed and no file is in conflict. Without it, a later
    /// merge compares with the fork, where an edit on top of a squashed commit looks like a conflict with that commit.
    fn merge(&self, changes: &[Change<'_>], trees: &Trees) -> Result<Option<ObjectId>, Fault> {
        let mut is_needed = false;
        for change in changes {
            let rules = folders_of(change.path.as_bytes()).map(|folder| [folder, GITATTRIBUTES.as_bytes()].concat());
            for path in rules.chain([change.path.clone().into_bytes()]) {
                is_needed |= trees.file(self.fork, &path)? != trees.file(self.synced, &path)?;
            }
        }
        let mut edits = Vec::new();
        for (path, _) in trees.diff(b"", Some(self.fork), Some(self.tip))? {
            let [on_branch, upstream, at_fork] = self.versions(&path, trees)?;
            let replacement = changes.iter().find(|change| change.path == path);
            if self.has_landed(&path, on_branch, trees)? {
                is_needed |= on_branch != upstream;
            } else if upstream == at_fork {
                edits.push((path, on_branch));
            } else if !replacement.map_or(Ok(false), |change| self.may_replace(change, trees))? {
                return Ok(None);
            }
        }
        let merged = is_needed.then(|| trees.edit(self.synced, &edits)).transpose()?;
        // A file on one side where the other has a folder shows as an edit that nobody made.
        let is_faithful = trees.diff(b"", Some(self.synced), merged.or(Some(self.synced)))? == edits;
        Ok(merged.filter(|_| is_faithful))
    }

    /// What is at `path` on the branch, upstream, and at the fork.
    fn versions(&self, path: impl AsRef<[u8]>, trees: &Trees) -> Result<[Option<Slot>; 3], Fault> {
        let path = path.as_ref();
        Ok([trees.file(self.tip, path)?, trees.file(self.synced, path)?, trees.file(self.fork, path)?])
    }

    /// Whether the followed branch has had this version since the fork, as it has after a squash or a rebase.
    fn has_landed(&self, path: &[u8], version: Option<Slot>, trees: &Trees) -> Result<bool, Fault> {
        for &tree in &self.upstream {
            if trees.file(tree, path)? == version {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the change's writers have seen the branch's version: upstream has had it, or they pushed it.
    fn may_replace(&self, change: &Change<'_>, trees: &Trees) -> Result<bool, Fault> {
        let [on_branch, _, at_fork] = self.versions(&change.path, trees)?;
        if on_branch == at_fork || self.has_landed(change.path.as_bytes(), on_branch, trees)? {
            return Ok(true);
        }
        let writers = change.writers();
        for commit in self.own.iter().filter(|commit| !self.is_pushed_for(commit, &writers)) {
            let mut wrote_it = trees.file(commit.tree, &change.path)? == on_branch;
            for &parent in &commit.parents {
                wrote_it = wrote_it && trees.file(trees.of(Some(parent))?, &change.path)? != on_branch;
            }
            if wrote_it {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn was_sent_here(&self, change: &Change<'_>) -> bool {
        change.outgoing.review_branch.as_deref().is_some_and(|branch| branch.trim_start_matches(BRANCHES) == self.name)
    }

    /// Whether the change's writers replaced the branch's version once already, and someone else has put it back.
    /// The trees alone do not show that, since the branch then has what upstream has.
    fn was_reverted(&self, change: &Change<'_>, trees: &Trees) -> Result<bool, Fault> {
        let (on_branch, writers) = (trees.file(self.tip, &change.path)?, change.writers());
        if on_branch == change.slot {
            return Ok(false);
        }
        let has_it = |tree| Ok::<_, Fault>(trees.file(tree, &change.path)? == on_branch);
        // Whether `commit` went from another version to the branch's, or with `false` the other way.
        let switched = |commit: &Commit, to_it: bool| -> Result<bool, Fault> {
            if has_it(commit.tree)? == to_it {
                for &parent in &commit.parents {
                    if has_it(trees.of(Some(parent))?)? != to_it {
                        return Ok(true);
                    }
                }
            }
            Ok(false)
        };
        let mut was_pushed = false;
        for commit in self.own.iter().rev() {
            let is_from_a_push = target_of(commit).is_some();
            if is_from_a_push && commit.parents.len() > 1 {
                // A push's merge only brings in what upstream has.
                continue;
            }
            if was_pushed && !self.is_pushed_for(commit, &writers) && switched(commit, true)? {
                return Ok(true);
            }
            let is_theirs = is_from_a_push && writers.iter().any(|writer| writer.is(&commit.author));
            was_pushed = was_pushed || is_theirs && switched(commit, false)?;
        }
        Ok(false)
    }

    /// Whether a push made the commit for one of `writers`. An amended commit has a new committer or a new time.
    fn is_pushed_for(&self, commit: &Commit, writers: &[Identity]) -> bool {
        let is_untouched = self.committer.is(&commit.committer) && commit.committer.time == commit.author.time;
        let is_pushed = Identity::truemark().is(&commit.committer) || is_untouched && target_of(commit).is_some();
        is_pushed && writers.iter().any(|writer| writer.is(&commit.author))
    }
}

fn target_of(commit: &Commit) -> Option<&str> {
    commit.message.lines().next_back()?.to_str().ok()?.strip_prefix(TARGET_TRAILER)
}

/// The last commit that both descend from. A remote's history is fetched until it shows.
fn find_fork(workshop: &Workshop<'_>, tip: &Target, synced: &Snapshot<'_>) -> Result<Option<ObjectId>, Fault> {
    let transfer = Transfer { remote: synced.remote, into: &workshop.scratch, detail: Detail::Trees };
    for depth in DEPTHS {
        if synced.cached.is_some() {
            transfer.commits(tip, "review", depth)?;
            transfer.commits(&synced.target, "followed", depth)?;
        }
        let git = workshop.git()?.args(["merge-base", &tip.id.to_string(), &synced.target.id.to_string()]);
        let fork = git.attempt()?.output.to_str().ok().and_then(|id| as_commit_id(id.trim()));
        if fork.is_some() || synced.cached.is_none() {
            return Ok(fork);
        }
    }
    Ok(None)
}
