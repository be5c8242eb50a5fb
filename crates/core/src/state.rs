use std::{fmt, ops::Bound, sync::Arc};

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Author, Build, Event, Failure, FailureKind, Hash, Marker, Measured, NodePath, Outcome, PageError, Pages,
    PreserveReason, ReimportCause, Resolution, Settings, Tree, Upstream, Version, path::ancestors,
};

/// A partition just after one event: the fold of its log. It is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The last event folded.
    pub seq: u64,
    /// The settings. A partition that was never made, or was removed, has none.
    pub settings: Option<Arc<Settings>>,
    /// All nodes, as of the last event that replaced the tree.
    pub tree: Tree,
    /// The single writes since then, which shadow the tree.
    pub recent: OrdMap<NodePath, Option<Version>>,
    /// The number of nodes.
    pub nodes: u64,
    /// People's changes that upstream does not have.
    pub local: OrdMap<NodePath, LocalChange>,
    /// Paths that the system wrote, each with the import's version that it wrote over.
    pub system: OrdMap<NodePath, Option<Version>>,
    /// The nodes and subtrees that are out of syncing.
    pub claims: OrdSet<NodePath>,
    /// The nodes that were adopted from another importer as its own.
    pub adopted: Tree,
    /// What the source last shipped.
    pub upstream: Option<Upstream>,
    /// Whether the source may continue from `upstream` and list only what changed.
    pub resumable: bool,
    /// The last event after which a listing that was begun earlier is stale.
    pub listing_seq: u64,
    /// The latest marker.
    pub marker: Option<Marker>,
    /// Whether nothing that the marker speaks of has changed since.
    pub marker_stands: bool,
    /// Whether the settings changed after the latest marker.
    pub reconfigured: bool,
    /// The last revision at which the partition converged.
    pub baseline: Option<String>,
    /// The last revision that a run tried.
    pub attempted: Option<String>,
    /// When the partition stopped being converged, or was made. Absent while it is converged.
    pub unconverged_since: Option<Timestamp>,
    /// Why the last run failed, until one succeeds or the settings change.
    pub failure: Option<Failure>,
    /// Whether upstream's content is refused to readers.
    pub withheld: bool,
    /// The re-import that is due.
    pub reimport: Option<ReimportCause>,
    /// The last revision for which the host reported drift.
    pub drift: Option<String>,
    /// The latest successful build of the followed branch.
    pub green: Option<Build>,
    /// Where a partition that follows green builds stays: at the latest, or before the first at what it last read.
    pub pinned: Option<String>,
    /// The last purge. Upstream's content before it is gone.
    pub purged_at: u64,
    /// The earliest point whose content `gc` has kept whole.
    pub kept_from: u64,
}

/// A person's add, edit or delete that upstream does not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalChange {
    /// The node now. Absent after a delete.
    pub version: Option<Version>,
    /// The upstream version that it was made on. Absent for an add.
    pub base: Option<Version>,
    /// The last person who changed it.
    pub author: String,
    /// Whether the base came from a source or subdirectory that the partition no longer follows.
    pub foreign_base: bool,
}

impl LocalChange {
    /// How this change stands to upstream's version, given that the two differ.
    pub fn reason(&self, shipped: Option<Version>) -> PreserveReason {
        match (self.base, self.version) {
            (None, _) if shipped.is_none() => PreserveReason::Added,
            _ if shipped != self.base || self.foreign_base => PreserveReason::Conflict,
            (_, None) => PreserveReason::Deleted,
            (_, Some(_)) => PreserveReason::Edited,
        }
    }
}

/// A partition's standing in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Condition {
    /// No run has looked at it yet.
    New,
    /// It equals what the source last shipped.
    Converged,
    /// The last run left something undone, or something changed since.
    Diverged,
    /// Its latest marker lacks a field.
    Unknown,
    /// The last run failed.
    Failed,
    /// The source withdrew its authorisation.
    Withheld,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::New => "new",
            Self::Converged => "converged",
            Self::Diverged => "diverged",
            Self::Unknown => "unknown",
            Self::Failed => "failed",
            Self::Withheld => "withheld",
        })
    }
}

/// The fold.
impl State {
    /// Folds the next event, which happened at `at`.
    pub fn apply(&mut self, event: &Event, at: Timestamp) {
        self.seq += 1;
        if let Some(transition) = event.transition() {
            (self.tree, self.nodes) = (transition.to, transition.to.len);
            self.recent.clear();
            self.marker_stands = false;
        }
        if let Some((path, previous, version)) = event.write() {
            self.nodes = (self.nodes + u64::from(version.is_some())).saturating_sub(u64::from(previous.is_some()));
            self.recent.insert(path.clone(), version);
            self.marker_stands = false;
        }
        if let Some(upstream) = event.upstream() {
            self.learn(upstream);
        }
        self.apply_particulars(event);

        let converged = self.licence().is_some();
        if converged {
            self.baseline.clone_from(&self.attempted);
        }
        self.unconverged_since = if converged { None } else { self.unconverged_since.or(Some(at)) };
    }

