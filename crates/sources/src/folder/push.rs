//! Writes local changes into the folder: each atomically, only over its base, and never through a symlink.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::OwnedFd,
    path::Path,
};

use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, Stat},
    io::Errno,
};
use truemark_core::{Content, FailedNode, Kind, Version};

use super::{
    file::{kind_of, open_file, open_folder},
    stat_cache::Stamp,
    threads, unusable,
};
use crate::{Outgoing, Push, Pushed, SourceError};

/// A file is written under this name and then renamed. The walk leaves out what a killed push left behind.
pub(super) const STAGING_NAME: &str = ".truemark-push";

pub(super) fn send(root: &Path, push: &Push<'_>) -> Result<Pushed, SourceError> {
    let handle = open_folder(CWD, root).map_err(|error| unusable(root, &error.into()))?;
    let if_held_back = |change: &&Outgoing| {
        push.context.check_cancelled()?;
        let body = change.version.map(|version| push.bodies.open(version)).transpose()?;
        let sent = if root.join(change.path.as_str()).starts_with(push.context.store_dir) {
            Err(io::Error::other("it would land inside the store"))
        } else {
            send_one(&handle, change, body)
        };
        Ok(sent.err().map(|error| FailedNode::new(change.path.as_str(), error.to_string())))
    };
    // Deletes go first, since a new file may need the name of a folder that they empty, or the reverse.
    let (writes, deletes): (Vec<_>, Vec<_>) = push.changes.iter().partition(|change| change.version.is_some());
    let mut held_back = Vec::new();
    for changes in [deletes, writes] {
        // In parallel, since syncs that wait together share one write of the file system's journal.
        let outcomes: Vec<_> = threads::apart(|| changes.par_iter().map(if_held_back).collect())?;
        held_back.extend(outcomes.into_iter().flatten());
    }
    Ok(Pushed::Sent { revision: None, held_back })
}

fn send_one(root: &OwnedFd, change: &Outgoing, body: Option<Box<dyn Read + '_>>) -> io::Result<()> {
    let (folder, name) = open_parent(root, change)?;
    // Two stores may push to one folder. Other programs take no such lock, so the check below is repeated last.
    folder.lock()?;
    let found = inspect(&folder, name)?;
    let changed = || io::Error::other("it changed upstream since the last sync; sync, then resolve it");
    match found.map(|(version, _)| version) {
        version if version == change.version => return Ok(()),
        version if version != change.base => return Err(changed()),
        _ => {}
    }
    let stamp = found.map(|(_, stat)| Stamp::of(&stat));
    let is_unchanged = || lstat(&folder, name).map(|stat| stat.as_ref().map(Stamp::of) == stamp);
    match change.version.zip(body) {
        Some((version, mut body)) => {
            let replaced = stage(&folder, version.kind, found, &mut body).and_then(|()| match is_unchanged()? {
                true => Ok(rustix::fs::renameat(&folder, STAGING_NAME, &folder, name)?),
                false => Err(changed()),
            });
            replaced.inspect_err(|_| discard_staged(&folder))?;
        }
        None if is_unchanged()? => rustix::fs::unlinkat(&folder, name, AtFlags::empty())?,
        None => return Err(changed()),
    }
    folder.sync_all()
}

/// Opens the folder that holds the path, one component at a time, and makes what an add needs.
fn open_parent<'a>(root: &OwnedFd, change: &'a Outgoing) -> io::Result<(File, &'a str)> {
    let mut folder = File::from(open_folder(root, ".")?);
    let mut components = change.path.split('/');
    let name = components.next_back().unwrap_or_default();
    for component in components {
        if change.base.is_none() && lstat(&folder, component)?.is_none() {
            match rustix::fs::mkdirat(&folder, component, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => folder.sync_all()?,
                Err(error) => return Err(error.into()),
            }
        }
        folder = open_folder(&folder, component).map(File::from).map_err(|error| match error {
            Errno::NOTDIR | Errno::LOOP => io::Error::other(format!("`{component}` is a file or a symlink upstream")),
            other => other.into(),
        })?;
    }
    Ok((folder, name))
}

fn lstat(folder: &File, name: &str) -> io::Result<Option<Stat>> {
    match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        stat => Ok(Some(stat?)),
    }
}

/// The node that is there now. An empty folder, such as a pushed delete leaves, is removed and counts as nothing.
fn inspect(folder: &File, name: &str) -> io::Result<Option<(Version, Stat)>> {
    let Some(stat) = lstat(folder, name)? else { return Ok(None) };
    let Some(kind) = kind_of(&stat) else {
        return remove_empty_folder(folder, name)
            .map(|()| None)
            .map_err(|_| io::Error::other("upstream has a folder or a special file there"));
    };
    let content = if kind == Kind::Symlink {
        Content::of(rustix::fs::readlinkat(folder, name, Vec::new())?.as_bytes())
    } else {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(open_file(folder, name)?)?;
        Content { hash: hasher.finalize().into(), size: hasher.count() }
    };
    Ok(Some((content.as_kind(kind), stat)))
}

/// Removes a folder that holds nothing but other empty folders.
fn remove_empty_folder(parent: &File, name: &str) -> io::Result<()> {
    let folder = File::from(open_folder(parent, name)?);
    for child in rustix::fs::Dir::read_from(&folder)? {
        match child?.file_name().to_str().map_err(io::Error::other)? {
            "." | ".." => {}
            ".git" => return Err(io::ErrorKind::DirectoryNotEmpty.into()),
            child => remove_empty_folder(&folder, child)?,
        }
    }
    Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

fn stage(folder: &File, kind: Kind, old: Option<(Version, Stat)>, body: &mut dyn Read) -> io::Result<()> {
    discard_staged(folder);
    if kind == Kind::Symlink {
        let mut target = Vec::new();
        body.read_to_end(&mut target)?;
        return Ok(rustix::fs::symlinkat(target, folder, STAGING_NAME)?);
    }
    // A file that is replaced keeps its permissions, so that a private one is never readable by others.
    let old = old.filter(|(version, _)| version.kind != Kind::Symlink);
    let mode = match (old, kind) {
        (Some((version, stat)), _) if version.kind == kind => stat.st_mode & 0o777,
        (Some((_, stat)), Kind::Executable) => stat.st_mode & 0o777 | (stat.st_mode & 0o444) >> 2 | 0o100,
        (Some((_, stat)), _) => stat.st_mode & 0o666,
        (None, Kind::Executable) => 0o777,
        (None, _) => 0o666,
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, STAGING_NAME, flags, Mode::from_raw_mode(mode))?);
    if let Some((_, stat)) = old {
        // Only a privileged process may give a file away. For any other, the file becomes its own.
        let _ = std::os::unix::fs::fchown(&file, Some(stat.st_uid), Some(stat.st_gid));
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
    }
    io::copy(body, &mut file)?;
    file.sync_all()
}

fn discard_staged(folder: &File) {
    // Usually there is none. If one cannot be removed, creating the next one says so.
    let _ = rustix::fs::unlinkat(folder, STAGING_NAME, AtFlags::empty());
}
