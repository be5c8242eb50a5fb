//! What becomes of pushed changes when a rewrite of upstream's history drops their commits.
//!
//! The source tells of a rewrite only once, so a claim, a gap or a newer local change cannot put the decision off.

use std::collections::HashSet;

use crate::{Event, NodePath, PageError, Pages, PushedChange, Reading, Reversal, State, Version, text};

/// The store's bytes, as far as a rewrite needs them.
#[derive(Clone, Copy)]
pub struct StoredBodies<'a> {
    /// Whether a version's bytes are still in the store.
    pub has: &'a dyn Fn(Version) -> bool,
    /// The bytes, unless they are gone or too large to merge.
    pub read: &'a dyn Fn(Version) -> Option<Vec<u8>>,
}

/// The events that restore each dropped change that upstream now lacks, in path order, and note the others as kept.
pub(crate) fn after_rewrite(
    state: &State,
    reading: Reading<'_>,
    bodies: StoredBodies<'_>,
    pages: &dyn Pages,
) -> Result<Vec<Event>, PageError> {
    if reading.dropped.is_empty() {
        return Ok(Vec::new());
    }
    let (rewrite, dropped) = (Rewrite { state, reading, bodies, pages }, HashSet::<_>::from_iter(reading.dropped));
    let (mut events, mut kept) = (Vec::new(), Vec::new());
    for (path, pushes) in &state.pushed {
        let Some(first) = pushes.iter().position(|pushed| dropped.contains(&pushed.revision)) else { continue };
        let pushes = &pushes[first..];
        let lost = rewrite.lost(path, pushes)?;
        let restored = rewrite.restore(path, lost)?;
        if restored.is_none() || lost.len() < pushes.len() {
            kept.push(path.clone());
        }
        events.extend(restored);
    }
    if !kept.is_empty() {
        let (revision, dropped) = (reading.upstream.revision.clone(), reading.dropped.to_vec());
        events.push(Event::ChangesArrived { paths: kept, revision, dropped });
    }
    Ok(events)
}

struct Rewrite<'a> {
    state: &'a State,
    reading: Reading<'a>,
    bodies: StoredBodies<'a>,
    pages: &'a dyn Pages,
}

impl Rewrite<'_> {
    /// The `dropped` pushes from the first one that upstream's version lacks. Each later one was made on top of it.
    fn lost<'p>(&self, path: &NodePath, dropped: &'p [PushedChange]) -> Result<&'p [PushedChange], PageError> {
        let Some(shipped) = self.reading.shipped(path, self.pages)? else { return Ok(dropped) };
        let local = self.state.local.get(path);
        let last_synced = match local.map(|change| change.base).or(self.state.system.get(path).copied()) {
            Some(base) => base,
            None => self.state.get(path, self.pages)?,
        };
        let has_arrived = local.and_then(|change| change.offered).is_some_and(|offer| offer.version == shipped);
        if has_arrived || shipped == last_synced {
            return Ok(&[]);
        }
        // A later commit may have replaced what a push wrote. If upstream has that instead, the rewrite took nothing.
        let is_kept = |index: usize| {
            let mut versions = dropped[index..].iter().map(|pushed| pushed.change.version).chain([last_synced]);
            versions.any(|version| self.includes(path, shipped, [dropped[index].change.base, version]))
        };
        Ok(&dropped[(0..dropped.len()).take_while(|index| is_kept(*index)).count()..])
    }

    /// Whether `shipped` has the change from `base` to `version`: merging that change into it changes nothing.
    fn includes(&self, path: &NodePath, shipped: Option<Version>, [base, version]: [Option<Version>; 2]) -> bool {
        if version == shipped || version == base {
            return true;
        }
        let (Some(base), Some(ours), Some(theirs)) = (base, version, shipped) else { return false };
        let has_text = || {
            let [base, ours, theirs] = [base, ours, theirs].map(self.bodies.read);
            let theirs = theirs?;
            Some(text::merge(path, &base?, &ours?, &theirs).ok()? == theirs)
        };
        [base.kind, theirs.kind].contains(&ours.kind)
            && ([base.hash, theirs.hash].contains(&ours.hash) || has_text() == Some(true))
    }

    /// The event that makes the `lost` pushes one local change, if there are any and the node can hold them.
    fn restore(&self, path: &NodePath, lost: &[PushedChange]) -> Result<Option<Event>, PageError> {
        let (Some(first), Some(last)) = (lost.first(), lost.last()) else { return Ok(None) };
        let (state, pushed, previous) = (self.state, last.change.version, self.state.get(path, self.pages)?);
        let is_redacted = pushed.is_some_and(|version| state.redacted.contains_key(&version.hash));
        let version = if state.local.contains_key(path) {
            previous
        } else if state.claim_on(path).is_none() && pushed.is_none_or(self.bodies.has) {
            pushed
        } else if previous.is_some() == pushed.is_some() && !is_redacted && previous.is_none_or(self.bodies.has) {
            // The pushed version cannot be written, but the node that is here was made from it.
            previous
        } else {
            return Ok(None);
        };
        let fits = previous.is_some() || version.is_none() || state.blocker_of(path, self.pages)?.is_none();
        Ok(fits.then(|| Event::ChangeRestored {
            path: path.clone(),
            version,
            previous,
            // Without its base the change conflicts with whatever upstream has, so a merge cannot undo any of that.
            base: first.change.base.filter(|base| (self.bodies.has)(*base)),
            cause: Reversal::Rewritten,
            earlier_pushes: lost.len() - 1,
        }))
    }
}
