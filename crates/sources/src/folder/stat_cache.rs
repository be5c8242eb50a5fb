//! Remembers each file's hash under its `stat`, so that a file which has not changed is not read.
//!
//! The cache is one file of per-folder blocks under a checksum. It is never synced: a torn one is ignored.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, SystemTime},
};

use rustix::fs::Stat;
use truemark_core::{Content, Hash};

const FILE_NAME: &str = "stat";
const FORMAT: &[u8] = b"truemark stat cache 1\n";
/// File times come from a clock that lags by up to one kernel tick.
const FINE_TICK: Duration = Duration::from_millis(20);
/// The coarsest file times in use, for file systems that keep no fraction of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What tells one state of a file from another: inode, size, mtime and ctime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp([u8; 32]);

// The fields' types differ between platforms.
#[allow(clippy::unnecessary_cast)]
impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos) as u64;
        let fields = [
            stat.st_ino as u64,
            stat.st_size as u64,
            nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        ];
        Self(fields.map(u64::to_le_bytes).as_flattened().try_into().expect("four fields of eight bytes"))
    }

    /// Whether any write after `walk_began` is sure to change the stamp. As in git, a file that is as new as the
    /// cache is not trusted, since a second write in the same tick would leave its times as they are.
    pub fn is_settled(stat: &Stat, walk_began: SystemTime) -> bool {
        let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { FINE_TICK };
        let changed = Duration::new((stat.st_ctime as i64).max(0) as u64, stat.st_ctime_nsec as u32);
        SystemTime::UNIX_EPOCH + changed + tick < walk_began
    }
}

/// One folder's files, in name order.
#[derive(Default)]
pub(super) struct Block(pub Vec<u8>);

impl Block {
    pub fn push(&mut self, name: &str, stamp: Stamp, hash: Hash) {
        write_field(&mut self.0, name.as_bytes());
        self.0.extend(stamp.0);
        self.0.extend(hash.0);
    }
}

/// Reads a block front to back, so names must be asked for in order.
pub(super) struct Known<'a>(&'a [u8]);

impl Known<'_> {
    pub fn content(&mut self, name: &str, stat: &Stat) -> Option<Content> {
        loop {
            let (known_name, rest) = read_field(self.0)?;
            if known_name > name.as_bytes() {
                return None;
            }
            let (stamp, rest) = rest.split_first_chunk()?;
            let (hash, rest) = rest.split_first_chunk()?;
            self.0 = rest;
            if known_name == name.as_bytes() {
                return (Stamp(*stamp) == Stamp::of(stat))
                    .then_some(Content { hash: Hash(*hash), size: stat.st_size as u64 });
            }
        }
    }
}

#[derive(Default)]
pub(super) struct StatCache<'a> {
    blocks: HashMap<&'a [u8], &'a [u8]>,
}

impl<'a> StatCache<'a> {
    pub fn read(cache_dir: &Path) -> Vec<u8> {
        fs::read(cache_dir.join(FILE_NAME)).unwrap_or_default()
    }

    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let (body, checksum) = file.split_last_chunk()?;
        let mut rest = body.strip_prefix(FORMAT).filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
        let mut blocks = HashMap::new();
        while !rest.is_empty() {
            let (folder, after) = read_field(rest)?;
            let (block, after) = read_field(after)?;
            blocks.insert(folder, block);
            rest = after;
        }
        Some(Self { blocks })
    }

    pub fn folder(&self, folder: &str) -> Known<'a> {
        Known(self.blocks.get(folder.as_bytes()).copied().unwrap_or_default())
    }

    /// Replaces the file, unless it holds these very blocks.
    pub fn replace(&self, blocks: &[(String, Block)], cache_dir: &Path) -> io::Result<()> {
        if blocks.len() == self.blocks.len() && blocks.iter().all(|(folder, block)| self.folder(folder).0 == block.0) {
            return Ok(());
        }
        let size: usize = blocks.iter().map(|(folder, block)| folder.len() + block.0.len() + 8).sum();
        let mut bytes = Vec::with_capacity(FORMAT.len() + size + 4);
        bytes.extend(FORMAT);
        for (folder, block) in blocks {
            write_field(&mut bytes, folder.as_bytes());
            write_field(&mut bytes, &block.0);
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        fs::create_dir_all(cache_dir)?;
        // Written over in place: replacing or truncating the file would make ext4 flush it.
        let mut file =
            fs::File::options().write(true).create(true).truncate(false).mode(0o600).open(cache_dir.join(FILE_NAME))?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)
    }
}

fn write_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u32).to_le_bytes());
    bytes.extend(field);
}

fn read_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}
