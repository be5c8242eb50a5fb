//! Objects that have a file of their own, as those of recent commits do.
//!
//! gix maps each such file into memory, and unmapping it stalls every other thread. So they are read here, and
//! whatever is unusual or wrong about one is left for gix to find and to report.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use gix::{
    ObjectId,
    objs::{Data, Kind, decode::loose_header},
    zlib::{Decompress, stream::inflate},
};

/// The longest kind, a space, the longest size and a NUL.
const HEADER_BYTES: u64 = 6 + 1 + 20 + 1;
const READ_BYTES: usize = 32 << 10;

/// What a zlib stream holds.
pub(super) struct Inflated<R>(R, Decompress);

impl<R> Inflated<R> {
    pub fn new(compressed: R) -> Self {
        Self(compressed, Decompress::new())
    }
}

impl<R: BufRead> Read for Inflated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        inflate::read(&mut self.0, &mut self.1, buffer)
    }
}

/// The object's header and content, if it is loose in the `objects` folder.
pub(super) fn open(objects: &Path, id: ObjectId) -> Option<Inflated<BufReader<File>>> {
    let hex = id.to_string();
    let file = File::open(objects.join(&hex[..2]).join(&hex[2..])).ok()?;
    Some(Inflated::new(BufReader::with_capacity(READ_BYTES, file)))
}

/// Puts the content into `buffer`, if the object is loose, sound, of that `kind` and at most `limit` bytes long.
pub(super) fn read(objects: &Path, (id, kind): (ObjectId, Kind), limit: u64, buffer: &mut Vec<u8>) -> Option<()> {
    let mut bytes = open(objects, id)?;
    buffer.clear();
    bytes.by_ref().take(HEADER_BYTES).read_to_end(buffer).ok()?;
    let (_, size, header) = loose_header(buffer).ok().filter(|(_, size, _)| *size <= limit)?;
    buffer.drain(..header);
    let start = buffer.len();
    buffer.resize(size as usize, 0);
    bytes.read_exact(buffer.get_mut(start..)?).ok()?;
    Data::new(buffer, kind, id.kind()).verify_checksum(&id).ok().map(drop)
}
