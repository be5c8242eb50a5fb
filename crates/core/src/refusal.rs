//! Why the rules refuse a command.

use crate::{Hash, InvalidPath, NodePath, PageError, limits};

/// Why a command was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// There is no node at the path.
    #[error("there is no node at `{0}`")]
    NoSuchNode(NodePath),
    /// The node is not as the writer expected.
    #[error("`{path}` is not as expected: {}", found.map_or("there is no such node".into(), |hash| format!("its hash is {hash}")))]
    PreconditionFailed {
        /// The node's path, from the partition's root.
        path: NodePath,
        /// The hash of what is there.
        found: Option<Hash>,
    },
    /// One path cannot be both a file and a folder.
    #[error("`{path}` cannot be written, because the node `{blocker}` is in the way")]
    Clash {
        /// The path to write.
        path: NodePath,
        /// The node above or below it.
        blocker: NodePath,
    },
    /// A local node cannot be kept where upstream needs a folder of that name, or the reverse.
    #[error("`{path}` cannot be kept, because it is in the way of upstream's `{upstream}`")]
    InTheWay {
        /// The local node's path.
        path: NodePath,
        /// Upstream's node above or below it.
        upstream: NodePath,
    },
    /// The system tried to delete a person's change.
    #[error("`{path}` is {author}'s change, which the system cannot delete")]
    Protected {
        /// The node's path, from the partition's root.
        path: NodePath,
        /// Whose.
        author: String,
    },
    /// There is nothing to resolve.
    #[error("`{0}` has no local change")]
    NoLocalChange(NodePath),
    /// Removing the partition would lose people's changes.
    #[error("the partition has {count} local change(s), such as `{example}`")]
    HasLocalChanges {
        /// How many.
        count: usize,
        /// The first.
        example: NodePath,
    },
    /// The path is not a claim.
    #[error("`{path}` is not a claim{}", covering.as_ref().map_or(String::new(), |claim| format!(", but lies inside the claim `{claim}`")))]
    NotClaimed {
        /// The path.
        path: NodePath,
        /// The wider claim that covers it.
        covering: Option<NodePath>,
    },
    /// A write that names no base is plainly an edit of an older version.
    #[error("this text of `{path}` was made on an older version, and would undo the change by {by} in event {seq}")]
    WouldUndo {
        /// The node's path.
        path: NodePath,
        /// The hash of the version that the text seems to be made on.
        base: Hash,
        /// The event whose change would be undone.
        seq: u64,
        /// Who made that change.
        by: String,
    },
    /// A write that names no base is by someone whose own earlier text was taken out and redacted.
    #[error(
        "{by} replaced your text of `{path}` in event {seq}, and it was redacted; read the node again, and name the version that you read as the base"
    )]
    MayUndoRedaction {
        /// The node's path.
        path: NodePath,
        /// The event that replaced the text.
        seq: u64,
        /// Who made that change.
        by: String,
    },
    /// A purge would erase claimed nodes, which no run brings back.
    #[error("it would erase {} claimed node(s) that no run brings back: {}", .0.len(), name_some(.0))]
    HasClaimedNodes(Vec<NodePath>),
    /// A person's name is one that the log keeps for those who are no person.
    #[error("`{0}` cannot be a person's name, since the log uses it for changes that no person made")]
    ReservedAuthor(String),
    /// The message is too long.
    #[error("a message has at most {} bytes", limits::MESSAGE_BYTES)]
    MessageTooLong,
    /// The author's name is empty or too long.
    #[error("an author's name must have 1 to {} bytes", limits::AUTHOR_BYTES)]
    InvalidAuthor,
    /// The partition has as many nodes as it may.
    #[error("a partition holds at most {} nodes", limits::NODES)]
    TooManyNodes,
    /// A node would move to a path that is too long.
    #[error(transparent)]
    InvalidPath(InvalidPath),
    /// The tree could not be read.
    #[error(transparent)]
    Page(#[from] PageError),
}

fn name_some(paths: &[NodePath]) -> String {
    const NAMED: usize = 20;
    let named = paths.iter().take(NAMED).map(|path| format!("`{path}`"));
    named.chain((paths.len() > NAMED).then(|| "and more".into())).collect::<Vec<_>>().join(", ")
}
