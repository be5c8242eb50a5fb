//! Freeing content: old history on request, and upstream's content when it may no longer be kept.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Event, Transition, Tree};

use crate::{
    Error, Result, Supervisor,
    actors::{Partition, Transaction},
    engine::Engine,
    notes,
    reach::{Mentions, has_lost_pages},
    run::salvage,
};

/// What `gc` or `purge` freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collected {
    /// Bytes of packs.
    pub freed_bytes: u64,
}

impl Supervisor {
    /// Frees content that nothing refers to and, with `keep`, bodies that only history older than that refers to.
    /// Current nodes, every side of a conflict and people's bytes that upstream never had always stay.
    ///
    /// Writes wait until it is done. Reads do not.
    pub async fn gc(&self, keep: Option<Duration>) -> Result<Collected> {
        self.catch_up(None).await?;
        let collect = self.engine.blocking(move |engine| {
            if let Some(keep) = keep {
                let cutoff = Timestamp::now().checked_sub(keep).unwrap_or(Timestamp::MIN);
                engine.store.partitions()?.iter().try_for_each(|name| trim(&engine.logged(name)?, cutoff))?;
            }
            collect(engine)
        });
        collect.await
    }

    /// Erases upstream's content, current and past, and the partition's caches. What people wrote stays, and so do
    /// bodies that another partition has too. The next run imports afresh.
    pub async fn purge(&self, name: &str) -> Result<Collected> {
        self.catch_up(Some(name)).await?;
        let partition = self.engine.logged(name)?;
        self.engine.blocking(move |_| purge(&partition, None)).await
    }
}

/// Logs that history before `cutoff` may lose its bodies, if that would free any.
fn trim(partition: &Arc<Partition>, cutoff: Timestamp) -> Result<()> {
    let (name, store, current) = (&partition.name, &*partition.engine.store, partition.current());
    let kept_from = store.seq_at(name, cutoff, current.head.seq)?;
    if kept_from <= current.state.kept_from {
        return Ok(());
    }
    let mentions = Mentions::of(store, name, current.head)?;
    let (before, after) =
        (mentions.needs(store, name, current.state.kept_from)?, mentions.needs(store, name, kept_from)?);
    let frees_something = after.bodies.len() < before.bodies.len() || !before.lost_pages.is_empty();
    if frees_something {
        partition.transact_blocking(move |transaction| Ok(transaction.append(Event::HistoryTrimmed { kept_from })))?;
    }
    Ok(())
}

fn collect(engine: &Arc<Engine>) -> Result<Collected> {
    Ok(Collected { freed_bytes: engine.authority.collect(engine)? })
}

/// Frees what no log needs from the packs, and returns how many bytes that was.
pub(crate) fn collect_store(engine: &Engine) -> Result<u64> {
    let (store, _alone) = (&*engine.store, engine.maintenance.write());
    store.collect(|| {
        let mut live = HashSet::new();
        for name in store.partitions()? {
            let mentions = Mentions::of(store, &name, store.head(&name)?)?;
            live.extend(mentions.needs(store, &name, mentions.state.kept_from)?.into_live(&name)?);
            live.extend(store.latest_snapshot(&name)?);
        }
        Ok::<_, Error>(live)
    })
}

/// With `unconfirmed_since`, it is called off if a run has confirmed the content after that.
fn purge(partition: &Arc<Partition>, unconfirmed_since: Option<Timestamp>) -> Result<Collected> {
    partition.engine.store.take_stock()?;
    let confirmed = move |transaction: &Transaction<'_>| notes::CONFIRMED.get(transaction.store, transaction.name);
    let seq = partition.transact_blocking(move |transaction| {
        if unconfirmed_since.is_some() && confirmed(transaction)? != unconfirmed_since {
            return Ok(None);
        }
        let state = transaction.state();
        // Nothing of upstream's has come in since the last purge, which may not have finished.
        let is_purged = state.purged_at > 0 && state.upstream.is_none() && state.purged_at == state.listing_seq;
        if !is_purged {
            if has_lost_pages(transaction.store, state.tree)? {
                transaction.append(salvage(transaction.store, transaction.state())?);
            }
            transaction.append(purge_event(transaction)?);
        }
        Ok(Some(transaction.state().listing_seq))
    })?;
    let Some(listing_seq) = seq else { return Ok(Collected { freed_bytes: 0 }) };
    partition.engine.store.clear_cache(&partition.name)?;
    let collected = collect(&partition.engine)?;
    // The clock stops only now, so that a purge which was cut short is done again.
    partition.transact_blocking(move |transaction| match transaction.state().listing_seq == listing_seq {
        true => transaction.note(&notes::CONFIRMED, None),
        false => Ok(()),
    })?;
    Ok(collected)
}

fn purge_event(transaction: &Transaction<'_>) -> Result<Event> {
    let (state, store) = (transaction.state(), transaction.store);
    let mut written_here = Vec::new();
    for path in state.local.keys().chain(state.system.keys()) {
        written_here.extend(state.get(path, store)?.map(|version| (path.clone(), version)));
    }
    written_here.sort_by(|a, b| a.0.cmp(&b.0));
    let (from, to) = (state.whole_tree(store)?, Tree::of(written_here, store)?);
    Ok(Event::Purged(Transition { from, to, count: from.len - to.len, revision: None }))
}

/// Purges the partition if no run has confirmed it for as long as it may be retained. Otherwise it returns the time
/// that is left, if there is such a limit and anything to purge.
pub(crate) fn expire(partition: &Arc<Partition>) -> Result<Option<Duration>> {
    let current = partition.current();
    let Some(retain) = current.state.settings.as_ref().and_then(|settings| settings.retain) else { return Ok(None) };
    let Some((confirmed, age)) = unconfirmed_for(partition)? else {
        if current.state.upstream.is_some() {
            partition.transact_blocking(|transaction| transaction.note(&notes::CONFIRMED, Some(Timestamp::now())))?;
        }
        return Ok(current.state.upstream.is_some().then_some(retain));
    };
    match retain.checked_sub(age) {
        None => purge(partition, Some(confirmed)).map(|_| None),
        left => Ok(left),
    }
}

/// When a run last confirmed the partition's content, and how long ago that is.
pub(crate) fn unconfirmed_for(partition: &Partition) -> Result<Option<(Timestamp, Duration)>> {
    let confirmed = notes::CONFIRMED.get(&partition.engine.store, &partition.name)?;
    Ok(confirmed.map(|at| (at, Timestamp::now().duration_since(at).try_into().unwrap_or_default())))
}
