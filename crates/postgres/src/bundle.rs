//! Content as rows. Small bodies share one, since a row for each would cost more than all the rest of an import.

use std::collections::HashSet;

use truemark_core::{Content, Hash};

/// Bodies share a row up to this size. A larger one has its own rows, one for each piece.
pub const BUNDLE_BYTES: usize = 1 << 20;
const COMPRESSION_LEVEL: i32 = 1;
const ENTRY_BYTES: usize = 32 + 8;

/// One row: some whole bodies, or a piece of a large one.
#[derive(Debug)]
pub struct Bundle {
    /// Which piece, from 0. The pieces of a body are written and read in order.
    pub(crate) part: i32,
    pub(crate) listing: Vec<u8>,
    pub(crate) bytes: Vec<u8>,
}

impl Bundle {
    /// Whole bodies, whose bytes are `joined`, or the first piece of one.
    pub fn new(contents: &[Content], joined: &[u8]) -> Self {
        let listing = contents.iter().flat_map(|content| content.hash.0.into_iter().chain(content.size.to_be_bytes()));
        let bytes = zstd::bulk::compress(joined, COMPRESSION_LEVEL).expect("the level is valid");
        Self { part: 0, listing: listing.collect(), bytes }
    }

    /// A later piece of a large body. The first is number 0.
    pub fn piece(part: usize, bytes: &[u8]) -> Self {
        Self { part: part as i32, ..Self::new(&[], bytes) }
    }

    /// The large body that begins here, if one does. Its other pieces are the next rows.
    pub fn large(&self) -> Option<Content> {
        contents_in(&self.listing).next().filter(|content| content.size > BUNDLE_BYTES as u64)
    }

    /// Whether this is a later piece of a large body.
    pub fn continues(&self) -> bool {
        self.part > 0
    }

    /// The bytes of this row. A damaged one has none, so that its bodies fail their hashes like any other damage.
    pub fn unpack(&self) -> Vec<u8> {
        zstd::decode_all(self.bytes.as_slice()).unwrap_or_default()
    }

    /// Each whole body among the unpacked bytes, with the hash that it should have.
    pub fn bodies_in<'a>(&'a self, mut joined: &'a [u8]) -> impl Iterator<Item = (Hash, &'a [u8])> {
        contents_in(&self.listing)
            .map(move |Content { hash, size }| (hash, joined.split_off(..size as usize).unwrap_or_default()))
    }

    /// The same with only the bodies in `kept`.
    pub(crate) fn only(&self, kept: &HashSet<Hash>) -> Self {
        let (all, mut contents, mut joined) = (self.unpack(), Vec::new(), Vec::new());
        for (hash, bytes) in self.bodies_in(&all).filter(|(hash, _)| kept.contains(hash)) {
            contents.push(Content { hash, size: bytes.len() as u64 });
            joined.extend_from_slice(bytes);
        }
        Self::new(&contents, &joined)
    }
}

pub(crate) fn contents_in(listing: &[u8]) -> impl Iterator<Item = Content> {
    listing.as_chunks::<ENTRY_BYTES>().0.iter().filter_map(|entry| {
        Some(Content { hash: Hash(*entry.first_chunk()?), size: u64::from_be_bytes(*entry.last_chunk()?) })
    })
}
