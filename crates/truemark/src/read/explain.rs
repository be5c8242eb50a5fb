//! Why a node is there or gone, and what the next run will do with it.

use serde::{Deserialize, Serialize};
use truemark_core::{NodePath, PartitionName, Plan, PreserveReason, Version};

use super::{
    View,
    origin::{Origin, is_excluded, origin},
};
use crate::{
    content::{replan, standing_guard},
    model::Result,
};

/// The story of one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Explanation {
    /// The partition.
    pub partition: PartitionName,
    /// The path.
    pub path: NodePath,
    /// The last event that the story includes. All below is as of then.
    pub seq: u64,
    /// What is there.
    pub node: Option<Version>,
    /// What the source last shipped there.
    pub upstream: Option<Version>,
    /// Whose local change it is, if it is one.
    pub local: Option<String>,
    /// The upstream version that the local change was made on.
    pub base: Option<Version>,
    /// The claim that covers it.
    pub claim: Option<NodePath>,
    /// Whether the include and exclude rules leave it out.
    pub excluded: bool,
    /// The event that last changed it. There is none if no node was ever there.
    pub origin: Option<Origin>,
    /// What the next run will do, if the source ships what it last did.
    pub next_run: NextRun,
    /// Why, in words.
    pub next_run_reason: String,
}

/// What a run will do with one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum NextRun {
    /// No run has read the source with these settings.
    Unknown,
    /// Nothing, since it is as upstream has it or is claimed.
    Nothing,
    /// Write upstream's version.
    Write,
    /// Prune it.
    Prune,
    /// End the local change, since upstream has the same.
    Settle,
    /// Keep it against upstream.
    Preserve,
    /// Keep it, because of the prune mode or a refused prune.
    Retain,
    /// Count it as failed.
    Fail,
}

/// It blocks.
pub(crate) fn explain(view: &View, path: NodePath) -> Result<Explanation> {
    let (state, store, origin) = (view.state(), view.store(), origin(view, &path)?);
    let excluded = view.settings().map(|settings| is_excluded(settings, &path)).transpose()?.unwrap_or_default();
    let (node, upstream) = (state.get(&path, store)?, state.manifest().get(&path, store)?);
    let (change, claim) = (state.local.get(&path), state.claim_on(&path).cloned());
    let is_folder = upstream.is_none() && state.nodes_below(&path, store).next().transpose()?.is_some();
    let (next_run, next_run_reason) = match &claim {
        _ if is_folder => (NextRun::Nothing, "it is a folder, and each node in it has its own story".into()),
        Some(claim) => (NextRun::Nothing, format!("the claim on `{claim}` takes it out of syncing")),
        None if !state.resumable && change.is_some() => {
            (NextRun::Preserve, "it is a person's change, which stays unless upstream has the same".into())
        }
        None if !state.resumable => (NextRun::Unknown, "no run has read the source with these settings".into()),
        None => next_run(&replan(store, state, standing_guard(state))?, &path, [node, upstream], excluded),
    };
    let (local, base) = (change.map(|change| change.author.clone()), change.and_then(|change| change.base));
    Ok(Explanation {
        partition: view.name().clone(),
        path,
        seq: view.seq(),
        node,
        upstream,
        local,
        base,
        claim,
        excluded,
        origin,
        next_run,
        next_run_reason,
    })
}

fn next_run(plan: &Plan, path: &NodePath, [node, upstream]: [Option<Version>; 2], excluded: bool) -> (NextRun, String) {
    let covers =
        |failed: &str| failed == path.as_str() || failed == "./" || failed.ends_with('/') && path.starts_with(failed);
    if let Some(preserved) = plan.undone.preserved.iter().find(|preserved| preserved.path == *path) {
        let reason = match preserved.reason {
            PreserveReason::Added => "a person added it, and upstream has nothing there",
            PreserveReason::Edited => "a person edited it, and upstream has not changed it since",
            PreserveReason::Deleted => "a person deleted it, and upstream has not changed it since",
            PreserveReason::Conflict => "a person's change is in conflict with upstream",
            PreserveReason::Vetoed => "the host vetoed its prune",
        };
        return (
            NextRun::Preserve,
            preserved.detail.as_ref().map_or(reason.into(), |detail| format!("{reason}: {detail}")),
        );
    }
    if let Some(failed) = plan.undone.failed.iter().find(|failed| covers(&failed.path)) {
        return (NextRun::Fail, failed.reason.clone());
    }
    if let Some(refusal) = plan.refusal.as_ref().filter(|_| plan.undone.unpruned.contains(path)) {
        let absence = if excluded { "the rules leave it out" } else { "upstream lacks it" };
        return (NextRun::Retain, format!("{absence}, but the prune is refused: {refusal}"));
    }
    let (next_run, reason) = match (node, upstream) {
        _ if plan.written.contains(path) => (NextRun::Write, "it differs from upstream, and is no person's change"),
        _ if plan.pruned.contains(path) && excluded => (NextRun::Prune, "the include and exclude rules leave it out"),
        _ if plan.pruned.contains(path) => (NextRun::Prune, "upstream lacks it, and it is no person's change"),
        _ if plan.settled.contains(path) => (NextRun::Settle, "upstream has the same as the local change"),
        (None, None) if excluded => (NextRun::Nothing, "the include and exclude rules leave it out"),
        (None, None) => (NextRun::Nothing, "upstream has nothing there either"),
        _ if node == upstream => (NextRun::Nothing, "it is as upstream has it"),
        (_, None) if excluded => (NextRun::Retain, "the rules leave it out, but the prune mode keeps it"),
        (_, None) => (NextRun::Retain, "upstream lacks it, but the prune mode keeps it"),
        (_, Some(_)) => (NextRun::Nothing, "a person's change is in the way of upstream's node"),
    };
    (next_run, reason.into())
}
