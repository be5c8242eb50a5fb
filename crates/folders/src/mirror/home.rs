//! The hidden folder beside the link, which holds the versions and what is known about them.
//!
//! ```text
//! current -> .current.truemark-mirror/4f2a…
//! .current.truemark-mirror/
//!     4f2a…/     a version
//!     .next/     the version that is being made
//!     .check/    the copy that the check runs in
//!     .state     `State`, as JSON
//!     .sealed    an empty file whose ctime is the seal
//! ```

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use truemark::{
    Cursor, Hash,
    disk::{MIRROR_SUFFIX, Stamp},
};

use crate::{
    disk,
    error::{Context, Error, Result},
    partition::Position,
};

pub(super) const NEXT: &str = ".next";
pub(super) const CHECK: &str = ".check";
const STATE: &str = ".state";
/// A SHA-256 commit just fits.
const REVISION_CHARACTERS: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub partition: String,
    /// By the name of their folder.
    pub versions: BTreeMap<String, Published>,
    /// How many versions have gone live.
    pub published: u64,
    /// The last version for which `exec` succeeded: its number, and the cursor that it holds.
    pub announced: Option<(u64, Option<Cursor>)>,
    /// The cursor of the check's copy, while that is whole.
    pub checked: Option<Cursor>,
    /// Stands for the purges, redactions and restrictions whose content has left every folder here.
    pub erasures: Option<Hash>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Published {
    pub number: u64,
    /// What it holds. Absent if it is empty because the partition's content is refused to readers.
    pub position: Option<Position>,
    /// The nodes that it lacks, and why.
    pub left_out: BTreeMap<String, String>,
    /// When the link was taken from it.
    pub retired_at: Option<SystemTime>,
}

pub(super) struct Home {
    link: PathBuf,
    pub dir: PathBuf,
    /// Locked for as long as this lives.
    pub handle: File,
    pub state: State,
    /// The folder that the link leads to.
    pub live: Option<String>,
}

