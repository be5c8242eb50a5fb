//! A partition's events, as people and hosts read them.

use std::sync::Arc;

use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use truemark_core::{Cause, Event, Hash, NodePath, PartitionName, Record, Transition, Undone, Version};
use truemark_store::{Sealed, Store};

use super::tail::{EVENTS_PER_PAGE, PageReader, tail};
use crate::{
    content::undone_of,
    model::{Error, Result, unless_lost},
    partition::Partition,
};

/// A page ends early once it names this many paths.
pub(super) const PATHS_PER_PAGE: usize = 10_000;

/// One committed event, with the paths that it names by reference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// The partition whose log has it.
    pub partition: PartitionName,
    /// Its position in the log, from 1.
    pub seq: u64,
    /// When it was committed.
    pub at: Timestamp,
    /// Its hash, which covers every event before it.
    pub hash: Hash,
    /// The last event of its commit.
    pub commit: u64,
    /// Who caused that commit.
    pub by: Cause,
    /// That commit's message.
    pub message: Option<Arc<str>>,
    /// What happened.
    pub event: Event,
    /// The nodes whose content it changed.
    pub changed: Vec<NodePath>,
    /// In the history of one node, what a run or another change of the whole tree left there.
    pub version: Option<Version>,
    /// For a marker, what its run left undone.
    pub undone: Undone,
    /// Whether those lists are lost from the store, so that the event may concern any path.
    pub paths_lost: bool,
}

impl LogEntry {
    /// The event's name, such as `nodes_imported`.
    pub fn kind(&self) -> String {
        kind_of(&self.event)
    }

    /// The flat form that `log --json` prints.
    pub fn to_json(&self) -> Value {
        let (kind, fields) = tagged(&self.event);
        let mut entry = json!({
            "seq": self.seq, "at": self.at, "kind": kind, "hash": self.hash,
            "partition": self.partition, "commit": self.commit, "by": self.by,
        });
        if let Some(message) = &self.message {
            entry["message"] = json!(message);
        }
        fields.into_iter().for_each(|(name, value)| entry[name] = value);
        if let Event::MarkerWritten(marker) = &self.event {
            entry["converged"] = json!(marker.verdict.converged());
            entry["revision"] = json!(self.event.upstream().and_then(|upstream| upstream.revision.as_ref()));
            entry["paths"] = json!(self.undone);
        } else if matches!(self.event, Event::SnapshotRefused(_)) {
            entry["paths"] = json!(self.undone);
        } else if self.event.transition().is_some() {
            entry["paths"] = json!(self.changed);
            self.version.iter().for_each(|version| entry["version"] = json!(version));
        }
        if self.paths_lost {
            entry["paths"] = Value::Null;
        }
        entry
    }

    pub(super) fn path_count(&self) -> usize {
        self.changed.len() + self.undone.preserved.len() + self.undone.failed.len()
    }

    /// The entry for `sealed`, unless it has nothing to do with `path`.
    pub(super) fn of(
        store: &Store,
        partition: &PartitionName,
        sealed: Sealed,
        commit: u64,
        path: Option<&NodePath>,
    ) -> Result<Option<Self>> {
        let (by, message, event) = (sealed.record.by(), sealed.record.message().cloned(), sealed.record.event);
        let concerns = |other: &str| {
            path.is_none_or(|path| {
                other == path.as_str() || other.strip_prefix(path.as_str()).is_some_and(|rest| rest.starts_with('/'))
            })
        };
        let changed = match (event.transition(), event.write()) {
            (Some(transition), _) => unless_lost(changed_by(store, transition, path))?,
            (_, written) => Some(written.map(|(path, ..)| path.clone()).into_iter().collect()),
        };
        let left_at = |(transition, path): (&Transition, &NodePath)| Ok(transition.to.get(path, store)?);
        let version = unless_lost(event.transition().zip(path).map_or(Ok(None), left_at))?.flatten();
        let undone = unless_lost(match &event {
            Event::MarkerWritten(marker) => undone_of(store, marker.measured.as_deref()),
            Event::SnapshotRefused(snapshot) => store.read_value(snapshot.undone).map_err(Error::from),
            _ => Ok(Undone::default()),
        })?;
        let paths_lost = changed.is_none() || undone.is_none();
        let (mut changed, mut undone) = (changed.unwrap_or_default(), undone.unwrap_or_default());
        changed.retain(|path| concerns(path));
        undone.preserved.retain(|preserved| concerns(&preserved.path));
        undone.failed.retain(|failed| concerns(&failed.path));
        undone.unpruned.retain(|path| concerns(path));
        let names_it = match &event {
            Event::ChangesSettled { paths, discarded, replaced } => {
                paths.iter().chain(discarded).chain(replaced).any(|path| concerns(path))
            }
            Event::ChangesPushed { paths, .. }
            | Event::ChangesArrived { paths, .. }
            | Event::ClaimedNodesErased { paths } => paths.iter().any(|path| concerns(path)),
            Event::ChangesOffered { changes } => changes.iter().any(|(path, _)| concerns(path)),
            Event::Redacted { path, .. } => concerns(path),
            Event::Claimed { path: claim, .. } | Event::Unclaimed { path: claim, .. } => {
                concerns(claim) || path.is_some_and(|path| path.is_within(claim))
            }
            Event::ChangeMoved { from, path, .. } | Event::MoveFound { from, path } => concerns(from) || concerns(path),
            Event::Removed {} => true,
            _ => paths_lost || !changed.is_empty() || !undone.is_empty(),
        };
        let (seq, at, hash) = (sealed.record.seq, sealed.record.at, sealed.hash);
        Ok((names_it || path.is_none()).then_some(Self {
            partition: partition.clone(),
            seq,
            at,
            hash,
            commit,
            by,
            message,
            event,
            changed,
            version,
            undone,
            paths_lost,
        }))
    }
}

