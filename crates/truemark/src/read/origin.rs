//! The event that put a node there or took it away, and why it did.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{
    Author, Cause, Event, Gap, GapKind, NodePath, Record, Resolution, Settings, State, Transition, Upstream,
};
use truemark_sources::Filter;

use super::{
    View,
    history::{commit_end, kind_of},
};
use crate::{
    content::{Credits, gaps_of},
    model::{Result, unless_lost},
};

/// The event that put a node there, or took it away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Origin {
    /// Its number.
    pub seq: u64,
    /// Its time.
    pub at: Timestamp,
    /// Its kind, as in the log.
    pub kind: String,
    /// Why the event did it.
    pub reason: OriginReason,
    /// Who wrote or deleted it. For a run, that is the author of the source's commit, if the source names one.
    pub author: Author,
    /// When that author wrote it, for an import.
    pub authored_at: Option<Timestamp>,
    /// Who caused the event's commit, such as the person who forced a run.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub by: Cause,
    /// The write's message, or the subject of the source's commit.
    pub message: Option<String>,
    /// The source's revision, where a run did it.
    pub revision: Option<String>,
    /// What happened, in words.
    pub summary: String,
}

/// Why a node is as it is, or is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum OriginReason {
    /// A run wrote upstream's version.
    Imported,
    /// Someone wrote it, or moved it here.
    Written,
    /// Someone deleted it, or moved it away.
    Deleted,
    /// A local change was resolved.
    Resolved,
    /// It is a local change again, since upstream took it back.
    Restored,
    /// A local change followed upstream's move to this path, or away from it.
    Moved,
    /// It came from another importer.
    Adopted,
    /// A forced run gave up the local change there.
    Discarded,
    /// It was pruned, since a rule of the partition or of the source leaves it out.
    Excluded,
    /// It was pruned, since upstream deleted it.
    DeletedUpstream,
    /// It was pruned, since the partition was pointed at something that lacks it.
    SourceChanged,
    /// It was pruned, and upstream never had it.
    NeverUpstream,
    /// It was lost from the store.
    Lost,
    /// It was purged.
    Purged,
    /// The partition was removed.
    Removed,
    /// What would tell is lost from the store.
    Unknown,
}

type Why = (OriginReason, String);

/// The last event up to `view` that changed `path`. It reads backwards, so it costs what has happened since.
pub(super) fn origin(view: &View, path: &NodePath) -> Result<Option<Origin>> {
    let past = Past { view, path };
    for record in past.records_before(view.seq() + 1) {
        let record = record?;
        let why = match unless_lost(past.is_changed_by(&record))? {
            Some(false) => continue,
            Some(true) => unless_lost(past.why(&record))?,
            None => None,
        };
        let unknown = "last changed by this event or an earlier one, as its list is lost";
        return past.describe(&record, why.unwrap_or((OriginReason::Unknown, unknown.into()))).map(Some);
    }
    Ok(None)
}

/// Whether the include and exclude rules leave `path` out.
pub(super) fn is_excluded(settings: &Settings, path: &NodePath) -> Result<bool> {
    Ok(!Filter::new(settings)?.admits(path))
}

/// One path in one log.
struct Past<'a> {
    view: &'a View,
    path: &'a NodePath,
}

