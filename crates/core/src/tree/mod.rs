//! A sorted map from path to version, in content-addressed pages.
//!
//! Where a page ends depends only on the paths, so equal maps have equal roots however they were built. An edit or
//! a comparison touches only the pages that differ.

mod builder;
mod cursor;
mod diff;
mod page;
mod pages;
mod root;

use self::{builder::Builder, cursor::Cursor, diff::next_difference};
pub use self::{
    cursor::Entries,
    diff::Difference,
    page::Page,
    pages::{PageError, Pages, Salvage, Scratch},
    root::Tree,
};
use crate::{NodePath, Version};

/// A path with the version to put there, or with none to remove it.
pub type Edit = (NodePath, Option<Version>);

impl Tree {
    /// The tree of `nodes`, which are in path order with no path twice.
    pub fn of(nodes: impl IntoIterator<Item = (NodePath, Version)>, pages: &dyn Pages) -> Result<Self, PageError> {
        Self::default().replace(nodes, pages)
    }

    /// [`Tree::of`] for a tree that takes this one's place.
    pub fn replace(
        self,
        nodes: impl IntoIterator<Item = (NodePath, Version)>,
        pages: &dyn Pages,
    ) -> Result<Self, PageError> {
        let mut new = Builder::new(self, pages);
        nodes.into_iter().try_for_each(|node| new.push(0, node))?;
        new.finish()
    }

    /// The version at `path`.
    pub fn get(self, path: &str, pages: &dyn Pages) -> Result<Option<Version>, PageError> {
        let mut next = self.root;
        while let Some(hash) = next {
            let page = pages.load(hash)?;
            if page.level == 0 {
                return Ok(page.node_at(path));
            }
            next = page.child_for(path);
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
        let mut new = Builder::new(self, pages);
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
                    match old.is_at_page_end() {
                        true => new.push(level, slot.clone())?,
                        false => new.push_inner(level, slot.clone()),
                    }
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
        self.diff_from(other, "", pages).collect()
    }

    /// [`Tree::diff`] from the path `start` on. It reads pages only as differences are asked for.
    pub fn diff_from<'a>(
        self,
        other: Self,
        start: &str,
        pages: &'a dyn Pages,
    ) -> impl Iterator<Item = Result<Difference, PageError>> + use<'a> {
        let start = start.to_owned();
        let mut sides = (self != other).then(|| Ok((Cursor::new(self, pages)?, Cursor::new(other, pages)?)));
        std::iter::from_fn(move || {
            let next = sides.take()?.and_then(|(mut left, mut right)| {
                let difference = next_difference(&mut left, &mut right, &start)?;
                sides = Some(Ok((left, right)));
                Ok(difference)
            });
            next.transpose()
        })
    }
}
