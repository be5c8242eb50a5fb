//! A sorted map from path to version, in content-addressed pages.
//!
//! Where a page ends depends only on the paths, so equal maps have equal roots however they were built. An edit or
//! a comparison touches only the pages that differ.

mod builder;
mod cursor;
mod page;
mod pages;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use self::{builder::Builder, cursor::Cursor};
pub use self::{
    cursor::Entries,
    page::Page,
    pages::{PageError, Pages, Salvage, Scratch},
};
use crate::{Hash, NodePath, Version};

/// An immutable set of nodes, known by its root page. The default is the empty tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    /// The root page, unless the tree is empty.
    pub root: Option<Hash>,
    /// The number of nodes.
    pub len: u64,
}

/// A path with the version to put there, or with none to remove it.
pub type Edit = (NodePath, Option<Version>);

/// A path at which two trees differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Where.
    pub path: NodePath,
    /// The version in the first tree.
    pub before: Option<Version>,
    /// The version in the second tree.
    pub after: Option<Version>,
}

impl Tree {
    /// The tree of `nodes`, which are in path order with no path twice.
    pub fn of(nodes: impl IntoIterator<Item = (NodePath, Version)>, pages: &dyn Pages) -> Result<Self, PageError> {
        Self::default().edit(nodes.into_iter().map(|(path, version)| (path, Some(version))), pages)
    }

    /// The version at `path`.
    pub fn get(self, path: &str, pages: &dyn Pages) -> Result<Option<Version>, PageError> {
        let mut next = self.root;
        while let Some(hash) = next {
            let page = pages.load(hash)?;
            let slot = page.slots.get(page.position_of(path));
            if page.level == 0 {
                return Ok(slot.filter(|(key, _)| key.as_str() == path).map(|(_, version)| *version));
            }
            next = slot.map(|(_, child)| child.hash);
        }
        Ok(None)
    }

    /// The nodes from `start` on, in path order.
    pub fn entries_from<'a>(self, start: &str, pages: &'a dyn Pages) -> Entries<'a> {
        Entries { cursor: Some(Cursor::new(self, pages)), start: start.to_owned() }
    }

    /// This tree with `edits`, which are in path order with no path twice.
    pub fn edit(self, edits: impl IntoIterator<Item = Edit>, pages: &dyn Pages) -> Result<Self, PageError> {
        let mut edits = edits.into_iter().peekable();
        if edits.peek().is_none() {
            return Ok(self);
        }
        let mut old = Cursor::new(self, pages)?;
        let mut new = Builder::new(pages);
        loop {
            let edit_is_due = |(path, _): &Edit, slot: &NodePath| path <= slot;
            match (old.peek(), edits.peek()) {
                (None, None) => return new.finish(),
                (Some((level @ 1.., slot)), edit)
                    if edit.is_some_and(|edit| edit_is_due(edit, &slot.0)) || !new.can_reuse(level, slot) =>
                {
                    old.descend()?;
                }
                (Some((level, slot)), edit) if !edit.is_some_and(|edit| edit_is_due(edit, &slot.0)) => {
                    new.push(level, slot.clone())?;
                    old.skip();
                }
                (node, _) => {
                    let (path, version) = edits.next().expect("the arms above take every case without an edit");
                    if node.is_some_and(|(_, (replaced, _))| *replaced == path) {
                        old.skip();
                    }
                    if let Some(version) = version {
                        new.push(0, (path, version))?;
                    }
                }
            }
        }
    }

    /// The paths at which `other` differs from this tree, in order.
    pub fn diff(self, other: Self, pages: &dyn Pages) -> Result<Vec<Difference>, PageError> {
        let mut differences = Vec::new();
        if self == other {
            return Ok(differences);
        }
        let (mut left, mut right) = (Cursor::new(self, pages)?, Cursor::new(other, pages)?);
        loop {
            let (before, after) = (left.peek(), right.peek());
            let level_of = |side: Option<(u8, _)>| side.map_or(0, |(level, _)| level);
            if before == after {
                if before.is_none() {
                    return Ok(differences);
                }
                left.skip();
                right.skip();
            } else if level_of(before) > level_of(after) {
                left.descend()?;
            } else if level_of(after) > 0 {
                right.descend()?;
            } else {
                let order = match (before, after) {
                    (Some((_, before)), Some((_, after))) => before.0.cmp(&after.0),
                    (Some(_), None) => Ordering::Less,
                    (None, _) => Ordering::Greater,
                };
                let before = before.filter(|_| order.is_le()).map(|(_, node)| node);
                let after = after.filter(|_| order.is_ge()).map(|(_, node)| node);
                let (path, _) = before.or(after).expect("one side has a node");
                let version = |node: Option<&(NodePath, Version)>| node.map(|(_, version)| *version);
                differences.push(Difference { path: path.clone(), before: version(before), after: version(after) });
                if order.is_le() {
                    left.skip();
                }
                if order.is_ge() {
                    right.skip();
                }
            }
        }
    }
}
