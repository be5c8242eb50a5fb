//! Makes one change in the folder: atomically, only over its base, and never through a symlink.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::OwnedFd,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags, Stat},
    io::Errno,
};
use truemark_core::{Content, Kind, Version};

use super::access::{Access, PathAccess};
use crate::{
    Outgoing,
    folder::{
        children::{STAGING_NAME, is_store},
        copies::is_checkout,
        file::{kind_of, open_file, open_folder},
        stamp::Stamp,
    },
};

/// `origin` is the access that a moved file had at its old path. Any other file keeps that of the one it replaces.
pub(super) fn write(
    root: &OwnedFd,
    change: &Outgoing,
    body: Option<Box<dyn Read + '_>>,
    origin: Option<&PathAccess>,
) -> io::Result<()> {
    let (folder, name) = open_parent(root, change, origin)?;
    // Two stores may push to one folder. Other programs take no such lock, which `replace` allows for.
    folder.lock()?;
    let found = inspect(&folder, name)?;
    match found.map(|(version, _)| version) {
        version if version == change.version => return Ok(()),
        version if version != change.base => return Err(changed()),
        _ => {}
    }
    let stage_and_replace = || {
        if let Some((version, mut body)) = change.version.zip(body) {
            let was_file = found.is_some_and(|(old, _)| old.kind != Kind::Symlink);
            let replaced = was_file.then(|| Access::of(&open_file(&folder, name)?)).transpose()?;
            let moved = origin.and_then(|origin| origin.file.as_ref());
            stage(&folder, version.kind, moved.or(replaced.as_ref()), &mut body)?;
        }
        // Staging takes a while. Without this second look, `replace` would often have to take its step back.
        let stamp = found.map(|(_, stat)| Stamp::of(&stat));
        if lstat(&folder, name)?.as_ref().map(Stamp::of) != stamp {
            return Err(changed());
        }
        replace(&folder, name, change)
    };
    discard_staged(&folder);
    let replaced = stage_and_replace();
    discard_staged(&folder);
    replaced.and_then(|()| folder.sync_all())
}

fn changed() -> io::Error {
    io::Error::other("it changed upstream since the last sync; sync, then resolve it")
}

/// Makes the change with one rename, which moves the old file aside instead of destroying it. If that file turns out
/// to be another program's last-moment write, it is put back.
fn replace(folder: &File, name: &str, change: &Outgoing) -> io::Result<()> {
    let rename = |from, to, flags| match rustix::fs::renameat_with(folder, from, folder, to, flags) {
        // Network file systems have only the plain rename.
        Err(Errno::INVAL) => rustix::fs::renameat(folder, from, folder, to).map(|()| false),
        renamed => renamed.map(|()| true),
    };
    let (from, to, flags) = match (change.base, change.version) {
        (None, _) => (STAGING_NAME, name, RenameFlags::NOREPLACE),
        (_, None) => (name, STAGING_NAME, RenameFlags::NOREPLACE),
        _ => (STAGING_NAME, name, RenameFlags::EXCHANGE),
    };
    let is_aside = rename(from, to, flags).map_err(|error| match error {
        Errno::EXIST | Errno::NOENT => changed(),
        other => other.into(),
    })?;
    if !is_aside || inspect(folder, STAGING_NAME).is_ok_and(|old| old.map(|(version, _)| version) == change.base) {
        return Ok(());
    }
    rename(STAGING_NAME, name, flags)?;
    Err(changed())
}

/// Opens the folder that holds the path, one component at a time, and makes what an add needs.
fn open_parent<'a>(root: &OwnedFd, change: &'a Outgoing, origin: Option<&PathAccess>) -> io::Result<(File, &'a str)> {
    let mut folder = File::from(open_folder(root, ".")?);
    let mut components: Vec<_> = change.path.split('/').collect();
    let name = components.pop().unwrap_or_default();
    for (index, &component) in components.iter().enumerate() {
        if change.base.is_none() {
            let levels_up = components.len() - 1 - index;
            ensure_folder(&folder, component, origin.and_then(|origin| origin.folder(levels_up)))?;
        }
        folder = open_folder(&folder, component).map(File::from).map_err(|error| match error {
            Errno::NOTDIR | Errno::LOOP => io::Error::other(format!("`{component}` is a file or a symlink upstream")),
            other => other.into(),
        })?;
        if is_store(&folder) || is_checkout(&folder) {
            return Err(io::Error::other("it would land inside a store or a checkout"));
        }
    }
    Ok((folder, name))
}

/// Makes the folder unless something has that name.
fn ensure_folder(parent: &File, name: &str, access: Option<&Access>) -> io::Result<()> {
    if access.is_some() {
        // No other thread may use the folder before it has its access. The lock ends when `parent` is closed.
        parent.lock()?;
    }
    if lstat(parent, name)?.is_some() {
        return Ok(());
    }
    match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(if access.is_some() { 0o700 } else { 0o777 })) {
        Err(Errno::EXIST) => return parent.sync_all(),
        made => made?,
    }
    if let Some(access) = access {
        let folder = File::from(open_folder(parent, name)?);
        access.give_to_folder(&folder).inspect_err(|_| drop(remove_empty_folder(parent, name)))?;
        folder.sync_all()?;
    }
    parent.sync_all()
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

fn stage(folder: &File, kind: Kind, old: Option<&Access>, body: &mut dyn Read) -> io::Result<()> {
    if kind == Kind::Symlink {
        let mut target = Vec::new();
        body.read_to_end(&mut target)?;
        return Ok(rustix::fs::symlinkat(target, folder, STAGING_NAME)?);
    }
    let mode = match (old, kind) {
        // Private until it has been given the old file's access.
        (Some(_), _) => 0o600,
        (None, Kind::Executable) => 0o777,
        (None, _) => 0o666,
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, STAGING_NAME, flags, Mode::from_raw_mode(mode))?);
    if let Some(old) = old {
        old.give_to_file(&file, kind == Kind::Executable)?;
    }
    io::copy(body, &mut file)?;
    file.sync_all()
}

fn discard_staged(folder: &File) {
    // Usually there is none. If one cannot be removed, creating the next one says so.
    let _ = rustix::fs::unlinkat(folder, STAGING_NAME, AtFlags::empty());
}
