//! Opening the packs, whatever a crash or an accident left of them.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use super::{
    Address, Contents, Shared,
    catalog::{Catalog, Pack},
    frame,
    ledger::Records,
    pack_path,
    segment::Segment,
    writer::Writer,
};
use crate::{
    db::Db,
    error::{During, Result},
    layout::{private_file, sync_dir},
};

impl Contents {
    pub fn open(dir: &Path, db: &Db) -> Result<Self> {
        let (ledger, damaged) = Records::load(db)?;
        let index_dir = dir.join("index");
        let catalog = Catalog {
            segments: Segment::open_chain(&index_dir)?.into_iter().map(Arc::new).collect(),
            damaged,
            ..Catalog::default()
        };
        let contents = Self(Arc::new(Shared {
            packs_dir: dir.join("packs"),
            index_dir,
            indexing: ().into(),
            flushed: 0.into(),
            epoch: ledger.epoch.into(),
            writer: Writer { saved: (ledger.clone(), catalog.damaged.clone()), ledger, ..Writer::default() }.into(),
            catalog: catalog.into(),
        }));
        contents.open_packs()?;
        contents.check_packs()?;
        contents.resume_writing();
        contents.scan_unindexed()?;
        if contents.readmit_packs()? {
            contents.read_index_from_packs()?;
        }
        Ok(contents)
    }
}

impl Shared {
    /// The packs on disk, by number.
    pub(super) fn pack_files(&self) -> Result<Vec<(u32, PathBuf)>> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(&self.packs_dir).during("open", &self.packs_dir)? {
            let path = entry.during("open", &self.packs_dir)?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            packs.extend(number.filter(|pack| pack_path(&self.packs_dir, *pack) == path).map(|pack| (pack, path)));
        }
        Ok(packs)
    }

    fn open_packs(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let first_unsealed = writer.ledger.active;
        self.remove_packs(..writer.ledger.floor)?;
        writer.ledger.floor = 0;
        for (pack, path) in self.pack_files()? {
            let mut opened = Pack::open(&path, &private_file())?;
            let recorded = writer.ledger.lengths.get(&pack).copied();
            if pack >= first_unsealed && recorded.is_none_or(|recorded| opened.len > recorded) {
                opened.len =
                    keep_sound_tail(&opened.file, recorded.unwrap_or(0), opened.len).during("recover", &path)?;
                sync_dir(&self.packs_dir)?;
                writer.ledger.lengths.insert(pack, opened.len);
                writer.ledger.active = writer.ledger.active.max(pack);
            }
            self.catalog.write().packs.insert(pack, opened);
        }
        Ok(())
    }

    fn resume_writing(&self) {
        let mut writer = self.writer.lock();
        let catalog = self.catalog.read();
        // An index can reach further than the packs do only if they lost something. Its addresses are not used again.
        if catalog.indexed_until() > writer.durable_until() {
            writer.ledger.active = catalog.indexed_until().pack() + 1;
            self.raise_epoch();
        }
        if let Some(pack) = catalog.packs.get(&writer.ledger.active) {
            (writer.file, writer.written) = (Some(pack.file.clone()), pack.len);
        }
        self.flushed.store(Address::new(writer.ledger.active, writer.written).0, Ordering::Release);
    }
}

/// Keeps the frames that were written but never committed, up to the first that is torn, and returns the new length.
fn keep_sound_tail(file: &File, recorded: u64, len: u64) -> std::io::Result<u64> {
    let mut end = recorded;
    for (offset, header) in frame::scan(file.try_clone()?, recorded, len)? {
        if offset != end || !frame::is_intact(file, offset..len, &header)? {
            break;
        }
        end += header.frame_bytes();
    }
    file.set_len(end)?;
    file.sync_data()?;
    Ok(end)
}
