//! Replays a partition from its first event, and checks everything that it claims.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use truemark_core::{Event, Guard, Hash, Marker, NodePath, Pages, PartitionName, Scratch, State, Undone, Upstream};
use truemark_store::{BodyReader, Head, Store, StoreError};

use crate::{
    content::{Mentions, gaps_of, replan, undone_of},
    model::{Error, Report, Result, unless_lost},
    partition::{Partition, Partitions},
};

/// How to verify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifyOptions {
    /// An event's hash that was noted earlier, and must still be in the chain.
    pub head: Option<Hash>,
    /// Rebuild derived data, and fetch lost content again. No event is ever rewritten.
    pub repair: bool,
}

/// What `verify` found in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// The partition.
    pub partition: PartitionName,
    /// Whether there is no problem.
    pub ok: bool,
    /// How many events were replayed.
    pub events: u64,
    /// The hash of the last of them.
    pub head: Hash,
    /// How many bodies were read and hashed.
    pub bodies: u64,
    /// How many markers were recomputed and found true.
    pub markers: u64,
    /// The adopted and legacy markers, by event. Nothing here measured them, which is not a problem.
    pub unverifiable: Vec<u64>,
    /// What is wrong.
    pub problems: Vec<Problem>,
    /// The run that fetched lost content again, if one was needed.
    pub repair: Option<Box<Report>>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Its stable name.
    pub kind: ProblemKind,
    /// The event concerned.
    pub seq: Option<u64>,
    /// The node concerned.
    pub path: Option<NodePath>,
    /// What, in words.
    pub message: String,
}

/// The stable name of a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// An event is missing or was altered.
    BrokenChain,
    /// The hash that was noted earlier is not in the chain.
    HeadNotFound,
    /// An event does not fit the state before it.
    FalseEvent,
    /// A marker's claim is not what the replayed state gives.
    FalseMarker,
    /// A body, a page or a list is missing or damaged.
    DamagedContent,
    /// A snapshot differs from the replay.
    FalseSnapshot,
}

impl Problem {
    fn at(kind: ProblemKind, seq: u64, message: String) -> Self {
        Self { kind, seq: Some(seq), path: None, message }
    }
}

/// Restores what a replica and its database can give each other, and tells whether a run must fetch the rest.
pub(crate) fn mend(partitions: &Partitions, partition: &Partition) -> Result<bool> {
    partitions.cluster.mend(partition)?;
    let current = partition.current();
    let can_run = current.state.settings.is_some() && partitions.owner_elsewhere(&current).is_none();
    Ok(can_run && partition.content_is_lost(&current)?)
}

/// Drops the index, the snapshots and the sources' caches, which are all made again as they are needed.
pub(crate) fn rebuild_derived(partitions: &Partitions, names: &[PartitionName]) -> Result<()> {
    partitions.store().rebuild_index()?;
    for name in names {
        partitions.store().drop_snapshots(name)?;
        // A log that cannot be replayed is for the check to report.
        if let Ok(partition) = partitions.logged(name) {
            let mut log = partition.borrow_log()?;
            log.clear_cache()?;
            drop(log.reload());
        }
    }
    Ok(())
}

pub(crate) fn verify_all(
    partitions: &Partitions,
    names: &[PartitionName],
    noted: Option<Hash>,
) -> Result<Vec<Verification>> {
    let (store, _no_gc) = (partitions.store(), partitions.gc_lock.read());
    store.check_packs()?;
    store.check_journal()?;
    store.forget_cached();
    let (mut all, has_noted): (Vec<_>, Vec<_>) =
        names.iter().map(|name| verify(store, name, noted)).collect::<Result<_>>()?;
    for verification in &mut all {
        if let Some(noted) = noted.filter(|_| !has_noted.contains(&true)) {
            let message =
                format!("{noted} is not in the chain, so history was rewritten or cut short since it was noted");
            verification.problems.push(Problem { kind: ProblemKind::HeadNotFound, seq: None, path: None, message });
        }
        if verification.problems.is_empty() {
            verification.problems.extend(partitions.cluster.lacks(partitions, &verification.partition)?.iter().map(
                |hash| {
                    let message = format!("content {hash:.12} is here, but the database lacks it or has it damaged");
                    Problem { kind: ProblemKind::DamagedContent, seq: None, path: None, message }
                },
            ));
        }
        verification.ok = verification.problems.is_empty();
    }
    if all.is_empty() && noted.is_some() {
        return Err(Error::invalid("the store has no partitions, so the noted head is in no chain"));
    }
    Ok(all)
}

