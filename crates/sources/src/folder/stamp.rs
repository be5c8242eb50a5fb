//! Tells whether a file has changed, without reading it.

use std::time::{Duration, SystemTime};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

/// File times come from a clock that lags by up to one kernel tick.
const FINE_TICK: Duration = Duration::from_millis(20);
/// The coarsest file times in use, for file systems that keep no fraction of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// What tells one state of a file from another: inode, size, mtime and ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified_at: i64,
    changed_at: i64,
}

impl Stamp {
    /// Matches no file, so the next walk reads it.
    pub(super) const UNSETTLED: Self = Self { inode: u64::MAX, size: u64::MAX, modified_at: -1, changed_at: -1 };

    /// The stamp of the file that `stat` describes.
    // The fields' types differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    pub fn of(stat: &Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(nanos);
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified_at: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed_at: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// The file's ctime, in nanoseconds since 1970.
    pub fn changed_at(self) -> i64 {
        self.changed_at
    }

    /// The stamp, if any write after `time` is sure to change it. As in git, a file that is as new as `time` is not
    /// trusted, since a second write in the same tick would leave its times as they are.
    pub fn if_settled(self, time: SystemTime) -> Option<Self> {
        let tick = if self.changed_at % NANOS_PER_SECOND == 0 { COARSE_TICK } else { FINE_TICK };
        (SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed_at.max(0) as u64) + tick < time).then_some(self)
    }

    /// Whether this is the file that `earlier` described, and nothing but a rename has happened to it.
    pub fn is_renamed(self, earlier: Self) -> bool {
        Self { changed_at: earlier.changed_at, ..self } == earlier
    }

    pub(super) fn to_bytes(self) -> [u8; 32] {
        let fields = [self.inode, self.size, self.modified_at as u64, self.changed_at as u64];
        fields.map(u64::to_le_bytes).as_flattened().try_into().expect("four fields of eight bytes")
    }

    pub(super) fn from_bytes(bytes: &[u8; 32]) -> Self {
        let field = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Self { inode: field(0), size: field(1), modified_at: field(2) as i64, changed_at: field(3) as i64 }
    }
}