impl Past<'_> {
    fn record(&self, seq: u64) -> Result<Record> {
        Ok(self.view.store().record(self.view.name(), seq)?.record)
    }

    fn records_before(&self, seq: u64) -> impl Iterator<Item = Result<Record>> {
        (1..seq).rev().map(|seq| self.record(seq))
    }

    /// The later events of `record`'s commit, which may lie past the view.
    fn rest_of_commit(&self, record: &Record) -> Result<Vec<Event>> {
        let last = commit_end(self.view.store(), self.view.name(), record, self.view.partition.current().head.seq)?;
        (record.seq + 1..=last).map(|seq| Ok(self.record(seq)?.event)).collect()
    }

    fn state_at(&self, seq: u64) -> Result<State> {
        Ok(self.view.store().state_at(self.view.name(), seq)?.0)
    }

    fn is_changed_by(&self, record: &Record) -> Result<bool> {
        let (path, store) = (self.path, self.view.store());
        Ok(match (&record.event, record.event.transition()) {
            (_, Some(Transition { from, to, .. })) => from.get(path, store)? != to.get(path, store)?,
            (Event::Removed {}, _) => self.state_at(record.seq - 1)?.get(path, store)?.is_some(),
            (event, None) => event.write().is_some_and(|(written, ..)| written == path),
        })
    }

    fn why(&self, record: &Record) -> Result<Why> {
        use OriginReason::*;
        let (reason, summary) = match &record.event {
            Event::NodesPruned(_) | Event::NodesImported(_) => return self.why_the_run_did(record),
            Event::NodeWritten { moved_from: Some(_), .. } => (Written, "moved here"),
            Event::NodeWritten { previous: None, .. } => (Written, "added"),
            Event::NodeWritten { .. } => (Written, "written"),
            Event::NodeDeleted { .. } => (Deleted, "deleted"),
            Event::ChangeMoved { .. } => (Moved, "changed locally at another path, which upstream then moved here"),
            Event::NodeVacated { .. } => (Moved, "moved away by upstream, with its local change"),
            Event::ChangeRestored { .. } => (Restored, "made a local change again, since upstream took it back"),
            Event::ChangeResolved { how: Resolution::Ours, .. } => (Resolved, "kept against upstream's version"),
            Event::ChangeResolved { how: Resolution::Theirs, .. } => (Resolved, "set to upstream's version"),
            Event::ChangeResolved { how: Resolution::Merge, .. } => (Resolved, "merged with upstream's version"),
            Event::NodesAdopted(_) => (Adopted, "adopted from another importer"),
            Event::NodesLost(_) => (Lost, "lost from the store"),
            Event::Purged(_) => (Purged, "purged"),
            Event::Removed {} => (Removed, "removed with the partition"),
            _ => (Unknown, "changed"),
        };
        Ok((reason, summary.into()))
    }

    fn why_the_run_did(&self, record: &Record) -> Result<Why> {
        let (rest, is_pruned) = (self.rest_of_commit(record)?, matches!(record.event, Event::NodesPruned(_)));
        let discards_it =
            |event: &Event| matches!(event, Event::ChangesSettled { discarded, .. } if discarded.contains(self.path));
        if rest.iter().any(discards_it) {
            let before = self.state_at(record.seq - 1)?;
            let whose = before.local.get(self.path).map_or("a person", |change| &change.author);
            let what = if is_pruned { "pruned" } else { "set to upstream's version" };
            let summary = format!("{what} when {} forced a run, which discarded {whose}'s change", record.by());
            return Ok((OriginReason::Discarded, summary));
        }
        if is_pruned {
            self.why_pruned(record.seq, rest.iter().find_map(Event::upstream))
        } else {
            Ok((OriginReason::Imported, "imported from upstream".into()))
        }
    }

    /// `listed` is what the source shipped in the run that pruned it, unless that was logged earlier.
    fn why_pruned(&self, seq: u64, listed: Option<&Upstream>) -> Result<Why> {
        use OriginReason::*;
        let (store, state) = (self.view.store(), self.state_at(seq)?);
        let departure = self.departure(seq)?;
        // Under a rule that came later, the path was gone already.
        let rules = departure.map_or(Ok(state.clone()), |[_, lacked_it]| self.state_at(lacked_it))?.settings;
        if rules.map(|settings| is_excluded(&settings, self.path)).transpose()? == Some(true) {
            return Ok((Excluded, "pruned, since the include and exclude rules leave it out".into()));
        }
        let gaps = listed.or(state.upstream.as_ref()).map(|listed| gaps_of(store, listed)).transpose()?;
        let ignores_it =
            |gap: &Gap| gap.kind == GapKind::Ignored && self.path.is_within(gap.path.trim_end_matches('/'));
        if let Some(gap) = gaps.into_iter().flatten().find(ignores_it) {
            return Ok((Excluded, format!("pruned, since the source leaves it out: {}", gap.reason)));
        }
        let (reason, summary) = match departure {
            None => (NeverUpstream, "pruned, since upstream never had it"),
            Some([had_it, lacked_it]) => match (self.state_at(had_it)?.settings, self.state_at(lacked_it)?.settings) {
                (Some(old), Some(new)) if !reads_the_same(&old, &new) => {
                    (SourceChanged, "pruned, since the partition was pointed at a source that lacks it")
                }
                _ => (DeletedUpstream, "pruned, since upstream deleted it"),
            },
        };
        Ok((reason, summary.into()))
    }

    /// The last event before the prune at which upstream had the path, and the next at which it was read. The prune
    /// itself may come much later, once it is approved.
    fn departure(&self, prune: u64) -> Result<Option<[u64; 2]>> {
        let mut lacked_it = prune;
        for record in self.records_before(prune) {
            let Record { seq, event, .. } = record?;
            match event.upstream() {
                Some(upstream) if upstream.manifest.get(self.path, self.view.store())?.is_some() => {
                    return Ok(Some([seq, lacked_it]));
                }
                Some(_) => lacked_it = seq,
                None if matches!(event, Event::Removed {}) => break,
                None => {}
            }
        }
        Ok(None)
    }

    fn describe(&self, record: &Record, (reason, summary): Why) -> Result<Origin> {
        let mut credits = Credits::new(self.view.store(), self.view.name());
        let credit = credits.of(record.seq, self.path)?;
        let origin = Origin {
            seq: record.seq,
            at: record.at,
            kind: kind_of(&record.event),
            reason,
            author: record.event.author().cloned().unwrap_or(Author::System),
            authored_at: None,
            by: record.by(),
            message: record.message().map(ToString::to_string),
            revision: record.event.transition().and_then(|transition| transition.revision.clone()),
            summary,
        };
        // A commit of the source explains only what upstream did, and not what a setting or a forced run did.
        let is_upstreams = matches!(reason, OriginReason::Imported | OriginReason::DeletedUpstream);
        Ok(match credit.revision.as_ref().filter(|_| is_upstreams) {
            None => origin,
            Some(revision) => Origin {
                author: Author::person(credit.by.as_str()),
                authored_at: Some(credit.at),
                message: credit.message.as_deref().map(Into::into),
                revision: Some(revision.to_string()),
                ..origin
            },
        })
    }
}

/// Whether both settings name the same upstream tree.
fn reads_the_same(old: &Settings, new: &Settings) -> bool {
    let branch = |settings: &Settings| Some(settings.reference.as_ref()?.trim_start_matches("refs/heads/").to_owned());
    old.same_root(new) && (branch(old), &old.profile, &old.filters) == (branch(new), &new.profile, &new.filters)
}
