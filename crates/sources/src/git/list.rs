//! Lists a commit and its submodules: all of it, or what changed since the last run.

use std::collections::VecDeque;

use gix::ObjectId;
use truemark_core::{Gap, GapKind, limits};

use super::{
    bare::Turn,
    blobs, cache,
    changes::{self, Found, Link, NOT_READ},
    credit,
    fault::Fault,
    history, lfs,
    objects::Root,
    origin::Origin,
    reference::{self, HEAD, Target, as_commit_id},
    remote::Trust,
    signers::Signers,
    snapshot::Snapshot,
    submodule::{self, GITMODULES},
};
use crate::{Entry, Fetch, Listing, SourceError};

/// A listing without a cursor is from before LFS files and submodules were imported, so none continues from it.
const CURSOR: &str = "2";
const SUBMODULE_DEPTH: usize = 8;
const SUBMODULES: usize = 1000;
/// Starts the reason of a submodule that could not be listed. The manifest has nothing below such a gap.
const UNFETCHED: &str = "the submodule could not be fetched";

pub(super) fn list(fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
    let (context, settings) = (&fetch.context, fetch.context.settings);
    let (origin, signers) = (Origin::open(context)?, Signers::read(context)?);
    let (wanted, last) = (fetch.pinned.or(settings.reference.as_deref()), fetch.last_revision.and_then(as_commit_id));
    let Some(target) = origin.resolve(wanted, last, fetch.fresh_since)? else {
        // A repository that had commits and now has none is an accident, not an empty tree.
        return last.map_or(Ok(Listing::default()), |_| Err(reference::missing(wanted.unwrap_or(HEAD), &[])));
    };

    let gaps = fetch.previous.map_or(&[][..], |previous| previous.gaps);
    let unread = gaps.iter().filter(|gap| matches!(gap.kind, GapKind::Unreadable | GapKind::Unlisted));
    let unread: Vec<_> = unread.map(|gap| gap.path.as_str()).collect();
    let resumes = !fetch.bypass_caches && !gaps.iter().any(needs_full_listing);
    let previous = fetch.previous.filter(|previous| resumes && previous.cursor.is_some());
    let since = previous.and_then(|previous| as_commit_id(previous.revision?));
    let cursor = Some(cursor_for(&target, signers.as_ref()));
    if since == Some(target.id) && unread.is_empty() && previous.and_then(|old| old.cursor) == cursor.as_deref() {
        return Ok(Listing { revision: Some(target.id.to_string()), cursor, ..Listing::changes(Vec::new()) });
    }

    let _turn = Turn::take(context)?;
    let lister = Lister { fetch, origin: &origin, target: &target, signers, last, unread: &unread, gaps };
    let listed = lister.list(since).and_then(|listing| match listing {
        Some(listing) => Ok(listing),
        None => Ok(Lister { unread: &[], gaps: &[], ..lister }.list(None)?.expect("only a comparison can give up")),
    });
    listed.map_err(|error| error.at_revision(target.id.to_string()))
}

/// Whether comparing two commits would miss what the gap hides.
fn needs_full_listing(gap: &Gap) -> bool {
    gap.kind == GapKind::Unlisted && !gap.reason.starts_with(UNFETCHED)
}

/// With signers it also says what was checked, so that a run need not check the same again.
fn cursor_for(target: &Target, signers: Option<&Signers<'_>>) -> String {
    signers.map_or_else(|| CURSOR.into(), |signers| format!("{CURSOR} {}", signers.receipt(target)))
}

struct Lister<'a> {
    fetch: &'a Fetch<'a>,
    origin: &'a Origin<'a>,
    target: &'a Target,
    signers: Option<Signers<'a>>,
    /// The commit that the last run read.
    last: Option<ObjectId>,
    /// The paths to read again even if they have not changed.
    unread: &'a [&'a str],
    gaps: &'a [Gap],
}

/// What one repository adds to the listing.
#[derive(Default)]
struct Part<'a> {
    entries: Vec<(String, Entry)>,
    submodules: Vec<Submodule<'a>>,
}

struct Submodule<'a> {
    /// Where its files go in the partition. It is empty where `--subdir` lies in the submodule.
    path: String,
    /// Its repository, or why there is none. Nothing, where it is meant to be left out.
    origin: Result<Option<Origin<'a>>, String>,
    old: Option<ObjectId>,
    new: ObjectId,
}

