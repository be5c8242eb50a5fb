//! Keeps a write from undoing a change that its author has not seen.

use std::sync::Arc;

use truemark_core::{Event, Hash, Kind, NodePath, Record, State, Version, decide::Refusal, text};

use crate::{
    content::{ChangeIndex, Credits, Unmerged, merge},
    model::{Error, Result, limits, unless_lost},
    partition::Partition,
    read::check_readable,
};

/// One node's last few changes, and the partition that they led to.
pub(super) struct NodeHistory<'a> {
    partition: &'a Partition,
    state: &'a State,
    path: &'a NodePath,
    /// Newest first.
    changes: Vec<PastChange>,
}

struct PastChange {
    seq: u64,
    before: Option<Version>,
    after: Option<Version>,
    /// The person whose text it is. A resolution has none, since what it brings in is upstream's.
    writer: Option<String>,
}

impl<'a> NodeHistory<'a> {
    /// `pending` are the records in `state` that come after the index.
    pub fn of(
        partition: &'a Partition,
        state: &'a State,
        path: &'a NodePath,
        index: &ChangeIndex,
        pending: &[&Record],
    ) -> Result<Self> {
        let (store, mut changes) = (&*partition.store, Vec::new());
        let mut add = |record: &Record| {
            let (before, after) = match (record.event.write(), record.event.transition()) {
                (Some((written, before, after)), _) if written == path => (before, after),
                (_, Some(transition)) => (transition.from.get(path, store)?, transition.to.get(path, store)?),
                _ => (None, None),
            };
            let author = record.event.author().filter(|_| !matches!(record.event, Event::ChangeResolved { .. }));
            let writer = author.and_then(|author| author.name()).map(Into::into);
            changes.extend((before != after).then_some(PastChange { seq: record.seq, before, after, writer }));
            Ok(())
        };
        for record in pending.iter().rev() {
            unless_lost(add(record))?;
        }
        for seq in index.recent(store, path)? {
            unless_lost(add(&store.record(&partition.name, seq)?.record))?;
        }
        Ok(Self { partition, state, path, changes })
    }

    /// Refuses `new` if it is plainly an edit of an older version, and would undo what someone else did since.
    pub fn check(&self, person: &str, current: Option<Version>, new: Version) -> Result<()> {
        if let Some(change) = self.replaced_redacted_text_of(person).filter(|_| current != Some(new)) {
            let (path, by) = (self.path.clone(), self.describe_author(change)?);
            return Err(Refusal::MayUndoRedaction { path, seq: change.seq, by }.into());
        }
        // Exactly an older version is a deliberate step back.
        let is_older = |change: &PastChange| change.before.is_some_and(|before| before.hash == new.hash);
        let mut by_others = self.changes.iter().filter(|change| change.writer.as_deref() != Some(person)).peekable();
        if self.changes.iter().any(is_older) || by_others.peek().is_none() || !self.may_read(current) {
            return Ok(());
        }
        let (is_deleted, latest) = (current.is_none(), self.text(by_others.peek().and_then(|change| change.after))?);
        let (Some(new), current) = (self.text(Some(new))?, self.text(current)?) else { return Ok(()) };
        for change in by_others {
            let Some((base, older)) = change.before.zip(self.text(change.before)?) else { continue };
            let is_undone = match self.text(change.after)? {
                Some(changed) => {
                    // Whoever has part of a later change has seen this one too.
                    let has_seen_later = |latest: &Arc<[u8]>| !text::undoes(&older, latest, &new);
                    let is_undone_already = |current: &Arc<[u8]>| {
                        !text::reverts(&older, current, &new) || text::undoes(&older, &changed, current)
                    };
                    text::undoes(&older, &changed, &new)
                        && !latest.as_ref().is_some_and(has_seen_later)
                        && !current.as_ref().is_some_and(is_undone_already)
                }
                None => {
                    let is_the_delete = change.after.is_none() && change.seq == self.changes[0].seq;
                    is_deleted && is_the_delete && text::resembles(&older, &new)
                }
            };
            if is_undone {
                let by = self.describe_author(change)?;
                return Err(Refusal::WouldUndo { path: self.path.clone(), base: base.hash, seq: change.seq, by }.into());
            }
        }
        Ok(())
    }

    /// The change that replaced `person`'s last text, if that text was redacted. A new one cannot be compared with it.
    fn replaced_redacted_text_of(&self, person: &str) -> Option<&PastChange> {
        let last = self.changes.iter().position(|change| change.writer.as_deref() == Some(person))?;
        let is_redacted = self.changes[last].after.is_some_and(|text| self.state.redacted.contains_key(&text.hash));
        self.changes[..last].last().filter(|_| is_redacted)
    }

    /// Merges `new`, which was made on `base`, with the node as it is now.
    pub fn merge(&self, base: Hash, current: Option<Version>, new: Version) -> Result<Version> {
        let conflict = |Unmerged { reason, marked }| {
            // Any hash in the store can be named as a base, and the markers show its text.
            let was_here = self.changes.iter().any(|change| change.before.is_some_and(|before| before.hash == base));
            let marked = marked.filter(|_| was_here && self.state.restrictions.is_empty());
            Error::BaseConflict { path: self.path.clone(), reason, marked }
        };
        let current = current.ok_or_else(|| conflict(Unmerged { reason: "it was deleted or moved", marked: None }))?;
        check_readable(self.partition, self.state, self.path, Some(current))?;
        match new.hash {
            hash if hash == current.hash => Ok(new),
            hash if hash == base => Ok(Version { kind: new.kind, ..current }),
            _ => merge(&self.partition.store, self.path, Some(base), [new, current])?.map_err(conflict),
        }
    }

    fn may_read(&self, version: Option<Version>) -> bool {
        check_readable(self.partition, self.state, self.path, version).is_ok()
    }

    /// The bytes of `version`, unless it is no text of a size that can be compared, or is no longer stored.
    fn text(&self, version: Option<Version>) -> Result<Option<Arc<[u8]>>> {
        let version = version.filter(|version| version.kind != Kind::Symlink && version.size <= limits::TEXT_BYTES);
        Ok(unless_lost(version.map(|version| Ok(self.partition.store.read(version.hash)?)).transpose())?.flatten())
    }

    fn describe_author(&self, change: &PastChange) -> Result<String> {
        if let Some(writer) = &change.writer {
            return Ok(writer.clone());
        }
        if change.seq > self.partition.current().head.seq {
            return Ok("upstream".into());
        }
        let record = self.partition.store.record(&self.partition.name, change.seq)?.record;
        let credit = Credits::new(&self.partition.store, &self.partition.name).of(change.seq, self.path)?.clone();
        Ok(match (credit.revision, record.event) {
            (Some(revision), _) => format!("{} upstream ({revision:.10})", credit.by),
            (None, Event::NodeWritten { .. } | Event::NodeDeleted { .. }) => "the system".into(),
            (None, _) => "upstream".into(),
        })
    }
}
