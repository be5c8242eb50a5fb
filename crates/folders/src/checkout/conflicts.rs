//! The files that show conflicts, each beside the file that it is about.

use std::{fs::File, io};

use rustix::fs::AtFlags;
use truemark::{Hash, Version};

use super::{
    decide::NewConflict,
    ignores::CONFLICT_SUFFIX,
    scan::{Finding, Findings},
    state::{Conflict, State},
};
use crate::{by_folder::split, disk};

pub(super) fn shown_in(path: &str) -> String {
    format!("{path}{CONFLICT_SUFFIX}")
}

/// Shows the conflict beside the file. A text that is there already stays, since the person may be working from it.
pub(super) fn show(root: &File, state: &mut State, path: &str, conflict: &NewConflict) -> io::Result<()> {
    let (kind, text) = &conflict.shown;
    let (beside, shown) = (shown_in(path), Hash::of(text));
    match disk::version_at(root, &beside)? {
        Some(_) if state.header.conflicts.contains_key(path) => return Ok(()),
        Some(found) if found.hash == shown => {}
        Some(_) => return Err(io::Error::other(format!("`{beside}` is in the way; move or delete it"))),
        None => {
            let (prefix, name) = split(path);
            let folder = disk::make_folders(root, prefix)?;
            // The person may move it over the file.
            disk::create_successor(&folder, &shown_in(name), *kind, disk::stat(&folder, name)?, &mut &**text)?;
        }
    }
    // Its absence will mean that the person has dealt with it, so it must be on disk before it is recorded.
    disk::sync_paths(root, [beside.as_str()].into_iter())?;
    state.header.conflicts.insert(path.to_owned(), Conflict { next_base: conflict.next_base, shown });
    Ok(())
}

/// If the person has dealt with the conflict at `path`, the base that this gives the file.
pub(super) fn dealt_with(root: &File, state: &State, path: &str) -> Option<Option<Version>> {
    let conflict = state.header.conflicts.get(path)?;
    disk::version_at(root, &shown_in(path)).is_ok_and(|beside| beside.is_none()).then_some(conflict.next_base)
}

/// The conflict texts that belong to no open conflict, each with its hash.
pub(super) fn strays<'a>(root: &File, state: &State, findings: &'a Findings) -> Vec<(&'a str, Hash)> {
    let texts = findings.iter().filter(|(_, finding)| matches!(finding, Finding::ConflictText));
    let is_in_use =
        |path: &str| path.strip_suffix(CONFLICT_SUFFIX).is_some_and(|about| state.header.conflicts.contains_key(about));
    let with_hash = |path: &'a str| Some((path, disk::version_at(root, path).ok()??.hash));
    texts.map(|(path, _)| path.as_str()).filter(|path| !is_in_use(path)).filter_map(with_hash).collect()
}

/// Whether the file that showed the conflict at `path` is among the `strays`, as after a rename of its folder.
pub(super) fn was_moved(state: &State, path: &str, strays: &[(&str, Hash)]) -> bool {
    let Some(conflict) = state.header.conflicts.get(path) else { return false };
    let name = shown_in(split(path).1);
    strays.iter().any(|(stray, hash)| *hash == conflict.shown || split(stray).1 == name)
}

/// Forgets the conflict at `path`, and deletes the file that shows it unless the person has written in that.
pub(super) fn close(root: &File, state: &mut State, path: &str) -> io::Result<()> {
    let (Some(conflict), beside) = (state.header.conflicts.remove(path), shown_in(path)) else { return Ok(()) };
    if disk::version_at(root, &beside)?.is_some_and(|found| found.hash == conflict.shown) {
        let (prefix, name) = split(&beside);
        rustix::fs::unlinkat(disk::descend(root, prefix)?, name, AtFlags::empty())?;
    }
    Ok(())
}
