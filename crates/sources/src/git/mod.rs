use crate::{Fetch, Listing, Source, SourceError};

pub(crate) struct Git;

impl Source for Git {
    fn fetch(&self, _fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        Err(SourceError::invalid("the git source is not written yet"))
    }
}