    fn apply_particulars(&mut self, event: &Event) {
        match event {
            Event::Configured { settings } => self.configure(settings),
            Event::Removed {} => {
                let Self { seq, withheld, purged_at, kept_from, .. } = *self;
                *self = Self { seq, listing_seq: seq, withheld, purged_at, kept_from, ..Self::default() };
            }
            Event::ChangesSettled { paths, discarded, replaced } => {
                for path in paths.iter().chain(discarded).chain(replaced) {
                    self.local.remove(path);
                    self.system.remove(path);
                }
            }
            Event::MarkerWritten(marker) => {
                self.marker = Some(marker.clone());
                (self.marker_stands, self.reconfigured) = (true, false);
                if marker.measured.is_some() {
                    self.reimport = None;
                }
            }
            Event::CheckpointVoided { .. } => self.resumable = false,
            Event::RunFailed(failure) => {
                self.withheld |= failure.code == FailureKind::Unauthorised;
                self.attempted = failure.revision.clone().or(self.attempted.take());
                self.failure = Some(failure.clone());
                self.marker_stands = false;
            }
            Event::NodeWritten { path, version, previous, author } => self.own(path, *previous, Some(*version), author),
            Event::NodeDeleted { path, previous, author } => self.own(path, Some(*previous), None, author),
            Event::ChangeResolved { path, how, version, base, .. } => {
                if let Some(change) = self.local.remove(path).filter(|_| *how != Resolution::Theirs) {
                    let change = LocalChange { version: *version, base: *base, foreign_base: false, ..change };
                    self.local.insert(path.clone(), change);
                }
            }
            Event::Claimed { path, .. } => {
                self.claims.insert(path.clone());
                self.marker_stands = false;
            }
            Event::Unclaimed { path, .. } => {
                self.claims.remove(path);
                self.marker_stands = false;
            }
            Event::ReimportScheduled { cause } => {
                if let ReimportCause::Drift(revision) = cause {
                    self.drift = Some(revision.clone());
                }
                self.reimport = Some(cause.clone());
                self.marker_stands = false;
                self.listing_seq = self.seq;
            }
            Event::BuildPassed(build) => (self.green, self.pinned) = (Some(build.clone()), Some(build.commit.clone())),
            Event::Purged(_) => {
                (self.upstream, self.resumable) = (None, false);
                (self.purged_at, self.listing_seq) = (self.seq, self.seq);
            }
            Event::HistoryTrimmed { kept_from } => self.kept_from = self.kept_from.max(*kept_from),
            Event::NodesAdopted(transition) => (self.adopted, self.listing_seq) = (transition.to, self.seq),
            Event::NodesPruned(_)
            | Event::NodesImported(_)
            | Event::NodesLost(_)
            | Event::RevisionSeen(_)
            | Event::ChangesPushed { .. } => {}
        }
    }

    fn configure(&mut self, settings: &Settings) {
        if let Some(old) = self.settings.take() {
            self.resumable &= settings.lists_like(&old);
            if !settings.same_root(&old) {
                let foreign = |(path, change): (&NodePath, &LocalChange)| {
                    (path.clone(), LocalChange { foreign_base: change.base.is_some(), ..change.clone() })
                };
                self.local = self.local.iter().map(foreign).collect();
            }
            if (&old.source, &old.reference) != (&settings.source, &settings.reference) {
                (self.green, self.pinned) = (None, None);
            } else if (&old.workflow, old.follow) != (&settings.workflow, settings.follow) {
                self.green = None;
            }
        }
        self.settings = Some(Arc::new(settings.clone()));
        self.listing_seq = self.seq;
        (self.marker_stands, self.reconfigured, self.failure) = (false, true, None);
    }

    fn learn(&mut self, upstream: &Upstream) {
        self.marker_stands &= self.upstream.as_ref().is_some_and(|old| old.fingerprint == upstream.fingerprint);
        self.attempted.clone_from(&upstream.revision);
        if self.green.is_none() {
            self.pinned.clone_from(&upstream.revision);
        }
        self.upstream = Some(upstream.clone());
        self.listing_seq = self.seq;
        (self.resumable, self.withheld, self.failure) = (true, false, None);
    }

    /// Ownership follows authors: a person's write makes a local change, and the system's never ends one.
    fn own(&mut self, path: &NodePath, previous: Option<Version>, version: Option<Version>, author: &Author) {
        if let Some(change) = self.local.get_mut(path) {
            change.version = version;
            if let Some(name) = author.name() {
                name.clone_into(&mut change.author);
            }
            return;
        }
        let base = self.system.remove(path).unwrap_or(previous);
        match author.name() {
            Some(name) => {
                self.local
                    .insert(path.clone(), LocalChange { version, base, author: name.into(), foreign_base: false });
            }
            None => {
                self.system.insert(path.clone(), base);
            }
        }
    }
}

