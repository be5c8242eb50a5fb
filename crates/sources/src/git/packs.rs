//! Where an object lies on disk: for reading many in a good order, and for streaming a large one.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    objs::{Kind, encode::loose_header},
    odb::pack::{data, index},
};

use super::{
    loose::{self, Inflated},
    objects::{Format, WRONG_BYTES},
};

const READ_BYTES: usize = 256 << 10;

pub(super) struct Packs {
    folders: Vec<PathBuf>,
    /// The largest first, since most lookups end there.
    indexes: Vec<index::File>,
}

/// A pack, and an offset in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(usize, u64);

/// The files in an `objects` folder's `pack` folder.
pub(super) fn pack_files(objects: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(objects.join("pack")).into_iter().flatten().flatten().map(|file| file.path())
}

impl Packs {
    /// An index that cannot be opened is left out. Reading its objects then says what is wrong.
    pub fn open(folders: Vec<PathBuf>, format: Format) -> Self {
        let files = folders.iter().flat_map(|folder| pack_files(folder));
        let mut indexes: Vec<_> = (files.filter(|file| file.extension().is_some_and(|ending| ending == "idx")))
            .filter_map(|file| index::File::at(file, format).ok())
            .collect();
        indexes.sort_by_key(|index| Reverse(index.num_objects()));
        Self { folders, indexes }
    }

    /// Nowhere, for a loose object.
    pub fn locate(&self, id: ObjectId) -> Option<Place> {
        let mut packs = self.indexes.iter().enumerate();
        packs.find_map(|(pack, index)| Some(Place(pack, index.pack_offset_at_index(index.lookup(id)?))))
    }

    /// Streams a blob of `size` bytes, unless it is stored as a delta or has just been moved by a repack.
    pub fn stream(&self, id: ObjectId, size: u64) -> Option<impl Read + use<>> {
        let header = loose_header(Kind::Blob, size);
        let bytes = match self.locate(id) {
            Some(Place(pack, offset)) => {
                let file = File::open(self.indexes[pack].path().with_extension("pack")).ok()?;
                let mut file = BufReader::with_capacity(READ_BYTES, file);
                file.seek(SeekFrom::Start(offset)).ok()?;
                let entry = data::Entry::from_read(&mut file, offset, id.kind().len_in_bytes()).ok()?;
                entry.header.is_base().then(|| Inflated::new(file))?
            }
            None => {
                let mut bytes = self.folders.iter().find_map(|folder| loose::open(folder, id))?;
                bytes.read_exact(&mut header.clone()).ok()?;
                bytes
            }
        };
        let mut hasher = gix::hash::hasher(id.kind());
        hasher.update(&header);
        Some(Checked { bytes: bytes.take(size), hasher, id })
    }
}

/// Fails in place of ending, if what it gave was not the object.
struct Checked<R> {
    bytes: R,
    hasher: gix::hash::Hasher,
    id: ObjectId,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.hasher.update(&buffer[..read]);
        if read == 0 && !buffer.is_empty() && self.hasher.clone().try_finalize().ok() != Some(self.id) {
            return Err(io::Error::other(WRONG_BYTES));
        }
        Ok(read)
    }
}
