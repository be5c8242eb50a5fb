//! sled, used in the only way that it is durable.

use std::{
    fs::{self, File, Permissions, TryLockError},
    ops::Bound,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use parking_lot::RwLock;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    StoreError,
    error::{During, Result, beyond_use},
    layout::{make_private_dir, sync_dir},
    witness::Witness,
};

/// A value is cut into parts of this size. Larger ones make sled spill to files that it never syncs.
const PART_BYTES: usize = 4000;
const PART_NUMBER_BYTES: usize = 4;
const CACHE_BYTES: u64 = 4 << 20;
/// sled's background threads let go of its file a moment after the last handle is dropped.
const RELEASE_POLLS: u32 = 2000;
const RELEASE_POLL: Duration = Duration::from_millis(1);

/// A key with its new value, or with none to remove it. No key is a prefix of another.
pub(crate) type Write = (Vec<u8>, Option<Vec<u8>>);

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("stored types have string keys and known lengths")
}

pub(crate) struct Db {
    dir: PathBuf,
    open: RwLock<Option<Open>>,
    witness: Witness,
    /// Set after an error. A handle that has failed is never used again.
    broken: AtomicBool,
    closed: AtomicBool,
}

struct Open {
    sled: sled::Db,
    /// Our own handle to sled's file, since its `flush` does not reach the disk.
    file: File,
}

impl Open {
    fn new(dir: &Path) -> Result<Self> {
        let path = dir.join("db");
        wait_for_release(&path)?;
        // A kill during open leaves these, and sled takes them for corruption.
        for entry in fs::read_dir(dir).during("open", dir)?.flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path()).during("remove", &entry.path())?;
            }
        }
        let sled = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).open();
        let sled = explained(sled, "open", dir)?;
        for entry in fs::read_dir(dir).during("open", dir)?.flatten() {
            let mode = if entry.path().is_dir() { 0o700 } else { 0o600 };
            fs::set_permissions(entry.path(), Permissions::from_mode(mode)).during("restrict", &entry.path())?;
        }
        Ok(Self { sled, file: File::open(&path).during("open", &path)? })
    }

    fn checked(dir: &Path, witness: &Witness) -> Result<Self> {
        let open = Self::new(dir)?;
        witness.check(explained(open.commits(), "read", dir)?)?;
        Ok(open)
    }

    fn commits(&self) -> sled::Result<u64> {
        let stored = self.sled.get(part_key(key::COMMITS, 0))?;
        Ok(stored.and_then(|count| rmp_serde::from_slice(&count).ok()).unwrap_or(0))
    }

    fn sync(&self) -> sled::Result<()> {
        self.sled.flush()?;
        Ok(self.file.sync_data()?)
    }
}

fn part_key(key: &[u8], part: usize) -> Vec<u8> {
    [key, &(part as u32).to_be_bytes()].concat()
}

fn explained<T>(outcome: sled::Result<T>, action: &'static str, dir: &Path) -> Result<T> {
    match outcome {
        Err(sled::Error::Corruption { .. }) => Err(beyond_use(dir, "is corrupt")),
        outcome => outcome.during(action, dir),
    }
}

fn wait_for_release(path: &Path) -> Result<()> {
    let Ok(file) = File::open(path) else { return Ok(()) };
    for _ in 0..RELEASE_POLLS {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(RELEASE_POLL),
            locked => return locked.map_err(Into::into).and_then(|()| file.unlock()).during("lock", path),
        }
    }
    Err(StoreError::Busy(path.to_owned()))
}

impl Db {
    /// Makes an empty database, durably, and closes it.
    pub fn create(dir: &Path) -> Result<()> {
        make_private_dir(dir)?;
        Open::new(dir)?.sync().during("write", dir)?;
        wait_for_release(&dir.join("db"))?;
        File::open(dir.join("conf")).and_then(|conf| conf.sync_data()).during("sync", dir)?;
        sync_dir(dir)
    }

    pub fn open(dir: PathBuf, witness: Witness) -> Result<Self> {
        // sled would take a missing file for a new, empty database.
        if !dir.join("db").try_exists().during("open", &dir)? {
            return Err(beyond_use(&dir.join("db"), "is missing"));
        }
        let open = RwLock::new(Some(Open::checked(&dir, &witness)?));
        Ok(Self { dir, open, witness, broken: false.into(), closed: false.into() })
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.open.write().take();
    }

