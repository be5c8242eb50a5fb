//! Finds the commit that last changed each path, as `git log -1 -- PATH` does, for all paths in one walk.

use gix::{ObjectId, bstr::ByteSlice, objs::tree::EntryRef};
use jiff::Timestamp;
use truemark_core::UpstreamCommit;

use super::{
    bare::Scratch,
    fault::Fault,
    objects::{Commit, Objects, Root},
    snapshot::Snapshot,
    transfer::{Detail, Transfer},
};
use crate::{Entry, SourceError};

/// How many commits are looked at.
const COMMITS: usize = 100;
/// How many are fetched at first. A server without filters sends their files too, so it is asked for no more.
const FEW_COMMITS: usize = 10;
/// How many entries of trees are compared in all, which bounds the time where folders are very large.
const ENTRIES: usize = 500_000;
const TEXT_CHARACTERS: usize = 200;

pub(super) struct Credits {
    /// Newest first.
    pub commits: Vec<UpstreamCommit>,
    /// Holds the history that had to be fetched.
    pub history: Option<Scratch>,
}

/// Who changed the paths of `entries` after the commit `last`. What cannot be found out cheaply is left out.
/// With `all_differ`, each of them is known to differ between `last` and the snapshot.
pub(super) fn credit(
    snapshot: &Snapshot<'_>,
    subdir: Option<&str>,
    entries: &[(String, Entry)],
    (last, all_differ): (Option<ObjectId>, bool),
) -> Result<Credits, SourceError> {
    let changes = entries.iter().filter(|(_, entry)| matches!(entry, Entry::Node(_) | Entry::Removed));
    let mut changes: Vec<_> = changes.map(|(path, entry)| Change { path, exists: *entry != Entry::Removed }).collect();
    changes.sort_unstable_by_key(|change| change.path);
    let walk = |objects: &Objects| {
        let mut walk = Walk { objects, subdir, last, all_differ, entries_left: ENTRIES, lacks_history: false };
        (walk.run(snapshot.target.id, changes.clone()), walk.lacks_history)
    };
    let ((mut commits, mut lacks_history), mut history) = (walk(snapshot.objects), None);
    for depth in last.map(|_| FEW_COMMITS).into_iter().chain([COMMITS]) {
        if !lacks_history || snapshot.cached.is_none() {
            break;
        }
        let scratch = snapshot.scratch()?;
        let transfer = Transfer { remote: snapshot.remote, into: &scratch, detail: Detail::Trees };
        // One more, since a commit's changes are told from its parent.
        let fetched = transfer.commits_if_cheap(&snapshot.target, "history", depth + 1, depth > FEW_COMMITS);
        match fetched.and_then(|()| scratch.objects()) {
            Ok(objects) => ((commits, lacks_history), history) = (walk(&objects), Some(scratch)),
            Err(fault) => {
                tracing::debug!(?fault, "older commits are not credited");
                break;
            }
        }
    }
    snapshot.remote.context.check_cancelled()?;
    Ok(Credits { commits, history })
}

#[derive(Clone, Copy)]
struct Change<'a> {
    path: &'a str,
    exists: bool,
}

/// A commit, with the paths that are as they are at the tip and whose last change is still to be found.
type Step<'a> = (ObjectId, Commit, Vec<Change<'a>>);

struct Walk<'a> {
    objects: &'a Objects,
    subdir: Option<&'a str>,
    last: Option<ObjectId>,
    all_differ: bool,
    entries_left: usize,
    lacks_history: bool,
}

