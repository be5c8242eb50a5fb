//! Content by hash, in append-only packs that all partitions share.
//!
//! Locks are taken in this order: `indexing`, `writer`, `catalog`.

mod body;
mod catalog;
mod compact;
mod frame;
mod indexing;
mod ledger;
mod readmit;
mod recover;
mod segment;
mod writer;

use std::{
    io::{self, ErrorKind, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use truemark_core::{Content, Hash};

pub use self::body::BodyReader;
use self::{catalog::Catalog, frame::Payload, writer::Writer};
use crate::{
    StoreError,
    error::{During, Result},
};

/// Larger content is stored, checked and read in chunks of this size.
pub const CHUNK_BYTES: usize = 1 << 20;
const OFFSET_BITS: u32 = 40;

/// A pack's number and an offset in it. Later frames have higher addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address(u64);

impl Address {
    fn new(pack: u32, offset: u64) -> Self {
        Self(u64::from(pack) << OFFSET_BITS | offset)
    }

    fn pack(self) -> u32 {
        (self.0 >> OFFSET_BITS) as u32
    }

    fn offset(self) -> u64 {
        self.0 & ((1 << OFFSET_BITS) - 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Location {
    address: Address,
    bytes: u32,
    chunked: bool,
}

/// Is told the hash of each frame that a put is about to append or to rely on. Its guard is held until that is done.
type BeforeFrame<'a, G> = &'a dyn Fn(Hash) -> Result<G>;

/// A cheap handle, so that a [`BodyReader`] can outlive the call that made it.
#[derive(Clone)]
pub(crate) struct Contents(Arc<Shared>);

pub(crate) struct Shared {
    packs_dir: PathBuf,
    index_dir: PathBuf,
    indexing: Mutex<()>,
    writer: Mutex<Writer>,
    catalog: RwLock<Catalog>,
    /// Frames from this address on are still in the writer's buffer.
    flushed: AtomicU64,
    epoch: AtomicU64,
}

impl std::ops::Deref for Contents {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

fn pack_path(packs_dir: &Path, pack: u32) -> PathBuf {
    packs_dir.join(format!("{pack:08}.pack"))
}

impl Shared {
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    fn raise_epoch(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }

    fn flushed_until(&self) -> Address {
        Address(self.flushed.load(Ordering::Acquire))
    }

    fn locate(&self, hash: Hash) -> Option<Location> {
        self.catalog.read().locate(hash)
    }

    pub fn address_of(&self, hash: Hash) -> Option<Address> {
        self.locate(hash).map(|location| location.address)
    }

    /// [`Shared::locate`] for content that should be there.
    fn find(&self, hash: Hash) -> Result<Option<Location>> {
        match self.locate(hash) {
            None => self.mend_index().map(|()| self.locate(hash)),
            found => Ok(found),
        }
    }

    fn has_all(&self, chunks: &[Hash]) -> Result<bool> {
        chunks.iter().try_fold(true, |so_far, chunk| Ok(so_far && self.find(*chunk)?.is_some()))
    }

    pub fn has(&self, hash: Hash) -> Result<bool> {
        match self.find(hash)? {
            Some(Location { chunked: true, .. }) => match self.payload(hash) {
                Ok(Payload::Chunks(chunks)) => self.has_all(&chunks),
                Ok(Payload::Bytes(_)) => Ok(true),
                Err(error) if error.is_loss() => Ok(false),
                Err(error) => Err(error),
            },
            location => Ok(location.is_some()),
        }
    }

    /// Reads the frame for `hash` if there is one, so that a put does not rely on a damaged copy.
    pub fn check_copy(&self, hash: Hash) -> Result<()> {
        match self.locate(hash).map(|_| self.payload(hash)) {
            Some(Err(error)) if !error.is_loss() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Content> {
        self.put_with(bytes, &|_| Ok(()))
    }

    pub fn put_with<G>(&self, mut bytes: &[u8], before_frame: BeforeFrame<'_, G>) -> Result<Content> {
        if bytes.len() > CHUNK_BYTES {
            return Ok(self.put_stream(&mut bytes, before_frame)?.expect("a slice cannot fail to be read"));
        }
        let content = Content::of(bytes);
        let _guard = before_frame(content.hash)?;
        if self.locate(content.hash).is_none() {
            self.append(&frame::of_bytes(content.hash, bytes))?;
        }
        Ok(content)
    }

    pub fn put_stream<G>(
        &self,
        reader: &mut dyn Read,
        before_frame: BeforeFrame<'_, G>,
    ) -> Result<io::Result<Content>> {
        let (mut whole, mut chunks, mut buffer) = (blake3::Hasher::new(), Vec::new(), Vec::new());
        loop {
            buffer.clear();
            match reader.take(CHUNK_BYTES as u64).read_to_end(&mut buffer) {
                Err(error) => return Ok(Err(error)),
                Ok(0) if !chunks.is_empty() => break,
                Ok(read) if read < CHUNK_BYTES && chunks.is_empty() => {
                    return self.put_with(&buffer, before_frame).map(Ok);
                }
                Ok(_) => {}
            }
            whole.update(&buffer);
            chunks.push(self.put_with(&buffer, before_frame)?.hash);
        }
        let content = Content { hash: whole.finalize().into(), size: whole.count() };
        let _guard = before_frame(content.hash)?;
        if chunks.len() > 1 && !self.has(content.hash)? {
            self.append(&frame::of_chunks(content.hash, &chunks))?;
        }
        Ok(Ok(content))
    }

    /// The frame for `hash` as it is stored, unchecked.
    fn raw_frame(&self, hash: Hash) -> Result<(Location, Vec<u8>)> {
        let (location, file) = {
            let catalog = self.catalog.read();
            let location = catalog.locate(hash).ok_or(StoreError::Missing(hash))?;
            (location, catalog.packs[&location.address.pack()].file.clone())
        };
        if location.address >= self.flushed_until() {
            let writer = self.writer.lock();
            if let Some(frame) = writer.buffered(location) {
                return Ok((location, frame.to_vec()));
            }
        }
        let mut frame = vec![0; location.bytes as usize];
        match file.read_exact_at(&mut frame, location.address.offset()) {
            Ok(()) => Ok((location, frame)),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.condemn(hash, location)),
            Err(error) => Err(error).during("read", &pack_path(&self.packs_dir, location.address.pack())),
        }
    }

    fn payload(&self, hash: Hash) -> Result<Payload> {
        if let Some(payload) = self.raw_frame(hash).ok().and_then(|(_, frame)| frame::open(hash, &frame)) {
            return Ok(payload);
        }
        self.mend_index()?;
        let (location, frame) = self.raw_frame(hash)?;
        frame::open(hash, &frame).ok_or_else(|| self.condemn(hash, location))
    }

    /// Makes it known that a body lacks a chunk. Its list stays in use, so that the other chunks are not freed.
    fn note_incomplete(&self, hash: Hash) -> StoreError {
        if self.catalog.write().incomplete.insert(hash) {
            self.raise_epoch();
        }
        StoreError::Missing(hash)
    }

    /// Takes a damaged frame out of use.
    fn condemn(&self, hash: Hash, location: Location) -> StoreError {
        if self.catalog.write().damaged.insert(location.address) {
            tracing::warn!(%hash, "damaged content was found");
            self.raise_epoch();
        }
        StoreError::Corrupt(hash)
    }
}
