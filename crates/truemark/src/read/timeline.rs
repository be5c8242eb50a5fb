//! Commits in brief and newest first, for a person who pages through the past. A commit of any size takes a few lines.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Cause, Event, NodePath, Record, ReimportCause, Resolution, Salvage, Transition, Verdict};
use truemark_store::Store;

use super::{
    history::{commit_end, kind_of},
    named,
    view::seq_of,
};
use crate::{
    content::undone_of,
    model::{Error, Point, Result},
    partition::Partition,
};

/// How many of a step's paths are named.
const PATHS_NAMED: usize = 3;
/// The log is read backwards in windows of this many events.
const WINDOW: u64 = 256;
/// Fewer characters than this must be a whole revision.
const SHORTEST_PREFIX: usize = 4;

/// One commit in brief.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CommitSummary {
    /// The point just before it.
    pub from: u64,
    /// Its last event.
    pub seq: u64,
    /// When it was committed.
    pub at: Timestamp,
    /// Who caused it: a person, `system` or `reconciler`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub by: Cause,
    /// Why, in their words.
    pub message: Option<String>,
    /// What it did, in order.
    pub steps: Vec<CommitStep>,
}

/// All that one commit did of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CommitStep {
    /// The events' kind, or one of these finer ones: `node_added`, `node_moved`, `resolved_ours`, `resolved_theirs`,
    /// `resolved_merge`, `changes_discarded`, `changes_replaced` and `marker_adopted`.
    pub kind: String,
    /// How many paths it concerns.
    pub count: u64,
    /// The first few of them.
    pub paths: Vec<NodePath>,
    /// The source's revision.
    pub revision: Option<String>,
    /// A reason, a source, a branch for review, or the path that the first node was moved from.
    pub detail: Option<String>,
    /// For the end of a run, the path that its reason names.
    pub named_path: Option<String>,
    /// For the end of a run, what it left undone.
    pub verdict: Option<Verdict>,
}

/// The last event at `point` or now, and its time. Unlike a view, it folds no state.
pub(crate) fn locate(partition: &Partition, point: Option<Point>) -> Result<(u64, Option<Timestamp>)> {
    let seq = point.map_or(Ok(partition.current().head.seq), |point| seq_of(partition, point))?;
    let head = partition.store.head_at(&partition.name, seq)?;
    Ok((seq, (seq > 0).then_some(head.at)))
}

/// The last `limit` commits up to the one that has event `seq`, newest first.
pub(crate) fn timeline(
    partition: &Partition,
    path: Option<&NodePath>,
    seq: u64,
    limit: usize,
) -> Result<Vec<CommitSummary>> {
    let (store, name) = (&*partition.store, &partition.name);
    let (mut commits, mut records) = (Vec::new(), Vec::<Record>::new());
    let mut end = match seq {
        0 => 0,
        seq => commit_end(store, name, &store.record(name, seq)?.record, partition.current().head.seq)?,
    };
    while end > 0 {
        let start = end.saturating_sub(WINDOW);
        let window: Vec<_> = store.records(name, store.head_at(name, start)?, end).collect::<Result<_, _>>()?;
        for record in window.into_iter().rev().map(|sealed| sealed.record) {
            if records.last().is_some_and(|later| !share_a_commit(&record, later)) {
                commits.extend(summary(store, std::mem::take(&mut records), path)?);
            }
            if commits.len() == limit {
                return Ok(commits);
            }
            records.push(record);
        }
        end = start;
    }
    commits.extend(summary(store, records, path)?);
    Ok(commits)
}

/// The last event of the first run that ended at `revision`, or else of the first commit that saw it.
pub(crate) fn find_revision(partition: &Partition, revision: &str) -> Result<Option<u64>> {
    let (store, name, head) = (&*partition.store, &partition.name, partition.current().head.seq);
    let (start, mut matches) = (revision.to_lowercase(), HashMap::<String, (bool, u64)>::new());
    for sealed in store.records(name, store.head_at(name, 0)?, head) {
        let record = sealed?.record;
        let Some(seen) = record.event.upstream().and_then(|upstream| upstream.revision.as_ref()) else { continue };
        if seen == revision || start.len() >= SHORTEST_PREFIX && seen.to_lowercase().starts_with(&start) {
            // A feed's pages have their revision before the run has all of them.
            let place = (matches!(record.event, Event::RevisionSeen(_)), commit_end(store, name, &record, head)?);
            matches.entry(seen.clone()).and_modify(|best| *best = place.min(*best)).or_insert(place);
        }
    }
    if matches.len() > 1 && !matches.contains_key(revision) {
        return Err(Error::invalid(format!("several revisions start with `{revision}`; give more of it")));
    }
    Ok(matches.get(revision).or(matches.values().next()).map(|(_, seq)| *seq))
}

