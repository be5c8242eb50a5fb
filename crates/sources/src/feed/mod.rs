use crate::{Fetch, Listing, Source, SourceError};

pub(crate) struct Feed;

impl Source for Feed {
    fn fetch(&self, _fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        Err(SourceError::invalid("the feed source is not written yet"))
    }
}
