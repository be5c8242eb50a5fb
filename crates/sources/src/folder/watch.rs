//! Watches a folder source, and lists only the files that notifications named.

use std::{
    collections::BTreeSet,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{AtFlags, CWD},
    io::Errno,
};
use truemark_core::NodePath;

use super::{
    children::{Children, is_reserved, is_store},
    copies::is_checkout,
    file::{kind_of, look_at, open_folder},
    gitignore::{Drafts, Rules, ignores_path},
    root::root,
};
use crate::{Changed, Context, Entry, Fetch, Filter, Listing, SourceError, Watcher};

/// A folder that never goes quiet is read after this long.
const LONGEST_BURST: Duration = Duration::from_secs(30);
/// Linux gives each user 128 watchers by default, and other programs need theirs. Further folders are only polled.
const WATCHERS: usize = 32;
/// Each watcher holds a clone, so this counts them.
static IN_USE: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub(super) fn start(context: &Context<'_>, on_quiet: Box<dyn Fn(Changed) + Send>) -> Option<Watcher> {
    let counted = Some(IN_USE.clone()).filter(|counted| Arc::strong_count(counted) <= WATCHERS + 1)?;
    let (root, store) = (root(context).ok()?, context.store_dir.to_owned());
    let (filter, rules) = (Filter::new(context.settings).ok()?, rules_at(&root, context)?);
    let no_ignore = context.settings.no_ignore;
    // A build that writes into an ignored folder must not hold back the saves next to it.
    let matters = move |path: &str| {
        let _counted = &counted;
        !path.split('/').any(is_reserved)
            && !root.join(path).starts_with(&store)
            && (filter.admits(path) || filter.enters(path))
            && (no_ignore || !ignores_path(rules.clone(), &root, path, &Drafts::new()).unwrap_or(false))
    };
    // As it is spelled, so that the watcher notices when a symlink on the way is turned.
    let spelled: PathBuf =
        [context.settings.source.as_str()].into_iter().chain(context.settings.subdir.as_deref()).collect();
    let started = Watcher::start(&spelled, LONGEST_BURST, matters, on_quiet);
    started.inspect_err(|error| tracing::warn!(%error, "the folder cannot be watched, so it is only polled")).ok()
}

fn rules_at(root: &Path, context: &Context<'_>) -> Option<Option<Arc<Rules>>> {
    Rules::at_root(root, context.settings, &Children::of(&open_folder(CWD, root).ok()?).ok()?).ok()
}

/// What changed at `paths`, if each is a plain file that was saved or deleted. Anything else takes a walk.
pub(super) fn list(root: &Path, paths: &BTreeSet<String>, fetch: &Fetch<'_>) -> Result<Option<Listing>, SourceError> {
    let previous = fetch.previous.filter(|_| !fetch.bypass_caches);
    let (Some(previous), Some(rules)) = (previous, rules_at(root, &fetch.context)) else { return Ok(None) };
    let mut entries = Vec::new();
    for path in paths {
        let Ok(node_path) = NodePath::new(path) else { return Ok(None) };
        let touches_a_gap =
            previous.gaps.iter().any(|gap| node_path.is_within(&gap.path) || gap.path.starts_with(&format!("{path}/")));
        let is_ignored = !fetch.context.settings.no_ignore
            && ignores_path(rules.clone(), root, path, &Drafts::new()).unwrap_or(true);
        if touches_a_gap || is_ignored || path.ends_with(".gitignore") || fetch.intake.ships_below(path)? {
            return Ok(None);
        }
        let Some(entry) = entry_at(root, path, fetch)? else { return Ok(None) };
        if entry != fetch.intake.shipped(path)?.map_or(Entry::Removed, Entry::Node) {
            entries.push((path.clone(), entry));
        }
    }
    // The stat cache knows nothing of these changes. Without its cursor, the next walk lists every file.
    let cursor = previous.cursor.filter(|_| entries.is_empty()).map(str::to_owned);
    Ok(Some(Listing { cursor, ..Listing::changes(entries) }))
}

fn entry_at(root: &Path, path: &str, fetch: &Fetch<'_>) -> Result<Option<Entry>, SourceError> {
    let mut names = path.split('/');
    let name = names.next_back().unwrap_or_default();
    let enter = |folder, name| open_folder(folder, name).ok().filter(|inner| !is_store(inner) && !is_checkout(inner));
    let Some(folder) = open_folder(CWD, root).ok().and_then(|root| names.try_fold(root, enter)) else {
        return Ok(None);
    };
    Ok(match rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| kind_of(&stat)) {
        Ok(Some(_)) if fetch.context.filter.admits(path) => {
            Some(look_at((folder.as_fd(), name), None, SystemTime::now(), fetch)?.0)
        }
        Ok(Some(_)) | Err(Errno::NOENT) => Some(Entry::Removed),
        Ok(None) | Err(_) => None,
    })
}
