use std::sync::Arc;

use jiff::Timestamp;

use super::{LocalChange, Restriction, Shrinkage, State};
use crate::{
    Cause, Event, FailureKind, Follow, Hash, NodePath, Record, ReimportCause, Resolution, Reversal, Settings, Upstream,
};

impl State {
    /// Folds the next record.
    pub fn apply(&mut self, record: &Record) {
        let (event, at) = (&record.event, record.at);
        self.seq += 1;
        if let Some(transition) = event.transition() {
            (self.tree, self.nodes) = (transition.to, transition.to.len);
            self.recent.clear();
            self.marker_stands = false;
        }
        if let Some((path, previous, version)) = event.write() {
            self.nodes = (self.nodes + u64::from(version.is_some())).saturating_sub(u64::from(previous.is_some()));
            self.recent.insert(path.clone(), version);
            self.erased.remove(path);
            self.marker_stands = false;
        }
        if let Some(upstream) = event.upstream() {
            self.learn(upstream);
        }
        self.apply_particulars(record);

        let converged = self.licence().is_some();
        if converged {
            self.baseline.clone_from(&self.attempted);
        }
        self.unconverged_since = if converged { None } else { self.unconverged_since.or(Some(at)) };
    }

    fn apply_particulars(&mut self, record: &Record) {
        let at = record.at;
        match &record.event {
            Event::Configured { settings } => self.configure(settings, at),
            Event::Removed {} => {
                self.leave_source(at);
                let Self { seq, withheld, purged_at, kept_from, hooks, restrictions, redacted, .. } =
                    std::mem::take(self);
                *self = Self {
                    seq,
                    listing_seq: seq,
                    withheld,
                    purged_at,
                    kept_from,
                    hooks,
                    restrictions,
                    redacted,
                    ..Self::default()
                };
            }
            Event::ChangesSettled { paths, discarded, replaced } => {
                paths.iter().for_each(|path| self.settle(path));
                for path in discarded.iter().chain(replaced) {
                    self.local.remove(path);
                    self.system.remove(path);
                    self.deleted.remove(path);
                }
            }
            Event::MarkerWritten(marker) => {
                if !self.prune_is_refused() {
                    self.shrinkage.forget_old(at);
                }
                self.marker = Some(marker.clone());
                (self.marker_stands, self.reconfigured) = (true, false);
                if let Some(measured) = &marker.measured {
                    self.reimport = None;
                    self.show(measured.upstream.fingerprint, measured.approval, record);
                }
            }
            Event::SnapshotRefused(snapshot) => {
                self.show(snapshot.fingerprint, Some(snapshot.approval), record);
                self.attempted.clone_from(&snapshot.revision);
                self.refused_snapshot = Some(snapshot.clone());
                (self.marker_stands, self.resumable, self.failure) = (false, false, None);
            }
            Event::PruneApproved { .. } => self.shrinkage.approve(),
            Event::NodesPruned(pruned) if pruned.revision.is_none() => self.shrinkage.shrink(pruned.count, at),
            Event::NodesPruned(_) => self.shrinkage = Shrinkage::default(),
            Event::NodesImported(import) => self.shrinkage.grow(import.to.len.saturating_sub(import.from.len)),
            Event::CheckpointVoided { .. } => self.resumable = false,
            Event::RunFailed(failure) => {
                self.withheld |= failure.code == FailureKind::Unauthorised;
                self.attempted = failure.revision.clone().or(self.attempted.take());
                self.failure = Some(failure.clone());
                self.marker_stands = false;
            }
            Event::NodeWritten { path, version, previous, author, moved_from } => {
                self.own(path, *previous, Some(*version), author, record);
                moved_from.iter().for_each(|from| self.carry_over(from, path));
            }
            Event::NodeDeleted { path, previous, author } => self.own(path, Some(*previous), None, author, record),
            Event::ChangeResolved { path, how, version, base, .. } => {
                if let Some(change) = self.take_change(path).filter(|_| *how != Resolution::Theirs) {
                    let (version, base, foreign_base, reversal) = (*version, *base, false, None);
                    let change = LocalChange { version, base, foreign_base, reversal, review_branch: None, ..change };
                    self.local.insert(path.clone(), change.into());
                }
            }
            Event::ChangeRestored { path, version, base, cause, earlier_pushes, .. } => {
                let change = match cause {
                    Reversal::Returned => self.deleted.get(path).cloned(),
                    Reversal::Rewritten => self.take_pushes(path, earlier_pushes.saturating_add(1)),
                };
                change.into_iter().for_each(|change| self.restore(path, change, [*version, *base], *cause));
            }
            Event::ChangeMoved { from, path, .. } => self.follow_move(from, path),
            Event::MoveFound { from, path } => {
                self.change_mut(path).into_iter().for_each(|change| change.moved_from = Some(from.clone()));
            }
            Event::ChangesOffered { changes } => changes.iter().for_each(|(path, version)| self.offer(path, *version)),
            Event::ChangesPushed { paths, revision, branch } => {
                // A partition that follows green builds gets the commit only once it is built.
                let follows_pushes = self.settings.as_ref().is_some_and(|settings| settings.follow == Follow::Push);
                let branch = branch.as_deref().map(Arc::from);
                for path in paths {
                    self.send(path, revision, branch.is_none() && follows_pushes);
                    self.change_mut(path).into_iter().for_each(|change| change.review_branch.clone_from(&branch));
                }
            }
            Event::ChangesArrived { paths, revision, dropped } if dropped.is_empty() => {
                paths.iter().for_each(|path| self.arrive(path, revision));
            }
            Event::ChangesArrived { paths, revision, dropped } => self.keep_pushes(paths, dropped, revision),
            Event::Claimed { path, .. } => {
                self.claims.insert(path.clone());
                self.marker_stands = false;
            }
            Event::Unclaimed { path, .. } => {
                self.claims.remove(path);
                self.erased = self.erased.iter().filter(|path| self.claim_on(path).is_some()).cloned().collect();
                (self.marker_stands, self.unclaimed) = (false, true);
            }
            Event::ReimportScheduled { cause } => {
                if let ReimportCause::Drift(revision) = cause {
                    self.drift = Some(revision.clone());
                }
                self.reimport = Some(cause.clone());
                self.marker_stands = false;
                self.listing_seq = self.seq;
            }
            Event::BuildPassed(build) => (self.green, self.pinned) = (Some(build.clone()), Some(build.commit.clone())),
            Event::Purged(_) => {
                (self.upstream, self.resumable, self.refused_snapshot) = (None, false, None);
                (self.purged_at, self.listing_seq, self.shrinkage) = (self.seq, self.seq, Shrinkage::default());
                self.restrictions.retain(|restriction| restriction.expires_at.is_none());
            }
            Event::ClaimedNodesErased { paths } => self.erased.extend(paths.iter().cloned()),
            Event::RetentionCarried { expires_at } => {
                let latest = self.restrictions.iter_mut().rev().find_map(|former| former.expires_at.as_mut());
                latest.into_iter().for_each(|latest| *latest = *expires_at);
            }
            Event::Redacted { hashes, .. } => self.redacted.extend(hashes.iter().map(|hash| (*hash, self.seq))),
            Event::HooksChanged(hooks) => self.hooks = *hooks,
            Event::HistoryTrimmed { kept_from } => self.kept_from = self.kept_from.max(*kept_from),
            Event::NodesAdopted(transition) => (self.adopted, self.listing_seq) = (transition.to, self.seq),
            Event::NodesLost(_) | Event::RevisionSeen(_) | Event::NodeVacated { .. } => {}
        }
    }

