//! One page of a tree, and its canonical encoding.

use crate::{Hash, Kind, NodePath, Version};

/// A page ends after one path in 2^6, on average.
const FANOUT_BITS: u32 = 6;
const BYTES_AFTER_PATH: usize = 1 + 8 + 32;

/// A sorted run of nodes (level 0), or of the pages one level down.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    pub(super) level: u8,
    pub(super) slots: Vec<Slot>,
    /// How all of the paths start, and for each the eight bytes after that. A search that compares these first need
    /// not fetch each path from memory.
    stem: Box<[u8]>,
    hints: Box<[u64]>,
}

/// A node. Above level 0 it is a page instead: its last path, its hash, and its number of nodes as the size.
pub(super) type Slot = (NodePath, Version);

/// Whether a page of `level` ends after `path`. It depends on the path alone, so equal trees have equal pages.
pub(super) fn ends_page(path: &str, level: u8) -> bool {
    Hash::of(path.as_bytes()).leading_bits().leading_zeros() / FANOUT_BITS > u32::from(level)
}

/// A number that never sorts against the order of the bytes.
fn hint(bytes: &[u8]) -> u64 {
    let (mut start, length) = ([0; 8], bytes.len().min(8));
    start[..length].copy_from_slice(&bytes[..length]);
    u64::from_be_bytes(start)
}

impl Page {
    pub(super) fn new(level: u8, slots: Vec<Slot>) -> Self {
        let [first, last] = [slots.first(), slots.last()].map(|slot| slot.map_or(&[][..], |(path, _)| path.as_bytes()));
        let stem: Box<[u8]> = first[..first.iter().zip(last).take_while(|(a, b)| a == b).count()].into();
        let hints = slots.iter().map(|(path, _)| hint(path.as_bytes().get(stem.len()..).unwrap_or_default())).collect();
        Self { level, slots, stem, hints }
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

    /// The first slot that can hold `path` or anything after it.
    pub(super) fn position_of(&self, path: &str) -> usize {
        // On some processors, comparing with an empty slice is very slow.
        if !self.stem.is_empty() && !path.as_bytes().starts_with(&self.stem) {
            return if path.as_bytes() < &*self.stem { 0 } else { self.slots.len() };
        }
        let wanted = hint(&path.as_bytes()[self.stem.len()..]);
        let start = self.hints.partition_point(|hint| *hint < wanted);
        let end = self.hints.partition_point(|hint| *hint <= wanted);
        start + self.slots[start..end].partition_point(|(key, _)| key.as_str() < path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_find_the_place_that_comparing_whole_paths_does() {
        let mut paths = ["a", "d", "d/12345678", "d/12345678a", "d/12345678b", "d/1234567é", "d/2", "d0", "é", "ê"];
        paths.sort();
        let version = Version { kind: Kind::File, size: 0, hash: Hash([0; 32]) };
        for chosen in 0..1 << paths.len() {
            let kept: Vec<_> = (0..paths.len()).filter(|bit| chosen >> bit & 1 == 1).map(|bit| paths[bit]).collect();
            let page = Page::new(0, kept.iter().map(|path| (NodePath::new(path).unwrap(), version)).collect());
            for path in paths.iter().chain(&["", "d/", "d\0"]) {
                assert_eq!(page.position_of(path), kept.partition_point(|key| key < path), "{path} in {kept:?}");
            }
        }
    }
}
