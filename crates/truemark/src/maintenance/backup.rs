//! A portable archive of a store, or of some of its partitions. `docs/format.md` specifies it.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufRead, BufReader, Read, Write},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use truemark_core::{Hash, PartitionName};
use truemark_store::{CHUNK_BYTES, Head, Patch, Sealed, Store, StoreError};

use super::{expire, next_expiry};
use crate::{
    content::Mentions,
    model::{Error, Result},
    partition::{Notes, Partitions, Proposal},
    read::heads_of,
};

/// How every backup begins.
pub const BACKUP_MAGIC: &str = "truemark backup ";
/// Format 2 added patches, and events that the first release cannot read.
const VERSION: u32 = 2;
const COMPRESSION_LEVEL: i32 = 1;
/// As many as it takes to keep up with the one that reads and checks the content.
const COMPRESSION_THREADS: u32 = 2;
/// No item is longer: an event that names every node of a full partition stays below it.
const ITEM_BYTES: u32 = 1 << 30;

/// What an archive holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archived {
    /// Each partition's head.
    pub heads: BTreeMap<PartitionName, Hash>,
    /// The number of events.
    pub events: u64,
    /// The number of bodies, pages and lists.
    pub contents: u64,
    /// How many of those the log refers to but the store had lost.
    pub missing: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    /// The next piece of a body, page or list.
    Bytes(ByteBuf),
    /// The next piece, as a patch to the earlier piece that has this hash.
    Patch(Hash, ByteBuf),
    /// The end of one, with its hash. Without a hash, the pieces are void.
    Content(Option<Hash>),
    Event(PartitionName, ByteBuf),
    /// When a run last confirmed the partition's content, from which its retention is counted.
    Confirmed(PartitionName, Timestamp),
    /// The last item, with the hash of all before it.
    End(Archived, Hash),
}

struct Sink<W: Write> {
    encoder: zstd::Encoder<'static, W>,
    hasher: blake3::Hasher,
    /// The pieces that a later patch may build on.
    pieces: HashSet<Hash>,
}

impl<W: Write> Sink<W> {
    fn put(&mut self, item: &Item) -> Result<()> {
        let bytes = rmp_serde::to_vec_named(item).expect("items have string keys and known lengths");
        self.hasher.update(&bytes);
        let length = (bytes.len() as u32).to_le_bytes();
        self.encoder.write_all(&length).and_then(|()| self.encoder.write_all(&bytes)).map_err(unwritable)
    }

    /// Returns whether the store has the content whole.
    fn put_content(&mut self, store: &Store, hash: Hash) -> Result<bool> {
        let mut copy = || {
            let (mut body, chunks) = (store.open_body(hash)?, store.chunks_of(hash)?);
            for (position, bytes) in std::iter::from_fn(|| body.next_chunk().transpose()).enumerate() {
                let (bytes, patch) = (bytes?, chunks.get(position).map(|chunk| store.patch_of(*chunk)).transpose()?);
                self.put(&match patch.flatten().filter(|patch| self.pieces.contains(&patch.base)) {
                    Some(Patch { base, bytes }) => Item::Patch(base, bytes.into()),
                    None => Item::Bytes(bytes.into()),
                })?;
            }
            self.pieces.extend(chunks);
            Ok::<_, Error>(())
        };
        let is_whole = match copy() {
            Err(error) if error.is_loss() => false,
            copied => copied.map(|()| true)?,
        };
        self.put(&Item::Content(is_whole.then_some(hash)))?;
        Ok(is_whole)
    }
}

fn unwritable(error: io::Error) -> Error {
    Error::io("write the backup", error)
}