pub(super) fn kind_of(event: &Event) -> String {
    tagged(event).0
}

/// The event's name and its fields.
fn tagged(event: &Event) -> (String, Map<String, Value>) {
    let tagged = json!(event).as_object_mut().map(std::mem::take).unwrap_or_default().into_iter().next();
    let (kind, mut fields) = tagged.unwrap_or_default();
    (kind, fields.as_object_mut().map(std::mem::take).unwrap_or_default())
}

/// The paths that differ, or at least those at and below `path`.
fn changed_by(
    store: &Store,
    Transition { from, to, .. }: &Transition,
    path: Option<&NodePath>,
) -> Result<Vec<NodePath>> {
    let start = path.map_or("", NodePath::as_str);
    let paths = from.diff_from(*to, start, store).map(|difference| Ok(difference?.path));
    paths.take_while(|path| path.as_ref().map_or(true, |path| path.starts_with(start))).collect()
}

/// The last event of `record`'s commit, in a log whose last event is `head`.
pub(super) fn commit_end(store: &Store, name: &PartitionName, record: &Record, head: u64) -> Result<u64> {
    match &record.commit {
        Some(tag) => Ok(tag.last),
        // Format 1 has no tags, but gave all events of one commit the same time.
        None => Ok(store.seq_at(name, record.at, head)?),
    }
}

/// The events after number `since` that concern `path`: up to the last one now, or with `follow` for ever.
pub(crate) fn history(
    partition: Arc<Partition>,
    path: Option<NodePath>,
    since: u64,
    follow: bool,
) -> Result<BoxStream<'static, Result<LogEntry>>> {
    let last = partition.current().head.seq;
    // Such a reader has followed another log, and waiting for that number would hide the events up to it.
    if since > last {
        return Err(Error::invalid(format!(
            "`{}` has no event {since}; its last is {last}, so if a backup was restored, start again from 0",
            partition.name
        )));
    }
    Ok(tail(partition, Entries { path, read: since, commit: 0 }, (!follow).then_some(last)))
}

struct Entries {
    path: Option<NodePath>,
    read: u64,
    /// The end of the commit that was read last.
    commit: u64,
}

impl PageReader for Entries {
    type Item = LogEntry;

    fn position(&self) -> u64 {
        self.read
    }

    fn read_page(&mut self, partition: &Arc<Partition>, last: u64) -> Result<Vec<LogEntry>> {
        let (store, name) = (&*partition.store, &partition.name);
        let (mut entries, mut paths) = (Vec::new(), 0);
        for sealed in store.records(name, store.head_at(name, self.read)?, last.min(self.read + EVENTS_PER_PAGE)) {
            let entry = match sealed.map_err(Error::from).and_then(|sealed| self.entry(partition, sealed, last)) {
                // What came before a fault is still given out. The next page starts with the fault.
                Err(_) if !entries.is_empty() => break,
                entry => entry?,
            };
            self.read += 1;
            paths += entry.as_ref().map_or(0, LogEntry::path_count);
            entries.extend(entry);
            if paths > PATHS_PER_PAGE {
                break;
            }
        }
        Ok(entries)
    }
}

impl Entries {
    fn entry(&mut self, partition: &Partition, sealed: Sealed, last: u64) -> Result<Option<LogEntry>> {
        if sealed.record.seq > self.commit {
            self.commit = commit_end(&partition.store, &partition.name, &sealed.record, last)?;
        }
        LogEntry::of(&partition.store, &partition.name, sealed, self.commit, self.path.as_ref())
    }
}
