use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{
    Condition, FailureKind, Hash, NodePath, PartitionName, PreserveReason, Preserved, Settings, State, Undone, Verdict,
};
use truemark_store::Store;

use super::{View, named};
use crate::{
    content::{replan, standing_guard, undone_of},
    model::{Config, Follower, Lag, ReplicaStatus, Result, unless_lost},
    partition::Partition,
};

/// How a partition stands, as far as its log and the disk tell. No source is read for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    /// The partition.
    pub partition: PartitionName,
    /// Its standing in one word.
    pub state: Condition,
    /// How urgently a person should look.
    pub urgency: Urgency,
    /// Why it is not converged, in words.
    pub reason: Option<String>,
    /// The stable name of the last run's failure.
    pub failure: Option<FailureKind>,
    /// Whether some of its content is gone from the store.
    pub content_lost: bool,
    /// The number of nodes.
    pub nodes: u64,
    /// The log's last event.
    pub seq: u64,
    /// Its hash. `verify` can later check that it is still in the chain.
    pub head: Hash,
    /// The last revision at which the partition converged.
    pub baseline: Option<String>,
    /// The last revision that a run tried.
    pub attempted: Option<String>,
    /// The latest marker.
    pub marker: Option<MarkerStatus>,
    /// What that marker's run left undone.
    pub paths: Undone,
    /// The code that approves the refused prune, for exactly the nodes in `paths.unpruned`.
    pub approval: Option<Hash>,
    /// What a run would preserve now, if there have been writes since that one.
    pub preserved_now: Option<Vec<Preserved>>,
    /// The paths that `reason` and the reasons of single nodes name, such as a node that is in another's way.
    pub named_paths: BTreeSet<String>,
    /// How many local changes there are now, claimed or not.
    pub local: u64,
    /// How many of the import's nodes the prune mode keeps although upstream lacks them.
    pub retained: u64,
    /// The nodes and subtrees that are out of syncing.
    pub claims: Vec<NodePath>,
    /// Claimed nodes that a purge erased. No run brings them back while they are claimed.
    pub erased: Vec<NodePath>,
    /// When the partition stopped being converged, or was made.
    pub unconverged_since: Option<Timestamp>,
    /// Since when the source has been known to be ahead: a webhook's run is owed, or the branch has gone on from its
    /// latest green commit.
    pub behind_source_since: Option<Timestamp>,
    /// Whether a re-import is scheduled.
    pub reimport_pending: bool,
    /// The mirrors and other subscribers that are behind, each with since when and why.
    pub behind: Vec<Lag>,
    /// Those that are not, each with the event that it has reached.
    pub followers: Vec<Follower>,
    /// Whether a run is in progress.
    pub running: bool,
    /// How many runs in a row have crashed in this process.
    pub crashes: u32,
    /// The latest commit with a successful build.
    pub green: Option<String>,
    /// A feed's generation.
    pub generation: Option<String>,
    /// When a run last confirmed the content, for a feed or a partition with a retention limit.
    pub confirmed_at: Option<Timestamp>,
    /// When a feed was last read in full, which finds the removals that its changes do not report.
    pub full_read_at: Option<Timestamp>,
    /// The end of a pause that the server asked for, or that crashes earned.
    pub wait_until: Option<Timestamp>,
    /// The one replica that reads the source, if it is on one machine.
    pub owner: Option<String>,
    /// How the replica that answers stands to its database.
    pub replica: Option<ReplicaStatus>,
    /// The settings.
    pub settings: Settings,
}

impl Status {
    /// What is kept against upstream now, counting the writes since the last run.
    pub fn preserved(&self) -> &[Preserved] {
        self.preserved_now.as_ref().unwrap_or(&self.paths.preserved)
    }

    /// What a list of partitions says of this one: its `reason`, unless a conflict is all that needs a person.
    pub fn summary(&self) -> Option<String> {
        let is_stuck = self.approval.is_some() || self.marker.as_ref().is_some_and(MarkerStatus::is_stuck);
        let only_conflicts = self.urgency == Urgency::Blocked && !is_stuck;
        only_conflicts.then(|| conflicts_in(self.preserved())).flatten().or_else(|| self.reason.clone())
    }

    /// The path that [`Status::summary`] names, if it names one.
    pub fn summary_path(&self) -> Option<&str> {
        let summary = self.summary()?;
        let conflict = self.preserved().iter().find(|kept| kept.reason == PreserveReason::Conflict);
        let mut candidates =
            conflict.map(|kept| kept.path.as_str()).into_iter().chain(self.named_paths.iter().map(String::as_str));
        candidates.find(|path| named::quotes(&summary, path))
    }
}

