//! An open store, and its content.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};
use truemark_core::{Content, Hash, Page, PageError, Pages, PartitionName};

use crate::{
    cache::Cache,
    content::{BodyReader, Contents},
    db::{Db, Repair, encode, key},
    error::{Result, StoreError},
    files::remove_dir,
    layout::Layout,
    pins::Pins,
    queue::CommitQueue,
};

/// Room for all pages of a million nodes.
const PAGE_CACHE_BYTES: u64 = 256 << 20;
/// Short, since each import leaves replaced pages behind, and a page in use is asked for by all of its nodes.
const PAGE_CACHE_ROUND: Duration = Duration::from_secs(4);
const BODY_CACHE_BYTES: u64 = 512 << 20;
const BODY_CACHE_ROUND: Duration = Duration::from_secs(30);
const LARGEST_CACHED_BODY: usize = 256 << 10;

/// An open store. Every method may be called from any thread, and may block.
pub struct Store {
    pub(crate) db: Db,
    pub(crate) contents: Arc<Contents>,
    pub(crate) commits: CommitQueue,
    pub(crate) pins: Pins,
    pages: Cache<Arc<Page>>,
    bodies: Cache<Option<Arc<[u8]>>>,
    cached_epoch: AtomicU64,
    pages_read: AtomicU64,
    bodies_read: AtomicU64,
    bodies_offered: AtomicU64,
    closed: AtomicBool,
    layout: Layout,
}

/// How much work a store has been asked for since it was opened, whether or not a cache served it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    /// Pages of trees read.
    pub pages_read: u64,
    /// Bodies read.
    pub bodies_read: u64,
    /// Bodies handed to the store, whether or not it had them.
    pub bodies_offered: u64,
}

impl Store {
    /// Opens the store in `dir`, and makes it first if there is none and `create` is set. It does not wait for a
    /// store that is [busy](StoreError::Busy). On a full or read-only disk it opens all the same, and writes fail.
    pub fn open(dir: &Path, create: bool) -> Result<Self> {
        let layout = Layout::acquire(dir, create)?;
        let db = Db::open(&layout.dir, layout.format, layout.writable.clone(), || layout.write_format())?;
        if let Err(error) = db.writable().and_then(|()| layout.complete()) {
            tracing::debug!(%error, "the store's folder cannot be written");
        }
        let contents = Arc::new(Contents::open(&layout.dir, &db)?);
        Ok(Self {
            cached_epoch: contents.epoch().into(),
            db,
            contents,
            commits: CommitQueue::default(),
            pins: Pins::default(),
            pages: Cache::new(PAGE_CACHE_BYTES, PAGE_CACHE_ROUND),
            bodies: Cache::new(BODY_CACHE_BYTES, BODY_CACHE_ROUND),
            pages_read: 0.into(),
            bodies_read: 0.into(),
            bodies_offered: 0.into(),
            closed: false.into(),
            layout,
        })
    }

    /// Waits for the commit in progress and frees the store, whoever still has this handle.
    pub fn close(&self) {
        self.shut(false);
    }

    /// Like [`Store::close`], and removes the store again if this handle made it and it has no partition and no
    /// note, such as a pause that a server asked for.
    pub fn close_or_discard(&self) {
        let has_none = |kind| self.db.scan(&[kind], &[kind], 1).is_ok_and(|found| found.is_empty());
        self.shut(self.layout.is_new && has_none(key::HEADS) && has_none(key::NOTES));
    }

    fn shut(&self, discard: bool) {
        let _no_commits = self.commits.committing.lock();
        if self.closed.swap(true, Ordering::SeqCst) {
            return;
        }
        let tidied = self.contents.close().and_then(|()| self.apply_with_ledger(Vec::new()));
        let tidied = tidied.and_then(|()| self.contents.index_before_closing());
        let tidied = tidied.and(self.db.close());
        // Every commit is durable already. What is left only saves the next open some work.
        if let Err(error) = if discard { self.layout.erase() } else { tidied } {
            tracing::debug!(%error, "the store was not tidied before it closed");
        }
        self.layout.release();
    }

    /// The damage to the log that has been found since this was last called.
    pub fn take_repairs(&self) -> Vec<Repair> {
        self.db.take_repairs()
    }

    /// Looks for damage to the log's second copy, which no read would meet, and mends it.
    pub fn check_journal(&self) -> Result<()> {
        self.db.check_journal()
    }

    /// The error that every write would get, as on a read-only disk.
    pub fn writable(&self) -> Result<()> {
        self.db.writable()
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        &self.layout.dir
    }

    /// The folder for a partition's caches. The hash keeps names apart on a file system that ignores case.
    pub fn cache_dir(&self, partition: &PartitionName) -> PathBuf {
        self.caches_dir().join(format!("{partition}-{:.8}", Hash::of(partition.as_bytes())))
    }

    /// The folder that holds every partition's caches, and those that they share.
    pub fn caches_dir(&self) -> PathBuf {
        self.dir().join("cache")
    }

    /// Deletes a partition's caches.
    pub fn clear_cache(&self, partition: &PartitionName) -> Result<()> {
        remove_dir(&self.cache_dir(partition))
    }

    /// The work asked for so far.
    pub fn counters(&self) -> Counters {
        Counters {
            pages_read: self.pages_read.load(Ordering::Relaxed),
            bodies_read: self.bodies_read.load(Ordering::Relaxed),
            bodies_offered: self.bodies_offered.load(Ordering::Relaxed),
        }
    }

    /// A number that rises whenever content is lost or freed. While it stands, what was in the store still is.
    pub fn epoch(&self) -> u64 {
        self.contents.epoch()
    }

