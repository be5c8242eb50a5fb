//! The planner: what a run does with each path, and whether it may prune.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Bound,
};

use crate::{
    Edit, Event, FailedNode, GapKind, Hash, LocalChange, NodePath, Outcome, PageError, Pages, PreserveReason,
    Preserved, PruneMode, Standing, Survey, Transition, Tree, Undone, Verdict,
};

/// Below this net loss, a prune is too small to be taken for an accident.
const SMALLEST_GUARDED_SHRINK: u64 = 10;

/// What a run may do.
#[derive(Clone, Debug)]
pub struct Policy<'a> {
    /// Which nodes may be pruned.
    pub prune: PruneMode,
    /// Whether a large prune needs approval.
    pub guard: Guard,
    /// Whether local changes give way to upstream.
    pub force: bool,
    /// What was ruled on single nodes.
    pub rulings: &'a Rulings,
}

/// The guard against a complete listing that is an accident.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Refuse a prune for an empty source, of what the source now leaves out, or for too large a net loss.
    MaxShrink {
        /// The largest loss, as a share of the import's nodes.
        percent: u8,
        /// How many nodes recent runs took already. They count towards the loss.
        recent_loss: u64,
    },
    /// Someone approved this content, or the source certifies it.
    Waived,
    /// Refuse the prune for this reason.
    Refuse(String),
}

/// Facts about single nodes that take I/O or the host's code to establish.
#[derive(Clone, Debug, Default)]
pub struct Rulings {
    /// Upstream's nodes that the validator refused, with its reasons.
    pub refused: BTreeMap<NodePath, String>,
    /// Nodes whose prune the host vetoed, with its reasons.
    pub vetoed: BTreeMap<NodePath, String>,
    /// Local changes whose node upstream seems to have moved, with words that name the paths which fit equally.
    pub ambiguous: BTreeMap<NodePath, String>,
    /// Nodes whose bytes are lost from the store.
    pub lost: BTreeSet<NodePath>,
    /// Where the store has lost the very names of nodes.
    pub unlisted: Vec<FailedNode>,
}

/// What a run does. Every list is in path order.
#[derive(Debug, Default)]
pub struct Plan {
    /// Nodes that take upstream's version.
    pub written: Vec<NodePath>,
    /// Nodes that go.
    pub pruned: Vec<NodePath>,
    /// Local changes that upstream now has too.
    pub settled: Vec<NodePath>,
    /// Local changes that a forced run gives up.
    pub discarded: Vec<NodePath>,
    /// The system's writes that give way.
    pub replaced: Vec<NodePath>,
    /// What is left undone.
    pub undone: Undone,
    /// How many nodes the prune mode keeps although upstream lacks them.
    pub retained: u64,
    /// Why the prune is refused.
    pub refusal: Option<String>,
    /// The code of the nodes that upstream lacks and that go unless the prune is refused. There is none without such
    /// nodes, or if the listing is incomplete, which no approval can make up for.
    pub approval: Option<Hash>,
    /// Where the partition goes on differing from the manifest.
    exceptions: Vec<Edit>,
}

/// What happens to one path.
#[derive(Clone, PartialEq)]
enum Step {
    Agree,
    Write,
    Prune,
    /// Claimed, or hidden by a gap that is named on its own.
    Leave,
    Retain,
    Unpruned,
    Preserve(PreserveReason, Option<String>),
    Fail(String),
}

/// Decides a run.
pub fn plan(survey: &Survey<'_>, policy: &Policy<'_>) -> Plan {
    let gaps = GapIndex::of(survey);
    let mut steps: Vec<_> = survey.standings.iter().map(|standing| step_for(standing, survey, &gaps, policy)).collect();
    let incomplete = incomplete_listing(survey);
    let approval = approval_code(survey, &steps).filter(|_| incomplete.is_none());
    let refusal = incomplete.or_else(|| prune_refusal(survey, &steps, &gaps, &policy.guard));
    if refusal.is_some() {
        distrust_absence(survey, &mut steps);
    }
    block_clashes(survey, &mut steps);
    note_moves(survey, &mut steps, policy.rulings);
    Plan { refusal, approval, ..gather(survey, steps, policy.rulings) }
}

