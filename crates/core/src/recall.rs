//! What upstream has done with people's changes since the last run: taken one that was offered, or taken one back.
//! A run appends these events before it plans.

use crate::{
    Event, NodePath, PageError, Pages, Reading, Reversal, State, Tree,
    rewrite::{StoredBodies, after_rewrite},
};

/// The events that bring people's changes up to date with `reading`.
pub fn recall(
    state: &State,
    reading: Reading<'_>,
    bodies: StoredBodies<'_>,
    pages: &dyn Pages,
) -> Result<Vec<Event>, PageError> {
    let (manifest, mut events) = (reading.upstream.manifest, after_rewrite(state, reading, bodies, pages)?);
    let restored: Vec<_> = events.iter().filter_map(|event| Some(event.write()?.0.clone())).collect();
    let is_free = |path: &NodePath| !state.local.contains_key(path) && state.claim_on(path).is_none();

    let mut arrived = Vec::new();
    for (path, offer) in state.local.iter().filter_map(|(path, change)| Some((path, change.offered?))) {
        arrived.extend((reading.shipped(path, pages)? == Some(offer.version)).then(|| path.clone()));
    }
    if !arrived.is_empty() {
        let revision = reading.upstream.revision.clone();
        events.push(Event::ChangesArrived { paths: arrived, revision, dropped: Vec::new() });
    }

    let mut replaced = Vec::new();
    // What came back under a claim has not been looked at yet.
    let seen = if state.unclaimed { Tree::default() } else { state.manifest() };
    let is_open = |path: &NodePath| is_free(path) && restored.binary_search(path).is_err();
    let changed = (!state.deleted.is_empty()).then(|| seen.diff_from(manifest, "", pages));
    for difference in changed.into_iter().flatten() {
        let (path, shipped) = difference.map(|difference| (difference.path, difference.after))?;
        let Some((change, shipped)) = state.deleted.get(&path).zip(shipped).filter(|_| is_open(&path)) else {
            continue;
        };
        if change.base.is_some_and(|base| base.hash == shipped.hash) {
            let (previous, base, cause) = (state.get(&path, pages)?, Some(shipped), Reversal::Returned);
            events.push(Event::ChangeRestored { path, version: None, previous, base, cause, earlier_pushes: 0 });
        } else if !state.system.contains_key(&path) {
            replaced.push(path);
        }
    }
    if !replaced.is_empty() {
        events.push(Event::ChangesSettled { paths: Vec::new(), discarded: Vec::new(), replaced });
    }
    Ok(events)
}
