//! A repository's objects. Each is checked against its id when it is read, and replace refs play no part.

use std::{
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    actor::{Signature, SignatureRef},
    bstr::{BString, ByteSlice},
    objs::{CommitRefIter, Exists, Find, Kind, TagRefIter, TreeRefIter, Write, WriteTo, tree},
    odb::{Header, pack::cache::lru::MemoryCappedHashmap},
};

use super::{fault::Fault, loose};
use crate::SourceError;

/// SHA-1 or SHA-256.
pub(super) type Format = gix::hash::Kind;

/// How many tags in a row may point at another tag.
const TAG_DEPTH: usize = 16;
/// Above this size a blob is streamed.
pub(super) const LARGE_BYTES: u64 = 4 << 20;
const DELTA_CACHE_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Objects {
    database: gix::odb::Handle,
}

pub(super) struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub author: Signature,
    pub committer: Signature,
    pub message: BString,
}

/// What a folder of a commit turns out to be.
pub(super) enum Root {
    Tree(ObjectId),
    /// It is the submodule at `path`, or the folder `subdir` in it.
    Submodule {
        path: String,
        commit: ObjectId,
        subdir: Option<String>,
    },
}

impl Objects {
    /// Opens an `objects` folder.
    pub fn open(folder: &Path, format: Format) -> Result<Self, Fault> {
        let database = gix::odb::at(folder, format)
            .map_err(|error| Fault::damaged(format!("`{}` cannot be read: {error}", folder.display())))?;
        Ok(Self { database: database.with_pack_cache(|| Box::new(MemoryCappedHashmap::new(DELTA_CACHE_BYTES))) })
    }

    pub fn format(&self) -> Format {
        self.database.store_ref().object_hash()
    }

    /// Those of `ids` that are not here, each once.
    pub fn lacking(&self, ids: impl IntoIterator<Item = ObjectId>) -> Vec<ObjectId> {
        let mut database = self.database.clone();
        // By default, every miss looks for new packs.
        database.refresh_never();
        let mut lacking: Vec<_> = ids.into_iter().filter(|id| !database.exists(id)).collect();
        lacking.sort_unstable();
        lacking.dedup();
        lacking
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

    /// Puts the content into `buffer` and says so, if the object is loose, sound and not large.
    pub fn read_loose(&self, id: ObjectId, kind: Kind, buffer: &mut Vec<u8>) -> bool {
        loose::read(self.folder(), (id, kind), LARGE_BYTES, buffer).is_some()
    }

    /// Reads an object that must be of the given kind.
    pub fn read<'a>(&self, id: ObjectId, kind: Kind, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Fault> {
        // Blobs are many and mostly packed, so their reader looks for a loose one only where it expects one.
        if kind != Kind::Blob && self.read_loose(id, kind, buffer) {
            return Ok(buffer);
        }
        match self.read_any(id, buffer)? {
            (found, bytes) if found == kind => Ok(bytes),
            (found, _) => Err(damaged(id, format_args!("it is a {found} where a {kind} belongs"))),
        }
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>, Fault> {
        Ok(self.read(id, Kind::Blob, &mut Vec::new())?.to_vec())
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
                    id = TagRefIter::from_bytes(tag, id.kind()).target_id().map_err(|error| damaged(id, error))?;
                }
                _ => break,
            }
        }
        Err(SourceError::invalid(format!("`{start}` is not a commit or a tag of one; check `--ref`")).into())
    }

    pub fn commit(&self, id: ObjectId) -> Result<Commit, Fault> {
        let mut buffer = Vec::new();
        let bytes = self.read(id, Kind::Commit, &mut buffer)?;
        let fields = || CommitRefIter::from_bytes(bytes, id.kind());
        // Old tools wrote names and dates that do not parse, and their commits are good all the same.
        let person = |signature: gix::Result<SignatureRef<'_>>| signature.map(Signature::from).unwrap_or_default();
        Ok(Commit {
            tree: fields().tree_id().map_err(|error| damaged(id, error))?,
            parents: fields().parent_ids().collect(),
            author: person(fields().author()),
            committer: person(fields().committer()),
            message: fields().message().map(BString::from).unwrap_or_default(),
        })
    }

    /// A tree's entries in the order of their names, which is not git's order. No tree has no entries.
    pub fn tree<'a>(&self, id: Option<ObjectId>, buffer: &'a mut Vec<u8>) -> Result<Vec<tree::EntryRef<'a>>, Fault> {
        // Git knows the empty tree without storing it.
        let Some(id) = id.filter(|id| !id.is_empty_tree()) else { return Ok(Vec::new()) };
        let bytes = self.read(id, Kind::Tree, buffer)?;
        let mut entries = TreeRefIter::from_bytes(bytes, id.kind()).entries().map_err(|error| damaged(id, error))?;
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

    /// The folder `subdir` of `commit`, or its top.
    pub fn root(&self, commit: ObjectId, subdir: Option<&str>) -> Result<Root, Fault> {
        let mut id = self.commit(commit)?.tree;
        let Some(subdir) = subdir else { return Ok(Root::Tree(id)) };
        let (mut spelling, mut buffer, mut is_submodule) = (Vec::new(), Vec::new(), false);
        let mut names = subdir.split('/');
        while !is_submodule && let Some(wanted) = names.next() {
            let entries = self.tree(Some(id), &mut buffer)?;
            let folders = entries.iter().filter(|entry| entry.mode.is_tree() || entry.mode.is_commit());
            let (name, folder) = (folders.filter_map(|entry| Some((entry.filename.to_str().ok()?, entry))))
                .filter(|(name, _)| name.to_lowercase() == wanted.to_lowercase())
                .min_by_key(|(name, _)| *name != wanted)
                .ok_or_else(|| SourceError::missing_subdir(subdir, None))?;
            spelling.push(name.to_owned());
            (id, is_submodule) = (folder.oid.to_owned(), folder.mode.is_commit());
        }
        let (path, rest) = (spelling.join("/"), Vec::from_iter(names).join("/"));
        let rest = Some(rest).filter(|rest| !rest.is_empty());
        match rest.as_ref().map_or_else(|| path.clone(), |rest| format!("{path}/{rest}")) {
            similar if similar != subdir => Err(SourceError::missing_subdir(subdir, Some(&similar)).into()),
            _ if is_submodule => Ok(Root::Submodule { path, commit: id, subdir: rest }),
            _ => Ok(Root::Tree(id)),
        }
    }

    /// The blob of a file at the top of `commit`, such as `.gitmodules`.
    pub fn top_file(&self, commit: ObjectId, name: &str) -> Result<Option<ObjectId>, Fault> {
        let mut buffer = Vec::new();
        let entries = self.tree(Some(self.commit(commit)?.tree), &mut buffer)?;
        Ok(entries.iter().find(|entry| entry.filename == name && entry.mode.is_blob()).map(|entry| entry.oid.into()))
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
