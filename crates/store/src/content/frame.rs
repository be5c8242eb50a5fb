//! One piece of content in a pack: a header that can be found without an index, and the payload.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
};

use truemark_core::Hash;

use super::{
    address::Shape,
    compression::{compress, decompress},
};

const MAGIC: [u8; 2] = [0xF7, b'm'];
/// Magic, codec, payload length, hash, and a checksum of those.
pub const HEADER_BYTES: usize = 2 + 1 + 4 + 32 + 4;
/// Below this, building zstd's tables takes longer than all else that is done with a body, and saves few bytes.
const SMALLEST_COMPRESSED: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Plain = 0,
    Zstd = 1,
    /// The payload is the hashes of the chunks that make up the content.
    Chunks = 2,
    /// The payload is a [`Delta`] and its checksum.
    Delta = 3,
}

impl Codec {
    const ALL: [Self; 4] = [Self::Plain, Self::Zstd, Self::Chunks, Self::Delta];

    pub fn shape(self) -> Shape {
        match self {
            Self::Plain | Self::Zstd => Shape::Whole,
            Self::Chunks => Shape::Chunks,
            Self::Delta => Shape::Delta,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub codec: Codec,
    pub payload_bytes: u32,
    pub hash: Hash,
}

/// What a frame holds.
pub enum Stored {
    Bytes(Vec<u8>),
    Chunks(Vec<Hash>),
    Delta(Delta),
}

/// A version as its difference from an earlier one.
pub struct Delta {
    pub base: Hash,
    /// How many versions it comes after one that was stored whole.
    pub generation: u16,
    pub patch: Vec<u8>,
}

impl Delta {
    /// It has a checksum of its own, since its hash can only be checked with the base at hand.
    fn decode(payload: &[u8]) -> Option<Self> {
        let (fields, checksum) = payload.split_last_chunk()?;
        let (base, rest) = fields.split_first_chunk()?;
        let (generation, patch) = rest.split_first_chunk()?;
        let delta = Self { base: Hash(*base), generation: u16::from_le_bytes(*generation), patch: patch.to_vec() };
        (crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(delta)
    }
}

impl Header {
    pub fn frame_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.payload_bytes)
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.frame_bytes() as usize);
        bytes.extend(MAGIC);
        bytes.push(self.codec as u8);
        bytes.extend(self.payload_bytes.to_le_bytes());
        bytes.extend(self.hash.0);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(frame: &[u8]) -> Option<Self> {
        let (fields, checksum) = frame.get(..HEADER_BYTES)?.split_last_chunk()?;
        let (&codec, rest) = fields.strip_prefix(&MAGIC)?.split_first()?;
        let (payload_bytes, hash) = rest.split_first_chunk()?;
        (crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(Self {
            codec: Codec::ALL.into_iter().find(|known| *known as u8 == codec)?,
            payload_bytes: u32::from_le_bytes(*payload_bytes),
            hash: Hash(hash.try_into().ok()?),
        })
    }
}

fn frame(codec: Codec, hash: Hash, payload: &[u8]) -> Vec<u8> {
    let mut frame = Header { codec, payload_bytes: payload.len() as u32, hash }.encode();
    frame.extend_from_slice(payload);
    frame
}

/// The frame for at most a chunk of bytes, compressed if that makes it smaller.
pub fn of_bytes(hash: Hash, bytes: &[u8]) -> Vec<u8> {
    match (bytes.len() >= SMALLEST_COMPRESSED).then(|| compress(bytes, &[])).flatten() {
        Some(compressed) => frame(Codec::Zstd, hash, &compressed),
        None => frame(Codec::Plain, hash, bytes),
    }
}

pub fn of_chunks(hash: Hash, chunks: &[Hash]) -> Vec<u8> {
    frame(Codec::Chunks, hash, &chunks.iter().flat_map(|chunk| chunk.0).collect::<Vec<_>>())
}

pub fn of_delta(hash: Hash, delta: &Delta) -> Vec<u8> {
    let mut payload = [&delta.base.0[..], &delta.generation.to_le_bytes(), &delta.patch].concat();
    payload.extend(crc32fast::hash(&payload).to_le_bytes());
    frame(Codec::Delta, hash, &payload)
}

/// What `frame` holds, if it is intact and is the frame for `hash`.
pub fn open(hash: Hash, frame: &[u8]) -> Option<Stored> {
    let header =
        Header::decode(frame).filter(|header| header.hash == hash && header.frame_bytes() == frame.len() as u64)?;
    let payload = &frame[HEADER_BYTES..];
    let bytes = match header.codec {
        Codec::Chunks => return Some(Stored::Chunks(payload.as_chunks().0.iter().copied().map(Hash).collect())),
        Codec::Delta => return Delta::decode(payload).map(Stored::Delta),
        Codec::Plain => payload.to_vec(),
        Codec::Zstd => decompress(payload, &[])?,
    };
    (Hash::of(&bytes) == hash).then_some(Stored::Bytes(bytes))
}

/// The whole frames between two offsets of a pack. Damage is stepped over a byte at a time, up to the next header.
///
/// That may be inside a body which holds part of a pack itself, so from then on only an intact frame counts.
pub fn scan(pack: File, start: u64, end: u64) -> io::Result<Vec<(u64, Header)>> {
    let mut reader = BufReader::with_capacity(32 << 10, pack);
    reader.seek(SeekFrom::Start(start))?;
    let (mut frames, mut offset, mut bytes) = (Vec::new(), start, [0; HEADER_BYTES]);
    let mut after_damage = false;
    while offset + HEADER_BYTES as u64 <= end {
        reader.read_exact(&mut bytes)?;
        let header = match Header::decode(&bytes) {
            Some(header) if after_damage && !is_intact(reader.get_ref(), offset..end, &header)? => None,
            Some(header) if offset + header.frame_bytes() > end => break,
            header => header,
        };
        after_damage |= header.is_none();
        frames.extend(header.map(|header| (offset, header)));
        let step = header.map_or(1, |header| header.frame_bytes());
        reader.seek_relative(step as i64 - HEADER_BYTES as i64)?;
        offset += step;
    }
    Ok(frames)
}

/// Whether the frame that starts `within` ends there too, and holds what `header` says.
pub fn is_intact(pack: &File, within: Range<u64>, header: &Header) -> io::Result<bool> {
    if within.start + header.frame_bytes() > within.end {
        return Ok(false);
    }
    let mut frame = vec![0; header.frame_bytes() as usize];
    pack.read_exact_at(&mut frame, within.start)?;
    Ok(open(header.hash, &frame).is_some())
}

/// Like [`is_intact`], for a frame whose header has not been read. One that cannot be read is not.
pub fn is_intact_at(pack: &File, within: Range<u64>) -> bool {
    let mut bytes = [0; HEADER_BYTES];
    let header = pack.read_exact_at(&mut bytes, within.start).ok().and_then(|()| Header::decode(&bytes));
    header.is_some_and(|header| is_intact(pack, within, &header).unwrap_or(false))
}