fn share_a_commit(one: &Record, other: &Record) -> bool {
    match (&one.commit, &other.commit) {
        (Some(one), Some(other)) => one.last == other.last,
        // Format 1 has no tags, but gave all events of one commit the same time.
        (None, None) => one.at == other.at,
        _ => false,
    }
}

/// `records` are one commit's, newest first. There is no summary if none of them concerns `path`.
fn summary(store: &Store, records: Vec<Record>, path: Option<&NodePath>) -> Result<Option<CommitSummary>> {
    let (Some(last), Some(first)) = (records.first(), records.last()) else { return Ok(None) };
    let moved_away: HashSet<_> = records.iter().filter_map(moved_from).collect();
    let mut steps = Vec::<CommitStep>::new();
    for record in records.iter().rev() {
        // A move is logged as a delete and a write, and is told once.
        if matches!(&record.event, Event::NodeDeleted { path, .. } if moved_away.contains(path)) {
            continue;
        }
        for step in steps_of(store, &record.event, path)? {
            match steps.iter_mut().find(|earlier| earlier.kind == step.kind) {
                Some(earlier) => {
                    earlier.count += step.count;
                    earlier.paths.extend(step.paths.into_iter().take(PATHS_NAMED - earlier.paths.len()));
                }
                None => steps.push(step),
            }
        }
    }
    let (by, message) = (last.by(), last.message().map(ToString::to_string));
    Ok((!steps.is_empty()).then(|| CommitSummary {
        from: first.seq - 1,
        seq: last.seq,
        at: last.at,
        by,
        message,
        steps,
    }))
}

fn moved_from(record: &Record) -> Option<&NodePath> {
    match &record.event {
        Event::NodeWritten { moved_from, .. } => moved_from.as_ref(),
        _ => None,
    }
}

fn steps_of(store: &Store, event: &Event, within: Option<&NodePath>) -> Result<Vec<CommitStep>> {
    let is_wanted = |path: &NodePath| within.is_none_or(|within| path.is_within(within));
    let naming = |kind: &str, paths: &mut dyn Iterator<Item = &NodePath>| {
        let paths: Vec<_> = paths.filter(|path| is_wanted(path)).collect();
        let named = paths.iter().copied().take(PATHS_NAMED).cloned().collect();
        CommitStep { kind: kind.into(), count: paths.len() as u64, paths: named, ..CommitStep::default() }
    };
    let one = |kind: &str, path: &NodePath| naming(kind, &mut [path].into_iter());
    let moved = |kind: &str, from: &NodePath, to: &NodePath| {
        let count = u64::from(is_wanted(from) || is_wanted(to));
        vec![CommitStep { count, paths: vec![to.clone()], detail: Some(from.to_string()), ..one(kind, to) }]
    };
    let mut steps = match event {
        Event::NodeWritten { path, moved_from: Some(from), .. } => moved("node_moved", from, path),
        Event::NodeWritten { path, previous: None, .. } => vec![one("node_added", path)],
        Event::NodeWritten { path, .. } => vec![one("node_written", path)],
        Event::NodeDeleted { path, .. } => vec![one("node_deleted", path)],
        Event::ChangeResolved { path, how: Resolution::Ours, .. } => vec![one("resolved_ours", path)],
        Event::ChangeResolved { path, how: Resolution::Theirs, .. } => vec![one("resolved_theirs", path)],
        Event::ChangeResolved { path, how: Resolution::Merge, .. } => vec![one("resolved_merge", path)],
        Event::ChangeMoved { from, path, .. } => moved("change_moved", from, path),
        Event::MoveFound { from, path } => moved("move_found", from, path),
        // The move that follows tells it.
        Event::NodeVacated { .. } => Vec::new(),
        Event::Redacted { path, .. } => vec![one("redacted", path)],
        Event::ChangeRestored { path, cause, .. } => {
            vec![CommitStep { detail: Some(cause.describe().into()), ..one("change_restored", path) }]
        }
        Event::Claimed { path, .. } | Event::Unclaimed { path, .. } => {
            let count = u64::from(is_wanted(path) || within.is_some_and(|within| within.is_within(path)));
            vec![CommitStep { kind: kind_of(event), count, paths: vec![path.clone()], ..CommitStep::default() }]
        }
        Event::ChangesSettled { paths, discarded, replaced } => vec![
            naming("changes_settled", &mut paths.iter()),
            naming("changes_discarded", &mut discarded.iter()),
            naming("changes_replaced", &mut replaced.iter()),
        ],
        Event::ChangesOffered { changes } => vec![naming("changes_offered", &mut changes.iter().map(|(path, _)| path))],
        Event::ChangesArrived { paths, revision, .. } => {
            vec![CommitStep { revision: revision.clone(), ..naming("changes_arrived", &mut paths.iter()) }]
        }
        Event::ChangesPushed { paths, revision, branch } => {
            let step = naming("changes_pushed", &mut paths.iter());
            vec![CommitStep { revision: revision.clone(), detail: branch.clone(), ..step }]
        }
        Event::ClaimedNodesErased { paths } => vec![naming("claimed_nodes_erased", &mut paths.iter())],
        _ => match event.transition() {
            Some(transition) if within.is_none() && transition.count == 0 => {
                return Ok(vec![of_partition(store, event)]);
            }
            Some(transition) => vec![of_transition(store, kind_of(event), transition, within)?],
            None if within.is_none() || matches!(event, Event::Removed {}) => {
                return Ok(vec![of_partition(store, event)]);
            }
            None => Vec::new(),
        },
    };
    steps.retain(|step| step.count > 0);
    Ok(steps)
}

