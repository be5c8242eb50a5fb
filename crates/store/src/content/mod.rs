//! Content by hash, in append-only packs that all partitions share.
//!
//! Locks are taken in this order: `indexing`, `writer`, `catalog`.

mod body;
mod catalog;
mod compact;
mod frame;
mod indexing;
mod ledger;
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

    fn locate(&self, hash: Hash) -> Option<Location> {
        self.catalog.read().locate(hash)
    }

    pub fn address_of(&self, hash: Hash) -> Option<Address> {
        self.locate(hash).map(|location| location.address)
    }

    pub fn has(&self, hash: Hash) -> Result<bool> {
        match self.locate(hash) {
            Some(Location { chunked: true, .. }) => match self.payload(hash) {
                Ok(Payload::Chunks(chunks)) => Ok(chunks.iter().all(|chunk| self.locate(*chunk).is_some())),
                Err(error) if !error.is_loss() => Err(error),
                _ => Ok(false),
            },
            location => Ok(location.is_some()),
        }
    }

    pub fn put(&self, mut bytes: &[u8]) -> Result<Content> {
        if bytes.len() > CHUNK_BYTES {
            return Ok(self.put_stream(&mut bytes)?.expect("a slice cannot fail to be read"));
        }
        let content = Content::of(bytes);
        if self.locate(content.hash).is_none() {
            self.append(&frame::of_bytes(content.hash, bytes))?;
        }
        Ok(content)
    }

    pub fn put_stream(&self, reader: &mut dyn Read) -> Result<io::Result<Content>> {
        let (mut whole, mut chunks, mut buffer) = (blake3::Hasher::new(), Vec::new(), Vec::new());
        loop {
            buffer.clear();
            match reader.take(CHUNK_BYTES as u64).read_to_end(&mut buffer) {
                Err(error) => return Ok(Err(error)),
                Ok(0) if !chunks.is_empty() => break,
                Ok(read) if read < CHUNK_BYTES && chunks.is_empty() => return self.put(&buffer).map(Ok),
                Ok(_) => {}
            }
            whole.update(&buffer);
            chunks.push(self.put(&buffer)?.hash);
        }
        let content = Content { hash: whole.finalize().into(), size: whole.count() };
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
        if location.address.0 >= self.flushed.load(Ordering::Acquire) {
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
        let (location, frame) = self.raw_frame(hash)?;
        frame::open(hash, &frame).ok_or_else(|| self.condemn(hash, location))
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