/// The per-path table.
fn step_for(standing: &Standing, survey: &Survey<'_>, gaps: &GapIndex<'_>, policy: &Policy<'_>) -> Step {
    let state = survey.state;
    let Standing { path, held, shipped } = standing;
    let local = state.local.get(path);
    if state.claim_on(path).is_some() || gaps.failed.contains(path.as_str()) {
        return Step::Leave;
    }
    if shipped.is_none() && gaps.is_unlisted(path) {
        return local.map_or(Step::Leave, |change| Step::Preserve(change.reason(change.base), None));
    }
    if held == shipped {
        return Step::Agree;
    }
    if let Some(reason) = policy.rulings.refused.get(path) {
        return Step::Fail(reason.clone());
    }
    match (local, shipped) {
        (Some(change), _) if !policy.force => keep(change, standing),
        (_, Some(_)) => Step::Write,
        (None, None) if !mode_prunes(policy.prune, path, survey) => Step::Retain,
        (_, None) => match policy.rulings.vetoed.get(path) {
            Some(reason) => Step::Preserve(PreserveReason::Vetoed, Some(reason.clone())),
            None => Step::Prune,
        },
    }
}

fn keep(change: &LocalChange, standing: &Standing) -> Step {
    Step::Preserve(change.reason(standing.shipped), change.reversal.map(|reversal| reversal.describe().into()))
}

fn mode_prunes(mode: PruneMode, path: &NodePath, survey: &Survey<'_>) -> bool {
    match mode {
        PruneMode::Mirror => true,
        PruneMode::Owned => !survey.never_shipped.contains(path),
        PruneMode::Never => false,
    }
}

fn incomplete_listing(survey: &Survey<'_>) -> Option<String> {
    let gap = survey.gaps.iter().find(|gap| gap.kind == GapKind::Unlisted)?;
    Some(format!("the listing is incomplete: `{}` could not be read: {}", folder_name(&gap.path), gap.reason))
}

fn all_pruned<'a>(survey: &'a Survey<'_>, steps: &'a [Step]) -> impl Iterator<Item = &'a NodePath> {
    steps.iter().zip(&survey.standings).filter(|(step, _)| **step == Step::Prune).map(|(_, standing)| &standing.path)
}

/// The import's nodes that `steps` prune.
fn pruned_nodes<'a>(survey: &'a Survey<'_>, steps: &'a [Step]) -> impl Iterator<Item = &'a NodePath> {
    all_pruned(survey, steps).filter(|path| !survey.state.local.contains_key(*path))
}

fn approval_code(survey: &Survey<'_>, steps: &[Step]) -> Option<Hash> {
    let code_of = |paths: &mut dyn Iterator<Item = &NodePath>| {
        let mut hasher = blake3::Hasher::new_derive_key("truemark approval 1");
        for path in paths {
            hasher.update(path.as_bytes()).update(b"\0");
        }
        (hasher.count() > 0).then(|| hasher.finalize().into())
    };
    // A forced run may prune nothing but local changes, and its refusal needs a code too.
    code_of(&mut pruned_nodes(survey, steps)).or_else(|| code_of(&mut all_pruned(survey, steps)))
}

fn prune_refusal(survey: &Survey<'_>, steps: &[Step], gaps: &GapIndex<'_>, guard: &Guard) -> Option<String> {
    let (percent, recent_loss) = match guard {
        Guard::MaxShrink { percent, recent_loss } => (u64::from(*percent), *recent_loss),
        Guard::Waived => return None,
        Guard::Refuse(reason) => return Some(reason.clone()),
    };
    let source_is_empty = survey.manifest.len == 0 && survey.gaps.iter().all(|gap| gap.kind == GapKind::Ignored);
    if source_is_empty && steps.contains(&Step::Prune) {
        return Some("the source is empty".into());
    }
    if let Some(path) = pruned_nodes(survey, steps).find(|path| gaps.is_ignored(path)) {
        return Some(format!("the source still has `{path}`, but it is now left out"));
    }
    let is_added = |(step, standing): &(&Step, &Standing)| **step == Step::Write && standing.held.is_none();
    let pruned = pruned_nodes(survey, steps).count() as u64;
    let net = pruned.saturating_sub(steps.iter().zip(&survey.standings).filter(is_added).count() as u64);
    let (loss, largest) = (recent_loss + net, recent_loss + survey.import_nodes);
    let earlier = if recent_loss > 0 { format!(", after {recent_loss} in recent runs,") } else { String::new() };
    (net > 0 && loss >= SMALLEST_GUARDED_SHRINK && loss * 100 > largest * percent)
        .then(|| format!("pruning {pruned} nodes{earlier} would shrink the partition by more than {percent}%"))
}

