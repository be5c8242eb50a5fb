use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Author, Hash, Marker, NodePath, Settings, Tree, Upstream, Version};

/// Something that happened to a partition. The names of variants and fields are part of the disk format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The partition was made, or its settings changed.
    Configured {
        /// All settings, as they are from here on.
        settings: Box<Settings>,
    },
    /// The partition was retired. It holds nothing from here on.
    Removed {},
    /// Another importer's own nodes were loaded. Its people's nodes follow as [`Event::NodeWritten`].
    NodesAdopted(Transition),
    /// A run removed nodes.
    NodesPruned(Transition),
    /// A run wrote upstream's nodes.
    NodesImported(Transition),
    /// Pages of the partition's tree were lost from disk, and it went on with the rest.
    NodesLost(Transition),
    /// A run found that these paths no longer differ from upstream, or made it so.
    ChangesSettled {
        /// Local changes that upstream now has too.
        paths: Vec<NodePath>,
        /// Local changes that a forced run gave up.
        discarded: Vec<NodePath>,
        /// The system's writes, and people's deletes of a file that is now another, that gave way to upstream.
        replaced: Vec<NodePath>,
    },
    /// A run ended, or another importer's marker was adopted.
    MarkerWritten(Marker),
    /// The source moved on without a verdict: the same content at a new revision, or one page of a feed.
    RevisionSeen(Upstream),
    /// The source can no longer continue from its cursor.
    CheckpointVoided {
        /// Why, in words.
        reason: String,
    },
    /// A run failed and changed nothing.
    RunFailed(Failure),
    /// A person or the system wrote a node.
    NodeWritten {
        /// The node's path.
        path: NodePath,
        /// The node from here on.
        version: Version,
        /// The node until now.
        previous: Option<Version>,
        /// Who did it.
        author: Author,
        /// The path that it was moved from, which an earlier event of the same commit deleted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        moved_from: Option<NodePath>,
    },
    /// A person or the system deleted a node.
    NodeDeleted {
        /// The node's path.
        path: NodePath,
        /// The node until now.
        previous: Version,
        /// Who did it.
        author: Author,
    },
    /// A local change was squared with upstream's version.
    ChangeResolved {
        /// The node's path.
        path: NodePath,
        /// In whose favour.
        how: Resolution,
        /// The node from here on. Merged bytes are logged, never computed again.
        version: Option<Version>,
        /// The node until now.
        previous: Option<Version>,
        /// Upstream's version, which is the base from here on.
        base: Option<Version>,
        /// Who decided. A run that merges is the system.
        author: Author,
    },
    /// A person's change that upstream had taken is a local change again, since upstream took it back.
    ChangeRestored {
        /// The node's path.
        path: NodePath,
        /// The node from here on.
        version: Option<Version>,
        /// The node until now.
        previous: Option<Version>,
        /// The upstream version that the change was made on.
        base: Option<Version>,
        /// What upstream did.
        cause: Reversal,
        /// After a rewrite, how many pushes to this path before the latest are local again with it.
        #[serde(default)]
        earlier_pushes: usize,
    },
    /// Upstream moved a node that a person has edited, so it leaves its old path. A [`Event::ChangeMoved`] follows.
    NodeVacated {
        /// The old path.
        path: NodePath,
        /// The person's version.
        previous: Version,
    },
    /// A person's edit or delete followed upstream's move. Its base stays what it was.
    ChangeMoved {
        /// The old path.
        from: NodePath,
        /// The new path.
        path: NodePath,
        /// The person's version, or none for a delete.
        version: Option<Version>,
        /// What was at the new path.
        previous: Option<Version>,
    },
    /// A run found that a person's delete and add are a move, so upstream's change at the old path concerns the new one.
    MoveFound {
        /// The path that was deleted.
        from: NodePath,
        /// The path that was added.
        path: NodePath,
    },
    /// These local changes are about to be sent. It is logged first, so that they are recognised upstream even if the
    /// push is cut short.
    ChangesOffered {
        /// Each path with the version that is sent, or with none for a delete.
        changes: Vec<(NodePath, Option<Version>)>,
    },
    /// A run found offered changes upstream, for instance after a review branch was merged, or found pushed ones in a
    /// rewritten history.
    ChangesArrived {
        /// Their paths.
        paths: Vec<NodePath>,
        /// The revision that has them.
        revision: Option<String>,
        /// For pushed changes, the revisions that had them until the rewrite. It is empty for offered ones.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dropped: Vec<String>,
    },
    /// Local changes were sent upstream.
    ChangesPushed {
        /// Their paths.
        paths: Vec<NodePath>,
        /// The commit that has them.
        revision: Option<String>,
        /// The branch for review, if they did not go to the one that the partition follows.
        branch: Option<String>,
    },
    /// A node or subtree was taken out of syncing.
    Claimed {
        /// The path of the node or folder.
        path: NodePath,
        /// Who did it.
        author: Author,
    },
    /// A claim was given back.
    Unclaimed {
        /// The path of the node or folder.
        path: NodePath,
        /// Who did it.
        author: Author,
    },
    /// One run that bypasses the skip and the caches is due.
    ReimportScheduled {
        /// Why it is due.
        cause: ReimportCause,
    },
    /// A commit of the followed branch was built successfully.
    BuildPassed(Build),
    /// Upstream's content, current and past, was erased.
    Purged(Transition),
    /// Bodies that only older history refers to may have been freed.
    HistoryTrimmed {
        /// The earliest point whose content is all kept.
        kept_from: u64,
    },
    /// The bytes of these versions were erased, wherever the partition had them until now.
    Redacted {
        /// A node that had them.
        path: NodePath,
        /// Their hashes.
        hashes: Vec<Hash>,
    },
    /// Someone approved the prune that follows in this commit.
    PruneApproved {
        /// The code of the nodes that go.
        approval: Hash,
    },
    /// A snapshot would have pruned too much. None of it landed, so that two generations never mix.
    SnapshotRefused(RefusedSnapshot),
    /// The purge in this commit erased claimed nodes, which no run brings back.
    ClaimedNodesErased {
        /// Their paths.
        paths: Vec<NodePath>,
    },
    /// The partition left its source in this commit, and that source's content may be kept only until this time.
    RetentionCarried {
        /// When the last confirmation runs out.
        expires_at: Timestamp,
    },
    /// From here on, runs and writes must ask these hooks of the host.
    HooksChanged(Hooks),
}

