//! Gives a file or folder the owner, mode, ACL and other extended attributes of the one whose place it takes.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata, Permissions},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, PermissionsExt, fchown},
    },
};

use rustix::{fs::XattrFlags, io::Errno};

use crate::folder::file::{open_file, open_folder};

/// The kernel's limit on the list of names, and on each value.
const ATTRIBUTE_BYTES: usize = 64 << 10;
/// These vouch for the old content or grant it privileges, so a write in place would not keep them either.
const OF_THE_CONTENT: [&[u8]; 3] = [b"security.capability", b"security.evm", b"security.ima"];

/// Who may use a file or a folder. It is a value, so that it outlasts the file.
pub(super) struct Access {
    metadata: Metadata,
    attributes: BTreeMap<Vec<u8>, Vec<u8>>,
}

/// The access of a node and of the folders that hold it, up to the root.
pub(super) struct PathAccess {
    /// A symlink has none.
    pub file: Option<Access>,
    /// Outermost first.
    folders: Vec<Access>,
}

impl PathAccess {
    pub fn of(root: &OwnedFd, path: &str) -> io::Result<Self> {
        let (mut folder, mut folders, mut names) = (File::from(open_folder(root, ".")?), Vec::new(), path.split('/'));
        let name = names.next_back().unwrap_or_default();
        for name in names {
            folder = open_folder(&folder, name)?.into();
            folders.push(Access::of(&folder)?);
        }
        let file = match open_file(&folder, name) {
            Err(Errno::LOOP) => None,
            file => Some(Access::of(&file?)?),
        };
        Ok(Self { file, folders })
    }

    /// The folder that holds the node, or the one that is `levels_up` above that.
    pub fn folder(&self, levels_up: usize) -> Option<&Access> {
        self.folders.iter().rev().nth(levels_up)
    }
}

impl Access {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self { metadata: file.metadata()?, attributes: attributes_of(file)? })
    }

    pub fn give_to_file(&self, file: &File, is_executable: bool) -> io::Result<()> {
        let mode = self.metadata.mode() & 0o777;
        let mode = match (mode & 0o100 != 0, is_executable) {
            (false, true) => mode | (mode & 0o444) >> 2 | 0o100,
            (true, false) => mode & 0o666,
            _ => mode,
        };
        give(self, file, mode)
    }

    pub fn give_to_folder(&self, folder: &File) -> io::Result<()> {
        give(self, folder, self.metadata.mode() & 0o7777)
    }
}

/// Fails where the same people cannot be given the same access.
fn give(Access { metadata, attributes }: &Access, new: &File, mode: u32) -> io::Result<()> {
    let [owner, group, others] = [6, 3, 0].map(|shift| metadata.mode() >> shift & 0o7);
    let has_acl = attributes.keys().any(|name| is_acl(name));
    // Only a privileged process may give a file away. That does not matter where the mode treats both alike.
    let changes_access = |kept: io::Result<()>, treated_alike: bool| kept.is_err() && (has_acl || !treated_alike);
    if changes_access(fchown(new, None, Some(metadata.gid())), group == others)
        || changes_access(fchown(new, Some(metadata.uid()), None), owner == group)
    {
        return Err(io::Error::other(
            "its owner or group could not be kept, which would change who may use it; \
                                     push as the file's owner",
        ));
    }

    // The new file may have inherited an ACL from its folder.
    let inherited = attributes_of(new)?;
    for name in inherited.keys().filter(|name| is_acl(name) && !attributes.contains_key(*name)) {
        rustix::fs::fremovexattr(new, name.as_slice())?;
    }
    let mut missing: Vec<_> = attributes.iter().filter(|(name, value)| inherited.get(*name) != Some(value)).collect();
    // An ACL can take away the right to set the others.
    missing.sort_by_key(|(name, _)| is_acl(name));
    for (name, value) in missing {
        rustix::fs::fsetxattr(new, name.as_slice(), value, XattrFlags::empty()).map_err(|error| {
            io::Error::other(format!("its attribute `{}` could not be kept: {error}", name.escape_ascii()))
        })?;
    }
    new.set_permissions(Permissions::from_mode(mode))
}

fn is_acl(name: &[u8]) -> bool {
    name.starts_with(b"system.")
}

fn attributes_of(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut buffer = vec![0; ATTRIBUTE_BYTES];
    let names = match rustix::fs::flistxattr(file, &mut *buffer) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty() && !OF_THE_CONTENT.contains(name));
    let with_value = |name: &[u8]| {
        let length = rustix::fs::fgetxattr(file, name, &mut *buffer)?;
        Ok((name.to_vec(), buffer[..length].to_vec()))
    };
    names.map(with_value).collect()
}
