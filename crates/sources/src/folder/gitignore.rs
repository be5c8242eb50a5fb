//! What git ignores in a work tree: untracked paths that a `.gitignore` file or `.git/info/exclude` names.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};
use gix_index::hash::Kind as HashKind;
use rustix::{
    fs::{CWD, OFlags},
    io::Errno,
};
use truemark_core::{Hash, Settings};

use super::{
    children::{Children, GitFiles},
    stamp::Stamp,
};

pub(super) const REASON: &str = "git ignores it; `--no-ignore` takes it";
/// Git's own limit on a file of rules.
pub(super) const RULE_FILE_BYTES: u64 = 100 << 20;
/// Files that only keep an otherwise ignored folder in the repository.
const PLACEHOLDERS: [&str; 3] = [".gitignore", ".gitkeep", ".keep"];
/// A name that only a rule for everything matches.
const ANY_NAME: &str = "\u{1}";

/// The texts that `.gitignore` files are about to have, by their folders. They count in place of what is on disk.
pub(super) type Drafts = HashMap<PathBuf, Vec<u8>>;

/// The rules that hold in one folder of a work tree.
pub(super) struct Rules {
    index: Arc<Index>,
    /// The rules of the folder above, unless this is the work tree's top.
    outer: Option<Arc<Rules>>,
    /// The folder's path from the work tree's top. It is empty or ends in a slash.
    prefix: Vec<u8>,
    patterns: Vec<Pattern>,
    /// Whether a rule names the folder itself, or one above it.
    is_named: OnceLock<bool>,
    /// Changes whenever a verdict in this folder might.
    pub digest: Hash,
}

impl Rules {
    /// The rules at a partition's root. A root whose whole content is ignored, such as a build's output, was chosen on
    /// purpose and has none.
    pub fn at_root(root: &Path, settings: &Settings, children: &Children) -> io::Result<Option<Arc<Self>>> {
        Self::at_root_with(root, settings, children, &Drafts::new())
    }

    /// [`Rules::at_root`], once `drafts` are written.
    pub fn at_root_with(
        root: &Path,
        settings: &Settings,
        children: &Children,
        drafts: &Drafts,
    ) -> io::Result<Option<Arc<Self>>> {
        let top = root.ancestors().position(|folder| folder.join(".git").symlink_metadata().is_ok());
        let Some(top) = top.filter(|_| !settings.no_ignore) else { return Ok(None) };
        let mut inward = root.ancestors().take(top + 1).collect::<Vec<_>>().into_iter().rev();
        let rules = inward
            .try_fold(None, |outer, folder| Self::enter_with(outer.as_ref(), folder, GitFiles::of(folder), drafts))?;
        let Some(rules) = rules else { return Ok(None) };
        // It takes a rule for everything, or a folder whose last file is an ignored secret would count too.
        let content = children.iter().filter(|(name, _)| !PLACEHOLDERS.contains(name));
        for (name, is_folder) in [(ANY_NAME, false)].into_iter().chain(content) {
            if !rules.ignores(name, is_folder)? {
                return Ok(Some(rules));
            }
        }
        Ok(None)
    }

    /// The rules in `folder`, given those of the folder above it. A nested repository starts afresh.
    pub fn enter(outer: Option<&Arc<Self>>, folder: &Path, has: GitFiles) -> io::Result<Option<Arc<Self>>> {
        Self::enter_with(outer, folder, has, &Drafts::new())
    }

    /// [`Rules::enter`], once `drafts` are written.
    pub fn enter_with(
        outer: Option<&Arc<Self>>,
        folder: &Path,
        has: GitFiles,
        drafts: &Drafts,
    ) -> io::Result<Option<Arc<Self>>> {
        let outer = outer.filter(|_| !has.dot_git);
        let (index, prefix, mut text, inherited) = match outer {
            Some(outer) => {
                let name = folder.file_name().unwrap_or_default().as_bytes();
                (outer.index.clone(), [&outer.prefix, name, b"/"].concat(), Vec::new(), outer.digest.0)
            }
            None if has.dot_git => {
                let git_dir = follow_pointer(folder, ".git", b"gitdir: ").unwrap_or_else(|| folder.join(".git"));
                let common_dir = follow_pointer(&git_dir, "commondir", b"").unwrap_or_else(|| git_dir.clone());
                let index = Index { file: git_dir.join("index"), parsed: OnceLock::new() };
                let version = index.version();
                (Arc::new(index), Vec::new(), read_rules(&common_dir.join("info/exclude"))?, version)
            }
            None => return Ok(None),
        };
        let own = match drafts.get(folder) {
            Some(draft) => draft.clone(),
            None if has.gitignore => read_rules(&folder.join(".gitignore"))?,
            None => Vec::new(),
        };
        let patterns = [&text, &own].into_iter().flat_map(|text| gix_ignore::parse(text, false));
        let patterns = patterns.map(|(pattern, ..)| pattern).collect();
        text.extend([&[0], &*own, &[0], &prefix, &inherited].concat());
        let (outer, digest) = (outer.cloned(), Hash::of(&text));
        Ok(Some(Arc::new(Self { index, outer, prefix, patterns, is_named: OnceLock::new(), digest })))
    }

