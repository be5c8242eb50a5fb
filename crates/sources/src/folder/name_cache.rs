//! The names in each folder at the last walk, by the folder's stamp. Listing a folder costs a third as much as the
//! `stat`s of its files.
//!
//! Some file systems do not change a folder's times with its names, and there a new file would be missed for ever. So
//! this is used only on those that are known to.

use std::{os::fd::OwnedFd, time::SystemTime};

use rustix::{fs::fstat, io::Errno};

use super::{cache_file::CacheFile, children::Children, memo::Memo, stamp::Stamp};

pub(super) const FILE: CacheFile = CacheFile { name: "names", format: b"truemark name cache 1\n" };

pub(super) struct NameCache<'a> {
    pub memo: Memo<'a>,
    /// The root's device, if its file system can be trusted. Others may be mounted below it.
    device: Option<u64>,
}

// The fields' types differ between platforms.
#[allow(clippy::unnecessary_cast)]
impl<'a> NameCache<'a> {
    pub fn parse(file: &'a [u8], root: &OwnedFd) -> Self {
        let device = fstat(root).ok().filter(|_| keeps_folder_times(root)).map(|stat| stat.st_dev as u64);
        Self { memo: Memo::parse(FILE, file), device }
    }

    pub fn children(&self, folder: &OwnedFd, walk_began: SystemTime) -> Result<Children, Errno> {
        let stat = fstat(folder)?;
        // Disk images are often built with one fixed time, so two different ones can agree in every stamp.
        let is_trusted = self.device == Some(stat.st_dev as u64) && stat.st_ctime_nsec != 0;
        let Some(key) = Stamp::of(&stat).if_settled(walk_began).filter(|_| is_trusted).map(Stamp::to_bytes) else {
            return Children::of(folder);
        };
        if let Some(children) = self.memo.get(key).and_then(Children::decode) {
            return Ok(children);
        }
        let children = Children::of(folder)?;
        children.encode().into_iter().for_each(|names| self.memo.insert(key, names));
        Ok(children)
    }
}

#[cfg(target_os = "linux")]
fn keeps_folder_times(folder: &OwnedFd) -> bool {
    const EXT4: u32 = 0xEF53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683E;
    const TMPFS: u32 = 0x0102_1994;
    rustix::fs::fstatfs(folder).is_ok_and(|found| [EXT4, XFS, BTRFS, TMPFS].contains(&(found.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn keeps_folder_times(_: &OwnedFd) -> bool {
    false
}
