//! What snapshots and changes share: reading one page ahead, and making sure that paging ends.

use std::{collections::HashSet, sync::mpsc, thread};

use truemark_core::Hash;

use super::{Halt, answer::Answer};
use crate::SourceError;

const PAGES: usize = 1_000_000;
const EMPTY_PAGES_IN_A_ROW: usize = 10_000;

/// Hands each page to `store`, while another thread fetches the next. No more than those two are held.
///
/// `fetch` gives the page at a position, and the next page's position if there is one.
pub(super) fn read_ahead<At: Send, Page: Send>(
    start: At,
    mut fetch: impl FnMut(At) -> Result<(Page, Option<At>), Halt> + Send,
    mut store: impl FnMut(Page) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let (sender, pages) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        let fetcher = scope.spawn(move || {
            let mut next = Some(start);
            while let Some(position) = next {
                let (page, following) = fetch(position)?;
                next = sender.send(page).ok().and(following);
            }
            Ok(())
        });
        let stored = pages.into_iter().try_for_each(&mut store);
        stored.and(fetcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The positions that one read has been through.
#[derive(Default)]
pub(super) struct Trail {
    seen: HashSet<Hash>,
    empty_pages: usize,
}

impl Trail {
    pub(super) fn starting_at(position: &str) -> Self {
        Self { seen: [Hash::of(position.as_bytes())].into(), empty_pages: 0 }
    }

    /// Notes that `page` leads on to `position`.
    pub(super) fn step(&mut self, page: &Answer<'_>, is_empty: bool, position: &str) -> Result<(), SourceError> {
        self.empty_pages = if is_empty { self.empty_pages + 1 } else { 0 };
        let fault = if !self.seen.insert(Hash::of(position.as_bytes())) {
            "a cursor repeats".into()
        } else if self.empty_pages > EMPTY_PAGES_IN_A_ROW {
            format!("more than {EMPTY_PAGES_IN_A_ROW} pages in a row are empty")
        } else if self.seen.len() > PAGES {
            format!("there are more than {PAGES} pages")
        } else {
            return Ok(());
        };
        Err(SourceError::invalid(format!(
            "the paging of {} does not end: {fault}; check that the profile's `parameter` is the one that the server reads",
            page.request
        )))
    }
}
