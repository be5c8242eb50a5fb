//! Reads blobs in parallel and in the order of their packs, where a delta follows its base.

use std::{path::PathBuf, sync::OnceLock};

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
    let reader = Reader { fetch, folders: objects.folders(), packs: OnceLock::new(), large: Mutex::new(()) };
    let entries = Mutex::new(entries);
    let task = |objects: &Objects, blobs: &[&Blob]| {
        let taken = reader.take_all(objects, blobs)?;
        let mut entries = entries.lock();
        blobs.iter().zip(taken).for_each(|(blob, entry)| entries[blob.position].1 = entry);
        Ok(())
    };
    if blobs.len() <= 1 {
        // One file is not worth waking the thread pool, or opening the packs again.
        return task(objects, &Vec::from_iter(blobs));
    }
    let packs = reader.packs();
    let mut order: Vec<_> = blobs.par_iter().map(|blob| (packs.locate(blob.id), blob)).collect();
    order.par_sort_unstable_by_key(|(place, blob)| (*place, blob.id));
    let order: Vec<_> = order.into_iter().map(|(_, blob)| blob).collect();
    let per_task = order.len().div_ceil(4 * rayon::current_num_threads()).min(BLOBS_PER_TASK);
    order.par_chunks(per_task).try_for_each(|blobs| task(&reader.reopen()?, blobs))
}

struct Reader<'a> {
    fetch: &'a Fetch<'a>,
    /// The repository's own comes first.
    folders: Vec<PathBuf>,
    packs: OnceLock<Packs>,
    /// Held while a large blob is in memory, so that only one is.
    large: Mutex<()>,
}

impl Reader<'_> {
    fn packs(&self) -> &Packs {
        self.packs.get_or_init(|| Packs::open(self.folders.clone()))
    }

    fn reopen(&self) -> Result<Objects, Fault> {
        Objects::open(&self.folders[0])
    }

    fn take_all(&self, opened: &Objects, blobs: &[&Blob]) -> Result<Vec<Entry>, Fault> {
        let (mut reopened, mut mapped) = (None, 0);
        let (mut entries, mut buffer) = (Vec::with_capacity(blobs.len()), Vec::new());
        for copies in blobs.chunk_by(|a, b| (a.id, a.kind) == (b.id, b.kind)) {
            self.fetch.context.check_cancelled()?;
            if mapped > BYTES_PER_OPENING {
                (reopened, mapped) = (Some(self.reopen()?), 0);
            }
            let objects = reopened.as_ref().unwrap_or(opened);
            let taken = objects.size(copies[0].id).and_then(|size| {
                mapped = size.saturating_add(mapped);
                self.take(objects, copies[0], size, &mut buffer)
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
        let Some(mut bytes) = self.packs().stream(blob.id, size) else {
            let _only_one = self.large.lock();
            return take_whole(&mut Vec::new());
        };
        match self.fetch.take_stream(blob.kind, size, &mut bytes)? {
            Entry::Unreadable { reason, .. } => Err(objects::damaged(blob.id, reason)),
            entry => Ok(entry),
        }
    }
}