impl View {
    /// Why the partition needed a person at this point, if it was failing or blocked. Lost content does not count, since
    /// the log does not record it. It blocks.
    pub fn needs_attention(&self) -> Result<Option<String>> {
        let (store, state) = (self.store(), self.state());
        let last = unless_lost(undone_of(store, state.measured()))?.unwrap_or_default().preserved;
        let (preserved, condition) = (preserved_now(store, state, &last)?.unwrap_or(last), state.condition());
        Ok(match urgency(condition, false, is_stuck(state), &preserved) {
            Urgency::Blocked if !is_stuck(state) => conflicts_in(&preserved),
            Urgency::Failing | Urgency::Blocked => Some(reason(state, condition, None).unwrap_or_default()),
            Urgency::Diverged | Urgency::Converged => None,
        })
    }
}

/// Why a partition that follows green builds has no content yet.
pub(crate) const AWAITING_BUILD: &str = "no build of the branch has passed yet; wait for one, or follow pushes";

// The troubles that the log does not record.
const LOST: &str = "content is lost from the store; the next run fetches what the source still has";
const EXPIRED: &str = "upstream's content is past its retention, and is refused to readers until a run confirms it";
const STILL_STORED: &str = "redacted bytes are still on disk; `gc` erases them";

/// How urgently a person should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    /// The source, the log or some content cannot be read.
    Failing,
    /// A prune is refused, a node failed or a change is in conflict.
    Blocked,
    /// Not converged, and nothing is wrong.
    Diverged,
    /// Converged.
    Converged,
}

impl fmt::Display for Urgency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Failing => "failing",
            Self::Blocked => "blocked",
            Self::Diverged => "diverged",
            Self::Converged => "converged",
        })
    }
}

/// A marker's claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct MarkerStatus {
    /// The source's fingerprint.
    pub fingerprint: String,
    /// What was left undone.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl MarkerStatus {
    /// Whether its run refused a prune or failed a node.
    pub fn is_stuck(&self) -> bool {
        leaves_stuck(self.verdict)
    }
}

pub(crate) fn status(partition: &Partition, config: &Config, replica: Option<ReplicaStatus>) -> Result<Status> {
    let (name, store, current) = (&partition.name, &*partition.store, partition.current());
    let (settings, state, notes) = (current.settings(name)?, &current.state, &current.notes);
    let mut paths = unless_lost(undone_of(store, state.measured()))?.unwrap_or_default();
    if let Some(snapshot) = &state.refused_snapshot {
        paths.unpruned =
            unless_lost(store.read_value::<Undone>(snapshot.undone).map_err(Into::into))?.unwrap_or_default().unpruned;
    }
    let preserved_now = preserved_now(store, state, &paths.preserved)?;
    let is_lost = partition.content_is_lost(&current)?;
    let (health, now) = (partition.health(), partition.now());
    let is_expired = current.is_expired(|| now) && state.upstream.is_some();
    let troubles = [(is_lost, LOST), (is_expired, EXPIRED), (notes.shared.erasing.is_some(), STILL_STORED)];
    let trouble = troubles.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
    let condition = match state.condition() {
        Condition::Converged if trouble.is_some() => Condition::Diverged,
        condition => condition,
    };
    let asked_wait = notes.wait_for(settings).map(|wait| wait.until).filter(|until| *until > now);
    let has_generations = config.traits(settings).generations;
    let marker = state.marker.as_ref();
    let marker = marker.map(|marker| MarkerStatus { fingerprint: marker.fingerprint.clone(), verdict: marker.verdict });
    let (reason, preserved) = (reason(state, condition, trouble), preserved_now.as_ref().unwrap_or(&paths.preserved));
    let mut named_paths = named::in_nodes(store, state, preserved, &paths.failed);
    named_paths.extend(reason.as_ref().and_then(|reason| named::in_refusal(reason, &paths)));
    Ok(Status {
        partition: name.clone(),
        state: condition,
        approval: state.approval(),
        erased: state.erased.iter().cloned().collect(),
        urgency: urgency(condition, trouble.is_some(), is_stuck(state), preserved),
        reason,
        failure: state.failure.as_ref().map(|failure| failure.code),
        content_lost: is_lost,
        nodes: state.nodes,
        seq: current.head.seq,
        head: current.head.hash,
        baseline: state.baseline.clone(),
        attempted: state.attempted.clone(),
        marker,
        paths,
        preserved_now,
        named_paths,
        local: state.local.len() as u64,
        retained: state.measured().map_or(0, |measured| measured.retained),
        claims: state.claims.iter().cloned().collect(),
        unconverged_since: state.unconverged_since,
        behind_source_since: notes.shared.behind_since(settings),
        reimport_pending: state.reimport.is_some(),
        behind: notes.lags.clone().unwrap_or_default(),
        followers: partition.followers.lock().clone(),
        running: health.running,
        crashes: health.crashes,
        green: state.green.as_ref().map(|build| build.commit.clone()),
        generation: state.upstream.as_ref().and_then(|upstream| upstream.revision.clone()).filter(|_| has_generations),
        confirmed_at: notes.shared.confirmed,
        full_read_at: notes.shared.full_read.filter(|_| has_generations),
        wait_until: asked_wait.max(health.pause_left().and_then(|pause| now.checked_add(pause).ok())),
        owner: notes.shared.owner.clone(),
        replica,
        settings: Settings::clone(settings),
    })
}

