//! Where pages are kept.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use super::Page;
use crate::Hash;

/// A content-addressed home for [`Page`]s.
pub trait Pages {
    /// The page of that hash.
    fn load(&self, hash: Hash) -> Result<Arc<Page>, PageError>;

    /// Keeps `page`, and returns the hash of its encoding.
    fn save(&self, page: Page) -> Result<Hash, PageError>;

    /// [`Pages::save`] for a page that takes the place of `predecessor`, and so is likely to differ little from it.
    fn save_after(&self, page: Page, _predecessor: Option<Hash>) -> Result<Hash, PageError> {
        self.save(page)
    }
}

/// Why a page could not be loaded or saved.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PageError {
    /// The page is missing or damaged.
    #[error("page {0:.12} of the partition's tree is missing or damaged")]
    Lost(Hash),
    /// The home of the pages failed.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

/// Keeps new pages in memory, for trees that are only looked at.
#[derive(Default)]
pub struct Scratch<'a> {
    below: Option<&'a dyn Pages>,
    pages: RefCell<HashMap<Hash, Arc<Page>>>,
}

impl<'a> Scratch<'a> {
    /// Reads through to `below`, and never writes there.
    pub fn over(below: &'a dyn Pages) -> Self {
        Self { below: Some(below), pages: RefCell::default() }
    }
}

impl Pages for Scratch<'_> {
    fn load(&self, hash: Hash) -> Result<Arc<Page>, PageError> {
        match self.pages.borrow().get(&hash) {
            Some(page) => Ok(page.clone()),
            None => self.below.ok_or(PageError::Lost(hash))?.load(hash),
        }
    }

    fn save(&self, page: Page) -> Result<Hash, PageError> {
        let hash = page.hash();
        self.pages.borrow_mut().insert(hash, Arc::new(page));
        Ok(hash)
    }
}

/// Reads a lost page as an empty one, to list what is left of a damaged tree.
pub struct Salvage<'a>(pub &'a dyn Pages);

impl Pages for Salvage<'_> {
    fn load(&self, hash: Hash) -> Result<Arc<Page>, PageError> {
        match self.0.load(hash) {
            Err(PageError::Lost(_)) => Ok(Arc::new(Page::new(0, Vec::new()))),
            other => other,
        }
    }

    fn save(&self, page: Page) -> Result<Hash, PageError> {
        self.0.save(page)
    }

    fn save_after(&self, page: Page, predecessor: Option<Hash>) -> Result<Hash, PageError> {
        self.0.save_after(page, predecessor)
    }
}