/// Also tells whether `noted` is in the chain.
fn verify(store: &Store, name: &PartitionName, noted: Option<Hash>) -> Result<(Verification, bool)> {
    let (recorded, mut head) = (store.head(name)?, Head::genesis(name));
    if recorded.seq == 0 {
        return Err(Error::NoSuchPartition(name.clone()));
    }
    let (mut mentions, mut has_noted) = (Mentions::default(), false);
    let (mut problems, mut unverifiable, mut markers) = (Vec::new(), Vec::new(), 0);
    for sealed in store.records(name, head, recorded.seq) {
        let sealed = match sealed {
            Err(error @ StoreError::BrokenLog { seq, .. }) => {
                problems.push(Problem::at(ProblemKind::BrokenChain, seq, error.to_string()));
                break;
            }
            sealed => sealed?,
        };
        let (seq, event) = (sealed.record.seq, &sealed.record.event);
        // A check that needs lost pages is left out. The pages themselves are reported.
        let misfit = unless_lost(misfit(store, &mentions.state, event))?.flatten();
        problems.extend(misfit.map(|fault| Problem::at(ProblemKind::FalseEvent, seq, format!("event {seq} {fault}"))));
        mentions.apply(&sealed.record);
        match event {
            Event::MarkerWritten(marker) if marker.measured.is_none() || !marker.verdict.is_whole() => {
                unverifiable.push(seq)
            }
            Event::MarkerWritten(marker) => match unless_lost(falsehood(store, &mentions.state, marker))? {
                Some(Some(fault)) => problems.push(Problem::at(
                    ProblemKind::FalseMarker,
                    seq,
                    format!("the marker at event {seq} is false: {fault}"),
                )),
                Some(None) => markers += 1,
                None => {}
            },
            _ => {}
        }
        has_noted |= noted == Some(sealed.hash);
        head = sealed.head();
    }
    if head.seq == recorded.seq && head != recorded {
        problems.push(Problem::at(
            ProblemKind::BrokenChain,
            head.seq,
            format!("event {} is not the one that the log's head names", head.seq),
        ));
    } else if head == recorded && store.state_at(name, head.seq)?.0 != mentions.state {
        problems.push(Problem::at(
            ProblemKind::FalseSnapshot,
            head.seq,
            "a snapshot differs from the replayed log".into(),
        ));
    }
    let bodies = check_content(store, name, &mentions, &mut problems)?;
    let (partition, events) = (name.clone(), head.seq);
    Ok((
        Verification {
            partition,
            ok: false,
            events,
            head: head.hash,
            bodies,
            markers,
            unverifiable,
            problems,
            repair: None,
        },
        has_noted,
    ))
}

/// How `event` contradicts the state before it.
fn misfit(store: &Store, before: &State, event: &Event) -> Result<Option<String>> {
    if let Some((path, previous, _)) = event.write()
        && before.get(path, store)? != previous
    {
        return Ok(Some(format!("misstates what was at `{path}`")));
    }
    let Some(transition) = event.transition().filter(|_| !matches!(event, Event::NodesLost(_))) else {
        return Ok(None);
    };
    Ok((before.whole_tree(&Scratch::over(store))? != transition.from)
        .then(|| "starts from a tree that the partition did not have".into()))
}

