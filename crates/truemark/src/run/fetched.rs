//! From a source's listing to a manifest, its gaps and its fingerprint.

use std::{collections::BTreeMap, sync::Arc};

use truemark_core::{Difference, Edit, Gap, GapKind, Hash, NodePath, Salvage, State, Tree, Upstream, limits};
use truemark_sources::{Entry, Filter, Listing, SourceError};
use truemark_store::{Batch, Store, StoreError, share_out};

use super::start::FetchStart;
use crate::{
    content::rebuild,
    model::{Error, Result},
};

/// What a source ships, with all of its content in the store.
pub(super) struct FetchedTree {
    pub upstream: Upstream,
    pub gaps: Arc<Vec<Gap>>,
    /// Whether the source vouches that nothing is missing.
    pub certified: bool,
    /// Whether the source listed only what changed.
    pub changes_only: bool,
    /// The stored list of the source's own commits.
    pub commits: Option<Hash>,
    /// The revisions of earlier pushes that the source's history no longer has.
    pub dropped: Vec<String>,
}

impl FetchedTree {
    pub fn assemble(listing: Listing, from: &FetchStart, bodies: &Batch<'_>, store: &Store) -> Result<Self> {
        let Listing { revision, cursor, changes_only, certified, commits, dropped, entries } = listing;
        let (old_manifest, retired) = from.upstream.as_ref().map(|old| (old.manifest, old.retired)).unwrap_or_default();
        let old_gaps = match &from.resumed_gaps {
            _ if !changes_only => [].as_slice(),
            Some(gaps) => gaps.as_slice(),
            None => {
                return Err(SourceError::invalid("the source listed changes with no listing to continue from").into());
            }
        };
        let (edits, gaps) = sort_out(entries, old_gaps, &Filter::new(&from.settings)?);
        if edits.iter().filter(|(_, version)| version.is_some()).count() > limits::NODES {
            return Err(SourceError::too_many_nodes().into());
        }
        check_no_clash(&edits)?;
        let pages = store.page_batch();
        let manifest = if changes_only {
            // The edit would read the pages that it needs one at a time.
            share_out(&edits, |(path, _)| old_manifest.get(path, store).map(drop))?;
            old_manifest.edit(edits, &pages)?
        } else {
            old_manifest.replace(edits.into_iter().filter_map(|(path, node)| Some((path, node?))), &pages)?
        };
        pages.finish()?;
        if manifest.len > limits::NODES as u64 {
            return Err(SourceError::too_many_nodes().into());
        }

        let differences = old_manifest.diff(manifest, &Salvage(store))?;
        bodies.finish(&differences)?;
        share_out(&differences, |Difference { path, before, after }| {
            // A cache may name content that a crash or `gc` took. The run then starts again without caches.
            if let Some(version) = after
                && !store.has(version.hash)?
            {
                return Err(StoreError::Missing(version.hash).into());
            }
            if changes_only && before.is_none() { check_room(path, manifest, store) } else { Ok(()) }
        })?;
        let retired = if from.after_loss { rebuild(retired, store)? } else { retired };
        let left = differences.into_iter().filter(|difference| difference.after.is_none());
        let old_list = from.upstream.as_ref().and_then(|old| old.gaps);
        let upstream = Upstream {
            fingerprint: Upstream::fingerprint_of(manifest, &gaps),
            gaps: (!gaps.is_empty()).then(|| store.put_value_after(&gaps, old_list)).transpose()?,
            retired: retired.edit(left.map(|difference| (difference.path, difference.before)), store)?,
            manifest,
            revision,
            cursor,
        };
        let commits =
            (!commits.is_empty() && manifest != old_manifest).then(|| store.put_value(&commits)).transpose()?;
        Ok(Self { upstream, gaps: Arc::new(gaps), certified, changes_only, commits, dropped })
    }
}

/// Splits entries into edits of the manifest and gaps, both in path order, and drops what the rules exclude.
fn sort_out(mut entries: Vec<(String, Entry)>, old_gaps: &[Gap], filter: &Filter) -> (Vec<Edit>, Vec<Gap>) {
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let mut gaps: BTreeMap<_, _> = old_gaps.iter().map(|gap| (gap.path.clone(), gap.clone())).collect();
    let mut edits = Vec::with_capacity(entries.len());
    let mut entries = entries.into_iter().peekable();
    while let Some((path, entry)) = entries.next() {
        let is_taken = match entry {
            Entry::Unlisted(_) => path.is_empty() || filter.enters(&path),
            Entry::Ignored(_) => filter.admits(&path) || filter.enters(&path),
            Entry::Removed => true,
            _ => filter.admits(&path),
        };
        if !is_taken || entries.peek().is_some_and(|(next, _)| *next == path) {
            continue;
        }
        gaps.remove(&path);
        let checked = NodePath::new(&path);
        let (version, gap) = match (entry, &checked) {
            (Entry::Node(version), Ok(_)) => (Some(version), None),
            (Entry::Node(_), Err(invalid)) => (None, Some((GapKind::Refused, invalid.reason.clone(), None))),
            (Entry::Removed, _) => (None, None),
            (Entry::Refused(reason), _) => (None, Some((GapKind::Refused, reason, None))),
            (Entry::Unreadable { reason, retry }, _) => (None, Some((GapKind::Unreadable, reason, retry))),
            (Entry::Unlisted(reason), _) => (None, Some((GapKind::Unlisted, reason, None))),
            (Entry::Ignored(reason), _) => (None, Some((GapKind::Ignored, reason, None))),
        };
        edits.extend(checked.ok().map(|path| (path, version)));
        if let Some((kind, reason, retry)) = gap {
            gaps.insert(path.clone(), Gap { path, kind, reason, retry });
        }
    }
    (edits, gaps.into_values().collect())
}

/// The first two of `edits` that make one path both a file and a folder.
pub(crate) fn find_clash(edits: &[Edit]) -> Option<(&NodePath, &NodePath)> {
    edits.iter().enumerate().filter(|(_, (_, version))| version.is_some()).find_map(|(index, (file, _))| {
        // Whatever lies below a path sorts among the paths that start with it, which follow it at once.
        let later = edits[index + 1..].iter().take_while(|(path, _)| path.starts_with(file.as_str()));
        let mut below = later.filter(|(path, version)| version.is_some() && path.is_within(file));
        below.next().map(|(below, _)| (file, below))
    })
}

fn check_no_clash(edits: &[Edit]) -> Result<()> {
    find_clash(edits).map_or(Ok(()), |(file, below)| Err(clash(file, below)))
}

fn check_room(path: &NodePath, manifest: Tree, store: &Store) -> Result<()> {
    let shipped = State { tree: manifest, ..State::default() };
    shipped.blocker_of(path, store)?.map_or(Ok(()), |blocker| Err(clash(path, &blocker)))
}

fn clash(one: &str, other: &str) -> Error {
    SourceError::invalid(format!("the source has both `{one}` and `{other}`, but a path cannot be a file and a folder"))
        .into()
}
