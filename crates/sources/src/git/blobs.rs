//! Reads blobs in parallel and in the order of their packs, where a delta follows its base.

use std::{path::PathBuf, sync::OnceLock};

use gix::ObjectId;
use parking_lot::Mutex;
use rayon::prelude::*;
use truemark_core::Kind;

use super::{
    fault::Fault,
    lfs::Pointer,
    objects::{self, Format, LARGE_BYTES, Objects},
    packs::{Packs, Place},
};
use crate::{Entry, Fetch, SourceError};

const BLOBS_PER_TASK: usize = 512;
/// Packs are mapped into memory, so they are opened again after this many bytes, to give back the pages.
const BYTES_PER_OPENING: u64 = 16 << 20;
const LFS_IS_OFF: &str = "its content is in git-LFS, and `--lfs` is off; turn that on, or exclude it";

/// A blob to read.
pub(super) struct Blob {
    pub id: ObjectId,
    pub kind: Kind,
    /// The position of its entry in the listing.
    pub position: usize,
}

/// What a blob turned out to be.
#[derive(Clone)]
enum Taken {
    Entry(Entry),
    Pointer(Pointer),
}

/// Takes each blob, and puts the result in its place among `entries`. Returns those that point to LFS objects.
pub(super) fn read<'a>(
    objects: &Objects,
    blobs: &'a [Blob],
    entries: &mut [(String, Entry)],
    fetch: &Fetch<'_>,
) -> Result<Vec<(&'a Blob, Pointer)>, Fault> {
    fetch.intake.expect(blobs.len() as u64);
    let (folders, format) = (objects.folders(), objects.format());
    let reader = Reader { fetch, folders, format, packs: OnceLock::new(), large: Mutex::new(()) };
    let results = Mutex::new((entries, Vec::new()));
    let task = |objects: &Objects, blobs: &[(Option<Place>, &'a Blob)]| {
        let taken = reader.take_all(objects, blobs)?;
        let (entries, pointers) = &mut *results.lock();
        for (&(_, blob), taken) in blobs.iter().zip(taken) {
            match taken {
                Taken::Entry(entry) => entries[blob.position].1 = entry,
                Taken::Pointer(pointer) => pointers.push((blob, pointer)),
            }
        }
        Ok::<_, Fault>(())
    };
    if blobs.len() <= 1 {
        // One file is not worth waking the thread pool, or opening the packs again.
        task(objects, &Vec::from_iter(blobs.iter().map(|blob| (None, blob))))?;
        return Ok(results.into_inner().1);
    }
    let packs = reader.packs();
    let mut order: Vec<_> = blobs.par_iter().map(|blob| (packs.locate(blob.id), blob)).collect();
    order.par_sort_unstable_by_key(|(place, blob)| (*place, blob.id));
    let per_task = order.len().div_ceil(4 * rayon::current_num_threads()).min(BLOBS_PER_TASK);
    order.par_chunks(per_task).try_for_each(|blobs| task(&reader.reopen()?, blobs))?;
    Ok(results.into_inner().1)
}

struct Reader<'a> {
    fetch: &'a Fetch<'a>,
    /// The repository's own comes first.
    folders: Vec<PathBuf>,
    format: Format,
    packs: OnceLock<Packs>,
    /// Held while a large blob is in memory, so that only one is.
    large: Mutex<()>,
}

impl Reader<'_> {
    fn packs(&self) -> &Packs {
        self.packs.get_or_init(|| Packs::open(self.folders.clone(), self.format))
    }

    fn reopen(&self) -> Result<Objects, Fault> {
        Objects::open(&self.folders[0], self.format)
    }

    fn take_all(&self, opened: &Objects, blobs: &[(Option<Place>, &Blob)]) -> Result<Vec<Taken>, Fault> {
        let (mut reopened, mut mapped) = (None, 0);
        let (mut entries, mut buffer) = (Vec::with_capacity(blobs.len()), Vec::new());
        for copies in blobs.chunk_by(|(_, a), (_, b)| (a.id, a.kind) == (b.id, b.kind)) {
            self.fetch.context.check_cancelled()?;
            if mapped > BYTES_PER_OPENING {
                (reopened, mapped) = (Some(self.reopen()?), 0);
            }
            let (objects, (place, blob)) = (reopened.as_ref().unwrap_or(opened), copies[0]);
            let taken = if place.is_none() && objects.read_loose(blob.id, gix::objs::Kind::Blob, &mut buffer) {
                self.take_bytes(blob, &buffer)
            } else {
                objects.size(blob.id).and_then(|size| {
                    mapped = size.saturating_add(mapped);
                    self.take(objects, blob, size, &mut buffer)
                })
            };
            let entry = match taken {
                Err(Fault::Damaged(SourceError { message, .. })) => Taken::Entry(Entry::unreadable(message)),
                taken => taken?,
            };
            entries.extend(std::iter::repeat_n(entry, copies.len()));
        }
        Ok(entries)
    }

    fn take_bytes(&self, blob: &Blob, bytes: &[u8]) -> Result<Taken, Fault> {
        Ok(match Pointer::parse(bytes).filter(|_| blob.kind != Kind::Symlink) {
            None => Taken::Entry(self.fetch.take(blob.kind, bytes)?),
            Some(_) if !self.fetch.context.settings.lfs => Taken::Entry(Entry::Refused(LFS_IS_OFF.into())),
            Some(Ok(pointer)) => Taken::Pointer(pointer),
            Some(Err(reason)) => Taken::Entry(Entry::Refused(reason.into())),
        })
    }

    fn take(&self, objects: &Objects, blob: &Blob, size: u64, buffer: &mut Vec<u8>) -> Result<Taken, Fault> {
        let take_whole =
            |buffer: &mut Vec<u8>| self.take_bytes(blob, objects.read(blob.id, gix::objs::Kind::Blob, buffer)?);
        // The limit is on the content, which may be smaller than its pointer.
        if let Some(refusal) = self.fetch.oversize(size).filter(|_| size >= Pointer::MAX_BYTES) {
            return Ok(Taken::Entry(refusal));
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
            entry => Ok(Taken::Entry(entry)),
        }
    }
}
