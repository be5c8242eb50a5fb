//! Holds back, before anything is written, what the folder cannot hold, would leave out, or would expose.

use std::{
    collections::HashSet,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use truemark_core::{FailedNode, Kind};

use super::uncover::uncovered;
use crate::{
    Outgoing, Push, SourceError,
    folder::{
        children::{Children, is_reserved},
        gitignore::{self, Drafts, RULE_FILE_BYTES, Rules},
        root::unusable,
    },
};

/// The longest name that common file systems take, in bytes.
const NAME_BYTES: usize = 255;
/// The size of the buffer that system calls take a path in, with its closing NUL.
const PATH_BYTES: usize = 4096;

/// Adds to `held_back` the changes that cannot go, with the other half of each such move. `children` are the root's.
pub(super) fn screen(
    root: &Path,
    children: &Children,
    push: &Push<'_>,
    held_back: &mut Vec<FailedNode>,
) -> Result<(), SourceError> {
    // A `.gitignore` that stays after all changes the rules for the rest. Each round but the last holds more back.
    loop {
        held_back.extend(push.other_halves(held_back));
        let held: HashSet<_> = held_back.iter().map(|held| held.path.as_str()).collect();
        let open: Vec<_> = push.changes.iter().filter(|change| !held.contains(change.path.as_str())).collect();
        let (drafts, mut found) = draft_rules(root, push, &open)?;
        if found.is_empty() {
            let rules = Rules::at_root_with(root, push.context.settings, children, &drafts);
            let rules = rules.map_err(|error| unusable(root, &error))?;
            for change in open {
                push.context.check_cancelled()?;
                let checked = check_path(root, push, change, (&rules, &drafts));
                found.extend(checked.err().map(|error| FailedNode::new(change.path.as_str(), error.to_string())));
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        held_back.extend(found);
    }
}

fn check_path(
    root: &Path,
    push: &Push<'_>,
    change: &Outgoing,
    (rules, drafts): (&Option<Arc<Rules>>, &Drafts),
) -> io::Result<()> {
    let (path, may_be_ignored) = (change.path.as_str(), change.version.is_some() && !push.context.settings.no_ignore);
    let reason = if path.split('/').any(|name| name.len() > NAME_BYTES) {
        format!("its path has a name of more than {NAME_BYTES} bytes, which no file can have; rename it")
    } else if root.join(path).as_os_str().len() >= PATH_BYTES {
        "its path is too long for programs to open it in this folder; rename it".into()
    } else if path.split('/').any(is_reserved) {
        "its path has a name that Truemark keeps for itself; rename it".into()
    } else if may_be_ignored && gitignore::ignores_path(rules.clone(), root, path, drafts)? {
        "git ignores that path in the folder, so no sync would see it; rename it, or set `--no-ignore`".into()
    } else {
        return Ok(());
    };
    Err(io::Error::other(reason))
}

/// The changes of `.gitignore` files that together uncover no file, and the others with their reasons.
fn draft_rules(root: &Path, push: &Push<'_>, changes: &[&Outgoing]) -> Result<(Drafts, Vec<FailedNode>), SourceError> {
    let is_rules = |change: &&Outgoing| change.path.rsplit('/').next() == Some(".gitignore");
    let mut pending: Vec<_> = changes.iter().copied().filter(is_rules).collect();
    pending.retain(|_| !push.context.settings.no_ignore);
    let mut drafts = Drafts::new();
    // One file may take over another's rule, so the refused ones are tried again for as long as any other passes.
    loop {
        let (passed, mut refused, mut reasons) = (drafts.len(), Vec::new(), Vec::new());
        for change in pending {
            push.context.check_cancelled()?;
            let folder = root.join(change.path.rsplit_once('/').map_or("", |(folder, _)| folder));
            drafts.insert(folder.clone(), rules_in(change, push)?);
            let reason = match uncovered(root, push.context.settings, &folder, &drafts) {
                Ok(None) => continue,
                Ok(Some(file)) => format!(
                    "git would no longer ignore `{}`, and the next sync would import it; move that file away, or \
                     make this change in the folder",
                    file.strip_prefix(root).unwrap_or(&file).display()
                ),
                Err(error) => format!("it may uncover files that git ignores, and they could not be listed: {error}"),
            };
            drafts.remove(&folder);
            reasons.push(FailedNode::new(change.path.as_str(), reason));
            refused.push(change);
        }
        if drafts.len() == passed {
            return Ok((drafts, reasons));
        }
        pending = refused;
    }
}

/// The text that git will read after the change. It reads none through a symlink.
fn rules_in(change: &Outgoing, push: &Push<'_>) -> Result<Vec<u8>, SourceError> {
    let mut text = Vec::new();
    if let Some(version) = change.version.filter(|version| version.kind != Kind::Symlink) {
        let read = push.bodies.open(version)?.take(RULE_FILE_BYTES).read_to_end(&mut text);
        read.map_err(|error| SourceError::unavailable(error.to_string()))?;
    }
    Ok(text)
}
