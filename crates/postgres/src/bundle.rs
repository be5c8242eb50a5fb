//! Content as rows. Small bodies share one, since a row for each would cost more than all the rest of an import.

use std::collections::HashSet;

use truemark_core::{Content, Hash};

use crate::error::{Error, Result};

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

    /// The bytes of this row.
    pub fn unpack(&self) -> Result<Vec<u8>> {
        zstd::decode_all(self.bytes.as_slice()).map_err(|error| damaged(&error.to_string()))
    }

    /// Hands each whole body to `take`, with the hash that it should have.
    pub fn for_each<E: From<Error>>(&self, mut take: impl FnMut(Hash, &[u8]) -> Result<(), E>) -> Result<(), E> {
        let joined = self.unpack()?;
        let mut rest = joined.as_slice();
        for Content { hash, size } in contents_in(&self.listing) {
            take(hash, rest.split_off(..size as usize).ok_or_else(|| damaged("a body is cut short"))?)?;
        }
        Ok(())
    }

    /// The same with only the bodies in `kept`.
    pub(crate) fn only(&self, kept: &HashSet<Hash>) -> Result<Self> {
        let (mut contents, mut joined) = (Vec::new(), Vec::new());
        self.for_each(|hash, bytes| {
            if kept.contains(&hash) {
                contents.push(Content { hash, size: bytes.len() as u64 });
                joined.extend_from_slice(bytes);
            }
            Ok::<_, Error>(())
        })?;
        Ok(Self::new(&contents, &joined))
    }
}

pub(crate) fn contents_in(listing: &[u8]) -> impl Iterator<Item = Content> {
    listing.as_chunks::<ENTRY_BYTES>().0.iter().filter_map(|entry| {
        Some(Content { hash: Hash(*entry.first_chunk()?), size: u64::from_be_bytes(*entry.last_chunk()?) })
    })
}

fn damaged(cause: &str) -> Error {
    Error::Unusable(format!("has damaged content: {cause}"))
}
