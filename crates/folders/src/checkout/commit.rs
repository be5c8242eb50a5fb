//! Turns a checkout's edits into one changeset.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io,
    time::SystemTime,
};

use truemark::{Expect, FailedNode, Hash, Kind, Version, command::PlainEdit, limits};

use super::{
    bases::Bases,
    conflicts,
    decide::{Decider, Decision, NewConflict, clash},
    guard::{self, Counts},
    options::{CheckoutReport, CommitOptions, EditKind, FileConflict, FileEdit},
    state::State,
};
use crate::{
    disk,
    error::{Context, Result},
};

/// A commit is held in memory, so edits beyond this many bytes wait for another.
const COMMIT_BYTES: u64 = 512 << 20;

/// What is on disk wherever that is neither the base nor the partition's version. A deleted file has nothing.
pub(super) type Edits = BTreeMap<String, Option<Version>>;

/// One edit on its way into the partition.
pub(super) struct Outgoing {
    pub described: FileEdit,
    pub edit: PlainEdit,
    /// For each path that it touches, what is on disk and what the partition will have.
    pub outcome: Vec<(String, Option<Version>, Option<Version>)>,
}

pub(super) struct Planner<'a> {
    pub root: &'a File,
    pub state: &'a mut State,
    pub bases: &'a Bases<'a>,
    /// See [`conflicts::strays`].
    pub stray_texts: &'a [(&'a str, Hash)],
    pub options: &'a CommitOptions,
    pub report: &'a mut CheckoutReport,
}

pub(super) fn describe(state: &State, path: &str, ours: Option<Version>) -> FileEdit {
    let change = match (state.base(path), ours) {
        (_, None) => EditKind::Deleted,
        (None, _) => EditKind::Added,
        _ => EditKind::Edited,
    };
    FileEdit { path: path.to_owned(), change, moved_from: None }
}

