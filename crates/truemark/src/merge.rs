//! The three-way merge of a local change with upstream's version.

use truemark_core::{Kind, LocalChange, NodePath, Version};
use truemark_store::Store;

use crate::{Error, Result, error::unless_lost, limits};

/// Merges and stores the result. Anything but a clean merge of two texts is [`Error::MergeConflict`].
pub(crate) fn merge(store: &Store, path: &NodePath, change: &LocalChange, shipped: Option<Version>) -> Result<Version> {
    let conflict = |reason, marked| Error::MergeConflict { path: path.clone(), reason, marked };
    let (ours, theirs) = match (change.version, shipped) {
        (Some(ours), Some(theirs)) => (ours, theirs),
        (Some(_), None) => return Err(conflict("upstream has no such node", None)),
        (None, _) => return Err(conflict("it was deleted here", None)),
    };
    let sides = [change.base, Some(ours), Some(theirs)];
    if sides.iter().flatten().any(|side| side.kind == Kind::Symlink) {
        return Err(conflict("it is a symlink", None));
    }
    if sides.iter().flatten().any(|side| side.size > limits::TEXT_BYTES) {
        return Err(conflict("it is too large to merge", None));
    }
    let base = unless_lost(change.base.map(|base| Ok(store.read(base.hash)?)).transpose())?;
    let base =
        base.ok_or_else(|| conflict("the version that it was made on was purged or lost", None))?.unwrap_or_default();
    let (our_bytes, their_bytes) = (store.read(ours.hash)?, store.read(theirs.hash)?);
    if [&base, &our_bytes, &their_bytes].iter().any(|bytes| bytes.contains(&0)) {
        return Err(conflict("it is binary", None));
    }
    let merged = diffy::merge_bytes(&base, &our_bytes, &their_bytes)
        .map_err(|marked| conflict("the edits overlap", Some(String::from_utf8_lossy(&marked).into_owned())))?;
    let kind = if change.base.is_some_and(|base| base.kind == ours.kind) { theirs.kind } else { ours.kind };
    Ok(store.put_checked(&merged)?.as_kind(kind))
}
