//! The paths that reasons name, so that a reader can link them without parsing the words.
//!
//! The log has a reason only as a sentence. So the nodes that it can be about are looked up in the state, and those
//! that it quotes are kept.

use std::collections::BTreeSet;

use truemark_core::{FailedNode, NodePath, Preserved, Salvage, State, Undone};
use truemark_store::Store;

use crate::content::AMBIGUOUS_MOVE;

/// Whether `reason` names exactly this path.
pub(super) fn quotes(reason: &str, path: &str) -> bool {
    reason.contains(&format!("`{path}`"))
}

/// Most reasons quote nothing, and cost no look-up.
pub(super) fn may_quote(reason: &str) -> bool {
    reason.contains('`')
}

/// What the reason for a refused prune names: a folder that could not be listed, or a node that is now left out.
pub(super) fn in_refusal(reason: &str, undone: &Undone) -> Option<String> {
    let failed = undone.failed.iter().map(|failed| failed.path.as_str());
    let mut candidates = failed.chain(undone.unpruned.iter().map(NodePath::as_str));
    may_quote(reason).then(|| candidates.find(|path| quotes(reason, path)).map(Into::into)).flatten()
}

/// The nodes that are in the way of those left undone, that those are in the way of, or at the other end of a move.
pub(super) fn in_nodes(
    store: &Store,
    state: &State,
    preserved: &[Preserved],
    failed: &[FailedNode],
) -> BTreeSet<String> {
    let (pages, mut named) = (Salvage(store), BTreeSet::new());
    // A page that cannot be read costs a link, and must not cost the status.
    for FailedNode { path, reason, .. } in failed.iter().filter(|failed| may_quote(&failed.reason)) {
        let Ok(path) = NodePath::new(path) else { continue };
        let blocker = state.blockers_of(&path, &pages).map_while(Result::ok).find(|other| quotes(reason, other));
        named.extend(blocker.map(|blocker| blocker.to_string()));
    }
    for Preserved { path, detail, .. } in preserved {
        let Some(detail) = detail.as_ref().filter(|detail| may_quote(detail)) else { continue };
        if let Some((from, _)) = state.move_origin(path).filter(|(from, _)| quotes(detail, from)) {
            named.extend([from.to_string(), path.to_string()]);
            continue;
        }
        if let Some(places) = detail.strip_prefix(AMBIGUOUS_MOVE) {
            let is_shipped = |place: &&str| matches!(state.manifest().get(place, &pages), Ok(Some(_)));
            named.extend(places.split('`').skip(1).step_by(2).filter(is_shipped).map(String::from));
            continue;
        }
        let below = state.manifest().entries_from(&format!("{path}/"), &pages).map_while(Result::ok);
        let below = below.take_while(|(other, _)| other.is_within(path)).map(|(other, _)| other.to_string());
        named.extend(path.ancestors().map(String::from).chain(below).find(|other| quotes(detail, other)));
    }
    named
}
