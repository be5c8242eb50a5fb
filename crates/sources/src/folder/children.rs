//! The names in one folder, and which of them can never be content.

use std::{
    ffi::CString,
    io::Read,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{AtFlags, Dir, FileType},
    io::Errno,
};

use super::{
    copies::{CHECKOUT_STATE, MIRROR_SUFFIX},
    file::open_file,
};

/// A push writes a file under this name and then renames it. A killed push may leave one behind.
pub(super) const STAGING_NAME: &str = ".truemark-push";
/// The file that every store has, of whichever version.
pub(super) const STORE_MARKER: &str = "format";
const STORE_MARKER_START: [u8; 15] = *b"truemark store ";

/// Whether `name` is that of git's folder, of a half-finished push, or of a checkout's or mirror's own state.
pub(super) fn is_reserved(name: &str) -> bool {
    matches!(name, ".git" | STAGING_NAME | CHECKOUT_STATE) || name.ends_with(MIRROR_SUFFIX)
}

pub(super) fn is_store(folder: impl AsFd) -> bool {
    let mut start = STORE_MARKER_START.map(|_| 0);
    open_file(folder, STORE_MARKER).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == STORE_MARKER_START
}

/// Which of git's files a folder has.
#[derive(Clone, Copy)]
pub(super) struct GitFiles {
    pub dot_git: bool,
    pub gitignore: bool,
}

impl GitFiles {
    /// For a folder that has not been listed.
    pub fn of(folder: &Path) -> Self {
        let has = |name| folder.join(name).symlink_metadata().is_ok();
        Self { dot_git: has(".git"), gitignore: has(".gitignore") }
    }
}

/// A folder's names in order, without the reserved ones.
#[derive(Default)]
pub(super) struct Children {
    pub files: Vec<String>,
    pub folders: Vec<String>,
    pub not_utf8: Vec<CString>,
    pub is_checkout: bool,
    has_dot_git: bool,
}

impl Children {
    pub fn of(folder: &OwnedFd) -> Result<Self, Errno> {
        let mut children = Self::default();
        for child in Dir::read_from(folder)? {
            let child = child?;
            let kind = match child.file_type() {
                FileType::Unknown => rustix::fs::statat(folder, child.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                    .map(|stat| FileType::from_raw_mode(stat.st_mode))?,
                known => known,
            };
            match child.file_name().to_str() {
                Ok("." | "..") => {}
                Ok(CHECKOUT_STATE) => children.is_checkout = true,
                Ok(name) if is_reserved(name) => children.has_dot_git |= name == ".git",
                Ok(name) if kind == FileType::Directory => children.folders.push(name.to_owned()),
                Ok(name) => children.files.push(name.to_owned()),
                Err(_) => children.not_utf8.push(child.file_name().to_owned()),
            }
        }
        children.files.sort_unstable();
        children.folders.sort_unstable();
        Ok(children)
    }

    /// These names for a cache, unless the folder is unusual. No name has a slash or a NUL.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let dot_git = if self.has_dot_git { ".git" } else { "" };
        let is_usual = self.not_utf8.is_empty() && !self.is_checkout;
        is_usual.then(|| [&self.files.join("/"), &self.folders.join("/"), dot_git].join("\0").into_bytes())
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (files, rest) = str::from_utf8(bytes).ok()?.split_once('\0')?;
        let (folders, dot_git) = rest.split_once('\0')?;
        let [files, folders] = [files, folders].map(|names| names.split_terminator('/').map(Into::into).collect());
        Some(Self { files, folders, has_dot_git: !dot_git.is_empty(), ..Self::default() })
    }

    /// The files and then the folders, each with whether it is a folder.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        let files = self.files.iter().map(|name| (name.as_str(), false));
        files.chain(self.folders.iter().map(|name| (name.as_str(), true)))
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.files.binary_search_by(|file| file.as_str().cmp(name)).is_ok()
    }

    pub fn git_files(&self) -> GitFiles {
        GitFiles { dot_git: self.has_dot_git, gitignore: self.has_file(".gitignore") }
    }
}