impl Walk<'_> {
    fn run(&mut self, tip: ObjectId, changes: Vec<Change<'_>>) -> Vec<UpstreamCommit> {
        let (mut steps, mut credited) = (Vec::new(), Vec::<UpstreamCommit>::new());
        self.pass(&mut steps, tip, changes);
        for _ in 0..COMMITS {
            steps.sort_by_key(|(_, commit, _)| commit.committer.time.seconds);
            let Some((id, commit, changes)) = steps.pop() else { return credited };
            match self.own_changes(&mut steps, id, &commit, changes) {
                Ok(own) if own.is_empty() => {}
                Ok(own) => {
                    let (revision, paths) = (id.to_string(), own.iter().map(|change| change.path.to_owned()));
                    // A commit is met again where the clocks of its descendants are out of order.
                    match credited.iter_mut().find(|known| known.revision == revision) {
                        Some(known) => known.paths.extend(paths),
                        None => credited.push(describe(revision, &commit, paths.collect())),
                    }
                }
                Err(_) => self.lacks_history |= self.entries_left > 0,
            }
        }
        self.lacks_history = false;
        credited
    }

    /// Passes each path on to the first parent that has it as `commit` does, and returns those that no parent has so.
    fn own_changes<'a>(
        &mut self,
        steps: &mut Vec<Step<'a>>,
        id: ObjectId,
        commit: &Commit,
        mut changes: Vec<Change<'a>>,
    ) -> Result<Vec<Change<'a>>, Fault> {
        if commit.parents.is_empty() {
            changes.retain(|change| change.exists);
        }
        // A commit that is known to have none of the paths as they are now need not be read again.
        let has_none = self.last.filter(|_| self.all_differ);
        for &parent in commit.parents.iter().filter(|parent| Some(**parent) != has_none) {
            let mut differs = vec![false; changes.len()];
            self.compare((self.root(parent)?, self.root(id)?), 0, &changes, &mut differs)?;
            let mut differs = differs.into_iter();
            let (different, same) = changes.into_iter().partition(|_| differs.next() == Some(true));
            self.pass(steps, parent, same);
            changes = different;
            if changes.is_empty() {
                break;
            }
        }
        Ok(changes)
    }

    fn pass<'a>(&mut self, steps: &mut Vec<Step<'a>>, id: ObjectId, changes: Vec<Change<'a>>) {
        if changes.is_empty() || Some(id) == self.last {
            return;
        }
        if let Some((_, _, waiting)) = steps.iter_mut().find(|(other, ..)| *other == id) {
            waiting.extend(changes);
            waiting.sort_by_key(|change| change.path);
        } else {
            steps.extend(self.objects.commit(id).ok().map(|commit| (id, commit, changes)));
        }
    }

    /// Nothing, where the commit has no such folder.
    fn root(&self, commit: ObjectId) -> Result<Option<ObjectId>, Fault> {
        match self.objects.root(commit, self.subdir) {
            Ok(Root::Tree(id)) => Ok(Some(id)),
            Ok(Root::Submodule { .. }) | Err(Fault::Other(_)) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// Marks the paths whose files differ between two folders. The folders' own path is `start` bytes of each.
    fn compare(
        &mut self,
        (old, new): (Option<ObjectId>, Option<ObjectId>),
        start: usize,
        changes: &[Change<'_>],
        differs: &mut [bool],
    ) -> Result<(), Fault> {
        if old == new {
            return Ok(());
        }
        let (mut old_bytes, mut new_bytes) = (Vec::new(), Vec::new());
        let (old, new) = (self.objects.tree(old, &mut old_bytes)?, self.objects.tree(new, &mut new_bytes)?);
        self.entries_left = self.entries_left.saturating_sub(old.len() + new.len());
        if self.entries_left == 0 {
            return Err(SourceError::unavailable("the folders are too large to compare").into());
        }
        let mut index = 0;
        while let Some(Change { path, .. }) = changes.get(index) {
            match path[start..].split_once('/') {
                None => {
                    let file = |entries| find(entries, &path[start..]).filter(|entry| !entry.mode.is_tree());
                    differs[index] = file(&old) != file(&new);
                    index += 1;
                }
                Some((name, _)) => {
                    let prefix = &path[..start + name.len() + 1];
                    let end = index + changes[index..].partition_point(|change| change.path.starts_with(prefix));
                    let folder = |entries| Some(find(entries, name).filter(|entry| entry.mode.is_tree())?.oid.into());
                    self.compare(
                        (folder(&old), folder(&new)),
                        prefix.len(),
                        &changes[index..end],
                        &mut differs[index..end],
                    )?;
                    index = end;
                }
            }
        }
        Ok(())
    }
}

fn find<'a>(entries: &[EntryRef<'a>], name: &str) -> Option<EntryRef<'a>> {
    entries.binary_search_by_key(&name.as_bytes(), |entry| entry.filename).ok().map(|index| entries[index])
}

fn describe(revision: String, commit: &Commit, paths: Vec<String>) -> UpstreamCommit {
    let line = |text: &[u8]| {
        let first = text.trim_start().lines().next().unwrap_or_default().trim_end();
        first.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(TEXT_CHARACTERS).collect()
    };
    let at = Timestamp::from_second(commit.author.time.seconds).unwrap_or_default();
    UpstreamCommit { revision, author: line(&commit.author.name), at, subject: line(&commit.message), paths }
}
