//! People's changes, from the first write until upstream has them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Author, NodePath, PreserveReason, Reversal, Version};

/// How many of a change's messages are kept for its push.
const MESSAGES: usize = 16;

/// A person's add, edit or delete that upstream does not have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalChange {
    /// The node now. Absent after a delete.
    pub version: Option<Version>,
    /// The upstream version that it was made on. Absent for an add.
    pub base: Option<Version>,
    /// The last person who changed it.
    pub author: String,
    /// Whether the base came from a source or subdirectory that the partition no longer follows.
    pub foreign_base: bool,
    /// All who wrote it since the base, each once, with the latest last.
    pub writers: Vec<Author>,
    /// The messages that they gave, oldest first.
    pub messages: Vec<Arc<str>>,
    /// The path that a person moved it from.
    pub moved_from: Option<NodePath>,
    /// What a push has sent of it, until that is the base.
    pub offered: Option<Offer>,
    /// The branch for review that it was last pushed to, until it arrives or someone resolves it.
    pub review_branch: Option<Arc<str>>,
    /// How upstream took it back, until someone resolves it. No push sends it meanwhile.
    pub reversal: Option<Reversal>,
}

/// A version of a local change that a push has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// The node, or none for a delete.
    pub version: Option<Version>,
    /// How many of the change's messages went with it.
    pub messages: usize,
}

/// A change that went upstream. It is remembered in case a rewrite of the source's history drops it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PushedChange {
    /// The source's revision that has it.
    pub revision: String,
    /// The change as it was sent.
    pub change: LocalChange,
}

impl LocalChange {
    /// A change on `base` that nobody has written yet.
    pub(super) fn on(base: Option<Version>) -> Self {
        Self { base, ..Self::default() }
    }

    /// Takes in one more write.
    pub(super) fn write(&mut self, version: Option<Version>, author: &Author, message: Option<&Arc<str>>) {
        self.version = version;
        if let Some(name) = author.name() {
            name.clone_into(&mut self.author);
        }
        self.credit([author], message);
    }

    fn credit<'a>(
        &mut self,
        writers: impl IntoIterator<Item = &'a Author>,
        messages: impl IntoIterator<Item = &'a Arc<str>>,
    ) {
        for writer in writers {
            self.writers.retain(|earlier| earlier != writer);
            self.writers.push(writer.clone());
        }
        for message in messages {
            if self.messages.len() < MESSAGES && !self.messages.contains(message) {
                self.messages.push(message.clone());
            }
        }
    }

    /// This change and a `later` one as a single change, on this one's base.
    pub(super) fn followed_by(mut self, later: Self) -> Self {
        self.credit(&later.writers, &later.messages);
        let Self { base, writers, messages, moved_from, .. } = self;
        Self { base, writers, messages, moved_from: later.moved_from.or(moved_from), ..later }
    }

    /// Makes what was offered the base. Whatever was written after the offer stays as an edit on it.
    pub(super) fn accept(&mut self, offer: Offer) {
        (self.base, self.foreign_base, self.offered, self.moved_from) = (offer.version, false, None, None);
        self.review_branch = None;
        self.messages.drain(..offer.messages.min(self.messages.len()));
        self.writers.drain(..self.writers.len().saturating_sub(1));
    }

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
