//! A bare repository of our own: the shallow cache of a remote, and the place where a push's commits are made.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix::ObjectId;

use super::{
    Fault,
    objects::Objects,
    packs::pack_files,
    program::Program,
    reference::{Target, as_commit_id},
    remote::file_path,
};
use crate::{
    Context, SourceError,
    private::{private_file, private_folder},
};

/// The commit that the cache has whole.
const HEAD_REF: &str = "refs/truemark/head";
/// The tip of the branch that was last pushed to for review.
const REVIEW_REF: &str = "refs/truemark/review";
/// Each fetch adds a pack, and each push a few folders of loose objects. Past this many, they are repacked.
const PIECES: usize = 40;
/// How many commits are fetched to tell how a branch for review relates to the one that is followed.
const REVIEW_DEPTH: usize = 100;
/// The serving side of a `file://` fetch. With no network between, a smaller pack is not worth the time or memory.
const UPLOAD_NEARBY: &str = "--upload-pack=git -c pack.window=0 -c pack.compression=1 \
    -c core.bigFileThreshold=4m -c core.packedGitWindowSize=8m -c core.packedGitLimit=64m upload-pack";

pub(super) struct Cache<'a> {
    context: &'a Context<'a>,
    dir: PathBuf,
}

impl<'a> Cache<'a> {
    pub fn of(context: &'a Context<'a>) -> Self {
        Self { context, dir: context.cache_dir.join("git") }
    }

    /// Where a new cache is built, so that the old one stays if the network was the trouble.
    fn spare(&self) -> Self {
        Self { context: self.context, dir: self.dir.with_extension("new") }
    }

    /// Calls `work` with the cache. If that meets damage, it is called once more with a new one.
    pub fn with<T>(&self, work: impl Fn(&Self) -> Result<T, Fault>) -> Result<T, SourceError> {
        let _lock = self.lock()?;
        let spare = self.spare();
        spare.remove();
        if !self.dir.exists() {
            self.create()?;
            return Ok(work(self)?);
        }
        self.sweep();
        match self.tidy().and_then(|()| work(self)) {
            Err(Fault::Damaged(error)) => tracing::warn!(%error, "fetching into a new git cache"),
            done => return Ok(done?),
        }
        spare.create()?;
        let done = work(&spare);
        if spare.head().is_some() {
            self.remove();
            fs::rename(&spare.dir, &self.dir).map_err(|error| self.unwritable(error))?;
        }
        Ok(done?)
    }

    /// Calls `work` with an empty repository, which is then removed.
    pub fn aside<T>(&self, work: impl Fn(&Self) -> Result<T, Fault>) -> Result<T, SourceError> {
        let _lock = self.lock()?;
        let scratch = self.spare();
        scratch.remove();
        scratch.create()?;
        let done = work(&scratch);
        scratch.remove();
        Ok(done?)
    }

    /// [`Cache::aside`], with the objects of the repository at `git_dir`.
    pub fn borrowing<T>(&self, git_dir: &Path, work: impl Fn(&Self) -> Result<T, Fault>) -> Result<T, SourceError> {
        self.aside(|scratch| {
            // Through a link, since a list of alternates gives some characters in a path a meaning.
            let borrowed = std::os::unix::fs::symlink(git_dir.join("objects"), scratch.dir.join("borrowed"));
            borrowed.map_err(|error| self.unwritable(error))?;
            scratch.write("objects/info/alternates", "../borrowed\n")?;
            if let Ok(shallow) = fs::read_to_string(git_dir.join("shallow")) {
                scratch.write("shallow", &shallow)?;
            }
            work(scratch)
        })
    }

    pub fn objects(&self) -> Result<Objects, Fault> {
        Objects::open(&self.dir.join("objects"))
    }

