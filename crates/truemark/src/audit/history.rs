//! A partition's events, as people and hosts read them.

use std::{collections::VecDeque, sync::Arc};

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use truemark_core::{Event, Hash, NodePath, Transition, Tree, Undone};
use truemark_store::{Sealed, Store};

use crate::{Error, Result, Supervisor, actors::Partition, error::unless_lost, run::undone_of};

/// How many events are read at a time.
const EVENTS_PER_PAGE: u64 = 256;
/// A page ends early once it names this many paths.
const PATHS_PER_PAGE: usize = 10_000;

/// One committed event, with the paths that it names by reference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its position in the log, from 1.
    pub seq: u64,
    /// When it was committed.
    pub at: Timestamp,
    /// Its hash, which covers every event before it.
    pub hash: Hash,
    /// What happened.
    pub event: Event,
    /// The nodes whose content it changed.
    pub changed: Vec<NodePath>,
    /// For a marker, what its run left undone.
    pub undone: Undone,
    /// Whether those lists are lost from the store, so that the event may concern any path.
    pub paths_lost: bool,
}

impl LogEntry {
    /// The event's name, such as `nodes_imported`.
    pub fn kind(&self) -> String {
        self.tagged().0
    }

    fn tagged(&self) -> (String, Map<String, Value>) {
        let tagged = json!(self.event).as_object_mut().map(std::mem::take).unwrap_or_default().into_iter().next();
        let (kind, mut fields) = tagged.unwrap_or_default();
        (kind, fields.as_object_mut().map(std::mem::take).unwrap_or_default())
    }

    /// The flat form that `log --json` prints.
    pub fn to_json(&self) -> Value {
        let (kind, fields) = self.tagged();
        let mut entry = json!({ "seq": self.seq, "at": self.at, "kind": kind, "hash": self.hash });
        fields.into_iter().for_each(|(name, value)| entry[name] = value);
        if let Event::MarkerWritten(marker) = &self.event {
            entry["converged"] = json!(marker.verdict.converged());
            entry["revision"] = json!(self.event.upstream().and_then(|upstream| upstream.revision.as_ref()));
            entry["paths"] = json!(self.undone);
        } else if self.event.transition().is_some() {
            entry["paths"] = json!(self.changed);
        }
        if self.paths_lost {
            entry["paths"] = Value::Null;
        }
        entry
    }

    /// The entry for `sealed`, unless it has nothing to do with `path`.
    pub(crate) fn of(store: &Store, sealed: Sealed, path: Option<&NodePath>) -> Result<Option<Self>> {
        let event = sealed.record.event;
        let concerns = |other: &str| {
            path.is_none_or(|path| {
                other == path.as_str() || other.strip_prefix(path.as_str()).is_some_and(|rest| rest.starts_with('/'))
            })
        };
        let changed = match (event.transition(), event.write()) {
            (Some(transition), _) => unless_lost(changed_by(store, transition, path))?,
            (_, written) => Some(written.map(|(path, ..)| path.clone()).into_iter().collect()),
        };
        let measured = if let Event::MarkerWritten(marker) = &event { marker.measured.as_deref() } else { None };
        let undone = unless_lost(undone_of(store, measured))?;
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
            Event::ChangesPushed { paths, .. } => paths.iter().any(|path| concerns(path)),
            Event::Claimed { path: claim, .. } | Event::Unclaimed { path: claim, .. } => {
                concerns(claim) || path.is_some_and(|path| path.is_within(claim))
            }
            Event::Removed {} => true,
            _ => paths_lost || !changed.is_empty() || !undone.is_empty(),
        };
        let (seq, at, hash) = (sealed.record.seq, sealed.record.at, sealed.hash);
        Ok((names_it || path.is_none()).then_some(Self { seq, at, hash, event, changed, undone, paths_lost }))
    }
}

/// The paths that differ, or at least those at and below `path`, without comparing the whole trees for one node.
fn changed_by(
    store: &Store,
    Transition { from, to, .. }: &Transition,
    path: Option<&NodePath>,
) -> Result<Vec<NodePath>> {
    if let Some(path) = path {
        let folder = format!("{path}/");
        let has_folder = |tree: &Tree| {
            tree.entries_from(&folder, store)
                .next()
                .transpose()
                .map(|first| first.is_some_and(|(first, _)| first.is_within(path)))
        };
        if !has_folder(from)? && !has_folder(to)? {
            return Ok((from.get(path, store)? != to.get(path, store)?).then(|| path.clone()).into_iter().collect());
        }
    }
    Ok(from.diff(*to, store)?.into_iter().map(|difference| difference.path).collect())
}