/// Of the partitions that are named, or with none of all.
pub(crate) fn backup(partitions: &Partitions, names: &[String], mut writer: impl Write) -> Result<Archived> {
    let (store, names) = (partitions.store(), Some(names).filter(|names| !names.is_empty()));
    // A cache without its database may not know of a later run or setting, and must not start history of its own.
    if !store.is_cache()? || partitions.cluster.replica_name().is_some() {
        heads_of(store, names)?.into_iter().for_each(|(name, _)| purge_if_expired(partitions, &name));
    }
    let _no_gc = partitions.gc_lock.read();
    let heads = heads_of(store, names)?;
    writeln!(writer, "{BACKUP_MAGIC}{VERSION}").map_err(unwritable)?;
    let mut encoder = zstd::Encoder::new(writer, COMPRESSION_LEVEL).map_err(unwritable)?;
    encoder.include_checksum(true).and_then(|()| encoder.multithread(COMPRESSION_THREADS)).map_err(unwritable)?;
    let mut sink = Sink { encoder, hasher: blake3::Hasher::new(), pieces: HashSet::new() };
    let (mut archived, mut written) = (Archived::default(), HashSet::new());
    for (name, head) in heads {
        let mentions = Mentions::of(store, &name, head)?;
        let needs = mentions.needs(store, &name, mentions.state.kept_from)?;
        for hash in store.in_disk_order(needs.hashes().filter(|hash| written.insert(*hash))) {
            let mut is_whole = sink.put_content(store, hash)?;
            if !is_whole && !needs.optional.contains(&hash) {
                // A replica gets what the read found damaged back from its database.
                is_whole =
                    partitions.cluster.catch_up(partitions, Some(&name)).is_ok() && sink.put_content(store, hash)?;
            }
            archived.contents += u64::from(is_whole);
            archived.missing += u64::from(!is_whole && !needs.optional.contains(&hash));
        }
        for sealed in store.records(&name, Head::genesis(&name), head.seq) {
            sink.put(&Item::Event(name.clone(), sealed?.bytes.into()))?;
        }
        if let Some(at) = Notes::load(store, &name)?.shared.confirmed {
            sink.put(&Item::Confirmed(name.clone(), at))?;
        }
        archived.events += head.seq;
        archived.heads.insert(name, head.hash);
    }
    sink.put(&Item::End(archived.clone(), sink.hasher.finalize().into()))?;
    sink.encoder.finish().and_then(|mut writer| writer.flush()).map_err(unwritable)?;
    Ok(archived)
}

/// Keeps what may no longer be retained out of the archive. A store that cannot be written must still be backed up,
/// and readers of that copy are refused such content.
fn purge_if_expired(partitions: &Partitions, name: &PartitionName) {
    if let Err(error) = partitions.logged(name).and_then(|partition| expire(partitions, &partition)) {
        tracing::warn!(partition = %name, %error, "expired content was not purged before the backup");
    }
}

/// One partition in an archive.
#[derive(Default)]
struct ArchivedLog {
    records: Vec<Sealed>,
    confirmed: Option<Timestamp>,
}

struct Items<R> {
    decoder: R,
    hasher: blake3::Hasher,
}

impl<R: Read> Items<R> {
    fn next(&mut self) -> io::Result<Item> {
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        self.decoder.read_exact(&mut length)?;
        self.decoder.by_ref().take(u32::from_le_bytes(length).min(ITEM_BYTES).into()).read_to_end(&mut bytes)?;
        let item = rmp_serde::from_slice(&bytes).map_err(io::Error::other)?;
        if !matches!(item, Item::End(..)) {
            self.hasher.update(&bytes);
        }
        Ok(item)
    }
}

/// The pieces of one content as a stream. It ends at the item that closes the content.
struct Pieces<'a, R> {
    items: &'a mut Items<R>,
    store: &'a Store,
    piece: io::Cursor<Vec<u8>>,
    closed_by: Option<Option<Hash>>,
}

impl<R: Read> Pieces<'_, R> {
    fn take_item(&mut self, item: Item) -> io::Result<()> {
        match item {
            Item::Bytes(bytes) if bytes.len() <= CHUNK_BYTES => self.piece = io::Cursor::new(bytes.into_vec()),
            Item::Patch(base, bytes) => {
                let bytes =
                    self.store.apply_patch(&Patch { base, bytes: bytes.into_vec() }).map_err(io::Error::other)?;
                let bytes = bytes.ok_or_else(|| io::Error::other("a patch does not fit"))?;
                // Only here is its predecessor known. The put of the whole content then finds the piece stored.
                self.store.put_after(&bytes, Some(base)).map_err(io::Error::other)?;
                self.piece = io::Cursor::new(bytes);
            }
            Item::Content(hash) => self.closed_by = Some(hash),
            _ => return Err(io::Error::other("content is cut short")),
        }
        Ok(())
    }
}

impl<R: Read> Read for Pieces<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() && self.closed_by.is_none() {
            let item = self.items.next()?;
            self.take_item(item)?;
        }
        self.piece.read(buffer)
    }
}

