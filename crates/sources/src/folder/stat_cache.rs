//! The last walk's nodes with their `stat`s, so that a file which has not changed is neither read nor listed.

use std::{borrow::Cow, collections::BTreeMap, path::Path};

use truemark_core::{Hash, Kind, Version};

use super::{
    cache_file::{CacheFile, read_field, write_field},
    stamp::Stamp,
};

pub(super) const FILE: CacheFile = CacheFile { name: "stat", format: b"truemark stat cache 1\n" };

/// What the cache has on one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Known {
    pub stamp: Stamp,
    pub kind: Kind,
    pub hash: Hash,
}

impl Known {
    pub fn is(&self, version: &Version) -> bool {
        (self.kind, self.hash) == (version.kind, version.hash)
    }
}

/// One folder's nodes in name order, after a digest of their names, kinds and hashes.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Block<'a>(Cow<'a, [u8]>);

impl<'a> Block<'a> {
    pub fn of<'n>(nodes: impl Iterator<Item = (&'n str, Known)>) -> Self {
        let (mut bytes, mut content) = (vec![0; 32], Vec::new());
        for (name, known) in nodes {
            let start = bytes.len();
            write_field(&mut bytes, name.as_bytes());
            bytes.push(known.kind.code());
            bytes.extend(known.hash.0);
            content.extend_from_slice(&bytes[start..]);
            bytes.extend(known.stamp.to_bytes());
        }
        bytes[..32].copy_from_slice(&Hash::of(&content).0);
        bytes.shrink_to_fit();
        Self(bytes.into())
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&str, Known)> {
        let mut rest = self.0.get(32..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (name, after) = read_field(rest)?;
            let (&kind, after) = after.split_first()?;
            let (hash, after) = after.split_first_chunk()?;
            let (stamp, after) = after.split_first_chunk()?;
            rest = after;
            Some((
                str::from_utf8(name).ok()?,
                Known { stamp: Stamp::from_bytes(stamp), kind: Kind::from_code(kind)?, hash: Hash(*hash) },
            ))
        })
    }
}

/// The folders that have nodes, by their path with its closing slash.
#[derive(Default, PartialEq)]
pub(super) struct StatCache<'a>(pub BTreeMap<Cow<'a, str>, Block<'a>>);

impl<'a> StatCache<'a> {
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let blocks = FILE.parse(file)?.into_iter().map(|(folder, block)| {
            Some((str::from_utf8(folder).ok()?.into(), (block.len() >= 32).then(|| Block(block.into()))?))
        });
        blocks.collect::<Option<_>>().map(Self)
    }

    /// Names the nodes, whatever their stamps. As a listing's cursor, it tells whether a cache is of that listing.
    pub fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for (folder, block) in &self.0 {
            hasher.update(folder.as_bytes()).update(&[0]).update(&block.0[..32]);
        }
        hasher.finalize().to_string()
    }

    pub fn write(&self, cache_dir: &Path) {
        FILE.write(cache_dir, self.0.iter().map(|(folder, block)| (folder.as_bytes(), &*block.0)));
    }
}
