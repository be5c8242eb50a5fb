//! Assembles a tree from nodes and whole pages, given in path order.

use super::{
    Page, PageError, Pages, Tree,
    page::{Slot, ends_page},
};
use crate::{Hash, Kind, Version};

pub(super) struct Builder<'a> {
    pages: &'a dyn Pages,
    /// The tree that the new one replaces.
    predecessor: Tree,
    /// The unfinished page of each level.
    pending: Vec<Vec<Slot>>,
}

impl<'a> Builder<'a> {
    pub fn new(predecessor: Tree, pages: &'a dyn Pages) -> Self {
        Self { pages, predecessor, pending: Vec::new() }
    }

    /// Whether an old page, as a slot of `level`, is exactly what its nodes would be built into here.
    pub fn can_reuse(&self, level: u8, slot: &Slot) -> bool {
        self.pending.iter().take(level.into()).all(Vec::is_empty) && ends_page(&slot.0, level - 1)
    }

    pub fn push(&mut self, level: u8, slot: Slot) -> Result<(), PageError> {
        let is_last = ends_page(&slot.0, level);
        self.push_inner(level, slot);
        if is_last { self.close(level) } else { Ok(()) }
    }

    /// Adds a slot that is known not to end a page, which saves hashing its path.
    pub fn push_inner(&mut self, level: u8, slot: Slot) {
        let index = usize::from(level);
        if self.pending.len() <= index {
            self.pending.resize_with(index + 1, Vec::new);
        }
        self.pending[index].push(slot);
    }

    fn close(&mut self, level: u8) -> Result<(), PageError> {
        let page = Page::new(level, std::mem::take(&mut self.pending[usize::from(level)]));
        let Some((last, _)) = page.slots.last().cloned() else { return Ok(()) };
        let size = page.node_count();
        let hash = self.pages.save_after(page, self.old_page(level, &last))?;
        self.push(level + 1, (last, Version { kind: Kind::File, size, hash }))
    }

    /// The predecessor's page of `level` that has the place of `path`, unless it cannot be found.
    fn old_page(&self, level: u8, path: &str) -> Option<Hash> {
        let mut hash = self.predecessor.root?;
        loop {
            let page = self.pages.load(hash).ok()?;
            if page.level <= level {
                return (page.level == level).then_some(hash);
            }
            hash = page.child_for(path).or(page.slots.last().map(|(_, child)| child.hash))?;
            if page.level == level + 1 {
                return Some(hash);
            }
        }
    }

    pub fn finish(mut self) -> Result<Tree, PageError> {
        let mut level = 0;
        while let Some(slots) = self.pending.get(usize::from(level)) {
            let is_top = usize::from(level) + 1 == self.pending.len();
            if let (true, 1.., [(_, only)]) = (is_top, level, slots.as_slice()) {
                return self.lowest_root(*only);
            }
            self.close(level)?;
            level += 1;
        }
        Ok(Tree::default())
    }

    /// A page with one child is never the root, so that the root does not depend on how the tree came about.
    fn lowest_root(&self, mut root: Version) -> Result<Tree, PageError> {
        loop {
            let page = self.pages.load(root.hash)?;
            match page.slots.as_slice() {
                [(_, only)] if page.level > 0 => root = *only,
                _ => return Ok(Tree { root: Some(root.hash), len: root.size }),
            }
        }
    }
}