/// With the prune refused, that upstream lacks a path neither takes a node away nor settles a person's delete.
fn distrust_absence(survey: &Survey<'_>, steps: &mut [Step]) {
    for (step, standing) in steps.iter_mut().zip(&survey.standings).filter(|(_, standing)| standing.shipped.is_none()) {
        match (&step, survey.state.local.get(&standing.path)) {
            (Step::Prune, change) => *step = change.map_or(Step::Unpruned, |change| keep(change, standing)),
            (Step::Agree, Some(change)) if change.base.is_some() => {
                *step = Step::Preserve(PreserveReason::Deleted, None)
            }
            _ => {}
        }
    }
}

/// Stops each write that would put a file where a kept node needs a folder, or the reverse.
fn block_clashes(survey: &Survey<'_>, steps: &mut [Step]) {
    let standings = &survey.standings;
    let kept: BTreeMap<&str, usize> = (standings.iter().enumerate())
        .filter(|(index, standing)| {
            standing.held.is_some() && standing.shipped.is_none() && steps[*index] != Step::Prune
        })
        .map(|(index, standing)| (standing.path.as_str(), index))
        .collect();
    if kept.is_empty() {
        return;
    }
    for (index, Standing { path, .. }) in standings.iter().enumerate() {
        let is_write = steps[index] == Step::Write;
        if !is_write && !matches!(steps[index], Step::Preserve(..)) || standings[index].shipped.is_none() {
            continue;
        }
        let folder = format!("{path}/");
        let below = kept.range::<str, _>((Bound::Included(folder.as_str()), Bound::Unbounded));
        let below = below.take_while(|(blocker, _)| blocker.starts_with(&folder));
        let (mut by_person, mut by_other) = (false, None);
        for (blocker, &at) in path.ancestors().filter_map(|above| kept.get_key_value(above)).chain(below) {
            if matches!(steps[at], Step::Preserve(..)) && survey.state.local.contains_key(*blocker) {
                by_person = true;
                if is_write && !matches!(steps[at], Step::Preserve(PreserveReason::Conflict, Some(_))) {
                    steps[at] = Step::Preserve(
                        PreserveReason::Conflict,
                        Some(format!("it is in the way of upstream's `{path}`")),
                    );
                }
            } else {
                by_other = by_other.or(Some(blocker));
            }
        }
        if is_write && by_person {
            steps[index] = survey.state.local.get(path).map_or(Step::Leave, |change| keep(change, &standings[index]));
        } else if let (true, Some(blocker)) = (is_write, by_other) {
            steps[index] = Step::Fail(format!("`{blocker}` is in the way, and was not pruned"));
        }
    }
}

/// Where upstream has changed a node that a person moved, the conflict is at the new path.
fn note_moves(survey: &Survey<'_>, steps: &mut [Step], rulings: &Rulings) {
    let standings = &survey.standings;
    for (index, Standing { path, .. }) in standings.iter().enumerate() {
        if let (Step::Preserve(PreserveReason::Conflict, detail @ None), Some(places)) =
            (&mut steps[index], rulings.ambiguous.get(path))
        {
            *detail = Some(places.clone());
        }
        let origin =
            survey.state.move_origin(path).filter(|_| matches!(steps[index], Step::Preserve(PreserveReason::Added, _)));
        let Some(Ok(at)) = origin.map(|(from, _)| standings.binary_search_by(|other| other.path.cmp(from))) else {
            continue;
        };
        if matches!(steps[at], Step::Preserve(PreserveReason::Conflict, _)) {
            let from = &standings[at].path;
            steps[index] = Step::Preserve(
                PreserveReason::Conflict,
                Some(format!("it was moved from `{from}`, which upstream has changed")),
            );
            steps[at] = Step::Preserve(
                PreserveReason::Deleted,
                Some(format!("it was moved to `{path}`, which is in conflict")),
            );
        }
    }
}

