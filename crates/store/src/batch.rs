//! Bodies that arrive before it is known which versions they replace.

use std::{
    collections::HashMap,
    io::{self, Read, Seek, SeekFrom, Write},
};

use parking_lot::Mutex;
use tempfile::SpooledTempFile;
use truemark_core::{Content, Difference, Hash};

use crate::{
    content::{CHUNK_BYTES, SMALLEST_DELTA_BYTES, split},
    error::{During, Result},
    parallel::share_out,
    store::Store,
};

/// Past this many bytes, a batch moves from memory to a temporary file.
const BYTES_IN_MEMORY: usize = 8 << 20;

/// Holds new bodies until [`Batch::finish`] stores each against its predecessor. Until then, the store may not have
/// them.
pub struct Batch<'a> {
    store: &'a Store,
    /// None for a batch that stores each body at once.
    held: Option<Mutex<Held>>,
}

struct Held {
    bytes: SpooledTempFile,
    /// The offset and length of each chunk in `bytes`.
    chunks: HashMap<Hash, (u64, usize)>,
    /// The bodies of several chunks.
    lists: HashMap<Hash, Vec<Hash>>,
}

impl Held {
    fn new(store: &Store) -> Self {
        let bytes = tempfile::spooled_tempfile_in(BYTES_IN_MEMORY, store.dir().join("cache"));
        Self { bytes, chunks: HashMap::new(), lists: HashMap::new() }
    }
}

fn read_at(from: &mut SpooledTempFile, (offset, length): (u64, usize)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    from.seek(SeekFrom::Start(offset)).and_then(|_| from.read_exact(&mut bytes)).map(|()| bytes)
}

impl Store {
    /// Starts a batch. Without `has_predecessors`, as in a first import, it holds nothing back.
    pub fn batch(&self, has_predecessors: bool) -> Batch<'_> {
        Batch { store: self, held: has_predecessors.then(|| Held::new(self).into()) }
    }
}

impl Batch<'_> {
    /// Adds a body.
    pub fn put(&self, mut bytes: &[u8]) -> Result<Content> {
        if bytes.len() > CHUNK_BYTES {
            return Ok(self.put_stream(&mut bytes)?.expect("a slice cannot fail to be read"));
        }
        self.store.count_offer();
        let content = Content::of(bytes);
        self.hold(content.hash, bytes).map(|()| content)
    }

    /// Adds a body a chunk at a time. The inner error is the reader's.
    pub fn put_stream(&self, reader: &mut dyn Read) -> Result<io::Result<Content>> {
        self.store.count_offer();
        let (content, chunks) = match split(reader, |_, hash, bytes| self.hold(hash, bytes))? {
            Ok(split) => split,
            Err(error) => return Ok(Err(error)),
        };
        match &self.held {
            Some(held) if chunks.len() > 1 => drop(held.lock().lists.insert(content.hash, chunks)),
            _ => self.store.contents.put_list(content.hash, &chunks)?,
        }
        Ok(Ok(content))
    }

    fn hold(&self, hash: Hash, bytes: &[u8]) -> Result<()> {
        let contents = &self.store.contents;
        let Some(held) = self.held.as_ref().filter(|_| bytes.len() >= SMALLEST_DELTA_BYTES) else {
            return contents.put_chunk(hash, bytes, None);
        };
        if !contents.is_stored(hash)? {
            let held = &mut *held.lock();
            let offset = held.bytes.seek(SeekFrom::End(0)).during("write", self.store.dir())?;
            held.bytes.write_all(bytes).during("write", self.store.dir())?;
            held.chunks.insert(hash, (offset, bytes.len()));
        }
        Ok(())
    }

    /// Reads a body that was added, or one that is in the store.
    pub fn read(&self, hash: Hash) -> Result<Vec<u8>> {
        let Some(held) = &self.held else { return self.store.read_once(hash) };
        let Held { bytes, chunks, lists } = &mut *held.lock();
        let read_chunk = |chunk: &Hash| match chunks.get(chunk) {
            Some(place) => read_at(bytes, *place).during("read", self.store.dir()),
            None => self.store.read_once(*chunk),
        };
        let list = lists.get(&hash).map_or(std::slice::from_ref(&hash), Vec::as_slice);
        Ok(list.iter().map(read_chunk).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Stores all that was added so far. `differences` tell which body replaces which.
    pub fn finish(&self, differences: &[Difference]) -> Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        let Held { bytes, chunks, lists } = std::mem::replace(&mut *held.lock(), Held::new(self.store));
        let (contents, mut predecessors) = (&self.store.contents, HashMap::new());
        for (new, old) in replacements(differences) {
            if let Some(list) = lists.get(&new).map(Vec::as_slice).or(chunks.contains_key(&new).then_some(&[new])) {
                predecessors.extend(list.iter().copied().zip(contents.chunks_of(Some(old))?));
            }
        }
        let (bytes, mut chunks) = (Mutex::new(bytes), Vec::from_iter(chunks));
        chunks.sort_unstable_by_key(|(_, place)| *place);
        let store_chunk = |&(hash, place): &(Hash, (u64, usize))| {
            let chunk = read_at(&mut bytes.lock(), place).during("read", self.store.dir())?;
            contents.put_chunk(hash, &chunk, predecessors.get(&hash).copied())
        };
        share_out(&chunks, store_chunk)?;
        lists.iter().try_for_each(|(hash, chunks)| contents.put_list(*hash, chunks))
    }
}

/// Each new body with the one that was at its path. For a new path, that is a removed file of the same name.
fn replacements(differences: &[Difference]) -> impl Iterator<Item = (Hash, Hash)> {
    fn file_name(difference: &Difference) -> &str {
        difference.path.rsplit('/').next().unwrap_or_default()
    }
    let removals = differences.iter().filter(|difference| difference.after.is_none());
    let removed: HashMap<_, _> = removals.map(|removal| (file_name(removal), removal.before)).collect();
    differences.iter().filter_map(move |difference| {
        let before = difference.before.or_else(|| *removed.get(file_name(difference))?);
        Some((difference.after?.hash, before?.hash))
    })
}