/// What follows from the fold.
impl State {
    /// The marker that licenses a skip: the latest, measured here, converged, and with nothing changed since.
    pub fn licence(&self) -> Option<&Marker> {
        self.marker
            .as_ref()
            .filter(|marker| self.marker_stands && marker.measured.is_some() && marker.verdict.converged())
    }

    /// Whether a run that found the source at `fingerprint` may skip.
    pub fn may_skip(&self, fingerprint: Hash) -> bool {
        self.licence().is_some_and(|marker| marker.fingerprint == fingerprint.to_string())
    }

    /// The evidence of the latest marker.
    pub fn measured(&self) -> Option<&Measured> {
        self.marker.as_ref()?.measured.as_deref()
    }

    /// Whether the latest marker lacks a field, with no re-import scheduled for it yet.
    pub fn needs_reimport(&self) -> bool {
        self.reimport.is_none() && self.marker.as_ref().is_some_and(|marker| !marker.verdict.is_whole())
    }

    /// Whether a re-import is scheduled or should be.
    pub fn owes_reimport(&self) -> bool {
        self.reimport.is_some() || self.needs_reimport()
    }

    /// The partition's standing, as far as the log tells.
    pub fn condition(&self) -> Condition {
        match &self.marker {
            _ if self.withheld => Condition::Withheld,
            _ if self.failure.is_some() => Condition::Failed,
            _ if self.licence().is_some() => Condition::Converged,
            Some(marker) if !marker.verdict.is_whole() => Condition::Unknown,
            Some(Marker { measured: Some(_), verdict, .. }) if verdict.outcome == Outcome::Failed => Condition::Failed,
            Some(Marker { measured: Some(_), .. }) => Condition::Diverged,
            _ => Condition::New,
        }
    }

    /// The claim that covers `path`.
    pub fn claim_on(&self, path: &str) -> Option<&NodePath> {
        if self.claims.is_empty() {
            return None;
        }
        ancestors(path).chain([path]).find_map(|covering| self.claims.get(covering))
    }

    /// What the source last shipped, which is nothing before the first run.
    pub fn manifest(&self) -> Tree {
        self.upstream.as_ref().map(|upstream| upstream.manifest).unwrap_or_default()
    }

    /// The node at `path`.
    pub fn get(&self, path: &str, pages: &dyn Pages) -> Result<Option<Version>, PageError> {
        match self.recent.get(path) {
            Some(version) => Ok(*version),
            None => self.tree.get(path, pages),
        }
    }

    /// The nodes from `start` on, in path order.
    pub fn nodes_from<'a>(
        &'a self,
        start: &str,
        pages: &'a dyn Pages,
    ) -> impl Iterator<Item = Result<(NodePath, Version), PageError>> + use<'a> {
        let mut stored = self.tree.entries_from(start, pages).peekable();
        let first = self.recent.get_next(start).map(|(path, _)| Bound::Included(path.clone()));
        let mut recent =
            first.into_iter().flat_map(|first| self.recent.range::<_, NodePath>((first, Bound::Unbounded))).peekable();
        std::iter::from_fn(move || {
            loop {
                let comes_first = |(written, _): &(&NodePath, _)| match stored.peek() {
                    Some(Ok((path, _))) => *written <= path,
                    Some(Err(_)) => false,
                    None => true,
                };
                let Some((path, version)) = recent.next_if(comes_first) else { return stored.next() };
                stored.next_if(|entry| entry.as_ref().is_ok_and(|(shadowed, _)| shadowed == path));
                if let Some(version) = version {
                    return Some(Ok((path.clone(), *version)));
                }
            }
        })
    }

    /// The nodes below the folder `folder`, in path order.
    pub fn nodes_below<'a>(
        &'a self,
        folder: &str,
        pages: &'a dyn Pages,
    ) -> impl Iterator<Item = Result<(NodePath, Version), PageError>> + use<'a> {
        let prefix = format!("{folder}/");
        self.nodes_from(&prefix, pages)
            .take_while(move |node| !node.as_ref().is_ok_and(|(path, _)| !path.starts_with(&prefix)))
    }

    /// A node that leaves no room for one at `path`: one below it, or one in the place of a folder above it.
    pub fn blocker_of(&self, path: &NodePath, pages: &dyn Pages) -> Result<Option<NodePath>, PageError> {
        for above in path.ancestors() {
            if self.get(above, pages)?.is_some() {
                return Ok(NodePath::new(above).ok());
            }
        }
        Ok(self.nodes_below(path, pages).next().transpose()?.map(|(below, _)| below))
    }

    /// All nodes as one tree.
    pub fn whole_tree(&self, pages: &dyn Pages) -> Result<Tree, PageError> {
        self.tree.edit(self.recent.iter().map(|(path, version)| (path.clone(), *version)), pages)
    }
}
