//! Finds a file that git ignores now, and would not after a change of `.gitignore` files. The next sync would import it.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::CWD;
use truemark_core::Settings;

use crate::folder::{
    children::Children,
    file::open_folder,
    gitignore::{Drafts, Rules},
};

/// A folder that is still to be looked into.
struct Visit {
    folder: PathBuf,
    children: Children,
    old: Option<Arc<Rules>>,
    new: Option<Arc<Rules>>,
    /// Whether the old rules ignore the whole folder.
    was_ignored: bool,
}

/// A file in or below `within` that `drafts` would uncover.
pub(super) fn uncovered(
    root: &Path,
    settings: &Settings,
    within: &Path,
    drafts: &Drafts,
) -> io::Result<Option<PathBuf>> {
    let list = |folder: &Path| Children::of(&open_folder(CWD, folder)?);
    let ignores = |rules: &Option<Arc<Rules>>, name: &str, is_folder| {
        rules.as_ref().map_or(Ok(false), |rules| rules.ignores(name, is_folder))
    };
    let children = list(root)?;
    let (old, new) =
        (Rules::at_root(root, settings, &children)?, Rules::at_root_with(root, settings, &children, drafts)?);
    let mut pending = vec![Visit { folder: root.into(), children, old, new, was_ignored: false }];
    while let Some(Visit { folder, children, old, new, was_ignored }) = pending.pop() {
        for (name, is_folder) in children.iter() {
            let path = folder.join(name);
            let is_concerned = path.starts_with(within) || is_folder && within.starts_with(&path);
            if !is_concerned || ignores(&new, name, is_folder)? {
                continue;
            }
            let was_ignored = was_ignored || ignores(&old, name, is_folder)?;
            if is_folder {
                let children = list(&path)?;
                let old = Rules::enter(old.as_ref(), &path, children.git_files())?;
                let new = Rules::enter_with(new.as_ref(), &path, children.git_files(), drafts)?;
                pending.push(Visit { folder: path, children, old, new, was_ignored });
            } else if was_ignored {
                return Ok(Some(path));
            }
        }
    }
    Ok(None)
}