    pub fn git(&self) -> Result<Program<'a>, SourceError> {
        Program::new(self.context, &self.dir)
    }

    pub fn head(&self) -> Option<ObjectId> {
        self.ids_in(HEAD_REF).pop()
    }

    /// Records that the cache has `commit` whole, and that the remote has it too.
    pub fn set_head(&self, commit: ObjectId) -> Result<(), SourceError> {
        self.write(HEAD_REF, &format!("{commit}\n"))
    }

    /// The commits whose parents git takes to be absent.
    pub fn shallow(&self) -> Vec<ObjectId> {
        self.ids_in("shallow")
    }

    /// Brings in the target's tree and none of its history, and returns the commit that came.
    pub fn fetch(&self, target: &Target) -> Result<ObjectId, Fault> {
        if self.head() != Some(target.id) {
            // By name where there is one, since not every server hands out commits by id.
            let wanted = target.name.clone().unwrap_or_else(|| target.id.to_string());
            self.run_fetch(1, &[format!("+{wanted}:{HEAD_REF}")])?;
        }
        let fetched = self.head().ok_or_else(|| Fault::damaged("git fetched no commit; check `--ref`"))?;
        let commit = self.objects()?.peel(fetched)?;
        if commit != fetched {
            self.set_head(commit)?;
        }
        Ok(commit)
    }

    /// Brings in the recent history of both commits.
    pub fn fetch_for_review(&self, synced: ObjectId, tip: ObjectId) -> Result<(), Fault> {
        // Each is also asked for with no ref to update, since git does not deepen a ref that is up to date.
        let refspecs = |id: ObjectId, name| [id.to_string(), format!("+{id}:{name}")];
        self.run_fetch(REVIEW_DEPTH, &[refspecs(synced, HEAD_REF), refspecs(tip, REVIEW_REF)].concat())
    }

    fn run_fetch(&self, depth: usize, refspecs: &[String]) -> Result<(), Fault> {
        let mut git = self.git()?;
        git.args(["fetch", "--progress", "--no-tags", "--no-recurse-submodules", &format!("--depth={depth}")]);
        git.args(file_path(self.context).map(|_| UPLOAD_NEARBY));
        git.args(["--no-write-fetch-head", "--", &self.context.settings.source]).args(refspecs);
        git.run().map(drop)
    }

    /// Keeps the cache within a small multiple of one tree's size, however many runs there are.
    fn tidy(&self) -> Result<(), Fault> {
        let objects = self.dir.join("objects");
        let packs = pack_files(&objects).filter(|file| file.extension().is_some_and(|ending| ending == "pack"));
        let mut packs: Vec<_> = packs.map(|pack| (pack.metadata().map_or(0, |file| file.len()), pack)).collect();
        packs.sort();
        let pieces = packs.len() + fs::read_dir(&objects).map_or(0, Iterator::count);
        let first = packs.pop();
        let later: u64 = packs.iter().map(|(size, _)| size).sum();
        let has_outgrown = |first: u64| later > first.max(1 << 20);
        if pieces <= PIECES && !first.as_ref().is_some_and(|(size, _)| has_outgrown(*size)) {
            return Ok(());
        }
        let head = self.head().ok_or_else(|| Fault::damaged("the cache has objects and no commit"))?;
        self.write("shallow", &format!("{head}\n"))?;
        let _ = fs::remove_file(self.dir.join(REVIEW_REF));
        let mut repack = self.git()?;
        repack.patient().args(["repack", "-a", "-d", "-n", "--window=0", "--no-write-bitmap-index"]);
        // The largest pack is rewritten only once the others outweigh it, so that this cost follows the changes too.
        if let Some(name) =
            first.as_ref().filter(|(size, _)| !has_outgrown(*size)).and_then(|(_, pack)| pack.file_name())
        {
            repack.args(["--keep-pack".as_ref(), name]);
        }
        repack.run()?;
        // What is still loose is what no commit needs.
        let loose = fs::read_dir(&objects).into_iter().flatten().flatten().filter(|child| child.file_name().len() == 2);
        loose.for_each(|folder| drop(fs::remove_dir_all(folder.path())));
        Ok(())
    }

    /// Removes what a killed git leaves. Whatever stays makes the next git fail, and the cache is then made anew.
    fn sweep(&self) {
        let folders = ["", "refs/truemark", "objects", "objects/pack"];
        let files = folders.into_iter().filter_map(|folder| fs::read_dir(self.dir.join(folder)).ok());
        for file in files.flatten().flatten() {
            let name = file.file_name();
            let name = name.as_bytes();
            let is_temporary = [&b"tmp_"[..], b".tmp", b"shallow_"].iter().any(|start| name.starts_with(start));
            if is_temporary || name.ends_with(b".lock") || name.ends_with(b".keep") {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Written by hand, so that no template, hook or default of the user's gets in.
    fn create(&self) -> Result<(), SourceError> {
        for folder in ["objects/info", "objects/pack", "refs/truemark"] {
            private_folder(&self.dir.join(folder)).map_err(|error| self.unwritable(error))?;
        }
        self.write("config", "[core]\n\trepositoryFormatVersion = 0\n\tsharedRepository = 0600\n")?;
        self.write("HEAD", "ref: refs/heads/unused\n")
    }

    /// If this fails, so does making the next one, and that says why.
    fn remove(&self) {
        let _ = fs::remove_dir_all(&self.dir).or_else(|_| fs::remove_file(&self.dir));
    }

    /// Makes a fetch and a push take turns.
    fn lock(&self) -> Result<File, SourceError> {
        let folder = self.context.cache_dir;
        let locked = private_folder(folder).and_then(|()| File::open(folder));
        locked.and_then(|folder| folder.lock().map(|()| folder)).map_err(|error| self.unwritable(error))
    }

    fn ids_in(&self, file: &str) -> Vec<ObjectId> {
        fs::read_to_string(self.dir.join(file)).unwrap_or_default().lines().filter_map(as_commit_id).collect()
    }

    fn write(&self, file: &str, text: &str) -> Result<(), SourceError> {
        let path = self.dir.join(file);
        let written = private_folder(path.parent().unwrap_or(&self.dir))
            .and_then(|()| private_file().truncate(true).open(&path)?.write_all(text.as_bytes()));
        written.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> SourceError {
        SourceError::unavailable(format!("the git cache `{}` cannot be written: {error}", self.dir.display()))
    }
}