/// Plans again on the state that the marker's run left. A true marker leaves nothing to do, and names the rest.
fn falsehood(store: &Store, state: &State, marker: &Marker) -> Result<Option<String>> {
    let Some(measured) = marker.measured.as_deref() else { return Ok(None) };
    if state.settings.is_none() {
        return Ok(Some("the partition did not exist".into()));
    }
    let fingerprint = Upstream::fingerprint_of(measured.upstream.manifest, &gaps_of(store, &measured.upstream)?);
    if fingerprint != measured.upstream.fingerprint || fingerprint.to_string() != marker.fingerprint {
        return Ok(Some("its fingerprint is not that of its manifest".into()));
    }
    let guard = if marker.verdict.prune_refused == Some(true) { Guard::Refuse(String::new()) } else { Guard::Waived };
    let (plan, claimed) = (replan(store, state, guard)?, undone_of(store, Some(measured))?);
    let Undone { preserved, failed, unpruned } = &claimed;
    let is_named = |path: &str| {
        preserved.binary_search_by(|named| named.path.as_str().cmp(path)).is_ok()
            || failed.binary_search_by(|named| named.path.as_str().cmp(path)).is_ok()
            || unpruned.binary_search_by(|named| named.as_str().cmp(path)).is_ok()
    };
    let found = &plan.undone;
    let to_do = plan.pruned.iter().chain(&plan.written).map(NodePath::as_str);
    let left = (found.preserved.iter().map(|preserved| preserved.path.as_str()))
        .chain(found.failed.iter().map(|failed| failed.path.as_str()))
        .chain(found.unpruned.iter().map(NodePath::as_str));
    if let Some(path) = to_do.chain(left.filter(|path| !is_named(path))).next() {
        let claim =
            if marker.verdict.converged() { "it says converged" } else { "it does not name all that was left undone" };
        return Ok(Some(format!("{claim}, but `{path}` differs from the source")));
    }
    let counts = (Some(preserved.len() as u64), Some(failed.len() as u64), Some(plan.refusal.is_some()));
    let is_counted = counts == (marker.verdict.preserved, marker.verdict.failed, marker.verdict.prune_refused);
    Ok((!is_counted).then(|| "its counts are not those of what was left undone".into()))
}

/// Brings a page and all below it into the cache, on all cores. One that fails is met again by whoever needs it.
fn preload(store: &Store, page: Hash) {
    let children = Vec::from_iter(store.load(page).iter().flat_map(|page| page.children()));
    children.into_par_iter().for_each(|child| preload(store, child));
}

/// Reads and hashes all content that the log needs, and returns the number of bodies.
fn check_content(store: &Store, name: &PartitionName, mentions: &Mentions, problems: &mut Vec<Problem>) -> Result<u64> {
    mentions.state.tree.root.into_iter().for_each(|root| preload(store, root));
    let needs = mentions.needs(store, name, mentions.state.kept_from)?;
    let fault_in = |hash: Hash| match store.open_body(hash).and_then(BodyReader::check) {
        Ok(()) => Ok(None),
        Err(error) if error.is_loss() => Ok(Some(hash)),
        Err(error) => Err(error),
    };
    let damaged = |hashes: Vec<Hash>| {
        hashes.into_par_iter().filter_map(|hash| fault_in(hash).transpose()).collect::<Result<Vec<_>, _>>()
    };
    let lost_lists = damaged(needs.lists.iter().map(|(_, hash)| *hash).collect())?;
    let lists = needs.lists.iter().filter(|(_, hash)| lost_lists.contains(hash));
    for (seq, hash) in needs.lost_pages.iter().chain(lists) {
        problems.push(Problem::at(
            ProblemKind::DamagedContent,
            *seq,
            format!("a list of nodes ({hash:.12}) of event {seq} is missing or damaged"),
        ));
    }
    for hash in damaged(store.in_disk_order(needs.bodies.keys().copied()))? {
        let (seq, path) = &needs.bodies[&hash];
        let message = format!("the body of `{path}` ({hash}, event {seq}) is missing or damaged");
        problems.push(Problem { path: Some(path.clone()), ..Problem::at(ProblemKind::DamagedContent, *seq, message) });
    }
    Ok(needs.bodies.len() as u64)
}