/// Where a function below returns nothing, the earlier commit cannot be compared with, and all must be listed.
impl<'a> Lister<'a> {
    fn list(&self, since: Option<ObjectId>) -> Result<Option<Listing>, SourceError> {
        let top = self.origin.read(self.target, |snapshot| self.top(snapshot, since))?;
        let Some((mut listing, submodules)) = top else { return Ok(None) };
        // One repository at a time, so that no cache is locked while another is waited for.
        let mut queue: VecDeque<_> = submodules.into_iter().map(|submodule| (submodule, 1)).collect();
        let mut cached = Vec::from_iter(self.origin.local.is_none().then(String::new));
        while let Some((submodule, depth)) = queue.pop_front() {
            cached.extend(submodule.origin.iter().flatten().map(|origin| origin.path.clone()));
            let is_within_limits = depth <= SUBMODULE_DEPTH && cached.len() <= SUBMODULES;
            let Some(part) = self.submodule(submodule, is_within_limits)? else { return Ok(None) };
            listing.entries.extend(part.entries);
            queue.extend(part.submodules.into_iter().map(|inner| (inner, depth + 1)));
            if listing.entries.len() > 2 * limits::NODES {
                return Err(SourceError::too_many_nodes());
            }
        }
        if since.is_none() {
            cache::unlink_submodules(&self.fetch.context, cached.iter().map(String::as_str));
        }
        Ok(Some(listing))
    }

    /// The source's own repository, with what its history says.
    fn top(
        &self,
        snapshot: &Snapshot<'_>,
        since: Option<ObjectId>,
    ) -> Result<Option<(Listing, Vec<Submodule<'a>>)>, Fault> {
        if let Some(signers) = &self.signers {
            signers.check(&*snapshot.scratch()?, &snapshot.target)?;
        }
        let Some(Part { entries, submodules }) = self.part(self.origin, snapshot, "", since)? else { return Ok(None) };
        let all_differ = since == self.last && self.unread.is_empty();
        let credits = credit::credit(snapshot, self.origin.subdir.as_deref(), &entries, (self.last, all_differ))?;
        let dropped = match self.fetch.pushed {
            [] => Vec::new(),
            pushed => {
                let fetched = credits.history.as_ref().map(|history| history.objects()).transpose()?;
                history::dropped(snapshot, fetched.as_ref().unwrap_or(snapshot.objects), pushed, self.last)?
            }
        };
        let listing = Listing {
            revision: Some(snapshot.target.id.to_string()),
            cursor: Some(cursor_for(&snapshot.target, self.signers.as_ref())),
            changes_only: since.is_some(),
            commits: credits.commits,
            dropped,
            ..Listing::full(entries)
        };
        Ok(Some((listing, submodules)))
    }