/// How upstream took a person's change back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reversal {
    /// It lacked a node that a person had deleted, and then had the same bytes again.
    Returned,
    /// Its history was rewritten without the commit that carried the change.
    Rewritten,
}

impl Reversal {
    /// What happened, in words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Returned => "upstream lacked it for a while, and has it again",
            Self::Rewritten => "it was pushed, and upstream's history was rewritten without it",
        }
    }
}

/// A full listing that did not land.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedSnapshot {
    /// The digest of what the source ships.
    pub fingerprint: Hash,
    /// The source's own name for that.
    pub revision: Option<String>,
    /// The stored [`Undone`](crate::Undone), which names the nodes that would go.
    pub undone: Hash,
    /// The code that approves them.
    pub approval: Hash,
    /// Why it was refused.
    pub reason: String,
}

/// Which of a host's hooks have a say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    /// Whether a validator sees each node before it lands.
    pub validator: bool,
    /// Whether a veto is asked before each prune.
    pub veto: bool,
    /// Whether people's writes are checked.
    pub write_check: bool,
}

impl Hooks {
    /// The hooks that are in either.
    pub fn and(self, other: Self) -> Self {
        let (validator, veto) = (self.validator || other.validator, self.veto || other.veto);
        Self { validator, veto, write_check: self.write_check || other.write_check }
    }
}

/// A change from one whole tree to another. The paths that it touched are their difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transition {
    /// The partition's nodes before.
    pub from: Tree,
    /// The partition's nodes after.
    pub to: Tree,
    /// How many paths differ.
    pub count: u64,
    /// The source's revision, where a run did this.
    pub revision: Option<String>,
    /// The stored list of the source's [commits](crate::UpstreamCommit) behind it, if the source named any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commits: Option<Hash>,
}

