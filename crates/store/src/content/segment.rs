//! A sorted, immutable file that says where the frames of one stretch of the packs are.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use memmap2::Mmap;
use truemark_core::Hash;

use super::address::{Address, Location, Shape};
use crate::{
    error::{During, Result},
    files::{list_dir, replace_file},
};

/// A hash, an address, and a length whose top two bits are the shape.
const ENTRY_BYTES: usize = 32 + 8 + 4;
const LENGTH_BITS: u32 = 30;
/// Hashes are uniform, so guessing by proportion finds one in about five steps. Halving takes over after this many.
const GUESSES: usize = 16;

type RawEntry = [u8; ENTRY_BYTES];

pub struct Segment {
    pub covers: Range<Address>,
    pub path: PathBuf,
    map: Mmap,
    is_sound: OnceLock<bool>,
}

impl Segment {
    /// Writes `entries`, which are in hash order. The file ends with their number and their checksum.
    pub fn write(dir: &Path, covers: Range<Address>, entries: impl Iterator<Item = (Hash, Location)>) -> Result<Self> {
        let path = dir.join(format!("{:016x}-{:016x}.idx", covers.start.0, covers.end.0));
        replace_file(&path, |file| {
            let (mut file, mut count) = (BufWriter::with_capacity(256 << 10, file), 0_u64);
            let mut checksum = crc32fast::Hasher::new();
            for entry in entries.map(encode) {
                checksum.update(&entry);
                file.write_all(&entry)?;
                count += 1;
            }
            file.write_all(&count.to_le_bytes())?;
            file.write_all(&checksum.finalize().to_le_bytes())?;
            file.flush()
        })?;
        Self::open(path, covers)
    }

    fn open(path: PathBuf, covers: Range<Address>) -> Result<Self> {
        let file = File::open(&path).during("open", &path)?;
        // SAFETY: a segment is never written after it gets its name, and only the holder of the store's lock opens it.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }.during("map", &path)?;
        Ok(Self { covers, path, map, is_sound: OnceLock::new() })
    }

    /// The segments that cover the packs from their start without a break, oldest first. Other files are deleted.
    pub fn open_chain(dir: &Path) -> Result<Vec<Self>> {
        let mut files: Vec<_> = list_dir(dir)?.into_iter().map(|path| (range_in_name(&path), path)).collect();
        files.sort_by_key(|(covers, _)| covers.clone().map(|covers| (covers.start, std::cmp::Reverse(covers.end))));
        let mut chain: Vec<Self> = Vec::new();
        for (covers, path) in files {
            let end = chain.last().map_or(Address(0), |last| last.covers.end);
            let segment = covers.filter(|covers| covers.start == end).map(|covers| Self::open(path.clone(), covers));
            match segment.transpose()?.filter(Self::is_whole) {
                Some(segment) => chain.push(segment),
                // On a read-only disk it stays, and is passed over again.
                None => drop(fs::remove_file(&path)),
            }
        }
        Ok(chain)
    }

    fn checksum(&self) -> Option<u32> {
        let after_count = self.map.as_chunks::<ENTRY_BYTES>().1.strip_prefix(&(self.len() as u64).to_le_bytes())?;
        after_count.try_into().ok().map(u32::from_le_bytes)
    }

    fn is_whole(&self) -> bool {
        self.checksum().is_some()
    }

    /// Whether the entries are as they were written. That takes reading them all, so opening does not ask.
    pub fn is_sound(&self) -> bool {
        *self.is_sound.get_or_init(|| self.checksum() == Some(crc32fast::hash(self.raw().as_flattened())))
    }

    fn raw(&self) -> &[RawEntry] {
        self.map.as_chunks().0
    }

    pub fn len(&self) -> usize {
        self.raw().len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (Hash, Location)> {
        self.raw().iter().map(decode)
    }

    pub fn get(&self, hash: Hash) -> Option<Location> {
        let wanted = hash.leading_bits();
        let (mut entries, mut lowest, mut highest) = (self.raw(), 0, u64::MAX);
        for _ in 0..GUESSES {
            let share = (wanted - lowest) as f64 / ((highest - lowest) as f64 + 1.0);
            let guess = ((share * entries.len() as f64) as usize).min(entries.len().checked_sub(1)?);
            match decode(&entries[guess]).0.leading_bits() {
                found if found < wanted => (entries, lowest) = (&entries[guess + 1..], found),
                found if found > wanted => (entries, highest) = (&entries[..guess], found),
                _ if entries[guess].starts_with(&hash.0) => return Some(decode(&entries[guess]).1),
                _ => break,
            }
        }
        let position = entries.binary_search_by(|entry| entry[..32].cmp(&hash.0)).ok()?;
        Some(decode(&entries[position]).1)
    }
}

fn encode((hash, location): (Hash, Location)) -> RawEntry {
    let (mut entry, length) = ([0; ENTRY_BYTES], location.bytes | (location.shape as u32) << LENGTH_BITS);
    entry[..32].copy_from_slice(&hash.0);
    entry[32..40].copy_from_slice(&location.address.0.to_le_bytes());
    entry[40..].copy_from_slice(&length.to_le_bytes());
    entry
}

fn decode(entry: &RawEntry) -> (Hash, Location) {
    const FITS: &str = "an entry holds its three fields";
    let (hash, rest) = entry.split_first_chunk().expect(FITS);
    let (address, length) = rest.split_first_chunk().expect(FITS);
    let length = u32::from_le_bytes(length.try_into().expect(FITS));
    let address = Address(u64::from_le_bytes(*address));
    let shape = [Shape::Whole, Shape::Delta, Shape::Chunks, Shape::Chunks][(length >> LENGTH_BITS) as usize];
    (Hash(*hash), Location { address, bytes: length % (1 << LENGTH_BITS), shape })
}

fn range_in_name(path: &Path) -> Option<Range<Address>> {
    let (start, end) = path.file_name()?.to_str()?.strip_suffix(".idx")?.split_once('-')?;
    let address = |hex| u64::from_str_radix(hex, 16).ok().map(Address);
    Some(address(start)?..address(end)?)
}
