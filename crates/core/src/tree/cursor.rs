//! A walk over a tree that can step over whole pages.

use std::sync::Arc;

use super::{Page, PageError, Pages, Tree, page::Slot};
use crate::{NodePath, Version};

pub(super) struct Cursor<'a> {
    pages: &'a dyn Pages,
    /// The open pages from the root down, each with its current slot.
    open: Vec<(Arc<Page>, usize)>,
}

impl<'a> Cursor<'a> {
    pub fn new(tree: Tree, pages: &'a dyn Pages) -> Result<Self, PageError> {
        let open = tree.root.map(|root| pages.load(root)).transpose()?.map(|page| (page, 0));
        let mut cursor = Self { pages, open: open.into_iter().collect() };
        cursor.close_finished_pages();
        Ok(cursor)
    }

    /// The current slot and the level of its page: a node at level 0, and a page above that.
    pub fn peek(&self) -> Option<(u8, &Slot)> {
        self.open.last().map(|(page, position)| (page.level, &page.slots[*position]))
    }

    /// Whether the current slot is the last of its page.
    pub fn is_at_page_end(&self) -> bool {
        self.open.last().is_none_or(|(page, position)| position + 1 == page.slots.len())
    }

    /// Steps over the current slot and all below it.
    pub fn skip(&mut self) {
        if let Some((_, position)) = self.open.last_mut() {
            *position += 1;
        }
        self.close_finished_pages();
    }

    /// Steps into the page at the current slot.
    pub fn descend(&mut self) -> Result<(), PageError> {
        let Some((_, (_, child))) = self.peek() else { return Ok(()) };
        let page = self.pages.load(child.hash)?;
        self.skip();
        self.open.push((page, 0));
        self.close_finished_pages();
        Ok(())
    }

    /// The next node that is not before `start`.
    fn next_from(&mut self, start: &str) -> Result<Option<Slot>, PageError> {
        while let Some((level, slot)) = self.peek() {
            if is_before(&slot.0, start) {
                self.skip();
            } else if level > 0 {
                self.descend()?;
            } else {
                let node = slot.clone();
                self.skip();
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    fn close_finished_pages(&mut self) {
        while self.open.pop_if(|(page, position)| *position >= page.slots.len()).is_some() {}
    }
}

/// `path < start`. The usual start is empty, and on some processors comparing with an empty slice is very slow.
pub(super) fn is_before(path: &str, start: &str) -> bool {
    !start.is_empty() && path < start
}

/// A tree's nodes in path order. It ends after an error.
pub struct Entries<'a> {
    pub(super) cursor: Option<Result<Cursor<'a>, PageError>>,
    pub(super) start: String,
}

impl Iterator for Entries<'_> {
    type Item = Result<(NodePath, Version), PageError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.cursor.take()?.and_then(|mut cursor| {
            let node = cursor.next_from(&self.start)?;
            self.cursor = Some(Ok(cursor));
            Ok(node)
        });
        next.transpose()
    }
}
