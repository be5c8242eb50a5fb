//! What a checkout remembers, and the file that holds it.
//!
//! The file is a series of checksummed frames. It starts with all entries, a folder to a frame, and each save appends
//! what changed, so a save costs the same in a checkout of any size. A save counts once its closing `Header` is whole.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use truemark::{Cursor, Hash, Version, disk::Stamp};

use super::guard::Shrinkage;
use crate::{
    by_folder::{ByFolder, Files},
    disk,
};

/// The folder in a checkout that holds its state.
pub(super) const STATE_DIR: &str = truemark::disk::CHECKOUT_STATE;
pub(super) const STATE_FILE: &str = "state";
const FORMAT: &[u8] = b"truemark checkout 1\n";
/// The file is written anew once the saves come to a quarter of its first part, plus this many bytes.
const SLACK_BYTES: u64 = 64 << 10;

/// One file that the checkout tracks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The version that the file on disk was made from.
    pub base: Version,
    /// While the file has this stamp, it still is that version.
    pub stamp: Option<Stamp>,
    /// What updates have replaced since the file was last committed, oldest first. An editor may still hold one.
    pub earlier: Vec<Version>,
}

/// All that is not about a single tracked file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub partition: String,
    pub store: OsString,
    /// How far the partition's changes have been read.
    pub cursor: Option<Cursor>,
    /// What the partition had at the cursor, wherever that is not the file's base.
    pub behind: BTreeMap<String, Option<Version>>,
    pub conflicts: BTreeMap<String, Conflict>,
    /// The edits of a commit whose outcome is not known yet: what was on disk, and what was sent.
    pub committing: Vec<(String, Option<Version>, Option<Version>)>,
    pub replacements: Vec<Replacement>,
    /// The next number for a replacement's file.
    pub next_id: u64,
    /// What recent commits deleted.
    pub shrinkage: Shrinkage,
}

/// A conflict that was put beside its file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Conflict {
    /// The file's base once the person has dealt with it: the old one, with the changes that they were asked about.
    pub next_base: Option<Version>,
    /// The hash of what was put beside the file.
    pub shown: Hash,
}

/// An update of one file. It is recorded before it is made, and stays while the file that it displaced is kept.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Replacement {
    /// The name, in the state folder, of the new file before the update and of the old one after it.
    pub id: u64,
    pub path: String,
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// Absent until it is known to have happened.
    pub made_at: Option<SystemTime>,
    /// While the displaced file has this stamp, it holds no save.
    pub checked: Option<Stamp>,
}

impl Replacement {
    pub fn new(id: u64, path: &str, from: Option<Version>, to: Option<Version>) -> Self {
        Self { id, path: path.to_owned(), from, to, made_at: None, checked: None }
    }
}

#[derive(Serialize, Deserialize)]
enum Frame<'a> {
    Folder(Cow<'a, str>, Cow<'a, Files<Entry>>),
    Entries(Vec<(String, Option<Entry>)>),
    Header(Cow<'a, Header>),
}

pub(super) struct State {
    pub header: Header,
    entries: ByFolder<Entry>,
    dir: PathBuf,
    unsaved: BTreeSet<String>,
    saved_header: Header,
    /// The file as this last saw it. It is kept open so that its inode is not used again.
    file: File,
    length: u64,
    first_part_length: u64,
}

impl State {
    pub fn create(dir: &Path, header: &Header) -> io::Result<()> {
        disk::replace_file(dir, STATE_FILE, &[FORMAT, &encode(&Frame::Header(Cow::Borrowed(header)))].concat())
    }

