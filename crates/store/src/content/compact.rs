//! Frees content by copying the rest into new packs.

use std::{collections::HashSet, fs};

use truemark_core::Hash;

use super::{
    Shared,
    frame::{Header, Payload},
    pack_path,
};
use crate::{
    error::{During, Result},
    layout::sync_dir,
};

impl Shared {
    /// Keeps only `live`, and returns how many bytes that freed. `save_ledger` is the moment at which the old packs
    /// stop counting: a crash before it leaves them all, and the first open after it deletes them.
    pub fn compact(&self, live: &HashSet<Hash>, save_ledger: impl FnOnce() -> Result<()>) -> Result<u64> {
        let frames = self.frames_of(live)?;
        let live_bytes: u64 = frames.iter().map(|(_, bytes)| u64::from(*bytes)).sum();
        let all_bytes: u64 = self.catalog.read().packs.values().map(|pack| pack.len).sum();
        if live_bytes >= all_bytes {
            return Ok(0);
        }
        let floor = {
            let mut writer = self.writer.lock();
            self.seal(&mut writer)?;
            writer.ledger.active
        };
        for (hash, _) in frames {
            match self.raw_frame(hash) {
                Ok((_, frame)) if Header::decode(&frame).is_some_and(|header| header.hash == hash) => {
                    self.append(&frame)?
                }
                // The index or the header is wrong, but the payload may be sound. Nothing is freed on a guess.
                Ok((location, _)) => return Err(self.condemn(hash, location)),
                Err(error) => return Err(error),
            }
        }
        self.sync()?;
        let old_packs = {
            let mut writer = self.writer.lock();
            writer.ledger.floor = floor;
            writer.ledger.lengths.retain(|pack, _| *pack >= floor);
            let mut catalog = self.catalog.write();
            catalog.damaged.retain(|address| address.pack() >= floor);
            let new_packs = catalog.packs.split_off(&floor);
            self.raise_epoch();
            std::mem::replace(&mut catalog.packs, new_packs)
        };
        save_ledger()?;
        for path in old_packs.keys().map(|pack| pack_path(&self.packs_dir, *pack)).filter(|path| path.exists()) {
            fs::remove_file(&path).during("remove", &path)?;
        }
        sync_dir(&self.packs_dir)?;
        self.write_segment(true)?;
        Ok(all_bytes - live_bytes)
    }

    /// The frames that hold `live`, with their sizes, in the order in which they are stored.
    fn frames_of(&self, live: &HashSet<Hash>) -> Result<Vec<(Hash, u32)>> {
        let mut frames = Vec::with_capacity(live.len());
        let mut pending: Vec<_> = live.iter().copied().collect();
        while let Some(hash) = pending.pop() {
            let Some(location) = self.locate(hash) else { continue };
            frames.push((location.address, hash, location.bytes));
            if location.chunked
                && let Payload::Chunks(chunks) = self.payload(hash)?
            {
                pending.extend(chunks.into_iter().filter(|chunk| self.locate(*chunk).is_some_and(|at| !at.chunked)));
            }
        }
        frames.sort_unstable();
        frames.dedup();
        Ok(frames.into_iter().map(|(_, hash, bytes)| (hash, bytes)).collect())
    }
}
