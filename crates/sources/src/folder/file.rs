//! One file of a folder. Every name is opened relative to its folder's handle, and never through a symlink.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::SystemTime,
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, Stat},
    io::Errno,
};
use truemark_core::{Kind, Version};

use super::{copies::leads_into_mirror, stamp::Stamp, stat_cache::Known};
use crate::{Entry, Fetch, SourceError};

/// A file that changes under three reads in a row is left for the next run.
const READS_PER_FILE: usize = 3;

/// Opens a folder, and never a symlink to one.
pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    rustix::fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Opens a file, and never a symlink. It does not block, in case a pipe has taken the file's place.
pub fn open_file(parent: impl AsFd, name: &str) -> Result<File, Errno> {
    rustix::fs::openat(parent, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
        .map(File::from)
}

/// The kind of node that `stat` describes, if it is one.
pub fn kind_of(stat: &Stat) -> Option<Kind> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile if Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR) => Some(Kind::Executable),
        FileType::RegularFile => Some(Kind::File),
        FileType::Symlink => Some(Kind::Symlink),
        _ => None,
    }
}

/// A file's entry, with the stamp under which a node may be remembered. It is read unless `known` still fits it.
pub(super) fn look_at(
    (folder, name): (BorrowedFd<'_>, &str),
    known: Option<Known>,
    walk_began: SystemTime,
    fetch: &Fetch<'_>,
) -> Result<(Entry, Stamp), SourceError> {
    let passed_over = |entry| Ok((entry, Stamp::UNSETTLED));
    let mut stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
    for _ in 0..READS_PER_FILE {
        let before = match stat {
            Ok(before) => before,
            Err(error) => return passed_over(Entry::unreadable(io::Error::from(error))),
        };
        let (size, stamp) = (before.st_size as u64, Stamp::of(&before));
        let Some(kind) = kind_of(&before) else { return passed_over(Entry::Ignored("a special file".into())) };
        if let Some(refusal) = fetch.oversize(size) {
            return passed_over(refusal);
        }
        if let Some(known) = known.filter(|known| known.stamp == stamp) {
            return Ok((Entry::Node(Version { kind, size, hash: known.hash }), stamp));
        }
        match read((folder, name), kind, &before, fetch)? {
            Ok((entry, after)) if Stamp::of(&after) == stamp => {
                return Ok((entry, stamp.if_settled(walk_began).unwrap_or(Stamp::UNSETTLED)));
            }
            // What was read may be half of one version and half of the next.
            Ok((_, after)) => stat = Ok(after),
            Err(error) => return passed_over(Entry::unreadable(io::Error::from(error))),
        }
    }
    passed_over(Entry::unreadable("it kept changing while it was read"))
}

/// Reads a node, and returns its `stat` from after the read.
fn read(
    (folder, name): (BorrowedFd<'_>, &str),
    kind: Kind,
    stat: &Stat,
    fetch: &Fetch<'_>,
) -> Result<Result<(Entry, Stat), Errno>, SourceError> {
    let (entry, after) = if kind == Kind::Symlink {
        match rustix::fs::readlinkat(folder, name, Vec::new()) {
            Ok(target) if leads_into_mirror(target.as_bytes()) => (Entry::Ignored("a mirror's link".into()), Ok(*stat)),
            Ok(target) => (fetch.take(kind, target.as_bytes())?, Ok(*stat)),
            Err(error) => return Ok(Err(error)),
        }
    } else {
        match open_file(folder, name) {
            Ok(mut file) => (fetch.take_stream(kind, stat.st_size as u64, &mut file)?, rustix::fs::fstat(&file)),
            Err(error) => return Ok(Err(error)),
        }
    };
    Ok(after.map(|after| (entry, after)))
}