    fn with<T>(&self, action: &'static str, work: impl FnOnce(&Open) -> sled::Result<T>) -> Result<T> {
        if self.broken.load(Ordering::SeqCst) {
            let mut open = self.open.write();
            if self.broken.load(Ordering::SeqCst) && !self.closed.load(Ordering::SeqCst) {
                open.take();
                *open = Some(Open::checked(&self.dir, &self.witness)?);
                self.broken.store(false, Ordering::SeqCst);
            }
        }
        let open = self.open.read();
        let result = work(open.as_ref().ok_or(StoreError::Closed)?);
        explained(result.inspect_err(|_| self.broken.store(true, Ordering::SeqCst)), action, &self.dir)
    }

    /// Applies all writes or none, and returns once they would survive a power cut. The caller has the turn.
    pub fn apply(&self, writes: &[Write]) -> Result<()> {
        self.with("write", |open| {
            let mut batch = sled::Batch::default();
            for (key, value) in writes {
                let parts = value.as_deref().unwrap_or_default().chunks(PART_BYTES);
                let mut leftover = parts.len();
                parts.enumerate().for_each(|(part, bytes)| batch.insert(part_key(key, part), bytes));
                while open.sled.contains_key(part_key(key, leftover))? {
                    batch.remove(part_key(key, leftover));
                    leftover += 1;
                }
            }
            let commits = open.commits()? + 1;
            batch.insert(part_key(key::COMMITS, 0), encode(&commits));
            open.sled.apply_batch(batch)?;
            open.sync()?;
            self.witness.note(commits);
            Ok(())
        })
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let found = self.scan(key, key, 1)?.pop();
        let decoded = found.map(|(_, value)| rmp_serde::from_slice(&value)).transpose();
        decoded.map_err(|error| {
            StoreError::Damaged(format!("its record `{}` cannot be read: {error}", key.escape_ascii()))
        })
    }

    /// Up to `limit` keys that start with `prefix`, from `start` on, each with its whole value.
    pub fn scan(&self, prefix: &[u8], start: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.with("read", |open| {
            let mut found: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
            for entry in open.sled.range::<&[u8], _>((Bound::Included(start), Bound::Unbounded)) {
                let (part_key, part) = entry?;
                let key = &part_key[..part_key.len().saturating_sub(PART_NUMBER_BYTES)];
                let is_full = found.len() == limit;
                match found.last_mut() {
                    Some((last, value)) if last == key => value.extend_from_slice(&part),
                    _ if is_full || !key.starts_with(prefix) => break,
                    _ => found.push((key.to_vec(), part.to_vec())),
                }
            }
            Ok(found)
        })
    }

    /// The last key that starts with `prefix` and comes before `end`.
    pub fn last_key_before(&self, prefix: &[u8], end: &[u8]) -> Result<Option<Vec<u8>>> {
        let found = self.with("read", |open| open.sled.get_lt(end))?;
        let key = found.map(|(part_key, _)| part_key[..part_key.len().saturating_sub(PART_NUMBER_BYTES)].to_vec());
        Ok(key.filter(|key| key.starts_with(prefix)))
    }
}

/// The keys in use. Each partition's start with a letter for their kind, its name and a NUL.
pub(crate) mod key {
    use truemark_core::PartitionName;

    pub const EVENTS: u8 = b'e';
    pub const HEADS: u8 = b'h';
    pub const NOTES: u8 = b'n';
    pub const SNAPSHOTS: u8 = b's';
    pub const LEDGER: &[u8] = b"packs";
    pub const FOLLOWS: &[u8] = b"follows";
    pub const COMMITS: &[u8] = b"commits";
    pub const DAMAGE: &[u8] = b"damage";

    pub fn of(kind: u8, partition: &PartitionName) -> Vec<u8> {
        [&[kind], partition.as_bytes(), &[0]].concat()
    }

    pub fn at(kind: u8, partition: &PartitionName, seq: u64) -> Vec<u8> {
        [of(kind, partition).as_slice(), &seq.to_be_bytes()].concat()
    }

    pub fn note(partition: &PartitionName, name: &str) -> Vec<u8> {
        [of(NOTES, partition).as_slice(), name.as_bytes(), &[0]].concat()
    }

    pub fn seq_in(key: &[u8]) -> u64 {
        key.last_chunk().copied().map_or(0, u64::from_be_bytes)
    }
}