impl Supervisor {
    /// The events after number `since`, oldest first, up to the last one now. With `path`, only those that concern
    /// that node or what lies below it. This works for a removed partition too.
    pub fn history(&self, name: &str, path: Option<&str>, since: u64) -> Result<BoxStream<'static, Result<LogEntry>>> {
        let reader = Reader::new(self, name, path, since)?;
        let last = reader.partition.current().head.seq;
        Ok(Reader { last, ..reader }.into_stream())
    }

    /// Like [`Supervisor::history`], and then each event as it is committed, until the supervisor shuts down.
    ///
    /// Nothing is skipped or repeated, however slowly it is read. To resume, pass the last `seq` that was seen.
    ///
    /// ```
    /// # futures::executor::block_on(async {
    /// # use {futures::StreamExt, truemark::*};
    /// # let (store, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    /// # let supervisor = Supervisor::open(store.path()).await?;
    /// # supervisor.add("docs", Settings::new(folder.path().to_str().unwrap())).await?;
    /// let mut events = supervisor.follow("docs", None, supervisor.view("docs")?.seq())?;
    /// supervisor.put("docs", "a.md", "text", Author::person("ada")).await?;
    /// assert_eq!(events.next().await.unwrap()?.changed, ["a.md"]);
    /// # Ok::<_, Error>(())
    /// # }).unwrap();
    /// ```
    pub fn follow(&self, name: &str, path: Option<&str>, since: u64) -> Result<BoxStream<'static, Result<LogEntry>>> {
        Ok(Reader::new(self, name, path, since)?.into_stream())
    }
}

struct Reader {
    partition: Arc<Partition>,
    path: Option<NodePath>,
    /// The last event that has been read, and the last that will be.
    read: u64,
    last: u64,
    ready: VecDeque<LogEntry>,
}

impl Reader {
    fn new(supervisor: &Supervisor, name: &str, path: Option<&str>, since: u64) -> Result<Self> {
        let path = path.map(|path| NodePath::new(path.strip_suffix('/').unwrap_or(path))).transpose()?;
        Ok(Self {
            partition: supervisor.engine.logged(name)?,
            path,
            read: since,
            last: u64::MAX,
            ready: VecDeque::new(),
        })
    }

    fn into_stream(self) -> BoxStream<'static, Result<LogEntry>> {
        let step = |mut reader: Self| async move {
            let next = reader.next().await.transpose()?;
            if next.is_err() {
                reader.last = 0;
            }
            Some((next, reader))
        };
        futures::stream::unfold(self, step).boxed()
    }

    async fn next(&mut self) -> Result<Option<LogEntry>> {
        while self.ready.is_empty() && self.read < self.last {
            let (partition, path, read) = (self.partition.clone(), self.path.clone(), self.read);
            let mut commits = partition.watch();
            let arrived = async {
                commits.wait_for(|current| current.head.seq > read).await.map(|current| current.head.seq).ok()
            };
            let Some(head) = partition.engine.unless_closed(arrived).await.flatten() else { return Ok(None) };
            let until = head.min(self.last).min(read + EVENTS_PER_PAGE);
            match self.partition.engine.blocking(move |_| read_page(&partition, path.as_ref(), read, until)).await {
                Err(Error::ShutDown) if self.last == u64::MAX => return Ok(None),
                page => (self.ready, self.read) = page?,
            }
        }
        Ok(self.ready.pop_front())
    }
}

/// The entries after `read`, and the last event that was looked at.
fn read_page(
    partition: &Partition,
    path: Option<&NodePath>,
    mut read: u64,
    until: u64,
) -> Result<(VecDeque<LogEntry>, u64)> {
    let (store, name) = (&*partition.engine.store, &partition.name);
    let (mut entries, mut paths) = (VecDeque::new(), 0);
    for sealed in store.records(name, store.head_at(name, read)?, until) {
        let entry = match sealed.map_err(Error::from).and_then(|sealed| LogEntry::of(store, sealed, path)) {
            // What came before a fault is still given out. The next page starts with the fault.
            Err(_) if !entries.is_empty() => break,
            entry => entry?,
        };
        read += 1;
        paths += entry
            .as_ref()
            .map_or(0, |entry| entry.changed.len() + entry.undone.preserved.len() + entry.undone.failed.len());
        entries.extend(entry);
        if paths > PATHS_PER_PAGE {
            break;
        }
    }
    Ok((entries, read))
}
