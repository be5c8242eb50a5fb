//! Reads blobs in parallel and in the order of their packs, where a delta follows its base.

use std::path::Path;

use gix::ObjectId;
use parking_lot::Mutex;
use rayon::prelude::*;
use truemark_core::Kind;

use super::{
    Fault,
    objects::{self, Objects},
    packs::Packs,
};
use crate::{Entry, Fetch, SourceError};

const BLOBS_PER_TASK: usize = 512;
/// Above this size a blob is streamed.
const LARGE_BYTES: u64 = 4 << 20;
/// Packs are mapped into memory, so they are opened again after this many bytes, to give back the pages.
const BYTES_PER_OPENING: u64 = 16 << 20;

/// A blob to read.
pub(super) struct Blob {
    pub id: ObjectId,
    pub kind: Kind,
    /// The position of its entry in the listing.
    pub position: usize,
}

/// Takes each blob, and puts the result in its place among `entries`.
pub(super) fn read(
    objects: &Objects,
    blobs: &[Blob],
    entries: &mut [(String, Entry)],
    fetch: &Fetch<'_>,
) -> Result<(), Fault> {
    fetch.intake.expect(blobs.len() as u64);
    let reader =
        Reader { fetch, folder: objects.folder(), packs: Packs::open(objects.folders()), large: Mutex::new(()) };
    let mut order: Vec<_> =
        blobs.par_iter().with_min_len(BLOBS_PER_TASK).map(|blob| (reader.packs.locate(blob.id), blob)).collect();
    order.sort_unstable_by_key(|(place, blob)| (*place, blob.id));
    let order: Vec<_> = order.into_iter().map(|(_, blob)| blob).collect();

    let entries = Mutex::new(entries);
    let task = |blobs: &[&Blob]| {
        let taken = reader.take_all(blobs)?;
        let mut entries = entries.lock();
        blobs.iter().zip(taken).for_each(|(blob, entry)| entries[blob.position].1 = entry);
        Ok(())
    };
    match order.len() {
        // One file is not worth waking the thread pool.
        0 => Ok(()),
        1 => task(&order),
        many => {
            order.par_chunks(many.div_ceil(4 * rayon::current_num_threads()).min(BLOBS_PER_TASK)).try_for_each(task)
        }
    }
}

struct Reader<'a> {
    fetch: &'a Fetch<'a>,
    folder: &'a Path,
    packs: Packs,
    /// Held while a large blob is in memory, so that only one is.
    large: Mutex<()>,
}

impl Reader<'_> {
    fn take_all(&self, blobs: &[&Blob]) -> Result<Vec<Entry>, Fault> {
        let (mut objects, mut mapped) = (Objects::open(self.folder)?, 0);
        let (mut entries, mut buffer) = (Vec::with_capacity(blobs.len()), Vec::new());
        for copies in blobs.chunk_by(|a, b| (a.id, a.kind) == (b.id, b.kind)) {
            self.fetch.context.check_cancelled()?;
            if mapped > BYTES_PER_OPENING {
                (objects, mapped) = (Objects::open(self.folder)?, 0);
            }
            let taken = objects.size(copies[0].id).and_then(|size| {
                mapped = size.saturating_add(mapped);
                self.take(&objects, copies[0], size, &mut buffer)
            });
            let entry = match taken {
                Err(Fault::Damaged(SourceError { message, .. })) => Entry::unreadable(message),
                taken => taken?,
            };
            entries.extend(std::iter::repeat_n(entry, copies.len()));
        }
        Ok(entries)
    }

    fn take(&self, objects: &Objects, blob: &Blob, size: u64, buffer: &mut Vec<u8>) -> Result<Entry, Fault> {
        let take_whole = |buffer: &mut Vec<u8>| {
            Ok(self.fetch.take(blob.kind, objects.read(blob.id, gix::objs::Kind::Blob, buffer)?)?)
        };
        if let Some(refusal) = self.fetch.oversize(size) {
            return Ok(refusal);
        }
        if size <= LARGE_BYTES {
            return take_whole(buffer);
        }
        let Some(mut bytes) = self.packs.stream(blob.id, size) else {
            let _only_one = self.large.lock();
            return take_whole(&mut Vec::new());
        };
        match self.fetch.take_stream(blob.kind, size, &mut bytes)? {
            Entry::Unreadable { reason, .. } => Err(objects::damaged(blob.id, reason)),
            entry => Ok(entry),
        }
    }
}
