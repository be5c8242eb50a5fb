//! What turns one version of at most a chunk into another.
//!
//! Most edits leave the start and the end of a file alone, so a patch first says how much of each is kept. Only the
//! middle is compressed, with the old middle and its surroundings as zstd's dictionary.

use super::{
    chunks::CHUNK_BYTES,
    compression::{compress, decompress},
};

/// How much of the kept start, and of the kept end, is part of the dictionary.
const CONTEXT_BYTES: usize = 16 << 10;
/// A shorter middle is stored as it is.
const SMALLEST_COMPRESSED: usize = 96;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

/// The patch from `old` to `new`.
pub fn make(old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = common_start(old, new);
    let end = common_end(&old[start..], &new[start..]);
    let middle = &new[start..new.len() - end];
    let compressed = (middle.len() >= SMALLEST_COMPRESSED).then(|| compress(middle, dictionary(old, start, end)));
    let compressed = compressed.flatten();
    let (codec, middle) = compressed.as_deref().map_or((PLAIN, middle), |compressed| (ZSTD, compressed));
    [&(start as u32).to_le_bytes()[..], &(end as u32).to_le_bytes(), &[codec], middle].concat()
}

/// Turns the old version in `bytes` into the new one. It fails if `patch` is not one for a version of that size.
pub fn apply(bytes: &mut Vec<u8>, patch: &[u8]) -> Option<()> {
    let (start, rest) = patch.split_first_chunk()?;
    let (end, rest) = rest.split_first_chunk()?;
    let [start, end] = [start, end].map(|length| u32::from_le_bytes(*length) as usize);
    let old_middle = start..bytes.len().checked_sub(end).filter(|until| start <= *until)?;
    let decompressed;
    let middle = match rest.split_first()? {
        (&PLAIN, middle) => middle,
        (&ZSTD, middle) => {
            decompressed = decompress(middle, dictionary(bytes, start, end))?;
            &decompressed
        }
        _ => return None,
    };
    let length = Some(start + middle.len() + end).filter(|length| *length <= CHUNK_BYTES)?;
    let kept_end = old_middle.end..bytes.len();
    bytes.resize(length.max(bytes.len()), 0);
    bytes.copy_within(kept_end, length - end);
    bytes.truncate(length);
    bytes[start..length - end].copy_from_slice(middle);
    Some(())
}

/// Whole blocks are compared first, which is many times quicker than a byte at a time.
const BLOCK_BYTES: usize = 64;

fn common_start(old: &[u8], new: &[u8]) -> usize {
    let blocks = old.chunks_exact(BLOCK_BYTES).zip(new.chunks_exact(BLOCK_BYTES));
    let same = BLOCK_BYTES * blocks.take_while(|(old, new)| old == new).count();
    same + old[same..].iter().zip(&new[same..]).take_while(|(old, new)| old == new).count()
}

fn common_end(old: &[u8], new: &[u8]) -> usize {
    let blocks = old.rchunks_exact(BLOCK_BYTES).zip(new.rchunks_exact(BLOCK_BYTES));
    let same = BLOCK_BYTES * blocks.take_while(|(old, new)| old == new).count();
    same + old.iter().rev().zip(new.iter().rev()).skip(same).take_while(|(old, new)| old == new).count()
}

fn dictionary(old: &[u8], start: usize, end: usize) -> &[u8] {
    &old[start.saturating_sub(CONTEXT_BYTES)..old.len() - end.saturating_sub(CONTEXT_BYTES)]
}
