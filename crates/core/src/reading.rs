//! A source as one run found it.

use crate::{Gap, NodePath, PageError, Pages, Upstream, Version};

/// What a run has just read.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    /// What the source ships.
    pub upstream: &'a Upstream,
    /// Where the manifest does not tell what the source has.
    pub gaps: &'a [Gap],
    /// The revisions of earlier pushes that its history no longer has.
    pub dropped: &'a [String],
}

impl Reading<'_> {
    /// The source's node at `path`, or that it has none. The outer `None` is that the listing does not tell.
    pub(crate) fn shipped(&self, path: &NodePath, pages: &dyn Pages) -> Result<Option<Option<Version>>, PageError> {
        let is_listed = !self.gaps.iter().any(|gap| gap.hides(path));
        is_listed.then(|| self.upstream.manifest.get(path, pages)).transpose()
    }
}