fn of_transition(
    store: &Store,
    kind: String,
    transition: &Transition,
    within: Option<&NodePath>,
) -> Result<CommitStep> {
    let (Transition { from, to, count, revision, .. }, pages) = (transition, Salvage(store));
    let start = within.map_or("", NodePath::as_str);
    let mut step = CommitStep { kind, revision: revision.clone(), ..CommitStep::default() };
    for difference in from.diff_from(*to, start, &pages) {
        let path = difference?.path;
        if !path.starts_with(start) || within.is_none() && step.paths.len() == PATHS_NAMED {
            break;
        }
        if within.is_none_or(|within| path.is_within(within)) {
            step.count += 1;
            step.paths.extend((step.paths.len() < PATHS_NAMED).then_some(path));
        }
    }
    Ok(if within.is_none() { CommitStep { count: *count, ..step } } else { step })
}

/// The step of an event that names no node.
fn of_partition(store: &Store, event: &Event) -> CommitStep {
    let revision = event.upstream().and_then(|upstream| upstream.revision.clone());
    let step = CommitStep { kind: kind_of(event), revision, ..CommitStep::default() };
    match event {
        Event::MarkerWritten(marker) => match &marker.measured {
            Some(measured) => {
                let quoting = measured.reason.as_ref().filter(|reason| named::may_quote(reason));
                let named_path =
                    quoting.and_then(|reason| named::in_refusal(reason, &undone_of(store, Some(measured)).ok()?));
                CommitStep { verdict: Some(marker.verdict), detail: measured.reason.clone(), named_path, ..step }
            }
            None => CommitStep { kind: "marker_adopted".into(), ..step },
        },
        Event::Configured { settings } => CommitStep { detail: Some(settings.source.clone()), ..step },
        Event::CheckpointVoided { reason } => CommitStep { detail: Some(reason.clone()), ..step },
        Event::RunFailed(failure) => {
            CommitStep { detail: Some(failure.reason.clone()), revision: failure.revision.clone(), ..step }
        }
        Event::SnapshotRefused(snapshot) => {
            CommitStep { detail: Some(snapshot.reason.clone()), revision: snapshot.revision.clone(), ..step }
        }
        Event::BuildPassed(build) => CommitStep { revision: Some(build.commit.clone()), ..step },
        Event::ReimportScheduled { cause: ReimportCause::Drift(revision) } => {
            CommitStep { revision: Some(revision.clone()), ..step }
        }
        _ => step,
    }
}