    /// Looks at each pack's size on disk, and returns the [epoch](Store::epoch) that follows from that.
    pub fn check_packs(&self) -> Result<u64> {
        self.contents.check_packs()?;
        let epoch = self.epoch();
        if self.cached_epoch.load(Ordering::SeqCst) == epoch { Ok(epoch) } else { self.take_stock() }
    }

    /// Like [`Store::check_packs`], and takes in whatever has been put back from a copy.
    pub fn take_stock(&self) -> Result<u64> {
        let _no_commits = self.commits.committing.lock();
        self.contents.take_stock()?;
        let epoch = self.epoch();
        // What is lost from disk must not seem to be there.
        if self.cached_epoch.load(Ordering::SeqCst) != epoch {
            self.forget_cached();
            self.cached_epoch.store(epoch, Ordering::SeqCst);
        }
        Ok(epoch)
    }

    /// Builds the index of the packs afresh.
    pub fn rebuild_index(&self) -> Result<()> {
        let _no_commits = self.commits.committing.lock();
        self.contents.reindex()
    }

    /// Sets how many bytes of small bodies may stay in memory while they are read again and again.
    pub fn resize_body_cache(&self, bytes: u64) {
        self.bodies.resize(bytes);
    }

    /// Drops what is cached in memory, so that the next reads see the disk.
    pub fn forget_cached(&self) {
        self.pages.clear();
        self.bodies.clear();
    }

    /// Whether the content is in a pack, without reading it.
    pub fn has(&self, hash: Hash) -> Result<bool> {
        self.contents.has(hash)
    }

    /// `hashes` in the order in which the packs hold them, for reading many.
    pub fn in_disk_order(&self, hashes: impl Iterator<Item = Hash>) -> Vec<Hash> {
        let mut hashes: Vec<_> = hashes.collect();
        hashes.sort_by_cached_key(|hash| self.contents.position_of(*hash));
        hashes
    }

    pub(crate) fn count_offer(&self) {
        self.bodies_offered.fetch_add(1, Ordering::Relaxed);
    }

    /// Stores a body.
    pub fn put(&self, bytes: &[u8]) -> Result<Content> {
        self.put_after(bytes, None)
    }

    /// Stores a body that replaces `predecessor`, as its difference from an earlier version if that is much smaller.
    pub fn put_after(&self, bytes: &[u8], predecessor: Option<Hash>) -> Result<Content> {
        self.count_offer();
        self.contents.put(bytes, predecessor)
    }

    /// Stores a body a chunk at a time. The inner error is the reader's.
    pub fn put_stream(&self, reader: &mut dyn Read) -> Result<io::Result<Content>> {
        self.count_offer();
        self.contents.put_stream(reader, None)
    }

    /// Reads a whole body, checked against its hash.
    pub fn read(&self, hash: Hash) -> Result<Arc<[u8]>> {
        self.bodies_read.fetch_add(1, Ordering::Relaxed);
        let cached = self.bodies.get(hash);
        if let Some(Some(body)) = cached {
            return Ok(body);
        }
        let body: Arc<[u8]> = self.contents.read(hash)?.into();
        if body.len() <= LARGEST_CACHED_BODY {
            // Kept from the second read on, so that one pass over a partition does not bring all of it into memory.
            self.bodies.insert(hash, cached.map(|_| body.clone()), Instant::now());
        }
        Ok(body)
    }

    /// Like [`Store::read`], for a body that is not worth a place in the cache.
    pub fn read_once(&self, hash: Hash) -> Result<Vec<u8>> {
        self.bodies_read.fetch_add(1, Ordering::Relaxed);
        self.contents.read(hash)
    }

    /// Streams a body from disk. Each chunk is checked before any of it is given out.
    pub fn open_body(&self, hash: Hash) -> Result<BodyReader> {
        self.bodies_read.fetch_add(1, Ordering::Relaxed);
        self.contents.open_body(hash)
    }

    /// Stores a list or another value as MessagePack.
    pub fn put_value(&self, value: &impl Serialize) -> Result<Hash> {
        self.put_value_after(value, None)
    }

    /// [`Store::put_value`] for a value that replaces `predecessor`.
    pub fn put_value_after(&self, value: &impl Serialize, predecessor: Option<Hash>) -> Result<Hash> {
        Ok(self.contents.put(&encode(value), predecessor)?.hash)
    }

    /// The reverse of [`Store::put_value`].
    pub fn read_value<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        rmp_serde::from_slice(&self.contents.read(hash)?)
            .map_err(|error| StoreError::Damaged(format!("content {hash:.12} cannot be decoded: {error}")))
    }

    pub(crate) fn put_page(&self, hash: Hash, page: Arc<Page>, predecessor: Option<Hash>) -> Result<()> {
        self.contents.put_hashed(hash, &page.encode(), predecessor)?;
        self.pages.insert(hash, page, Instant::now());
        Ok(())
    }

    /// Reads a page from disk, past the cache.
    pub fn read_page(&self, hash: Hash) -> Result<Page> {
        Page::decode(&self.contents.read(hash)?).ok_or(StoreError::Corrupt(hash))
    }
}

impl Pages for Store {
    fn load(&self, hash: Hash) -> Result<Arc<Page>, PageError> {
        self.pages_read.fetch_add(1, Ordering::Relaxed);
        if let Some(page) = self.pages.get(hash) {
            return Ok(page);
        }
        let page = Arc::new(self.read_page(hash)?);
        self.pages.insert(hash, page.clone(), Instant::now());
        Ok(page)
    }

    fn save(&self, page: Page) -> Result<Hash, PageError> {
        self.save_after(page, None)
    }

    fn save_after(&self, page: Page, predecessor: Option<Hash>) -> Result<Hash, PageError> {
        let hash = self.contents.put(&page.encode(), predecessor)?.hash;
        self.pages.insert(hash, Arc::new(page), Instant::now());
        Ok(hash)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
