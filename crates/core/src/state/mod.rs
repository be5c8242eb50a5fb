//! A partition's state, and what follows from it. `fold` makes it from events, and `nodes` reads its nodes.

mod change;
mod fold;
mod nodes;
mod ownership;
mod pushes;
mod restriction;
mod shrinkage;

use std::{fmt, sync::Arc};

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    change::{LocalChange, Offer, PushedChange},
    restriction::Restriction,
    shrinkage::Shrinkage,
};
use crate::{
    Build, Failure, Follow, Hash, Hooks, Marker, Measured, NodePath, Outcome, RefusedSnapshot, ReimportCause, Settings,
    Tree, Upstream, Version, path::ancestors,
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
    /// People's changes that upstream does not have. Each write copies its neighbours in the map, so they are shared.
    pub local: OrdMap<NodePath, Arc<LocalChange>>,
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
    /// People's deletes that were settled by upstream's absence alone. Each stands again if its base comes back.
    pub deleted: OrdMap<NodePath, LocalChange>,
    /// The latest few changes that went upstream for each path, oldest first, where the source has revisions.
    pub pushed: OrdMap<NodePath, Vec<PushedChange>>,
    /// What recent runs pruned, since the last approval.
    pub shrinkage: Shrinkage,
    /// The fingerprint of the prune that is refused, and the code of the nodes that a caller was last shown for it.
    pub shown: Option<(Hash, Hash)>,
    /// Whether a claim was given back after the latest run.
    pub unclaimed: bool,
    /// The snapshot that waits for approval.
    pub refused_snapshot: Option<RefusedSnapshot>,
    /// The source that shipped `upstream`. It differs from the settings until a run has read a new one.
    pub read_source: Option<String>,
    /// What former sources' content is still refused to readers, or is going to be.
    pub restrictions: Vec<Restriction>,
    /// Claimed nodes that a purge erased, until they are written or their claim is given back.
    pub erased: OrdSet<NodePath>,
    /// The bodies that were redacted, each with the last event that did it.
    pub redacted: OrdMap<Hash, u64>,
    /// The host's hooks that runs must ask.
    pub hooks: Hooks,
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

    /// The code that approves the prune which is refused now.
    pub fn approval(&self) -> Option<Hash> {
        self.refused_snapshot.as_ref().map(|snapshot| snapshot.approval).or_else(|| self.measured()?.approval)
    }

    /// Whether `approval` allows a prune of the nodes with this `code`, for a source at `fingerprint`.
    ///
    /// The code always does. The fingerprint does unless the nodes may be others than the caller was shown.
    pub fn approves(&self, approval: Hash, code: Hash, fingerprint: Hash) -> bool {
        let is_as_shown = match self.shown {
            Some((shown_for, shown)) if shown_for == fingerprint => shown == code,
            _ => !self.unclaimed,
        };
        approval == code || approval == fingerprint && is_as_shown
    }

    /// How many nodes the import has lost lately. While a prune is refused they all count, so that waiting lifts nothing.
    pub fn recent_loss(&self, now: Timestamp) -> u64 {
        self.shrinkage.loss((!self.prune_is_refused()).then_some(now))
    }

    /// Whether the partition follows green builds, and has no commit to read yet.
    pub fn awaits_build(&self) -> bool {
        self.pinned.is_none() && self.settings.as_ref().is_some_and(|settings| settings.follow == Follow::Green)
    }

    /// Whether the latest marker refused its prune.
    pub fn prune_is_refused(&self) -> bool {
        self.marker.as_ref().is_some_and(|marker| marker.verdict.prune_refused == Some(true))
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

    /// If the local add at `path` is a person's move of one of upstream's nodes: the old path, with the delete there.
    pub fn move_origin(&self, path: &str) -> Option<(&NodePath, &LocalChange)> {
        let added = self.local.get(path).filter(|change| change.base.is_none() && change.version.is_some())?;
        let (from, delete) = self.local.get_key_value(added.moved_from.as_ref()?)?;
        let is_plain_delete = delete.version.is_none() && delete.base.is_some() && !delete.foreign_base;
        (is_plain_delete && self.claim_on(from).or(self.claim_on(path)).is_none()).then_some((from, &**delete))
    }

    /// If a person moved a node to `path`, and upstream has neither half of that move: the old path.
    ///
    /// Unlike [`State::move_origin`], it also finds a move onto a deleted node, to or from a claimed path, and from a
    /// path that has been written again.
    pub fn unpushed_move(&self, path: &str) -> Option<&NodePath> {
        let moved = self.local.get(path).filter(|change| change.version.is_some() && change.version != change.base)?;
        let (from, left) = self.local.get_key_value(moved.moved_from.as_ref()?)?;
        (left.base.is_some() && left.version != left.base && !left.foreign_base).then_some(from)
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