    /// Whether git ignores this folder's child. It does not ignore a folder that holds a tracked file.
    pub fn ignores(&self, name: &str, is_folder: bool) -> io::Result<bool> {
        let path = [&self.prefix, name.as_bytes()].concat();
        Ok(self.names(&path, is_folder) && !self.index.tracks(&path)?)
    }

    /// Whether the rules name the child at `path`. The innermost file decides, and within it the last line.
    fn names(&self, path: &[u8], is_folder: bool) -> bool {
        let own_path = self.prefix.strip_suffix(b"/").unwrap_or_default();
        if *self.is_named.get_or_init(|| self.outer.as_ref().is_some_and(|outer| outer.names(own_path, true))) {
            return true;
        }
        let ruling = std::iter::successors(Some(self), |rules| rules.outer.as_deref()).find_map(|rules| {
            let relative = &path[rules.prefix.len()..];
            let name_start = Some(self.prefix.len() - rules.prefix.len()).filter(|start| *start > 0);
            let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
            let mut patterns = rules.patterns.iter();
            patterns.rfind(|it| it.matches_repo_relative_path(relative.into(), name_start, Some(is_folder), case, mode))
        });
        ruling.is_some_and(|pattern| !pattern.is_negative())
    }
}

/// Whether a walk of `root` would leave out a file at `path`, which need not exist, once `drafts` are written.
pub(super) fn ignores_path(
    mut rules: Option<Arc<Rules>>,
    root: &Path,
    path: &str,
    drafts: &Drafts,
) -> io::Result<bool> {
    let (mut folder, mut names) = (root.to_owned(), path.split('/').peekable());
    while let Some(name) = names.next() {
        let is_folder = names.peek().is_some();
        if rules.as_ref().map_or(Ok(false), |rules| rules.ignores(name, is_folder))? {
            return Ok(true);
        }
        if is_folder {
            folder.push(name);
            rules = Rules::enter_with(rules.as_ref(), &folder, GitFiles::of(&folder), drafts)?;
        }
    }
    Ok(false)
}

/// Git's list of tracked files. It is parsed only if a rule names something.
struct Index {
    file: PathBuf,
    parsed: OnceLock<Result<gix_index::File, String>>,
}

impl Index {
    /// Differs between any two states of the file.
    fn version(&self) -> [u8; 32] {
        let now = SystemTime::now();
        match rustix::fs::stat(&self.file).map(|stat| Stamp::of(&stat).if_settled(now)) {
            Ok(None) => Hash::of(format!("{now:?}").as_bytes()).0,
            Ok(Some(stamp)) => stamp.to_bytes(),
            Err(_) => [0; 32],
        }
    }

    /// Whether `path` is tracked, or is a folder above something that is.
    fn tracks(&self, path: &[u8]) -> io::Result<bool> {
        let parsed = self.parsed.get_or_init(|| {
            // The file does not say which hash it uses, but its checksum fits only one.
            let parse = |hash| gix_index::File::at_or_default(&self.file, hash, false, Default::default());
            parse(HashKind::Sha1).or_else(|error| parse(HashKind::Sha256).map_err(|_| error.to_string()))
        });
        let index = parsed.as_ref().map_err(|error| {
            let file = self.file.display();
            io::Error::other(format!("git's index `{file}` is unusable ({error}); repair it, or set `--no-ignore`"))
        })?;
        let first_from = |start: &[u8]| {
            let entries = index.entries();
            entries.get(entries.partition_point(|entry| &**entry.path(index) < start)).map(|entry| &**entry.path(index))
        };
        let below = [path, b"/"].concat();
        Ok(first_from(path) == Some(path) || first_from(&below).is_some_and(|entry| entry.starts_with(&below)))
    }
}

/// The folder that a file of git's points to, as in a linked work tree or a submodule.
fn follow_pointer(folder: &Path, name: &str, label: &[u8]) -> Option<PathBuf> {
    let file = folder.join(name);
    let text = file.is_file().then(|| fs::read(file).ok())??;
    Some(folder.join(OsStr::from_bytes(text.strip_prefix(label)?.trim_ascii_end())))
}

/// A file of rules. As in git, a symlink counts as none. One that cannot be read is an error, since it may name secrets.
fn read_rules(path: &Path) -> io::Result<Vec<u8>> {
    let (mut text, flags) = (Vec::new(), OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC);
    let read = match rustix::fs::openat(CWD, path, flags, rustix::fs::Mode::empty()).map(fs::File::from) {
        Ok(file) if file.metadata()?.is_file() => file.take(RULE_FILE_BYTES).read_to_end(&mut text),
        Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(0),
        Err(error) => Err(error.into()),
    };
    read.map(|_| text).map_err(|error| io::Error::other(format!("`{}`: {error}", path.display())))
}
