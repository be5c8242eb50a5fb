//! Erases upstream's content: on request, or when it may no longer be kept.

use jiff::Timestamp;
use truemark_core::{Cause, Event, NodePath, State, Transition, Tree, Version, decide::Refusal};
use truemark_sources::Collection;
use truemark_store::Store;

use super::gc::{Collected, collect};
use crate::{
    content::{has_lost_pages, salvage},
    model::Result,
    partition::{Current, Partition, Partitions, Transaction},
};

/// Without `force`, it refuses to erase claimed nodes.
pub(crate) fn purge(partitions: &Partitions, partition: &Partition, force: bool, by: &Cause) -> Result<Collected> {
    erase(partitions, partition, by, move |transaction| append_purge(transaction, force, false).map(|()| true))
}

/// When some of the partition's content next runs out. If the clock of its retention has not started, that is now.
pub(crate) fn next_expiry(current: &Current) -> Option<Timestamp> {
    let has_retention = current.state.settings.as_ref().is_some_and(|settings| settings.retain.is_some());
    let unstarted = (has_retention && current.state.upstream.is_some()).then_some(Timestamp::MIN);
    let own = current.notes.shared.confirmed.map_or(unstarted, |_| current.expires_at());
    current.state.restrictions.iter().filter_map(|former| former.expires_at).chain(own).min()
}

/// Purges what no run has confirmed for as long as it may be retained.
pub(crate) fn expire(partitions: &Partitions, partition: &Partition) -> Result<()> {
    if next_expiry(&partition.current()).is_none_or(|expiry| expiry >= partition.now()) {
        return Ok(());
    }
    let purge_if_due = |transaction: &mut Transaction<'_>| {
        let (before, now) = (&transaction.earlier.outcome, transaction.now);
        let own_is_due = before.is_expired(|| now);
        if own_is_due
            || before.state.restrictions.iter().any(|former| former.expires_at.is_some_and(|expiry| expiry < now))
        {
            return append_purge(transaction, true, !own_is_due).map(|()| true);
        }
        if next_expiry(before) == Some(Timestamp::MIN) {
            transaction.notes.shared.confirmed = Some(now);
        }
        Ok(false)
    };
    erase(partitions, partition, &Cause::Reconciler, purge_if_due).map(drop)
}

/// Commits `decide`, and if that says so, frees what it let go of.
fn erase(
    partitions: &Partitions,
    partition: &Partition,
    by: &Cause,
    decide: impl Fn(&mut Transaction<'_>) -> Result<bool> + Send + 'static,
) -> Result<Collected> {
    partition.store.take_stock()?;
    let purged = partition
        .transact_blocking(by, move |transaction| Ok(decide(transaction)?.then(|| transaction.state().listing_seq)))?;
    let Some(listing_seq) = purged else { return Ok(Collected { freed_bytes: 0 }) };
    partition.borrow_log()?.clear_cache()?;
    let collected = collect(partitions, Collection::Left)?;
    // The clock stops only now, so that a purge which was cut short is done again.
    partition.transact_blocking(by, move |transaction| {
        if transaction.state().listing_seq == listing_seq {
            transaction.notes.shared.confirmed = None;
        }
        Ok(collected)
    })
}

/// With `only_former`, the nodes that the present source ships stay.
fn append_purge(transaction: &mut Transaction<'_>, force: bool, only_former: bool) -> Result<()> {
    let (state, store) = (transaction.state(), transaction.store);
    // Nothing of upstream's has come in since the last purge, which may not have finished.
    if state.purged_at > 0 && state.upstream.is_none() && state.purged_at == state.listing_seq && !only_former {
        return Ok(());
    }
    if has_lost_pages(store, state.tree)? {
        transaction.append(salvage(store, state)?);
    }
    let state = transaction.state();
    let (from, to) = (state.whole_tree(store)?, survivors(store, state, only_former)?);
    let mut claimed = Vec::new();
    for difference in from.diff_from(to, "", store).take_while(|_| !state.claims.is_empty()) {
        claimed.extend(Some(difference?.path).filter(|path| state.claim_on(path).is_some()));
    }
    if !claimed.is_empty() && !force {
        return Err(Refusal::HasClaimedNodes(claimed).into());
    }
    transaction.append(Event::Purged(Transition::new(from, to, from.len - to.len)));
    transaction.append_any((!claimed.is_empty()).then_some(Event::ClaimedNodesErased { paths: claimed }));
    Ok(())
}

fn survivors(store: &Store, state: &State, only_former: bool) -> Result<Tree> {
    let is_former = |source: &String| state.restrictions.iter().any(|former| former.source == *source);
    let keeps_shipped = only_former && state.read_source.as_ref().is_some_and(|source| !is_former(source));
    let mut kept: Vec<(NodePath, Version)> = Vec::new();
    for node in state.nodes_from("", store) {
        let (path, version) = node?;
        let is_written_here = state.local.contains_key(&path) || state.system.contains_key(&path);
        if is_written_here || keeps_shipped && state.manifest().get(&path, store)? == Some(version) {
            kept.push((path, version));
        }
    }
    Ok(Tree::of(kept, store)?)
}
