//! A partition's state, and what follows from it. `fold` makes it from events, and `nodes` reads its nodes.

mod fold;
mod nodes;

use std::{fmt, sync::Arc};

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Build, Failure, Hash, Marker, Measured, NodePath, Outcome, PreserveReason, ReimportCause, Settings, Tree, Upstream,
    Version, path::ancestors,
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
}
