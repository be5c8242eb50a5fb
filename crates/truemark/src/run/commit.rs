//! The end of a run: skip, or plan against the newest state and append the events.

use truemark_core::{
    Author, Event, GapKind, Guard, Hash, Hooks, Marker, Measured, NodePath, Outcome, Plan, Policy, Reading,
    RefusedSnapshot, Resolution, Rulings, Salvage, State, StoredBodies, Survey, Undone, Verdict, Version, decide, plan,
    recall, survey,
};
use truemark_store::StoreError;

use super::{fetched::FetchedTree, review::Review, start::FetchStart};
use crate::{
    content::{Loss, salvage, unrecoverable},
    model::{Ignored, Paths, Report, Result, limits},
    partition::Transaction,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// More listings follow, so there is no verdict yet.
    Page,
    Last,
}

pub(super) struct RunCommit {
    pub start: FetchStart,
    pub fetched: FetchedTree,
    pub review: Review,
    /// The hooks that later runs must ask.
    pub hooks: Hooks,
    pub stage: Stage,
}

/// How a plan stands to the approval that the run was given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Approval {
    /// There is none, or nothing to approve.
    Unused,
    Fits,
    Stale,
}

impl RunCommit {
    pub fn decide(&self, transaction: &mut Transaction<'_>) -> Result<Report> {
        let (start, upstream, state) = (&self.start, &self.fetched.upstream, transaction.state());
        let claims_moved = self.review.claims.as_ref().is_some_and(|claims| !state.claims.iter().eq(claims));
        if (state.listing_seq, transaction.epoch()) != (start.listing_seq, start.epoch) || claims_moved {
            return Err(StoreError::Stale.into());
        }
        if start.creating {
            transaction.create(&start.settings)?;
        }
        let loss =
            if start.after_loss { Loss::assess(transaction.store, transaction.state())? } else { Loss::default() };
        let may_skip = !start.afresh && !start.after_loss && transaction.state().may_skip(upstream.fingerprint);
        if may_skip && !self.fetched.dropped.is_empty() {
            // A rewrite can bring a change back although the content is the same, and that ends the licence.
            self.recall(transaction)?;
        }
        let mut report = match transaction.state().licence().filter(|_| may_skip) {
            Some(marker) => self.skip(Verdict { outcome: Outcome::Skipped, ..marker.verdict }, transaction)?,
            None => self.import(transaction, &loss)?,
        };
        let ignored = self.fetched.gaps.iter().filter(|gap| gap.kind == GapKind::Ignored);
        report.paths.ignored =
            ignored.map(|gap| Ignored { path: gap.path.clone(), reason: gap.reason.clone() }).collect();
        let seq = transaction.state().seq;
        Ok(Report { seq, fingerprint: Some(upstream.fingerprint), revision: upstream.revision.clone(), ..report })
    }

    fn skip(&self, verdict: Verdict, transaction: &mut Transaction<'_>) -> Result<Report> {
        self.note_revision(transaction);
        self.note_success(transaction, true);
        Ok(Report::new(transaction.name.clone(), 0, verdict, Paths::default()))
    }

    fn import(&self, transaction: &mut Transaction<'_>, loss: &Loss) -> Result<Report> {
        let (store, FetchedTree { upstream, gaps, commits, .. }) = (transaction.store, &self.fetched);
        let mut unlisted = Vec::new();
        if loss.tree {
            unlisted = unrecoverable(store, transaction.state());
            transaction.append(salvage(store, transaction.state())?);
        }
        self.recall(transaction)?;
        let moved = self.review.follow_moves(transaction, &self.fetched)?;
        let merged = self.merge(transaction)?;
        let state = transaction.state().clone();
        let survey = survey(&state, upstream.manifest, gaps, store)?;
        let rulings =
            self.rulings(&survey, Rulings { lost: loss.nodes.clone(), unlisted, ..self.review.rulings.clone() });
        let (plan, approval) = self.plan(&survey, &rulings, transaction);
        if approval == Approval::Stale || plan.approval.is_some() && plan.refusal.is_some() && self.is_generation() {
            return self.hold_back(plan, approval, transaction);
        }

        transaction.append_any(
            plan.approval.filter(|_| approval == Approval::Fits).map(|approval| Event::PruneApproved { approval }),
        );
        transaction.append_any(plan.events(&survey, upstream.revision.as_deref(), *commits, store)?);
        match self.stage {
            Stage::Page => self.note_revision(transaction),
            Stage::Last => self.write_marker(transaction, &plan)?,
        }
        self.note_success(transaction, loss.nodes.is_empty());
        let (verdict, reason, approval) = (plan.verdict(), reason_of(&plan), refused_code(&plan));
        let Plan { written, pruned, settled, discarded, undone: Undone { preserved, failed, unpruned }, .. } = plan;
        let paths = Paths {
            written,
            pruned,
            preserved,
            failed,
            unpruned,
            merged,
            moved,
            settled,
            discarded,
            ignored: Vec::new(),
        };
        Ok(Report { reason, approval, ..Report::new(transaction.name.clone(), 0, verdict, paths) })
    }

