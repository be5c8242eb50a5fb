//! Which of upstream's content readers may have. What people and the system wrote here is never refused.

use jiff::Timestamp;
use truemark_core::{Hash, NodePath, Restriction, Salvage, State, Tree, Version};

use crate::{
    model::{Error, Result},
    partition::{Current, Partition},
};

/// Refuses while all of upstream's content at event `seq` is withheld, or is past its retention and waits for its purge.
pub(crate) fn check_source_readable(partition: &Partition, seq: u64) -> Result<()> {
    check_source(partition, &partition.current(), seq)
}

/// For a copy of the partition as of event `seq`: refuses if all of upstream's content must leave it, and otherwise
/// returns a digest that changes whenever some may have to.
pub(crate) fn erasures(partition: &Partition, seq: Option<u64>) -> Result<Option<Hash>> {
    let now = partition.current();
    let (state, copied_at) = (&now.state, seq.unwrap_or(0));
    // A copy of a removed partition is never brought up to date, so what counts is what it holds.
    let is_removed = state.settings.is_none();
    check_source(partition, &now, if is_removed { copied_at } else { now.head.seq })?;
    let erased: Vec<_> = [state.purged_at].into_iter().chain(state.redacted.values().copied().max()).collect();
    if is_removed && erased.iter().any(|erased_at| copied_at < *erased_at) {
        return Err(Error::ErasedAfterCopy(partition.name.clone()));
    }
    let restricted = in_force(state, || partition.now()).map(|restriction| restriction.until);
    let events: Vec<_> = erased.into_iter().chain(restricted).filter(|seq| *seq > 0).collect();
    Ok((!events.is_empty()).then(|| Hash::of(format!("{events:?}").as_bytes())))
}

fn check_source(partition: &Partition, now: &Current, seq: u64) -> Result<()> {
    if now.state.withheld {
        return Err(Error::Withheld(partition.name.clone()));
    }
    if now.is_expired(|| partition.now()) {
        return Err(Error::Expired(partition.name.clone()));
    }
    // Until a run has read the new source, all that the partition has is the former one's.
    let covers_all =
        |former: &&Restriction| seq <= former.until || now.state.read_source.as_ref() == Some(&former.source);
    in_force(&now.state, || partition.now()).find(covers_all).map_or(Ok(()), |former| Err(refusal(partition, former)))
}

/// Refuses `version`, which `state` has or knows at `path`, unless readers may have it.
pub(crate) fn check_readable(
    partition: &Partition,
    state: &State,
    path: &NodePath,
    version: Option<Version>,
) -> Result<()> {
    let now = partition.current();
    let checked =
        check_source(partition, &now, state.seq).and_then(|()| check_leftover(partition, &now.state, path, version));
    checked.or_else(|refusal| if is_written_here(partition, state, path, version)? { Ok(()) } else { Err(refusal) })
}

/// A former source's node can outlive it, under a claim, a prune mode or a refused prune.
fn check_leftover(partition: &Partition, now: &State, path: &NodePath, version: Option<Version>) -> Result<()> {
    let is_in = |tree: Tree| {
        let found = tree.get(path, &Salvage(&*partition.store))?;
        Ok::<_, Error>(found.zip(version).is_some_and(|(found, version)| found.hash == version.hash))
    };
    for former in in_force(now, || partition.now()) {
        if (is_in(former.trees[0])? || is_in(former.trees[1])?) && !is_in(now.manifest())? {
            return Err(refusal(partition, former));
        }
    }
    Ok(())
}

fn in_force(state: &State, now: impl Fn() -> Timestamp) -> impl Iterator<Item = &Restriction> {
    state.restrictions.iter().filter(move |restriction| restriction.holds_at(now()))
}

fn is_written_here(partition: &Partition, state: &State, path: &NodePath, version: Option<Version>) -> Result<bool> {
    Ok((state.local.contains_key(path) || state.system.contains_key(path))
        && state.get(path, &*partition.store)? == version)
}

fn refusal(partition: &Partition, restriction: &Restriction) -> Error {
    let name = partition.name.clone();
    if restriction.expires_at.is_some() { Error::Expired(name) } else { Error::Withheld(name) }
}
