//! The pages of a tree that is being built. That takes one thread, so compressing them is put off and shared out.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use truemark_core::{Hash, Page, PageError, Pages};

use crate::{error::Result, parallel::share_out, store::Store};

/// Once this many pages wait, they are stored.
const WAITING_PAGES: usize = 4096;

/// Holds new pages until [`PageBatch::finish`]. Until then, the store may not have them.
pub struct PageBatch<'a> {
    store: &'a Store,
    waiting: Mutex<IndexMap<Hash, NewPage>>,
}

/// A page and its predecessor.
type NewPage = (Arc<Page>, Option<Hash>);

impl Store {
    /// Starts a batch of pages.
    pub fn page_batch(&self) -> PageBatch<'_> {
        PageBatch { store: self, waiting: Mutex::default() }
    }
}

impl PageBatch<'_> {
    /// Stores all pages that were saved so far.
    pub fn finish(&self) -> Result<()> {
        let waiting = Vec::from_iter(std::mem::take(&mut *self.waiting.lock()));
        share_out(&waiting, |(hash, (page, predecessor))| self.store.put_page(*hash, page.clone(), *predecessor))
    }
}

impl Pages for PageBatch<'_> {
    fn load(&self, hash: Hash) -> Result<Arc<Page>, PageError> {
        let waiting = self.waiting.lock().get(&hash).map(|(page, _)| page.clone());
        waiting.map_or_else(|| self.store.load(hash), Ok)
    }

    fn save(&self, page: Page) -> Result<Hash, PageError> {
        self.save_after(page, None)
    }

    fn save_after(&self, page: Page, predecessor: Option<Hash>) -> Result<Hash, PageError> {
        if self.waiting.lock().len() >= WAITING_PAGES {
            self.finish()?;
        }
        let hash = page.hash();
        self.waiting.lock().insert(hash, (Arc::new(page), predecessor));
        Ok(hash)
    }
}