impl Planner<'_> {
    /// The edits to send, in an order that applies, and whether more wait for another commit. The rest go into the report.
    pub fn plan(&mut self, mut edits: Edits) -> Result<(Vec<Outgoing>, bool)> {
        self.guard_deletes(&mut edits);
        let moves = self.take_moves(&mut edits);
        let (deletes, puts): (Vec<_>, Vec<_>) = edits.into_iter().partition(|(_, ours)| ours.is_none());
        let mut outgoing = Vec::new();
        for (path, _) in deletes {
            outgoing.extend(self.decide(&path, None)?);
        }
        outgoing.extend(moves);
        let paths = outgoing.iter().flat_map(|outgoing| &outgoing.outcome);
        let freed: std::collections::HashSet<_> =
            paths.filter(|(_, ours, _)| ours.is_none()).map(|(path, ..)| path.clone()).collect();
        let (mut bytes, mut has_more) = (0, false);
        for (path, ours) in puts {
            if bytes >= COMMIT_BYTES {
                has_more = true;
            } else if let Some(other) = clash(self.state, &path, |path| freed.contains(path)) {
                self.hold_back(&path, format!("someone else has `{other}`, and a path cannot be a file and a folder"));
            } else if let Some(put) = self.decide(&path, ours)? {
                bytes += ours.map_or(0, |ours| ours.size);
                outgoing.push(put);
            }
        }
        has_more |= outgoing.len() > limits::CHANGESET_EDITS;
        outgoing.truncate(limits::CHANGESET_EDITS);
        Ok((outgoing, has_more && !self.options.dry_run))
    }

    fn hold_back(&mut self, path: &str, reason: String) {
        self.report.held_back.push(FailedNode::new(path, reason));
    }

    fn guard_deletes(&mut self, edits: &mut Edits) {
        let deletes: Vec<_> = edits.iter().filter(|(_, ours)| ours.is_none()).map(|(path, _)| path.clone()).collect();
        if deletes.is_empty() {
            return;
        }
        let added = edits.keys().filter(|path| self.state.base(path).is_none()).count();
        let counts = Counts { tracked: self.state.entries().len(), deleted: deletes.len(), added };
        let approval = guard::approval_of(&deletes);
        if guard::needs_approval(self.state.header.shrinkage, counts, SystemTime::now())
            && self.options.approve != Some(approval)
        {
            edits.retain(|_, ours| ours.is_some());
            (self.report.refused_deletes, self.report.approval) = (deletes, Some(approval));
        }
    }

    /// A file was renamed if one new file, and no other, has the content of one that is gone. The node then moves as it
    /// is in the partition, with whatever others have done to it.
    fn take_moves(&self, edits: &mut Edits) -> Vec<Outgoing> {
        let mut by_content: HashMap<Hash, [Vec<&String>; 2]> = HashMap::new();
        for (path, ours) in edits.iter() {
            match (self.state.base(path), ours) {
                (Some(base), None) => by_content.entry(base.hash).or_default()[0].push(path),
                (None, Some(ours)) if ours.size > 0 => by_content.entry(ours.hash).or_default()[1].push(path),
                _ => {}
            }
        }
        let as_move = |[gone, new]: &[Vec<&String>; 2]| {
            let ([from], [to]) = (gone.as_slice(), new.as_slice()) else { return None };
            let (theirs, ours) = (self.state.theirs(from)?, edits[*to]);
            let is_free = self.state.theirs(to).is_none() && clash(self.state, to, |_| false).is_none();
            (is_free && ours == self.state.base(from)).then(|| Outgoing {
                described: FileEdit {
                    path: to.to_string(),
                    change: EditKind::Moved,
                    moved_from: Some(from.to_string()),
                },
                edit: PlainEdit::Move { from: from.to_string(), to: to.to_string(), expect: expecting(Some(theirs)) },
                outcome: vec![(from.to_string(), None, None), (to.to_string(), ours, Some(theirs))],
            })
        };
        let mut moves: Vec<_> = by_content.values().filter_map(as_move).collect();
        moves.sort_by(|one, other| one.described.path.cmp(&other.described.path));
        for (path, ..) in moves.iter().flat_map(|moved| &moved.outcome) {
            edits.remove(path);
        }
        moves
    }

    fn decide(&mut self, path: &str, ours: Option<Version>) -> Result<Option<Outgoing>> {
        // A file that was moved away with its conflict's text was not deleted on purpose.
        let was_moved = ours.is_none() && conflicts::was_moved(self.state, path, self.stray_texts);
        let next_base = conflicts::dealt_with(self.root, self.state, path).filter(|_| !was_moved);
        let decider = Decider { root: self.root, state: self.state, bases: self.bases };
        match decider.decide(path, ours, next_base)? {
            Decision::Send { node, before_merge } => return self.send(path, ours, node, before_merge).map(Some),
            Decision::HoldBack(reason) => self.hold_back(path, reason),
            Decision::Conflict(conflict) => {
                if let Some(next_base) = next_base {
                    // The earlier conflict is settled, and this is another.
                    self.state.set_base(path, next_base);
                    self.state.header.conflicts.remove(path);
                }
                let (shown, reason) = (self.show(path, &conflict), conflict.reason);
                match shown {
                    Ok(()) => {
                        let conflict =
                            FileConflict { path: path.to_owned(), reason, shown_in: conflicts::shown_in(path) };
                        self.report.conflicts.push(conflict);
                    }
                    Err(error) => self.hold_back(path, format!("{reason}, and the conflict cannot be shown: {error}")),
                }
            }
        }
        Ok(None)
    }

    fn show(&mut self, path: &str, conflict: &NewConflict) -> io::Result<()> {
        if self.options.dry_run {
            return Ok(());
        }
        if let Some(text) = &conflict.next_base_text {
            self.bases.keep(text)?;
        }
        conflicts::show(self.root, self.state, path, conflict)
    }

    fn send(
        &self,
        path: &str,
        ours: Option<Version>,
        node: Option<(Kind, Vec<u8>)>,
        before_merge: Option<Vec<u8>>,
    ) -> Result<Outgoing> {
        let mut described = describe(self.state, path, ours);
        let sent = node.as_ref().map(|(kind, bytes)| disk::version_of(*kind, bytes));
        if let Some(own_text) = before_merge.filter(|_| sent != ours) {
            described.change = EditKind::Merged;
            if !self.options.dry_run {
                self.bases.keep(&own_text).context(|| format!("keep a copy of `{path}`"))?;
            }
        }
        let (path, expect) = (path.to_owned(), expecting(self.state.theirs(path)));
        let outcome = vec![(path.clone(), ours, sent)];
        let edit = match node {
            Some((kind, bytes)) => PlainEdit::Put { path, kind, bytes, expect },
            None => PlainEdit::Delete { path, expect },
        };
        Ok(Outgoing { described, edit, outcome })
    }
}

/// Merges were made here, against exactly this version. If it has moved on, the commit fails and is planned again.
fn expecting(theirs: Option<Version>) -> Expect {
    Expect::exactly(theirs.map(|theirs| theirs.hash))
}
