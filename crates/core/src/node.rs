use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Hash;

/// What a node's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Kind {
    /// An ordinary file.
    File,
    /// A file with the executable bit.
    Executable,
    /// A symbolic link. The bytes are its target, which is never followed.
    Symlink,
}

impl Kind {
    /// The kind's number in binary formats.
    pub fn code(self) -> u8 {
        match self {
            Self::File => 0,
            Self::Executable => 1,
            Self::Symlink => 2,
        }
    }

    /// The reverse of [`Kind::code`].
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::File, Self::Executable, Self::Symlink].into_iter().find(|kind| kind.code() == code)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::File => "file",
            Self::Executable => "executable",
            Self::Symlink => "symlink",
        })
    }
}

/// Bytes, known by their hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    /// The BLAKE3 hash of the bytes.
    pub hash: Hash,
    /// How many there are.
    pub size: u64,
}

impl Content {
    /// Describes `bytes` without storing them.
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: Hash::of(bytes), size: bytes.len() as u64 }
    }

    /// These bytes as a node of the given kind.
    pub fn as_kind(self, kind: Kind) -> Version {
        Version { kind, size: self.size, hash: self.hash }
    }
}

/// What is at a path at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Version {
    /// File, executable or symlink.
    pub kind: Kind,
    /// The number of bytes.
    pub size: u64,
    /// The BLAKE3 hash of the bytes.
    pub hash: Hash,
}

/// Who wrote: a person, whose changes no run undoes, or the system, whose nodes are the import's.
///
/// It is encoded as the person's name, or as null for the system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Author {
    /// A person, by name.
    Person(String),
    /// The host application itself.
    System,
}

impl Author {
    /// The person of that name.
    pub fn person(name: impl Into<String>) -> Self {
        Self::Person(name.into())
    }

    /// The name, unless this is the system.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Person(name) => Some(name),
            Self::System => None,
        }
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name().unwrap_or("the system"))
    }
}
