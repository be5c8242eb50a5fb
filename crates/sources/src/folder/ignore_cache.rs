//! Which children git ignored in each folder at the last walk. While a folder's names and rules stay the same, no
//! pattern is matched and git's index is not parsed.

use std::io;

use truemark_core::Hash;

use super::{cache_file::CacheFile, children::Children, gitignore::Rules, memo::Memo};

pub(super) const FILE: CacheFile = CacheFile { name: "ignored", format: b"truemark ignore cache 1\n" };

/// Whether git ignores each of `children`, in the order of [`Children::iter`]. The cache has a byte for each.
pub(super) fn verdicts(cache: &Memo<'_>, rules: &Rules, children: &Children) -> io::Result<Vec<bool>> {
    let mut inputs = rules.digest.0.to_vec();
    for (name, is_folder) in children.iter() {
        inputs.extend_from_slice(name.as_bytes());
        inputs.push(if is_folder { b'/' } else { 0 });
    }
    let key = Hash::of(&inputs).0;
    if let Some(known) = cache.get(key) {
        return Ok(known.iter().map(|&byte| byte != 0).collect());
    }
    let verdicts = children.iter().map(|(name, is_folder)| rules.ignores(name, is_folder));
    let verdicts: Vec<_> = verdicts.collect::<Result<_, _>>()?;
    cache.insert(key, verdicts.iter().copied().map(u8::from).collect());
    Ok(verdicts)
}