    fn submodule(&self, submodule: Submodule<'a>, is_within_limits: bool) -> Result<Option<Part<'a>>, SourceError> {
        let Submodule { path, origin, old, new } = submodule;
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let only = |entry| Some(Part { entries: vec![(path.clone(), entry)], ..Part::default() });
        let listed = match origin {
            Ok(None) if !path.is_empty() => return Ok(only(Entry::Ignored("a submodule with `update = none`".into()))),
            Ok(None) => Err(format!("`{GITMODULES}` says `update = none`")),
            Ok(Some(_)) if !is_within_limits => {
                Err(format!("there are more than {SUBMODULES}, or they are nested more than {SUBMODULE_DEPTH} deep"))
            }
            Ok(Some(origin)) => {
                let listed = origin.read(&Target::commit(new), |snapshot| self.part(&origin, snapshot, &prefix, old));
                let how = if origin.remote.trust == Trust::Anonymous {
                    "it is asked for without credentials, and "
                } else {
                    ""
                };
                listed.map_err(|error| format!("{how}{error}"))
            }
            Err(reason) => Err(reason),
        };
        self.fetch.context.check_cancelled()?;
        match listed {
            Ok(mut part) => {
                // This closes the gap that an earlier run may have left there.
                part.iter_mut().for_each(|part| part.entries.push((path.clone(), Entry::Removed)));
                Ok(part)
            }
            Err(reason) if path.is_empty() => Err(SourceError::unavailable(format!("{UNFETCHED}: {reason}"))),
            Err(_) if old.is_some() => Ok(None),
            Err(reason) => Ok(only(Entry::Unlisted(format!(
                "{UNFETCHED}: {reason}; to go without it, exclude it or set `--submodules off`"
            )))),
        }
    }

    /// One repository's files, under `prefix`, and the submodules that are still to be listed.
    fn part(
        &self,
        origin: &Origin<'a>,
        snapshot: &Snapshot<'_>,
        prefix: &str,
        since: Option<ObjectId>,
    ) -> Result<Option<Part<'a>>, Fault> {
        let (objects, context, subdir) = (snapshot.objects, &self.fetch.context, origin.subdir.as_deref());
        let modules_of = |commit| objects.top_file(commit, GITMODULES).ok().filter(|_| context.settings.submodules);
        if since.is_some_and(|since| modules_of(since) != modules_of(snapshot.target.id)) {
            return Ok(None);
        }
        let old = since.map(|since| objects.root(since, subdir));
        let found = match (old, objects.root(snapshot.target.id, subdir)?) {
            (None, Root::Tree(new)) => changes::between(objects, prefix, (None, new), &[], context)?,
            (Some(Ok(Root::Tree(old))), Root::Tree(new)) => {
                // If the fault is not the earlier commit's, the full listing meets it again.
                let Ok(found) = changes::between(objects, prefix, (Some(old), new), self.unread, context) else {
                    return Ok(None);
                };
                found
            }
            (_, Root::Submodule { path, .. }) if !context.settings.submodules => {
                let message = format!("`{path}` is a submodule; set `--submodules on`, or follow its own repository");
                return Err(SourceError::invalid(message).into());
            }
            (old, Root::Submodule { path, commit: new, subdir }) => {
                let old = match old {
                    None => None,
                    Some(Ok(Root::Submodule { path: old_path, commit, .. })) if old_path == path => Some(commit),
                    Some(_) => return Ok(None),
                };
                let inner = snapshot.config(GITMODULES)?.and_then(|all| submodule::locate(origin, &all, &path, new));
                let origin = inner.map(|inner| inner.map(|inner| Origin { subdir, ..inner }));
                let submodules = vec![Submodule { path: String::new(), origin, old, new }];
                return Ok(Some(Part { submodules, ..Part::default() }));
            }
            (Some(_), Root::Tree(_)) => return Ok(None),
        };
        let Found { mut entries, blobs, links } = found;
        let Some(submodules) = self.follow(links, origin, snapshot, prefix)? else { return Ok(None) };

        let ids = blobs.iter().map(|blob| blob.id);
        let pointers = snapshot.with_blobs(ids, |objects| blobs::read(objects, &blobs, &mut entries, self.fetch))?;
        let mut damage = entries.iter().filter_map(|(_, entry)| damage_in(entry));
        // A cache can be fetched again, so there damage is no reason to leave anything undone.
        if let Some(damage) = snapshot.cached.and_then(|_| damage.next()) {
            return Err(Fault::damaged(damage));
        }
        let wanted: Vec<_> = pointers.iter().map(|(blob, pointer)| (*pointer, blob.kind)).collect();
        for ((blob, _), entry) in pointers.iter().zip(lfs::download(snapshot, &wanted, self.fetch)?) {
            entries[blob.position].1 = entry;
        }
        Ok(Some(Part { entries, submodules }))
    }

    /// The submodules behind `links`.
    fn follow(
        &self,
        links: Vec<Link>,
        origin: &Origin<'a>,
        snapshot: &Snapshot<'_>,
        prefix: &str,
    ) -> Result<Option<Vec<Submodule<'a>>>, Fault> {
        if links.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let (modules, mut submodules) = (snapshot.config(GITMODULES)?, Vec::new());
        for Link { path, old, new } in links {
            // Its repository may be gone with it, and then the paths that it had cannot be named.
            let Some(new) = new else { return Ok(None) };
            let within = &path[prefix.len()..];
            let within =
                origin.subdir.as_ref().map_or_else(|| within.to_owned(), |subdir| format!("{subdir}/{within}"));
            let inner =
                modules.as_ref().map_err(Clone::clone).and_then(|all| submodule::locate(origin, all, &within, new));
            let was_listed = !self.gaps.iter().any(|gap| gap.path == path);
            submodules.push(Submodule { path, origin: inner, old: old.filter(|_| was_listed), new });
        }
        Ok(Some(submodules))
    }
}

fn damage_in(entry: &Entry) -> Option<&str> {
    match entry {
        Entry::Unreadable { reason, .. } | Entry::Unlisted(reason) if reason != NOT_READ => Some(reason),
        _ => None,
    }
}