impl Transition {
    /// A change of `count` paths that no run made.
    pub fn new(from: Tree, to: Tree, count: u64) -> Self {
        Self { from, to, count, revision: None, commits: None }
    }
}

/// Why a run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The reason's stable name.
    pub code: FailureKind,
    /// The reason in words, with the next step.
    pub reason: String,
    /// The revision that the run tried, if it got that far.
    pub revision: Option<String>,
}

/// The stable name of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum FailureKind {
    /// The folder, repository, ref or subdirectory is not there.
    Missing,
    /// The source could not be reached or read this time.
    Unavailable,
    /// The source no longer lets us have its content, so readers may not have it either.
    Unauthorised,
    /// The settings cannot work, or the source's answer does not fit them.
    Invalid,
    /// A host's source or hook panicked or hung.
    Crashed,
}

impl Failure {
    /// Whether `other` is this failure again. The wording of an outage varies, so it is not compared.
    pub fn repeats(&self, other: &Self) -> bool {
        (self.code, &self.revision) == (other.code, &other.revision)
            && (self.code == FailureKind::Unavailable || self.reason == other.reason)
    }
}

/// How a local change is squared with upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Resolution {
    /// Keep the local version.
    Ours,
    /// Take upstream's version.
    Theirs,
    /// Merge the two as text.
    Merge,
}

/// Why a re-import is due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReimportCause {
    /// The latest marker lacks a field of its verdict.
    UnknownVerdict,
    /// The host found that the partition does not match this revision.
    Drift(String),
}

/// A successful build of one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The commit.
    pub commit: String,
    /// When the build was first asked for, by the builder's clock. It orders deliveries that arrive out of turn.
    pub requested_at: Timestamp,
    /// The builder's rising number for the build, which breaks ties.
    pub id: u64,
}

impl Event {
    /// The two trees, if this event replaces the partition's nodes as a whole.
    pub fn transition(&self) -> Option<&Transition> {
        match self {
            Self::NodesAdopted(transition)
            | Self::NodesPruned(transition)
            | Self::NodesImported(transition)
            | Self::NodesLost(transition)
            | Self::Purged(transition) => Some(transition),
            _ => None,
        }
    }

    /// The path with its versions before and after, if this event changes one node.
    pub fn write(&self) -> Option<(&NodePath, Option<Version>, Option<Version>)> {
        match self {
            Self::NodeWritten { path, version, previous, .. } => Some((path, *previous, Some(*version))),
            Self::NodeDeleted { path, previous, .. } | Self::NodeVacated { path, previous } => {
                Some((path, Some(*previous), None))
            }
            Self::ChangeResolved { path, version, previous, .. }
            | Self::ChangeRestored { path, version, previous, .. }
            | Self::ChangeMoved { path, version, previous, .. } => Some((path, *previous, *version)),
            _ => None,
        }
    }

    /// The lists in the store that this event refers to.
    pub fn lists(&self) -> impl Iterator<Item = Hash> {
        let undone = match self {
            Self::MarkerWritten(marker) => marker.measured.as_ref().and_then(|measured| measured.undone),
            Self::SnapshotRefused(snapshot) => Some(snapshot.undone),
            _ => None,
        };
        let gaps = self.upstream().and_then(|upstream| upstream.gaps);
        [undone, gaps, self.transition().and_then(|transition| transition.commits)].into_iter().flatten()
    }

    /// The author, if this event names one.
    pub fn author(&self) -> Option<&Author> {
        match self {
            Self::NodeWritten { author, .. }
            | Self::NodeDeleted { author, .. }
            | Self::ChangeResolved { author, .. }
            | Self::Claimed { author, .. }
            | Self::Unclaimed { author, .. } => Some(author),
            _ => None,
        }
    }

    /// What the source shipped, if this event records it.
    pub fn upstream(&self) -> Option<&Upstream> {
        match self {
            Self::MarkerWritten(marker) => marker.measured.as_ref().map(|measured| &measured.upstream),
            Self::RevisionSeen(upstream) => Some(upstream),
            _ => None,
        }
    }
}
