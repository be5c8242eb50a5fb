use std::{
    collections::{BTreeMap, HashSet},
    io::Read,
};

use truemark_core::{Author, FailedNode, NodePath, Version};

use crate::{Context, SourceError};

/// One request to send local changes upstream.
#[derive(Clone, Copy)]
pub struct Push<'a> {
    /// The partition.
    pub context: Context<'a>,
    /// The revision that the partition has just synced. Every change's base is the version there.
    pub revision: Option<&'a str>,
    /// What to send, in path order. None is in conflict, claimed or outside the include and exclude rules.
    pub changes: &'a [Outgoing],
    /// The commit message, if the caller gave one.
    pub message: Option<&'a str>,
    /// The branch for review, in place of the one that the partition follows.
    pub branch: Option<&'a str>,
    /// Where the bytes are.
    pub bodies: &'a dyn Bodies,
}

impl Push<'_> {
    /// The changes that a source must hold back along with `held_back`, so that no move goes by half.
    pub fn other_halves(&self, held_back: &[FailedNode]) -> Vec<FailedNode> {
        let held: HashSet<_> = held_back.iter().map(|held| held.path.as_str()).collect();
        let moves = self.changes.iter().filter_map(|change| Some((change.moved_from.as_ref()?, &change.path)));
        other_halves(moves, |path| held.contains(path))
    }
}

/// The paths that cannot go because `moves`, each from an old path to a new one, tie them to a path that `stays`.
pub fn other_halves<'a>(
    moves: impl Iterator<Item = (&'a NodePath, &'a NodePath)>,
    stays: impl Fn(&str) -> bool,
) -> Vec<FailedNode> {
    let mut ties = BTreeMap::<_, Vec<_>>::new();
    for (from, to) in moves {
        ties.entry(to).or_default().push((from, "to"));
        ties.entry(from).or_default().push((to, "from"));
    }
    let mut pending: Vec<_> = ties.keys().copied().filter(|path| stays(path)).collect();
    let mut halves = Vec::new();
    let mut seen: HashSet<_> = pending.iter().copied().collect();
    // Moves form chains, as when one node takes the path that another has left.
    while let Some(path) = pending.pop() {
        for &(other, direction) in ties[path].iter().filter(|(other, _)| seen.insert(*other)) {
            let reason =
                format!("it was moved {direction} `{path}`, which this push does not send; push both together");
            halves.push(FailedNode::new(other.as_str(), reason));
            pending.push(other);
        }
    }
    halves
}

/// One local change on its way upstream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// Where, relative to the partition's root.
    pub path: NodePath,
    /// What upstream should have. Absent for a delete.
    pub version: Option<Version>,
    /// What upstream must still have. Absent for an add.
    pub base: Option<Version>,
    /// The path that a person moved it from. The change there is in this push too, and both must go or neither:
    /// see [`Push::other_halves`].
    pub moved_from: Option<NodePath>,
    /// The branch for review that an earlier push sent it to.
    pub review_branch: Option<String>,
    /// The last person who changed it.
    pub author: String,
    /// All who wrote it since the base, each once. The last is its author, and the others are co-authors.
    pub writers: Vec<Author>,
    /// The messages that they gave, oldest first.
    pub messages: Vec<String>,
}

/// The store's side of a push.
pub trait Bodies: Sync {
    /// Streams the bytes of `version`. Damage is a read error.
    fn open(&self, version: Version) -> Result<Box<dyn Read + '_>, SourceError>;
}

/// How a push ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// Upstream has every change except those that are named.
    Sent {
        /// The commit that has them.
        revision: Option<String>,
        /// The changes that were not sent, and why.
        held_back: Vec<FailedNode>,
    },
    /// Upstream is no longer at the revision that was synced, and nothing was sent.
    Moved,
}
