//! What one run leaves for the next. The generation is the listing's revision, and the rest its cursor.

use serde::{Deserialize, Serialize};

use super::reader::{Position, Reader};
use crate::Listing;

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The profile's digest.
    pub profile: String,
    pub checkpoint: String,
    /// How many records the server has if nothing went unreported, for a feed that is checked by its count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
}

impl Cursor {
    pub(super) fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }
}

/// `listing`, as the feed stands at `position`.
pub(super) fn stamp(listing: Listing, reader: &Reader<'_>, position: &Position, records: Option<u64>) -> Listing {
    let cursor = Cursor { profile: reader.profile.digest.clone(), checkpoint: position.checkpoint.clone(), records };
    // A checkpoint that holds the token cannot go into the log. The next run then takes a snapshot.
    let cursor = serde_json::to_string(&cursor).ok().filter(|_| !reader.client.http.secret.is_in(&cursor.checkpoint));
    Listing { revision: position.generation.clone(), cursor, certified: true, ..listing }
}
