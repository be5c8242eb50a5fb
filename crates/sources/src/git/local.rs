//! A repository on this machine, read in place.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use gix::{ObjectId, hash::Prefix};

use super::{
    objects::Objects,
    reference::{BRANCHES, Refs, TAGS, Target},
};
use crate::SourceError;

pub(super) struct Local {
    repository: gix::Repository,
    pub objects: Objects,
}

impl Local {
    pub fn open(path: &Path) -> Result<Self, SourceError> {
        let shown = path.display();
        // Isolated, so that neither the environment nor the user's configuration changes what is read.
        let repository =
            gix::open_opts(path, gix::open::Options::isolated()).map_err(|error| match path.try_exists() {
                Ok(false) => SourceError::missing(format!("the repository `{shown}` does not exist; check the path")),
                Ok(true) if error.is_not_found() => SourceError::missing(format!(
                    "`{shown}` is not a git repository; give a repository's top folder and name a folder in it with \
                 `--subdir`, or leave out `--ref` to follow a plain folder"
                )),
                _ => SourceError::unavailable(format!(
                    "the repository `{shown}` cannot be read: {}",
                    error.probable_cause()
                )),
            })?;
        if repository.common_dir().join("reftable").is_dir() {
            return Err(SourceError::invalid(format!(
                "`{shown}` keeps its refs in a reftable, which cannot be read in place; follow `file://{shown}`"
            )));
        }
        Ok(Self { objects: Objects::open(&repository.common_dir().join("objects"))?, repository })
    }

    /// The folder that holds the objects and the branches of every worktree.
    pub fn git_dir(&self) -> &Path {
        self.repository.common_dir()
    }

    /// The worktree that has the branch of this full name checked out.
    pub fn worktree_on(&self, branch: &str) -> Result<Option<PathBuf>, SourceError> {
        for worktree in self.repository.worktrees_including_main().map_err(unreadable)? {
            let worktree = worktree.map_err(unreadable)?;
            let is_on_branch = worktree.head_name().map_err(unreadable)?.is_some_and(|head| head.as_bstr() == branch);
            if let Some(folder) = worktree.workdir().filter(|_| is_on_branch) {
                return Ok(Some(folder.to_owned()));
            }
        }
        Ok(None)
    }
}

impl Refs for Local {
    fn find(&self, name: &str) -> Result<Option<Target>, SourceError> {
        /// As in git.
        const SYMBOLIC_DEPTH: usize = 5;
        let Ok(mut name) = gix::refs::FullName::try_from(name) else { return Ok(None) };
        for _ in 0..SYMBOLIC_DEPTH {
            // gix would also try the name below `refs/tags/` and the like.
            let found = self.repository.refs.try_find(name.as_ref()).map_err(unreadable)?;
            match found.filter(|found| found.name == name).map(|found| found.target) {
                Some(gix::refs::Target::Symbolic(next)) => name = next,
                Some(gix::refs::Target::Object(id)) => {
                    return Ok(Some(Target { id: self.objects.peel(id)?, name: Some(name.to_string()) }));
                }
                None => break,
            }
        }
        Ok(None)
    }

    fn expand(&self, prefix: Prefix) -> Result<Option<ObjectId>, SourceError> {
        let mut candidates = HashSet::new();
        self.repository.objects.lookup_prefix(prefix, Some(&mut candidates)).map_err(unreadable)?;
        let mut commits: Vec<_> = candidates.into_iter().map(|id| self.objects.peel(id)).collect();
        if commits.len() > 1 {
            commits.retain(Result::is_ok);
        }
        Ok(commits.pop().filter(|_| commits.is_empty()).transpose()?)
    }

    fn names(&self) -> Vec<String> {
        let Ok(refs) = self.repository.references() else { return Vec::new() };
        let all = [BRANCHES, TAGS].into_iter().filter_map(|folder| refs.prefixed(folder).ok()).flatten().flatten();
        all.map(|reference| reference.name().to_string()).collect()
    }
}

fn unreadable(error: gix::Error) -> SourceError {
    SourceError::unavailable(format!("the repository's refs cannot be read: {}", error.probable_cause()))
}
