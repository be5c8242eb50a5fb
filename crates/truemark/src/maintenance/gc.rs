//! Frees content that nothing refers to, and on request old history.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Cause, Event};
use truemark_sources::{Collection, collect_caches};

use crate::{
    content::Mentions,
    model::Result,
    partition::{Notes, Partition, Partitions},
};

/// What `gc` or `purge` freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collected {
    /// Bytes of packs.
    pub freed_bytes: u64,
}

/// With `keep`, it also frees the bodies that only history older than that refers to.
pub(crate) fn gc(partitions: &Partitions, keep: Option<Duration>, by: &Cause) -> Result<Collected> {
    if let Some(keep) = keep {
        let cutoff = (partitions.services.clock)().checked_sub(keep).unwrap_or(Timestamp::MIN);
        partitions.store().partitions()?.iter().try_for_each(|name| trim(&*partitions.logged(name)?, cutoff, by))?;
    }
    let (store, mut erasing) = (partitions.store(), Vec::new());
    for name in store.partitions()? {
        erasing.extend(Notes::erasing(store, &name)?.map(|seq| (name, seq)));
    }
    let collected = collect(partitions, Collection::All)?;
    for (name, seq) in erasing {
        // A redaction that came meanwhile may not have been collected.
        partitions.logged(&name)?.transact_blocking(by, move |transaction| {
            Ok(transaction.notes.shared.erasing.take_if(|erasing| *erasing == seq))
        })?;
    }
    Ok(collected)
}

/// Frees the content that nothing refers to, and this much of the sources' shared caches.
pub(super) fn collect(partitions: &Partitions, caches: Collection) -> Result<Collected> {
    // Either may fail, as on a nearly full disk, and the other still frees what it can.
    let freed_bytes = partitions.cluster.collect(partitions);
    collect_caches(&partitions.store().caches_dir(), caches)?;
    Ok(Collected { freed_bytes: freed_bytes? })
}

/// Logs that history before `cutoff` may lose its bodies, if that would free any.
fn trim(partition: &Partition, cutoff: Timestamp, by: &Cause) -> Result<()> {
    let (name, store, current) = (&partition.name, &*partition.store, partition.current());
    let kept_from = store.seq_at(name, cutoff, current.head.seq)?;
    if kept_from <= current.state.kept_from {
        return Ok(());
    }
    let mentions = Mentions::of(store, name, current.head)?;
    let (before, after) =
        (mentions.needs(store, name, current.state.kept_from)?, mentions.needs(store, name, kept_from)?);
    let frees_something = after.bodies.len() < before.bodies.len() || !before.lost_pages.is_empty();
    if frees_something {
        partition
            .transact_blocking(by, move |transaction| Ok(transaction.append(Event::HistoryTrimmed { kept_from })))?;
    }
    Ok(())
}