    fn configure(&mut self, settings: &Settings, at: Timestamp) {
        if let Some(old) = self.settings.clone() {
            self.resumable &= settings.lists_like(&old);
            if old.source != settings.source {
                self.leave_source(at);
            }
            if !settings.same_root(&old) {
                let foreign = |(path, change): (&NodePath, &Arc<LocalChange>)| {
                    let change = LocalChange::clone(change);
                    (path.clone(), LocalChange { foreign_base: change.base.is_some(), offered: None, ..change })
                };
                self.local = self.local.iter().map(foreign).collect();
            }
            if !settings.same_root(&old) || old.reference != settings.reference {
                self.pushed.clear();
            }
            if (&old.source, &old.reference) != (&settings.source, &settings.reference) {
                (self.green, self.pinned) = (None, None);
            } else if old.follow != settings.follow {
                self.green = None;
            }
        }
        self.settings = Some(Arc::new(settings.clone()));
        self.listing_seq = self.seq;
        (self.marker_stands, self.reconfigured, self.failure, self.refused_snapshot) = (false, true, None, None);
    }

    /// What is withheld, or may be kept only for a time, stays so when the partition leaves the source that shipped it.
    fn leave_source(&mut self, at: Timestamp) {
        let Some(old) = self.settings.clone().filter(|old| self.read_source.as_ref() == Some(&old.source)) else {
            return;
        };
        let (until, trees) = (self.seq, [self.tree, self.manifest()]);
        let restriction = |expires_at| Restriction { source: old.source.clone(), until, trees, expires_at };
        let retain = old.retain.filter(|_| self.upstream.is_some());
        self.restrictions.extend(self.withheld.then(|| restriction(None)));
        self.restrictions.extend(retain.map(|retain| restriction(Some(at.checked_add(retain).unwrap_or(at)))));
    }

    fn learn(&mut self, upstream: &Upstream) {
        self.marker_stands &= self.upstream.as_ref().is_some_and(|old| old.fingerprint == upstream.fingerprint);
        self.attempted.clone_from(&upstream.revision);
        if self.green.is_none() {
            self.pinned.clone_from(&upstream.revision);
        }
        self.upstream = Some(upstream.clone());
        self.listing_seq = self.seq;
        self.read_source = self.settings.as_ref().map(|settings| settings.source.clone());
        self.restrictions.retain(|restriction| Some(&restriction.source) != self.read_source.as_ref());
        (self.resumable, self.withheld, self.failure, self.refused_snapshot) = (true, false, None, None);
    }

    /// Remembers which nodes a refusal listed. Nobody reads the report of a background run, so that does not count as
    /// showing another list for the same content.
    fn show(&mut self, fingerprint: Hash, approval: Option<Hash>, record: &Record) {
        let is_unseen = record.by() == Cause::Reconciler;
        if !(is_unseen && approval.is_some() && self.shown.is_some_and(|(shown_for, _)| shown_for == fingerprint)) {
            self.shown = approval.map(|approval| (fingerprint, approval));
        }
        self.unclaimed = false;
    }
}
