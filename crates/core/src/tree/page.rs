//! One page of a tree, and its canonical encoding.

use std::{
    hash::{DefaultHasher, Hasher},
    sync::OnceLock,
};

use crate::{Hash, Kind, NodePath, Version};

/// A page ends after one path in 2^6, on average.
const FANOUT_BITS: u32 = 6;
const BYTES_AFTER_PATH: usize = 1 + 8 + 32;

/// A sorted run of nodes (level 0), or of the pages one level down.
#[derive(Debug)]
pub struct Page {
    pub(super) level: u8,
    pub(super) slots: Vec<Slot>,
    /// A short hash of each path, made by the first lookup. Scanning these is quicker than a binary search, which
    /// waits for memory at each path that it compares.
    tags: OnceLock<Box<[u16]>>,
}

/// A node. Above level 0 it is a page instead: its last path, its hash, and its number of nodes as the size.
pub(super) type Slot = (NodePath, Version);

/// Whether a page of `level` ends after `path`. It depends on the path alone, so equal trees have equal pages.
pub(super) fn ends_page(path: &str, level: u8) -> bool {
    Hash::of(path.as_bytes()).leading_bits().leading_zeros() / FANOUT_BITS > u32::from(level)
}

fn tag(path: &str) -> u16 {
    let mut hasher = DefaultHasher::new();
    hasher.write(path.as_bytes());
    hasher.finish() as u16
}

impl Page {
    pub(super) fn new(level: u8, slots: Vec<Slot>) -> Self {
        Self { level, slots, tags: OnceLock::new() }
    }

    /// The bytes whose hash names this page.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.weight());
        bytes.push(self.level);
        for (path, version) in &self.slots {
            bytes.extend((path.len() as u16).to_le_bytes());
            bytes.extend(path.as_bytes());
            bytes.push(version.kind.code());
            bytes.extend(version.size.to_le_bytes());
            bytes.extend(version.hash.0);
        }
        bytes
    }

    /// The hash of its encoding.
    pub fn hash(&self) -> Hash {
        Hash::of(&self.encode())
    }

    /// The reverse of [`Page::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&level, mut rest) = bytes.split_first()?;
        let mut slots: Vec<Slot> = Vec::new();
        while let Some((length, after)) = rest.split_first_chunk() {
            let (path, after) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
            let (&kind, after) = after.split_first()?;
            let (size, after) = after.split_first_chunk()?;
            let (hash, after) = after.split_first_chunk()?;
            let version = Version { kind: Kind::from_code(kind)?, size: u64::from_le_bytes(*size), hash: Hash(*hash) };
            slots.push((NodePath::new(str::from_utf8(path).ok()?).ok()?, version));
            rest = after;
        }
        let well_formed = rest.is_empty() && !slots.is_empty() && slots.is_sorted_by(|a, b| a.0 < b.0);
        well_formed.then(|| Self::new(level, slots))
    }

    /// The length of the encoding.
    pub fn weight(&self) -> usize {
        1 + self.slots.iter().map(|(path, _)| 2 + path.len() + BYTES_AFTER_PATH).sum::<usize>()
    }

    /// The pages that this one refers to.
    pub fn children(&self) -> impl Iterator<Item = Hash> {
        self.slots.iter().filter(|_| self.level > 0).map(|(_, child)| child.hash)
    }

    /// The nodes that this page holds itself.
    pub fn nodes(&self) -> &[(NodePath, Version)] {
        if self.level == 0 { &self.slots } else { &[] }
    }

    pub(super) fn node_count(&self) -> u64 {
        if self.level == 0 { self.slots.len() as u64 } else { self.slots.iter().map(|(_, child)| child.size).sum() }
    }

    /// The version of the node at `path`, in a page of level 0.
    pub(super) fn node_at(&self, path: &str) -> Option<Version> {
        let (wanted, tags) =
            (tag(path), self.tags.get_or_init(|| self.slots.iter().map(|(path, _)| tag(path)).collect()));
        let found = tags.iter().zip(&self.slots).find(|(tag, (key, _))| **tag == wanted && key.as_str() == path);
        found.map(|(_, (_, version))| *version)
    }

    /// The page one level down that would hold `path`, unless that comes after all of them.
    pub(super) fn child_for(&self, path: &str) -> Option<Hash> {
        self.slots.get(self.slots.partition_point(|(last, _)| last.as_str() < path)).map(|(_, child)| child.hash)
    }
}