/// The error for content that could not be read from the archive, unless it is the store that failed.
fn unloadable(cause: io::Error) -> Error {
    match cause.downcast::<StoreError>() {
        Ok(error) if error.is_loss() => damaged("a patch lacks the version that it builds on"),
        Ok(error) => error.into(),
        Err(cause) => damaged(cause),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the backup is damaged ({cause}), and nothing was loaded; use another copy"))
}

pub(crate) fn load(partitions: &Partitions, reader: impl Read) -> Result<Archived> {
    let (store, _no_gc) = (partitions.store(), partitions.gc_lock.read());
    let not_empty = || match partitions.cluster.replica_name() {
        Some(_) => Error::invalid("the database has partitions already; load into an empty one, with `--postgres`"),
        None => Error::invalid("the store has partitions already; load into a new one, with `--store`"),
    };
    if !store.partitions()?.is_empty() {
        return Err(not_empty());
    }
    let epoch = store.epoch();
    let decoder = zstd::Decoder::with_buffer(after_header(reader)?).map_err(damaged)?;
    let (archived, logs) = read_items(store, Items { decoder, hasher: blake3::Hasher::new() })?;
    let (mut lent, mut proposals) = (Vec::new(), Vec::new());
    for (name, ArchivedLog { records, confirmed }) in logs {
        let log = partitions.any(&name)?.borrow_log()?;
        let mut proposal = Proposal::on(&log.current(), epoch);
        if proposal.outcome.head.seq > 0 {
            return Err(not_empty());
        }
        records.into_iter().for_each(|sealed| proposal.push(sealed));
        // The archive may lack content that was lost, so the first run looks before it skips.
        proposal.outcome.notes.checked = Notes::UNCHECKED.filter(|_| archived.missing > 0);
        proposal.outcome.notes.shared.confirmed = confirmed;
        if next_expiry(&proposal.outcome) == Some(Timestamp::MIN) {
            // Format 1 does not say, so the clock starts now.
            proposal.outcome.notes.shared.confirmed = Some((partitions.services.clock)());
        }
        lent.push(log);
        proposals.push(proposal);
    }
    let loaded = partitions.services.backend.load(lent.iter_mut().map(|log| &mut **log).zip(proposals).collect());
    loaded.map_err(|error| if error.is_stale() { not_empty() } else { error })?;
    drop(lent);
    partitions.cluster.catch_up(partitions, None)?;
    Ok(archived)
}

fn after_header<R: Read>(reader: R) -> Result<BufReader<R>> {
    let (mut reader, mut line) = (BufReader::with_capacity(128 << 10, reader), Vec::new());
    reader.by_ref().take(64).read_until(b'\n', &mut line).map_err(|error| Error::io("read the backup", error))?;
    match str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(BACKUP_MAGIC)?.strip_suffix('\n')?.parse().ok())
    {
        Some(1..=VERSION) => Ok(reader),
        Some(newer) if newer > VERSION => {
            Err(Error::invalid(format!("the backup has format {newer}; load it with a later release")))
        }
        _ => Err(Error::invalid("this is not a Truemark backup; give the archive that a backup made")),
    }
}

/// Puts the content into the store, where nothing refers to it yet, and returns the logs once all has been checked.
fn read_items(store: &Store, mut items: Items<impl Read>) -> Result<(Archived, BTreeMap<PartitionName, ArchivedLog>)> {
    let mut logs: BTreeMap<_, ArchivedLog> = BTreeMap::new();
    loop {
        let first = match items.next().map_err(damaged)? {
            Item::Event(name, bytes) => {
                let log = &mut logs.entry(name.clone()).or_default().records;
                let head = log.last().map_or_else(|| Head::genesis(&name), Sealed::head);
                log.push(head.unseal(&name, bytes.into_vec()).map_err(damaged)?);
                continue;
            }
            Item::Confirmed(name, at) => {
                logs.entry(name).and_modify(|log| log.confirmed = Some(at));
                continue;
            }
            Item::End(archived, hash) => {
                let heads = logs.iter().filter_map(|(name, log)| Some((name, &log.records.last()?.hash)));
                let is_whole = hash == items.hasher.finalize().into() && heads.eq(&archived.heads);
                // Reading on to the end is what makes zstd compare its own checksum.
                let is_last = items.decoder.read(&mut [0]).map_err(damaged)? == 0;
                return if is_whole && is_last {
                    Ok((archived, logs))
                } else {
                    Err(damaged("its checksum does not match"))
                };
            }
            piece => piece,
        };
        let mut pieces = Pieces { items: &mut items, store, piece: io::Cursor::default(), closed_by: None };
        pieces.take_item(first).map_err(unloadable)?;
        let content = store.put_stream(&mut pieces)?.map_err(unloadable)?;
        if pieces.closed_by.flatten().is_some_and(|hash| hash != content.hash) {
            return Err(damaged("content does not match its hash"));
        }
    }
}