fn gather(survey: &Survey<'_>, steps: Vec<Step>, rulings: &Rulings) -> Plan {
    let state = survey.state;
    let mut plan = Plan::default();
    for (step, Standing { path, held, shipped }) in steps.into_iter().zip(&survey.standings) {
        let local = state.local.get(path);
        if !matches!(step, Step::Agree | Step::Write | Step::Prune) {
            plan.exceptions.push((path.clone(), *held));
        } else if local.is_some() {
            if step == Step::Agree { &mut plan.settled } else { &mut plan.discarded }.push(path.clone());
        } else if state.system.contains_key(path) {
            plan.replaced.push(path.clone());
        }
        match step {
            Step::Agree | Step::Leave => {}
            Step::Write => plan.written.push(path.clone()),
            Step::Prune => plan.pruned.push(path.clone()),
            Step::Retain => plan.retained += 1,
            Step::Unpruned => plan.undone.unpruned.push(path.clone()),
            Step::Preserve(reason, detail) => {
                let author = local.map(|change| change.author.clone());
                plan.undone.preserved.push(Preserved { path: path.clone(), reason, author, detail });
            }
            Step::Fail(reason) => {
                let refused = shipped.filter(|_| rulings.refused.contains_key(path)).map(|version| version.hash);
                plan.undone.failed.push(FailedNode { path: path.to_string(), reason, refused });
            }
        }
    }
    plan.undone.failed.extend(survey.gaps.iter().filter_map(|gap| match gap.kind {
        GapKind::Unlisted => Some(FailedNode::new(folder_name(&gap.path), &gap.reason)),
        GapKind::Refused | GapKind::Unreadable if state.claim_on(&gap.path).is_none() => {
            let change = state.local.get(gap.path.as_str());
            let kept = change.map(|change| format!("; {}'s change there is kept", change.author)).unwrap_or_default();
            Some(FailedNode::new(&gap.path, format!("{}{kept}", gap.reason)))
        }
        _ => None,
    }));
    let stays =
        |path: &&NodePath| plan.written.binary_search(path).is_err() && plan.pruned.binary_search(path).is_err();
    let lost = rulings.lost.iter().filter(stays).map(|path| {
        FailedNode::new(path.as_str(), "its bytes are lost from the store and upstream lacks them; write or delete it")
    });
    plan.undone.failed.extend(lost.chain(rulings.unlisted.iter().cloned()));
    plan.undone.failed.sort_by(|a, b| a.path.cmp(&b.path));
    plan.undone.failed.dedup_by(|a, b| a.path == b.path);
    plan
}

fn folder_name(path: &str) -> String {
    if path.is_empty() { "./".into() } else { format!("{path}/") }
}

struct GapIndex<'a> {
    failed: HashSet<&'a str>,
    unlisted: HashSet<&'a str>,
    ignored: HashSet<&'a str>,
}

impl<'a> GapIndex<'a> {
    fn of(survey: &Survey<'a>) -> Self {
        let paths = |kinds: &[GapKind]| {
            survey.gaps.iter().filter(|gap| kinds.contains(&gap.kind)).map(|gap| gap.path.as_str()).collect()
        };
        Self {
            failed: paths(&[GapKind::Refused, GapKind::Unreadable]),
            unlisted: paths(&[GapKind::Unlisted]),
            ignored: paths(&[GapKind::Ignored]),
        }
    }

    fn is_unlisted(&self, path: &NodePath) -> bool {
        is_within_any(path, &self.unlisted)
    }

    fn is_ignored(&self, path: &NodePath) -> bool {
        is_within_any(path, &self.ignored)
    }
}

fn is_within_any(path: &NodePath, folders: &HashSet<&str>) -> bool {
    !folders.is_empty() && path.ancestors().chain(["", path]).any(|folder| folders.contains(folder))
}

impl Plan {
    /// The verdict of a run that carries this plan out.
    pub fn verdict(&self) -> Verdict {
        Verdict {
            outcome: Outcome::Imported,
            preserved: Some(self.undone.preserved.len() as u64),
            failed: Some(self.undone.failed.len() as u64),
            prune_refused: Some(self.refusal.is_some()),
        }
    }

    /// The events that carry this plan out, without the marker. `commits` is the stored list of the source's commits.
    pub fn events(
        &self,
        survey: &Survey<'_>,
        revision: Option<&str>,
        commits: Option<Hash>,
        pages: &dyn Pages,
    ) -> Result<Vec<Event>, PageError> {
        let mut events = Vec::new();
        let transition = |from: Tree, to: Tree, paths: &[NodePath]| Transition {
            from,
            to,
            count: paths.len() as u64,
            revision: revision.map(Into::into),
            commits,
        };
        if !self.written.is_empty() || !self.pruned.is_empty() {
            // The prune comes first, so that no point in the log has a file and a folder of one name.
            let before = survey.state.whole_tree(pages)?;
            let pruned = before.edit(self.pruned.iter().map(|path| (path.clone(), None)), pages)?;
            if !self.pruned.is_empty() {
                events.push(Event::NodesPruned(transition(before, pruned, &self.pruned)));
            }
            if !self.written.is_empty() {
                let after = survey.manifest.edit(self.exceptions.iter().cloned(), pages)?;
                events.push(Event::NodesImported(transition(pruned, after, &self.written)));
            }
        }
        if !(self.settled.is_empty() && self.discarded.is_empty() && self.replaced.is_empty()) {
            events.push(Event::ChangesSettled {
                paths: self.settled.clone(),
                discarded: self.discarded.clone(),
                replaced: self.replaced.clone(),
            });
        }
        Ok(events)
    }
}
