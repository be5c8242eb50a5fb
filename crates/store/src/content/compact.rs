//! Frees content by copying the rest into new packs.

use std::{collections::HashSet, fs, ops::RangeBounds};

use truemark_core::Hash;

use super::{
    Shared,
    frame::{Header, Payload},
};
use crate::{
    error::{During, Result},
    layout::sync_dir,
};

impl Shared {
    /// Keeps only `live`, and returns how many bytes that freed. `save_ledger` is the moment at which the old packs
    /// stop counting: a crash before it leaves them all, and the first open after it deletes them.
    pub fn compact(&self, live: &HashSet<Hash>, save_ledger: impl Fn() -> Result<()>) -> Result<u64> {
        self.check_packs()?;
        self.mend_index()?;
        // With every old frame in a segment, a reader finds it again at once if its copy is given up.
        self.sync()?;
        self.write_segment(false)?;
        let frames = self.frames_of(live)?;
        let live_bytes: u64 = frames.iter().map(|(_, bytes)| u64::from(*bytes)).sum();
        let all_bytes: u64 = self.catalog.read().packs.values().map(|pack| pack.len).sum();
        let freed = all_bytes.saturating_sub(live_bytes);
        if freed > 0 {
            self.replace_packs(&frames)?;
        }
        // Even with nothing to free, since the last attempt may have failed here.
        save_ledger()?;
        let floor = self.writer.lock().ledger.floor;
        self.remove_packs(..floor)?;
        // From here on, a pack with one of those numbers is a copy that someone put back.
        self.writer.lock().ledger.floor = 0;
        save_ledger()?;
        if freed > 0 {
            self.write_segment(true)?;
        }
        Ok(freed)
    }

    fn replace_packs(&self, frames: &[(Hash, u32)]) -> Result<()> {
        let floor = {
            let mut writer = self.writer.lock();
            self.seal(&mut writer)?;
            writer.ledger.active
        };
        if let Err(error) = frames.iter().try_for_each(|(hash, _)| self.copy(*hash)).and_then(|()| self.sync()) {
            return self.give_up_packs(floor).and(Err(error));
        }
        let mut writer = self.writer.lock();
        writer.ledger.floor = floor;
        writer.ledger.lengths.retain(|pack, _| *pack >= floor);
        let mut catalog = self.catalog.write();
        catalog.damaged.retain(|address| address.pack() >= floor);
        catalog.packs.retain(|pack, _| *pack >= floor);
        self.raise_epoch();
        Ok(())
    }

    fn copy(&self, hash: Hash) -> Result<()> {
        let (location, frame) = self.raw_frame(hash)?;
        match Header::decode(&frame).filter(|header| header.hash == hash) {
            Some(_) => self.append(&frame),
            // The payload may be sound, so this is reported before a later attempt frees it.
            None => Err(self.condemn(hash, location)),
        }
    }

    /// Goes back to the packs before `first`, so that copies which did not fit do not leave the disk full.
    fn give_up_packs(&self, first: u32) -> Result<()> {
        let mut writer = self.writer.lock();
        let last = writer.ledger.active;
        self.leave_pack(&mut writer);
        writer.ledger.lengths.retain(|pack, _| *pack < first);
        let copies = {
            let mut catalog = self.catalog.write();
            self.raise_epoch();
            catalog.packs.split_off(&first)
        };
        drop((writer, copies));
        self.remove_packs(first..=last)
    }

    pub(super) fn remove_packs(&self, numbers: impl RangeBounds<u32>) -> Result<()> {
        let doomed: Vec<_> = self.pack_files()?.into_iter().filter(|(pack, _)| numbers.contains(pack)).collect();
        doomed.iter().try_for_each(|(_, path)| fs::remove_file(path).during("remove", path))?;
        if doomed.is_empty() { Ok(()) } else { sync_dir(&self.packs_dir) }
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
