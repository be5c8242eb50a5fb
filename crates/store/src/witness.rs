//! A count of the log's commits, kept outside it.
//!
//! sled takes damage in its latest writes for a write that a crash cut short, and silently drops all from there on.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{
    StoreError,
    error::{During, Result},
    layout::private_file,
};

pub(crate) struct Witness {
    path: PathBuf,
    file: File,
}

/// The count and its complement, so that bytes which were never written are not taken for one.
fn encode(commits: u64) -> [[u8; 8]; 2] {
    [commits, !commits].map(u64::to_le_bytes)
}

impl Witness {
    pub fn open(path: &Path) -> Result<Self> {
        let file = private_file().create(true).truncate(false).open(path).during("open", path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    /// Notes that the log durably has `commits`. It is not synced and may fail, since a count that lags is still true.
    pub fn note(&self, commits: u64) {
        if let Err(error) = self.file.write_all_at(encode(commits).as_flattened(), 0) {
            tracing::debug!(%error, "the count of commits was not written");
        }
    }

    /// Refuses a log that has fewer commits than it once had.
    pub fn check(&self, commits: u64) -> Result<()> {
        let mut noted = [[0; 8]; 2];
        let is_read = self.file.read_exact_at(noted.as_flattened_mut(), 0).is_ok();
        let witnessed = u64::from_le_bytes(noted[0]);
        if is_read && noted == encode(witnessed) && witnessed > commits {
            return Err(StoreError::Damaged(format!(
                "its log had {witnessed} commits and now ends after {commits}; restore the store from a backup, or \
                 delete `{}` to go on without the rest",
                self.path.display()
            )));
        }
        Ok(())
    }
}
