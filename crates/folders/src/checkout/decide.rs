//! Decides what becomes of one edit: it is sent as it is, merged first, or left for the person.

use std::{fs::File, io::Read};

use truemark::{Kind, Version, text};

use super::{bases::Bases, state::State};
use crate::{
    by_folder::{ancestors, split},
    disk,
    error::Result,
};

/// The lines that only a merge writes. `=======` is left out, since it also underlines headings.
const MARKERS: [&[u8]; 3] = [b"<<<<<<< ours", b"||||||| original", b">>>>>>> theirs"];

pub(super) enum Decision {
    /// The node to commit, or none for a delete. After a merge, the person's own text comes with it.
    Send {
        node: Option<(Kind, Vec<u8>)>,
        before_merge: Option<Vec<u8>>,
    },
    Conflict(NewConflict),
    HoldBack(String),
}

/// A conflict that is yet to be shown.
pub(super) struct NewConflict {
    pub reason: String,
    /// The node to put beside the file.
    pub shown: (Kind, Vec<u8>),
    /// The file's base once the person has dealt with it.
    pub next_base: Option<Version>,
    /// That base's bytes, if the partition never had them.
    pub next_base_text: Option<Vec<u8>>,
}

pub(super) struct Decider<'a> {
    pub root: &'a File,
    pub state: &'a State,
    pub bases: &'a Bases<'a>,
}