/// What a run would preserve now, if that may differ from what the `last` one did.
fn preserved_now(store: &Store, state: &State, last: &[Preserved]) -> Result<Option<Vec<Preserved>>> {
    if state.marker_stands || state.local.is_empty() && last.is_empty() {
        return Ok(None);
    }
    if state.upstream.is_some() {
        return Ok(unless_lost(replan(store, state, standing_guard(state)))?.map(|plan| plan.undone.preserved));
    }
    // A purge leaves no manifest to plan against.
    let still_local = last.iter().filter(|kept| state.local.contains_key(&kept.path));
    Ok((state.purged_at > 0).then(|| still_local.cloned().collect()))
}

fn leaves_stuck(verdict: Verdict) -> bool {
    verdict.prune_refused == Some(true) || verdict.failed > Some(0)
}

fn is_stuck(state: &State) -> bool {
    state.refused_snapshot.is_some() || state.marker.as_ref().is_some_and(|marker| leaves_stuck(marker.verdict))
}

fn conflicts_in(preserved: &[Preserved]) -> Option<String> {
    let mut conflicts = preserved.iter().filter(|kept| kept.reason == PreserveReason::Conflict);
    let (first, others) = (conflicts.next()?, conflicts.count());
    let verb = if others == 0 { "is".into() } else { format!("and {others} more are") };
    Some(format!("`{}` {verb} in conflict with upstream", first.path))
}

fn urgency(condition: Condition, has_trouble: bool, is_stuck: bool, preserved: &[Preserved]) -> Urgency {
    let has_conflict = preserved.iter().any(|kept| kept.reason == PreserveReason::Conflict);
    match condition {
        Condition::Failed | Condition::Withheld => Urgency::Failing,
        _ if has_trouble => Urgency::Failing,
        Condition::Converged => Urgency::Converged,
        _ if has_conflict || is_stuck => Urgency::Blocked,
        _ => Urgency::Diverged,
    }
}

fn reason(state: &State, condition: Condition, trouble: Option<&str>) -> Option<String> {
    if let Some(failure) = &state.failure {
        return Some(failure.reason.clone());
    }
    if let Some(snapshot) = &state.refused_snapshot {
        return Some(snapshot.reason.clone());
    }
    let verdict = state.marker.as_ref().map_or(Verdict::FAILED, |marker| marker.verdict);
    Some(match (condition, verdict.failed, verdict.preserved) {
        (Condition::Converged, ..) => return None,
        (Condition::Withheld, ..) => "upstream's content is refused to readers until a run is authorised again".into(),
        _ if trouble.is_some() => trouble?.into(),
        (Condition::New, ..) if state.awaits_build() => AWAITING_BUILD.into(),
        (Condition::New, ..) => "no run has read the source yet".into(),
        (Condition::Unknown, ..) => "its marker does not say what was left undone, so it earns one re-import".into(),
        _ if state.upstream.is_none() => "upstream's content was purged".into(),
        _ if state.reconfigured => "its settings changed after the last run".into(),
        _ if state.reimport.is_some() => "the host reported drift, so a reconciling run is due".into(),
        _ if verdict.prune_refused == Some(true) => state.measured()?.reason.clone()?,
        (_, Some(failed @ 1..), _) => format!("{failed} of upstream's nodes did not land"),
        _ if !state.marker_stands => "it changed after the last run".into(),
        (_, _, Some(1)) => "1 of its nodes is kept against upstream".into(),
        (_, _, preserved) => format!("{} of its nodes are kept against upstream", preserved.unwrap_or(0)),
    })
}