    /// Whether the listing must land whole or not at all.
    fn is_generation(&self) -> bool {
        self.start.traits.generations && !self.fetched.changes_only
    }

    fn recall(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        let FetchedTree { upstream, gaps, dropped, .. } = &self.fetched;
        let (store, reading) = (transaction.store, Reading { upstream, gaps, dropped });
        let bodies = StoredBodies {
            has: &|version: Version| store.has(version.hash).unwrap_or(false),
            read: &|version: Version| {
                (version.size <= limits::TEXT_BYTES).then(|| store.read_once(version.hash).ok()).flatten()
            },
        };
        transaction.append_any(recall(transaction.state(), reading, bodies, &Salvage(store))?);
        Ok(())
    }

    /// Appends the merges that were prepared, where the local change is still the same.
    fn merge(&self, transaction: &mut Transaction<'_>) -> Result<Vec<NodePath>> {
        let mut merged = Vec::new();
        for (path, sides, result) in &self.review.merges {
            let (state, store) = (transaction.state(), transaction.store);
            let shipped_at =
                |path: &NodePath| self.fetched.upstream.manifest.get(path, store).map_err(decide::Refusal::from);
            if decide::opposed(state, path, shipped_at).is_ok_and(|now| now == *sides) && state.claim_on(path).is_none()
            {
                let merge = (Resolution::Merge, Some(*result));
                // The state's manifest is the last run's. What is in the way of this run's is for the plan to name.
                let state = State { upstream: None, ..state.clone() };
                transaction.append_any(decide::resolve(&state, path, merge, sides, &Author::System, store)?);
                merged.push(path.clone());
            }
        }
        Ok(merged)
    }

    /// Keeps every node that the veto was not asked about.
    fn rulings(&self, survey: &Survey<'_>, mut rulings: Rulings) -> Rulings {
        if let Some(asked) = &self.review.asked {
            let unasked = survey
                .standings
                .iter()
                .filter(|standing| standing.shipped.is_none() && !asked.contains(&standing.path));
            let reason = "it changed during the run; the next run asks the host";
            rulings.vetoed.extend(unasked.map(|standing| (standing.path.clone(), reason.into())));
        }
        rulings
    }

    fn plan(&self, survey: &Survey<'_>, rulings: &Rulings, transaction: &Transaction<'_>) -> (Plan, Approval) {
        let (FetchStart { settings, options, traits, .. }, fetched) = (&self.start, &self.fetched);
        let under = |guard| plan(survey, &Policy { prune: settings.prune, guard, force: options.force, rulings });
        if fetched.certified || traits.generations && fetched.changes_only {
            return (under(Guard::Waived), Approval::Unused);
        }
        let Some(given) = options.approve else {
            // A source with revisions changes in steps that someone made, so each step is judged alone.
            let is_stepwise = fetched.upstream.revision.is_some();
            let recent_loss = if is_stepwise { 0 } else { survey.state.recent_loss(transaction.now) };
            return (under(Guard::MaxShrink { percent: settings.max_shrink, recent_loss }), Approval::Unused);
        };
        let approved = under(Guard::Waived);
        match approved.approval {
            None => (approved, Approval::Unused),
            Some(code) if survey.state.approves(given, code, fetched.upstream.fingerprint) => {
                (approved, Approval::Fits)
            }
            Some(_) => {
                let reason = "the approval is not for the nodes that would go now, so nothing was changed";
                (under(Guard::Refuse(reason.into())), Approval::Stale)
            }
        }
    }