    pub fn load(dir: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(dir.join(STATE_FILE))?;
        let bytes = fs::read(dir.join(STATE_FILE))?;
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is damaged, or of another release");
        let (mut rest, mut raw_frames) = (bytes.strip_prefix(FORMAT).ok_or_else(damaged)?, Vec::new());
        while let Some((frame, after)) = split_frame(rest) {
            raw_frames.push((frame, (bytes.len() - after.len()) as u64));
            rest = after;
        }
        let frames: Vec<_> = raw_frames.into_par_iter().map(|(frame, end)| Some((decode(frame)?, end))).collect();
        let mut frames: Vec<_> = frames.into_iter().map_while(|frame| frame).collect();
        let is_header = |(frame, _): &(Frame<'_>, u64)| matches!(frame, Frame::Header(_));
        frames.truncate(frames.iter().rposition(is_header).ok_or_else(damaged)? + 1);
        let first_part_length = frames.iter().find(|frame| is_header(frame)).map_or(0, |(_, end)| *end);

        let (mut header, mut entries, mut length) = (Header::default(), ByFolder::default(), 0);
        for (frame, end) in frames {
            match frame {
                Frame::Folder(prefix, files) => entries.set_folder(prefix.into_owned(), files.into_owned()),
                Frame::Entries(changed) => {
                    changed.into_iter().for_each(|(path, entry)| drop(entries.set(&path, entry)))
                }
                Frame::Header(saved) => (header, length) = (saved.into_owned(), end),
            }
        }
        let (saved_header, dir) = (header.clone(), dir.to_owned());
        Ok(Self { header, entries, dir, unsaved: BTreeSet::new(), saved_header, file, length, first_part_length })
    }

    /// Whether no other process has saved since this one loaded or saved.
    pub fn is_current(&self) -> bool {
        let on_disk = fs::metadata(self.dir.join(STATE_FILE)).ok().zip(self.file.metadata().ok());
        on_disk.is_some_and(|(named, held)| named.ino() == held.ino() && named.len() == self.length)
    }

    /// Returns once the changes would survive a power cut.
    pub fn save(&mut self) -> io::Result<()> {
        if self.save_for_a_crash()? {
            self.file.sync_data()?;
        }
        Ok(())
    }

    /// Saves without waiting for the disk, which is enough for this process to be killed. Tells whether it appended.
    pub fn save_for_a_crash(&mut self) -> io::Result<bool> {
        if self.unsaved.is_empty() && self.header == self.saved_header {
            return Ok(false);
        }
        let header = encode(&Frame::Header(Cow::Borrowed(&self.header)));
        // No entry takes less than 64 bytes.
        let appended = self.length - self.first_part_length + self.unsaved.len() as u64 * 64;
        let appends = appended < self.first_part_length / 4 + SLACK_BYTES;
        if appends {
            let changed = self.unsaved.iter().map(|path| (path.clone(), self.entries.get(path).cloned()));
            let bytes = [encode(&Frame::Entries(changed.collect())), header].concat();
            self.file.set_len(self.length)?;
            self.file.write_all_at(&bytes, self.length)?;
            self.length += bytes.len() as u64;
        } else {
            let folders: Vec<_> = self.entries.folders_within("").collect();
            let frame = |(prefix, files)| encode(&Frame::Folder(Cow::Borrowed(prefix), Cow::Borrowed(files)));
            let bytes = [FORMAT, &folders.into_par_iter().map(frame).collect::<Vec<_>>().concat(), &header].concat();
            disk::replace_file(&self.dir, STATE_FILE, &bytes)?;
            self.file = File::options().read(true).write(true).open(self.dir.join(STATE_FILE))?;
            (self.length, self.first_part_length) = (bytes.len() as u64, bytes.len() as u64);
        }
        self.unsaved.clear();
        self.saved_header.clone_from(&self.header);
        Ok(appends)
    }

    pub fn entries(&self) -> &ByFolder<Entry> {
        &self.entries
    }

    pub fn base(&self, path: &str) -> Option<Version> {
        self.entries.get(path).map(|entry| entry.base)
    }

    /// What the partition had at the cursor.
    pub fn theirs(&self, path: &str) -> Option<Version> {
        self.header.behind.get(path).copied().unwrap_or_else(|| self.base(path))
    }

    pub fn set_theirs(&mut self, path: &str, theirs: Option<Version>) {
        if theirs == self.base(path) {
            self.header.behind.remove(path);
        } else {
            self.header.behind.insert(path.to_owned(), theirs);
        }
    }

    /// Tracks the file anew, or not at all. What is known of the partition's version stays.
    pub fn set_entry(&mut self, path: &str, entry: Option<Entry>) {
        let theirs = self.theirs(path);
        self.entries.set(path, entry);
        self.unsaved.insert(path.to_owned());
        self.set_theirs(path, theirs);
    }

    pub fn set_base(&mut self, path: &str, base: Option<Version>) {
        self.set_entry(path, base.map(|base| Entry { base, stamp: None, earlier: Vec::new() }));
    }

    pub fn set_stamp(&mut self, path: &str, stamp: Stamp) {
        self.set_entry(path, self.entries.get(path).map(|entry| Entry { stamp: Some(stamp), ..entry.clone() }));
    }
}

/// A frame is its length, the hash of its body, and the body in MessagePack.
fn encode(frame: &Frame<'_>) -> Vec<u8> {
    let body = rmp_serde::to_vec(frame).expect("plain data can be encoded");
    [&(32 + body.len() as u64).to_le_bytes()[..], &Hash::of(&body).0, &body].concat()
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)
}

fn decode(frame: &[u8]) -> Option<Frame<'static>> {
    let (hash, body) = frame.split_first_chunk()?;
    (Hash::of(body).0 == *hash).then(|| rmp_serde::from_slice(body).ok())?
}
