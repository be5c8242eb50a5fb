//! Holds back each change that would replace something that the partition never saw, or that git would reject.

use std::collections::HashSet;

use gix::{ObjectId, objs::tree::EntryKind, validate::path::component};
use truemark_core::{FailedNode, Kind, limits};

use super::{
    review::Review,
    trees::{Slot, Trees},
};
use crate::{
    Outgoing, Push, SourceError,
    git::{Fault, objects::Objects},
};

/// A change in git's terms.
pub(super) struct Change<'a> {
    pub outgoing: &'a Outgoing,
    /// From the repository's root.
    pub path: String,
    /// Absent for a delete.
    pub slot: Option<Slot>,
}

impl<'a> Change<'a> {
    /// Writes the change's blob.
    pub fn prepare(outgoing: &'a Outgoing, push: &Push<'_>, objects: &Objects) -> Result<Self, SourceError> {
        push.context.check_cancelled()?;
        let slot = outgoing.version.map(|version| {
            let mode = match version.kind {
                Kind::File => EntryKind::Blob,
                Kind::Executable => EntryKind::BlobExecutable,
                Kind::Symlink => EntryKind::Link,
            };
            let id = objects.write_blob(version.size, &mut push.bodies.open(version)?)?;
            Ok::<_, SourceError>(Slot { mode: mode.into(), id })
        });
        let path = match &push.context.settings.subdir {
            Some(subdir) => format!("{subdir}/{}", outgoing.path),
            None => outgoing.path.to_string(),
        };
        Ok(Self { outgoing, path, slot: slot.transpose()? })
    }
}

/// Splits `changes` into those that can be sent and those that cannot.
pub(super) fn screen<'a>(
    changes: Vec<Change<'a>>,
    trees: &Trees<'_>,
    synced: ObjectId,
    review: Option<&Review>,
) -> Result<(Vec<Change<'a>>, Vec<FailedNode>), Fault> {
    let synced = trees.objects.commit(synced)?.tree;
    let mut screen = Screen { trees, synced, review, deleted: HashSet::new() };
    let (mut passed, mut held_back) = (Vec::new(), Vec::new());
    // Deletes are decided first, since they may clear the way for a write.
    let (writes, deletes): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.slot.is_some());
    for change in deletes.into_iter().chain(writes) {
        if let Some(reason) = screen.objection(&change)? {
            held_back.push(FailedNode::new(change.outgoing.path.as_str(), reason));
            continue;
        }
        if change.slot.is_none() {
            screen.deleted.insert(change.path.clone());
        }
        passed.push(change);
    }
    held_back.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((passed, held_back))
}

struct Screen<'a> {
    trees: &'a Trees<'a>,
    /// The tree of the commit that was synced.
    synced: ObjectId,
    review: Option<&'a Review>,
    deleted: HashSet<String>,
}

impl Screen<'_> {
    fn objection(&self, change: &Change<'_>) -> Result<Option<String>, Fault> {
        if let Some(slot) = change.slot {
            if is_reserved(&change.outgoing.path, slot) {
                return Ok(Some("git reserves that name; rename it".into()));
            }
            for root in [self.synced].into_iter().chain(self.review.map(|review| review.tree)) {
                if let Some(obstacle) = self.obstacle(root, &change.path)? {
                    return Ok(Some(format!("{obstacle}; rename the node, or make the change upstream")));
                }
            }
        }
        // A file that was refused, for its size say, is upstream without being the change's base.
        let upstream = self.trees.get(self.synced, &change.path)?.filter(|slot| slot.mode.is_blob_or_symlink());
        let size = upstream.map(|slot| self.trees.objects.size(slot.id)).transpose()?;
        if upstream != change.slot && size != change.outgoing.base.map(|base| base.size) {
            return Ok(Some("upstream has a version that was never synced; make the change upstream".into()));
        }
        self.review.map_or(Ok(None), |review| review.objection(change, upstream, self.trees))
    }

    /// What a file at `path` would replace, other than a file at that path.
    fn obstacle(&self, root: ObjectId, path: &str) -> Result<Option<String>, Fault> {
        for place in path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]) {
            let Some(slot) = self.trees.get(root, place)? else { break };
            let what = match slot.mode.kind() {
                EntryKind::Commit => "a submodule",
                EntryKind::Tree if place == path && !self.is_emptied(place, slot)? => "a folder with other files in it",
                EntryKind::Tree => continue,
                _ if place == path || self.deleted.contains(place) => break,
                _ => "a file",
            };
            return Ok(Some(format!("`{place}` is {what} upstream")));
        }
        Ok(None)
    }

    /// Whether the push deletes all that is at or below `path`.
    fn is_emptied(&self, path: &str, slot: Slot) -> Result<bool, Fault> {
        if !slot.mode.is_tree() || slot.id.is_empty_tree() || path.split('/').count() > limits::PATH_DEPTH {
            return Ok(self.deleted.contains(path));
        }
        for (name, &child) in self.trees.folder(Some(slot.id))?.iter() {
            if !self.is_emptied(&format!("{path}/{name}"), child)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether `git fsck` would object: to a name that some file system takes for `.git`, or to a `.gitmodules` link.
fn is_reserved(path: &str, slot: Slot) -> bool {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let link = slot.mode.is_link().then_some(component::Mode::Symlink);
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_invalid = |name: &str, mode| !name.is_empty() && component(name.into(), mode, options).is_err();
    // A folder may no more be called `.gitmodules` than a link may.
    is_invalid(name, link) || folders.split('/').any(|folder| is_invalid(folder, Some(component::Mode::Symlink)))
}