    /// Lands nothing of `plan`. A refused snapshot is logged, once.
    fn hold_back(&self, plan: Plan, approval: Approval, transaction: &mut Transaction<'_>) -> Result<Report> {
        transaction.start_over();
        let (verdict, upstream) = (plan.verdict(), &self.fetched.upstream);
        let Undone { preserved, failed, unpruned } = plan.undone;
        let undone = Undone { unpruned, ..Undone::default() };
        if let (Approval::Unused, Some(approval), Some(reason)) = (approval, plan.approval, plan.refusal.clone()) {
            let (fingerprint, revision) = (upstream.fingerprint, upstream.revision.clone());
            let state = transaction.state();
            if state.failure.is_some() || state.refused_snapshot.as_ref().is_none_or(|last| last.approval != approval) {
                let undone = transaction.store.put_value(&undone)?;
                transaction.append(Event::SnapshotRefused(RefusedSnapshot {
                    fingerprint,
                    revision,
                    undone,
                    approval,
                    reason,
                }));
            }
        }
        let paths = Paths { preserved, failed, unpruned: undone.unpruned, ..Paths::default() };
        let report = Report::new(transaction.name.clone(), 0, verdict, paths);
        Ok(Report {
            reason: plan.refusal,
            approval: plan.approval,
            stale_approval: approval == Approval::Stale,
            ..report
        })
    }

    /// Appends the marker, unless the latest says the same and still stands.
    fn write_marker(&self, transaction: &mut Transaction<'_>, plan: &Plan) -> Result<()> {
        let upstream = self.fetched.upstream.clone();
        let last_undone = transaction.state().measured().and_then(|measured| measured.undone);
        let undone = Some(&plan.undone).filter(|undone| !undone.is_empty());
        let undone = undone.map(|undone| transaction.store.put_value_after(undone, last_undone)).transpose()?;
        let has_refusals = plan.undone.failed.iter().any(|failed| failed.refused.is_some());
        let validator = self.review.validator.clone().filter(|_| has_refusals);
        let (retained, reason, approval) = (plan.retained, reason_of(plan), refused_code(plan));
        let marker = Marker {
            fingerprint: upstream.fingerprint.to_string(),
            verdict: plan.verdict(),
            measured: Some(Box::new(Measured { upstream, undone, retained, reason, approval, validator })),
        };
        let state = transaction.state();
        let says_the_same = |latest: &Marker| {
            let findings = |marker: &Marker| {
                marker
                    .measured
                    .as_ref()
                    .map(|found| (found.undone, found.retained, found.approval, found.validator.clone()))
            };
            (&latest.fingerprint, latest.verdict, findings(latest))
                == (&marker.fingerprint, marker.verdict, findings(&marker))
        };
        if state.marker_stands && state.marker.as_ref().is_some_and(says_the_same) {
            self.note_revision(transaction);
        } else {
            transaction.append(Event::MarkerWritten(marker));
        }
        Ok(())
    }

    fn note_revision(&self, transaction: &mut Transaction<'_>) {
        let (state, upstream) = (transaction.state(), &self.fetched.upstream);
        let is_news = !state.resumable || state.upstream.as_ref() != Some(upstream);
        transaction.append_any(is_news.then(|| Event::RevisionSeen(upstream.clone())));
    }

    fn note_success(&self, transaction: &mut Transaction<'_>, content_is_whole: bool) {
        if self.stage == Stage::Page {
            return;
        }
        transaction.append_any((transaction.state().hooks != self.hooks).then_some(Event::HooksChanged(self.hooks)));
        let has_appended = transaction.state().seq > transaction.earlier.outcome.head.seq;
        let (start, now, notes) = (&self.start, transaction.now, &mut transaction.notes);
        if content_is_whole {
            notes.checked = Some(start.epoch).filter(|epoch| *epoch > 0);
        }
        notes.shared.confirmed = (start.traits.expires || start.settings.retain.is_some()).then_some(now);
        if !self.fetched.changes_only {
            notes.shared.full_read = start.traits.generations.then_some(now);
        }
        notes.shared.serve_requests(start.asked_at);
        notes.succeeded = if has_appended { Some(now) } else { notes.succeeded };
        // A server can ask for a pause in an answer that is otherwise good.
        notes.shared.wait.take_if(|pause| pause.wait.until <= now);
    }
}

/// The code that would approve the prune which `plan` refuses.
fn refused_code(plan: &Plan) -> Option<Hash> {
    plan.approval.filter(|_| plan.refusal.is_some())
}

fn reason_of(plan: &Plan) -> Option<String> {
    let next_step = if plan.approval.is_some() { "" } else { "; make it readable or exclude it, then sync again" };
    plan.refusal.as_ref().map(|refusal| format!("{refusal}{next_step}"))
}
