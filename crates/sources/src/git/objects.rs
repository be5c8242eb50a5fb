//! A repository's objects. Each is checked against its id when it is read, and replace refs play no part.

use std::{
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    objs::{CommitRefIter, Find, Kind, TagRefIter, TreeRefIter, Write, WriteTo, tree},
    odb::{Header, pack::cache::lru::MemoryCappedHashmap},
};

use super::Fault;
use crate::SourceError;

pub(super) const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;
/// How many tags in a row may point at another tag.
const TAG_DEPTH: usize = 16;
const DELTA_CACHE_BYTES: usize = 16 << 20;

pub(super) struct Objects {
    database: gix::odb::Handle,
}

/// What a push or a listing needs of a commit.
pub(super) struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub committer: BString,
}

impl Objects {
    /// Opens an `objects` folder.
    pub fn open(folder: &Path) -> Result<Self, Fault> {
        let database = gix::odb::at(folder, HASH)
            .map_err(|error| Fault::damaged(format!("`{}` cannot be read: {error}", folder.display())))?;
        Ok(Self { database: database.with_pack_cache(|| Box::new(MemoryCappedHashmap::new(DELTA_CACHE_BYTES))) })
    }

    fn folder(&self) -> &Path {
        self.database.store_ref().path()
    }

    /// The folder, and those that it borrows objects from.
    pub fn folders(&self) -> Vec<PathBuf> {
        // If the alternates cannot be read, each object in them is reported as missing.
        let alternates = self.database.store_ref().alternate_db_paths().unwrap_or_default();
        [self.folder().to_owned()].into_iter().chain(alternates).collect()
    }

    /// An object's size, read without inflating it.
    pub fn size(&self, id: ObjectId) -> Result<u64, Fault> {
        let header = self.database.try_header(&id).map_err(|error| damaged(id, error))?;
        Ok(header.ok_or_else(|| missing(id))?.size())
    }

    /// Reads an object that must be of the given kind.
    pub fn read<'a>(&self, id: ObjectId, kind: Kind, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Fault> {
        match self.read_any(id, buffer)? {
            (found, bytes) if found == kind => Ok(bytes),
            (found, _) => Err(damaged(id, format_args!("it is a {found} where a {kind} belongs"))),
        }
    }

    fn read_any<'a>(&self, id: ObjectId, buffer: &'a mut Vec<u8>) -> Result<(Kind, &'a [u8]), Fault> {
        let object = self.database.try_find(&id, buffer).map_err(|error| damaged(id, error))?;
        let object = object.ok_or_else(|| missing(id))?;
        object.verify_checksum(&id).map_err(|_| damaged(id, WRONG_BYTES))?;
        Ok((object.kind, object.data))
    }

    /// The commit that `id` is, or that it tags.
    pub fn peel(&self, start: ObjectId) -> Result<ObjectId, Fault> {
        let (mut id, mut buffer) = (start, Vec::new());
        for _ in 0..TAG_DEPTH {
            match self.read_any(id, &mut buffer)? {
                (Kind::Commit, _) => return Ok(id),
                (Kind::Tag, tag) => {
                    id = TagRefIter::from_bytes(tag, HASH).target_id().map_err(|error| damaged(id, error))?;
                }
                _ => break,
            }
        }
        Err(SourceError::invalid(format!("`{start}` is not a commit or a tag of one; check `--ref`")).into())
    }

    pub fn commit(&self, id: ObjectId) -> Result<Commit, Fault> {
        let mut buffer = Vec::new();
        let bytes = self.read(id, Kind::Commit, &mut buffer)?;
        let fields = || CommitRefIter::from_bytes(bytes, HASH);
        Ok(Commit {
            tree: fields().tree_id().map_err(|error| damaged(id, error))?,
            parents: fields().parent_ids().collect(),
            committer: fields().committer().map(|committer| committer.name.into()).unwrap_or_default(),
        })
    }

    /// A tree's entries in the order of their names, which is not git's order. No tree has no entries.
    pub fn tree<'a>(&self, id: Option<ObjectId>, buffer: &'a mut Vec<u8>) -> Result<Vec<tree::EntryRef<'a>>, Fault> {
        // Git knows the empty tree without storing it.
        let Some(id) = id.filter(|id| !id.is_empty_tree()) else { return Ok(Vec::new()) };
        let bytes = self.read(id, Kind::Tree, buffer)?;
        let mut entries = TreeRefIter::from_bytes(bytes, HASH).entries().map_err(|error| damaged(id, error))?;
        entries.sort_by_key(|entry| entry.filename);
        let is_ambiguous = entries.windows(2).any(|pair| pair[0].filename == pair[1].filename)
            || entries.iter().any(|entry| entry.filename.contains(&b'/'));
        if is_ambiguous {
            return Err(SourceError::invalid(format!(
                "git tree {id} has a name twice or a name with `/` in it; `git fsck` tells more"
            ))
            .into());
        }
        Ok(entries)
    }

    /// The tree that is the partition's root at `commit`.
    pub fn root(&self, commit: ObjectId, subdir: Option<&str>) -> Result<ObjectId, Fault> {
        let mut id = self.commit(commit)?.tree;
        let Some(subdir) = subdir else { return Ok(id) };
        let (mut spelling, mut buffer) = (Vec::new(), Vec::new());
        for wanted in subdir.split('/') {
            let entries = self.tree(Some(id), &mut buffer)?;
            let folders = entries.iter().filter(|entry| entry.mode.is_tree());
            let (name, folder) = (folders.filter_map(|entry| Some((entry.filename.to_str().ok()?, entry.oid))))
                .filter(|(name, _)| name.to_lowercase() == wanted.to_lowercase())
                .min_by_key(|(name, _)| *name != wanted)
                .ok_or_else(|| SourceError::missing_subdir(subdir, None))?;
            spelling.push(name.to_owned());
            id = folder.to_owned();
        }
        match spelling.join("/") {
            found if found == subdir => Ok(id),
            similar => Err(SourceError::missing_subdir(subdir, Some(&similar)).into()),
        }
    }

    pub fn write(&self, object: &dyn WriteTo) -> Result<ObjectId, SourceError> {
        self.database.write(object).map_err(unwritable)
    }

    pub fn write_blob(&self, size: u64, bytes: &mut dyn Read) -> Result<ObjectId, SourceError> {
        self.database.write_stream(Kind::Blob, size, bytes).map_err(unwritable)
    }
}

pub(super) const WRONG_BYTES: &str = "its bytes do not match its id";

pub(super) fn damaged(id: ObjectId, cause: impl Display) -> Fault {
    Fault::damaged(format!("git object {id} is damaged ({cause}); `git fsck` tells more"))
}

fn missing(id: ObjectId) -> Fault {
    Fault::damaged(format!("git object {id} is missing; if the repository is a partial clone, follow its remote"))
}

fn unwritable(error: gix::Error) -> SourceError {
    SourceError::unavailable(format!("the commit could not be made: {}", error.probable_cause()))
}