impl Home {
    /// `link` is absolute and has a file name.
    pub fn open(link: &Path, partition: &str) -> Result<Self> {
        let name = [".".as_ref(), link.file_name().unwrap_or_default(), MIRROR_SUFFIX.as_ref()];
        let dir = link.with_file_name(name.into_iter().collect::<OsString>());
        let cannot_open = || format!("open `{}`", dir.display());
        // Before anything is made, so that a refusal leaves no trace.
        live_folder(link, &dir)?;
        fs::create_dir_all(&dir).context(cannot_open)?;
        let handle = File::open(&dir).context(cannot_open)?;
        match handle.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(link.to_owned())),
            locked => locked.map_err(io::Error::from).context(cannot_open)?,
        }
        let live = live_folder(link, &dir)?;
        // Without its state, the mirror is written afresh.
        let state = fs::read(dir.join(STATE)).ok().and_then(|json| serde_json::from_slice::<State>(&json).ok());
        let state = match state {
            Some(state) if state.partition == partition => state,
            Some(state) if live.is_some() => {
                return Err(Error::OtherPartition { path: link.to_owned(), partition: state.partition });
            }
            _ => State { partition: partition.to_owned(), ..State::default() },
        };
        Ok(Self { link: link.to_owned(), dir, handle, state, live })
    }

    /// Whether the link and this folder are still what they were.
    pub fn is_as_opened(&self) -> bool {
        live_folder(&self.link, &self.dir).is_ok_and(|live| live == self.live) && self.dir.join(STATE).exists()
    }

    pub fn live_version(&self) -> Option<&Published> {
        self.state.versions.get(self.live.as_ref()?)
    }

    pub fn open_live(&self) -> io::Result<File> {
        disk::open_folder(&self.handle, self.live.as_deref().ok_or(ErrorKind::NotFound)?)
    }

    /// Makes the folder `name` anew.
    pub fn fresh_folder(&self, name: &str) -> Result<File> {
        self.remove(name)?;
        disk::make_folders(&self.handle, name).context(|| format!("create a folder in `{}`", self.dir.display()))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.dir.join(name);
        disk::remove_tree(&path).context(|| format!("delete `{}`", path.display()))
    }

    pub fn save(&self) -> Result<()> {
        let saved = serde_json::to_vec(&self.state).map_err(io::Error::from);
        saved.and_then(|json| disk::replace_file(&self.dir, STATE, &json)).context(|| self.writing())
    }

    /// Gives the finished and synced folder `.next` its name, and turns the link to it.
    pub fn swap(&mut self, position: Option<Position>, left_out: BTreeMap<String, String>) -> Result<()> {
        let name = self.free_name(position.as_ref());
        fs::rename(self.dir.join(NEXT), self.dir.join(&name)).context(|| self.writing())?;
        if let Some(old) = self.live.as_ref().and_then(|live| self.state.versions.get_mut(live)) {
            old.retired_at = Some(SystemTime::now());
        }
        self.state.published += 1;
        let number = self.state.published;
        self.state.versions.insert(name.clone(), Published { number, position, left_out, retired_at: None });
        // This also syncs the folder's new name, which must be on disk before the link is.
        self.save()?;

        let (aside, target) = (self.dir.join(".link"), Path::new(self.dir.file_name().unwrap_or_default()).join(&name));
        self.remove(".link")?;
        live_folder(&self.link, &self.dir)?;
        std::os::unix::fs::symlink(target, &aside)
            .and_then(|()| fs::rename(&aside, &self.link))
            .and_then(|()| File::open(self.dir.join(".."))?.sync_all())
            .context(|| format!("replace the link `{}`", self.link.display()))?;
        self.live = Some(name);
        Ok(())
    }

    /// The revision, or else the event's number. A number is added to a name that is in use.
    fn free_name(&self, position: Option<&Position>) -> String {
        let plain = |revision: &str| {
            let characters = revision.chars().take(REVISION_CHARACTERS);
            characters.map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect::<String>()
        };
        let name = match position {
            Some(Position { revision: Some(revision), .. }) if !revision.is_empty() => plain(revision),
            Some(position) => position.cursor.seq().to_string(),
            None => "empty".into(),
        };
        let numbered = (self.state.published + 1..).map(|number| format!("{name}.{number}"));
        let is_free =
            |name: &String| Some(name) != self.live.as_ref() && self.dir.join(name).symlink_metadata().is_err();
        std::iter::once(name.clone()).chain(numbered).find(is_free).expect("the numbers do not end")
    }

    /// The versions that are not live, each with how much longer it stays.
    pub fn retired(&mut self, keep: Duration) -> Result<Vec<(String, Duration)>> {
        let mut folders = disk::Listing::of(&self.handle).context(|| self.writing())?.folders;
        self.state.versions.retain(|name, _| folders.contains(name));
        folders.retain(|name| !name.starts_with('.') && Some(name) != self.live.as_ref());
        let with_time_left = |name: String| {
            // If the state does not say when a folder was retired, its ctime is the best guess.
            let by_ctime = || {
                let nanos = Stamp::of(&disk::stat(&self.handle, &name).ok()??).changed_at();
                Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos.max(0) as u64))
            };
            let retired_at = self.state.versions.get(&name).and_then(|version| version.retired_at).or_else(by_ctime);
            let age = retired_at.and_then(|at| at.elapsed().ok()).unwrap_or_default();
            (name, keep.saturating_sub(age))
        };
        Ok(folders.into_iter().map(with_time_left).collect())
    }

    /// The time of the seal called `name`. Where there is none, every file is suspect.
    pub fn sealed_at(&self, name: &str) -> i64 {
        disk::stat(&self.handle, name).ok().flatten().map_or(0, |stat| Stamp::of(&stat).changed_at())
    }

    /// Records the file system's own time, by which the files' ctimes are judged from now on.
    pub fn seal(&self, name: &str) -> Result<()> {
        File::create(self.dir.join(name))
            .and_then(|file| file.set_modified(SystemTime::now()))
            .context(|| self.writing())
    }

    pub fn writing(&self) -> String {
        format!("write to `{}`", self.dir.display())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting shares the handle until it runs its program.
        drop(self.handle.unlock());
    }
}

/// The name of the version that `link` leads to. Anything at `link` but a symlink into `dir` is someone else's.
fn live_folder(link: &Path, dir: &Path) -> Result<Option<String>> {
    let target = match fs::read_link(link) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidInput => return Err(Error::NotAMirror(link.to_owned())),
        target => target.context(|| format!("read `{}`", link.display()))?,
    };
    let is_ours = target.parent().map(Path::as_os_str) == dir.file_name();
    let name = target.file_name().and_then(|name| name.to_str()).filter(|name| is_ours && !name.starts_with('.'));
    name.map(|name| Some(name.to_owned())).ok_or_else(|| Error::NotAMirror(link.to_owned()))
}
