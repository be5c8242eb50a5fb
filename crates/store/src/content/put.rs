//! Storing content, as a delta against an earlier version where that is much smaller.
//!
//! Each delta has a generation, one more than its predecessor's. Its base is that predecessor, except that every 16th
//! generation goes back 16 and every 256th goes back 256. A chain so has as many deltas as the sum of its generation's
//! hexadecimal digits, and a long history costs a small multiple of what changed, however large the content is.

use std::io::{self, Read};

use truemark_core::{Content, Hash};

use super::{
    address::Shape,
    chunks::{CHUNK_BYTES, split},
    contents::Contents,
    frame::{self, Delta, Stored},
    patch,
    read::Chain,
};
use crate::error::Result;

const STRIDES: [u16; 3] = [256, 16, 1];
/// The sum of the digits of the last generation, `FFF`. The next is stored whole.
const LONGEST_CHAIN: usize = 45;
const GENERATIONS: u16 = 1 << 12;
/// Smaller content cannot save much more than a delta's own fields take.
pub const SMALLEST_DELTA_BYTES: usize = 256;

/// A body as it is stored whole. Making one takes no I/O, so any thread can.
pub struct Packed {
    pub(crate) content: Content,
    frame: Vec<u8>,
}

impl Packed {
    /// There is none for more than a chunk of bytes.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let content = (bytes.len() <= CHUNK_BYTES).then(|| Content::of(bytes))?;
        Some(Self { content, frame: frame::of_bytes(content.hash, bytes) })
    }
}

/// Cuts a predecessor's chain back to the base of the next version, and returns that version's generation.
fn next_generation(chain: &mut Chain) -> Option<u16> {
    let previous = chain.deltas.first().map_or(0, |(_, delta)| delta.generation);
    let generation = previous.checked_add(1).filter(|generation| *generation < GENERATIONS)?;
    let stride = STRIDES.into_iter().find(|stride| generation % stride == 0)?;
    let too_new = chain.deltas.iter().take_while(|(_, delta)| delta.generation > generation - stride).count();
    chain.deltas.drain(..too_new);
    (chain.deltas.len() < LONGEST_CHAIN).then_some(generation)
}

/// The frame for `delta`, or the one for the whole `bytes` if the delta does not save a quarter of that.
pub(super) fn smaller_frame(hash: Hash, bytes: &[u8], delta: &Delta) -> Vec<u8> {
    let as_delta = frame::of_delta(hash, delta);
    if as_delta.len() * 8 < bytes.len() {
        return as_delta;
    }
    let whole = frame::of_bytes(hash, bytes);
    if as_delta.len() * 4 < whole.len() * 3 { as_delta } else { whole }
}

impl Contents {
    pub fn put(&self, mut bytes: &[u8], predecessor: Option<Hash>) -> Result<Content> {
        if bytes.len() > CHUNK_BYTES {
            return Ok(self.put_stream(&mut bytes, predecessor)?.expect("a slice cannot fail to be read"));
        }
        let content = Content::of(bytes);
        self.put_chunk(content.hash, bytes, predecessor).map(|()| content)
    }

    /// [`Contents::put`] for bytes whose `hash` is known.
    pub fn put_hashed(&self, hash: Hash, bytes: &[u8], predecessor: Option<Hash>) -> Result<()> {
        match bytes.len() {
            ..=CHUNK_BYTES => self.put_chunk(hash, bytes, predecessor),
            _ => self.put(bytes, predecessor).map(drop),
        }
    }

    pub fn put_packed(&self, Packed { content, frame }: &Packed) -> Result<()> {
        if self.is_stored(content.hash)? { Ok(()) } else { self.append(frame) }
    }

    /// The inner error is the reader's.
    pub fn put_stream(&self, reader: &mut dyn Read, predecessor: Option<Hash>) -> Result<io::Result<Content>> {
        let old_chunks = self.chunks_of(predecessor)?;
        match split(reader, |position, hash, bytes| self.put_chunk(hash, bytes, old_chunks.get(position).copied()))? {
            Ok((content, chunks)) => self.put_list(content.hash, &chunks).map(|()| Ok(content)),
            Err(error) => Ok(Err(error)),
        }
    }

    /// The chunks of some content, which is its own only chunk if it is small. Content that is gone has none.
    pub fn chunks_of(&self, content: Option<Hash>) -> Result<Vec<Hash>> {
        let Some((hash, location)) = content.and_then(|hash| Some((hash, self.locate(hash)?))) else {
            return Ok(Vec::new());
        };
        match (location.shape == Shape::Chunks).then(|| self.stored(hash)) {
            Some(Ok(Stored::Chunks(chunks))) => Ok(chunks),
            Some(Err(error)) if !error.is_loss() => Err(error),
            Some(_) => Ok(Vec::new()),
            None => Ok(vec![hash]),
        }
    }

    /// Stores the list of `chunks` that make up `hash`, if there are several.
    pub fn put_list(&self, hash: Hash, chunks: &[Hash]) -> Result<()> {
        if chunks.len() > 1 && !self.has(hash)? { self.append(&frame::of_chunks(hash, chunks)) } else { Ok(()) }
    }

    /// Whether a put of `hash` would find nothing to do.
    pub fn is_stored(&self, hash: Hash) -> Result<bool> {
        match self.locate(hash) {
            Some(location) if location.shape != Shape::Whole => self.has(hash),
            location => Ok(location.is_some()),
        }
    }

    /// Stores at most a chunk of bytes. Of a larger `predecessor`, only the first chunk is used.
    pub fn put_chunk(&self, hash: Hash, bytes: &[u8], predecessor: Option<Hash>) -> Result<()> {
        if self.is_stored(hash)? {
            return Ok(());
        }
        if let Some(&predecessor) = self.chunks_of(predecessor.filter(|_| bytes.len() >= SMALLEST_DELTA_BYTES))?.first()
            && let Some(_base_stays) = self.compaction.try_read()
            && let Some(delta) = self.delta_after(predecessor, bytes)?
            // The base may have been made against an earlier copy of this content, and the two would need each other.
            && self.append_first_copy(&smaller_frame(hash, bytes, &delta))?
        {
            return Ok(());
        }
        self.append(&frame::of_bytes(hash, bytes))
    }

    /// The base is read from disk and checked, so that nothing new depends on damage.
    fn delta_after(&self, predecessor: Hash, bytes: &[u8]) -> Result<Option<Delta>> {
        let delta = self.chain(predecessor).and_then(|mut chain| {
            let Some(generation) = next_generation(&mut chain) else { return Ok(None) };
            Ok(Some(Delta { base: chain.tip(), generation, patch: patch::make(&self.rebuild(&chain)?, bytes) }))
        });
        delta.or_else(|error| if error.is_loss() { Ok(None) } else { Err(error) })
    }

    /// Reads the frame for `hash` if there is one, so that a put does not rely on a damaged copy.
    pub fn check_copy(&self, hash: Hash) -> Result<()> {
        match self.locate(hash).map(|_| self.payload(hash)) {
            Some(Err(error)) if !error.is_loss() => Err(error),
            _ => Ok(()),
        }
    }
}