impl Decider<'_> {
    /// `ours` is what a scan found at `path`, and differs from both the base and the partition's version. If the person
    /// has dealt with a conflict, `next_base` is the base that this gave the file.
    pub fn decide(&self, path: &str, ours: Option<Version>, next_base: Option<Option<Version>>) -> Result<Decision> {
        let (base, theirs) = (next_base.unwrap_or_else(|| self.state.base(path)), self.state.theirs(path));
        let Some(ours) = ours else {
            return match theirs == base {
                true => Ok(Decision::Send { node: None, before_merge: None }),
                false => self.whole_conflict(path, "it was deleted here, and someone else changed it", None),
            };
        };
        let bytes = match self.read_file(path, ours) {
            Ok(bytes) => bytes,
            Err(error) => return Ok(Decision::HoldBack(error.to_string())),
        };
        if !self.state.header.conflicts.is_empty() && self.has_new_markers(path, &bytes)? {
            return Ok(Decision::HoldBack("it has conflict markers; take them out".into()));
        }
        if next_base.is_none()
            && let Some(conflict) = self.undoing(path, ours.kind, &bytes)?
        {
            return Ok(Decision::Conflict(conflict));
        }
        if theirs == base {
            return Ok(Decision::Send { node: Some((ours.kind, bytes)), before_merge: None });
        }
        let Some(theirs) = theirs else { return self.whole_conflict(path, "someone else deleted or moved it", None) };
        if [base, Some(ours), Some(theirs)].iter().flatten().any(|side| side.kind == Kind::Symlink) {
            return self.whole_conflict(path, "it is a symlink, and someone else changed it", None);
        }
        self.merge(path, base, (ours.kind, bytes), theirs)
    }

    /// Merges regular files. The executable bit merges apart from the content, and never conflicts.
    fn merge(&self, path: &str, base: Option<Version>, ours: (Kind, Vec<u8>), theirs: Version) -> Result<Decision> {
        let (our_kind, bytes) = ours;
        let base_kind = base.map_or(theirs.kind, |base| base.kind);
        let merged_kind = if our_kind == base_kind { theirs.kind } else { our_kind };
        let kinds = Kinds { base: base_kind, merged: merged_kind };
        if base.is_some_and(|base| base.hash == theirs.hash) {
            return Ok(Decision::Send { node: Some((kinds.merged, bytes.clone())), before_merge: Some(bytes) });
        }
        let base_bytes = base.map_or(Ok(Some(Vec::new())), |base| self.bases.text(path, base))?;
        let (Some(base_bytes), Some(their_bytes)) = (base_bytes, self.bases.text(path, theirs)?) else {
            let reason = "someone else changed it, and it is too large to merge or its base is gone";
            return self.whole_conflict(path, reason, Some(kinds));
        };
        match text::merge(path, &base_bytes, &bytes, &their_bytes) {
            Ok(merged) => Ok(Decision::Send { node: Some((kinds.merged, merged)), before_merge: Some(bytes) }),
            Err(text::Conflict { reason, marked: Some(marked) }) => {
                Ok(Decision::Conflict(marked_conflict(reason, marked, kinds, [&base_bytes, &bytes, &their_bytes])))
            }
            Err(text::Conflict { reason, marked: None }) => self.whole_conflict(path, reason, Some(kinds)),
        }
    }

    /// A conflict about all of the content. What goes beside the file is the other side, or else the reason.
    fn whole_conflict(&self, path: &str, reason: &str, kinds: Option<Kinds>) -> Result<Decision> {
        let theirs = self.state.theirs(path);
        let bytes = theirs.map(|theirs| self.bases.read(path, theirs)).transpose()?.flatten();
        let shown = match theirs.zip(bytes) {
            Some((theirs, bytes)) => (kinds.map_or(theirs.kind, |kinds| kinds.merged), bytes),
            None => (Kind::File, format!("{path}: {reason}.\n").into()),
        };
        let next_base = theirs.map(|theirs| Version { kind: kinds.map_or(theirs.kind, |kinds| kinds.base), ..theirs });
        Ok(Decision::Conflict(NewConflict { reason: reason.into(), shown, next_base, next_base_text: None }))
    }

    fn read_file(&self, path: &str, expected: Version) -> std::io::Result<Vec<u8>> {
        let ((prefix, name), mut bytes) = (split(path), Vec::new());
        let content = disk::open_node(&disk::descend(self.root, prefix)?, name, expected.kind)?;
        content.take(expected.size + 1).read_to_end(&mut bytes)?;
        let is_whole = disk::version_of(expected.kind, &bytes) == expected;
        if is_whole { Ok(bytes) } else { Err(std::io::Error::other("it changed while it was read")) }
    }

    /// A text about merges may have had such lines all along.
    fn has_new_markers(&self, path: &str, bytes: &[u8]) -> Result<bool> {
        let count = |text: &[u8]| {
            text.split(|&byte| byte == b'\n').filter(|line| MARKERS.contains(&line.trim_ascii_end())).count()
        };
        let in_ours = count(bytes);
        let theirs = self.state.theirs(path).filter(|_| in_ours > 0).map(|theirs| self.bases.text(path, theirs));
        Ok(in_ours > count(&theirs.transpose()?.flatten().unwrap_or_default()))
    }

    /// An editor that had the file open during an update saves over that update. If `ours` looks like such a save, this
    /// returns a conflict that shows it merged with what it would undo.
    fn undoing(&self, path: &str, kind: Kind, ours: &[u8]) -> Result<Option<NewConflict>> {
        let Some(entry) = self.state.entries().get(path).filter(|entry| !entry.earlier.is_empty()) else {
            return Ok(None);
        };
        let Some(base) = self.bases.text(path, entry.base)? else { return Ok(None) };
        let reason = "it seems to be an edit of an older copy, and would undo what someone else changed since";
        for earlier in &entry.earlier {
            if let Some(older) = self.bases.text(path, *earlier)?.filter(|older| text::undoes(older, &base, ours)) {
                // Changes that no update has brought in yet are no part of this, and are merged afterwards.
                return Ok(Some(match text::merge(path, &older, ours, &base) {
                    Ok(merged) => NewConflict {
                        reason: reason.into(),
                        shown: (kind, merged),
                        next_base: Some(entry.base),
                        next_base_text: None,
                    },
                    Err(conflict) => {
                        let kinds = Kinds { base: entry.base.kind, merged: kind };
                        marked_conflict(reason, conflict.marked.unwrap_or_default(), kinds, [&older, ours, &base])
                    }
                }));
            }
        }
        Ok(None)
    }
}

/// Whether a file is executable in its base, and after a merge.
#[derive(Clone, Copy)]
struct Kinds {
    base: Kind,
    merged: Kind,
}

/// A conflict in which the person decides only what is between the markers.
fn marked_conflict(reason: &str, marked: String, kinds: Kinds, [base, ours, theirs]: [&[u8]; 3]) -> NewConflict {
    let next_base_text = text::base_after_conflict(base, ours, theirs);
    let next_base = Some(disk::version_of(kinds.base, next_base_text.as_deref().unwrap_or(theirs)));
    NewConflict { reason: reason.into(), shown: (kinds.merged, marked.into()), next_base, next_base_text }
}

/// A node of the partition that makes `path` both a file and a folder, and that the commit does not delete.
pub(super) fn clash(state: &State, path: &str, is_deleted: impl Fn(&str) -> bool) -> Option<String> {
    let below = format!("{path}/");
    let new_below = state.header.behind.range(below.clone()..).map(|(path, _)| path.clone());
    let below = new_below.take_while(|path| path.starts_with(&below)).chain(state.entries().paths_within(&below));
    ancestors(path).map(str::to_owned).chain(below).find(|other| state.theirs(other).is_some() && !is_deleted(other))
}
