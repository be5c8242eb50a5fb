//! The end of a run, in the partition's turn: skip, or plan against the newest state and append the events.

use jiff::Timestamp;
use truemark_core::{
    Author, Event, GapKind, Guard, Marker, Measured, Outcome, Plan, Policy, PreserveReason, PruneMode, Resolution,
    Rulings, Settings, SourceKind, State, Survey, Undone, Verdict, decide, plan, survey,
};
use truemark_store::{Store, StoreError};

use super::{
    gaps_of,
    intake::Basis,
    loss::{Loss, salvage, unrecoverable},
    review::Review,
    shipment::Shipment,
    undone_of,
};
use crate::{Error, Ignored, Paths, Report, Result, actors::Transaction, notes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// More listings follow, so there is no verdict yet.
    Page,
    Last,
}

pub(super) struct Landing {
    pub basis: Basis,
    pub shipment: Shipment,
    pub review: Review,
    pub stage: Stage,
}

impl Landing {
    pub fn decide(&self, transaction: &mut Transaction<'_>) -> Result<Report> {
        let (basis, upstream) = (&self.basis, &self.shipment.upstream);
        let state = transaction.state();
        let claims_moved = self.review.claims.as_ref().is_some_and(|claims| !state.claims.iter().eq(claims));
        if (state.listing_seq, transaction.epoch) != (basis.listing_seq, basis.epoch) || claims_moved {
            return Err(StoreError::Stale.into());
        }
        if basis.creating {
            transaction.append(Event::Configured { settings: Box::new(Settings::clone(&basis.settings)) });
        }
        let loss =
            if basis.after_loss { Loss::assess(transaction.store, transaction.state())? } else { Loss::default() };
        let may_skip = !basis.afresh && !basis.after_loss && transaction.state().may_skip(upstream.fingerprint);
        let mut report = match transaction.state().licence().filter(|_| may_skip) {
            Some(marker) => {
                let verdict = Verdict { outcome: Outcome::Skipped, ..marker.verdict };
                self.note_revision(transaction);
                Report::new(transaction.name.clone(), transaction.state().seq, verdict, Paths::default())
            }
            None => self.import(transaction, &loss)?,
        };
        if self.stage == Stage::Last {
            self.note_success(transaction, loss.nodes.is_empty())?;
        }
        let ignored = self.shipment.gaps.iter().filter(|gap| gap.kind == GapKind::Ignored);
        report.paths.ignored =
            ignored.map(|gap| Ignored { path: gap.path.clone(), reason: gap.reason.clone() }).collect();
        Ok(Report { fingerprint: Some(upstream.fingerprint), revision: upstream.revision.clone(), ..report })
    }

    fn import(&self, transaction: &mut Transaction<'_>, loss: &Loss) -> Result<Report> {
        let (store, upstream) = (transaction.store, &self.shipment.upstream);
        let mut unlisted = Vec::new();
        if loss.tree {
            unlisted = unrecoverable(store, transaction.state());
            transaction.append(salvage(store, transaction.state())?);
        }
        let mut merged = Vec::new();
        for (path, change, shipped, result) in &self.review.merges {
            if transaction.state().local.get(path) == Some(change) && transaction.state().claim_on(path).is_none() {
                let merge = (Resolution::Merge, Some(*result));
                transaction.append(decide::resolve(
                    transaction.state(),
                    path,
                    merge,
                    Some(*shipped),
                    &Author::System,
                    store,
                )?);
                merged.push(path.clone());
            }
        }
        let survey = survey(transaction.state(), upstream.manifest, &self.shipment.gaps, store)?;
        let plan = self.plan(&survey, Rulings { lost: loss.nodes.clone(), unlisted, ..self.review.rulings.clone() });
        let events = plan.events(&survey, upstream.revision.as_deref(), store)?;
        for event in events {
            transaction.append(event);
        }

        let reason = plan.refusal.as_ref().map(|refusal| self.with_next_step(refusal, transaction.name));
        match self.stage {
            Stage::Page => self.note_revision(transaction),
            Stage::Last => self.write_marker(transaction, &plan, reason.clone())?,
        }
        let verdict = plan.verdict();
        let Plan { written, pruned, settled, discarded, undone: Undone { preserved, failed, unpruned }, .. } = plan;
        let paths =
            Paths { written, pruned, preserved, failed, unpruned, merged, settled, discarded, ignored: Vec::new() };
        Ok(Report { reason, ..Report::new(transaction.name.clone(), transaction.state().seq, verdict, paths) })
    }

    fn plan(&self, survey: &Survey<'_>, mut rulings: Rulings) -> Plan {
        let Basis { settings, options, .. } = &self.basis;
        let is_approved = self.shipment.certified || options.approve == Some(self.shipment.upstream.fingerprint);
        let guard =
            if is_approved || is_feed(settings) { Guard::Waived } else { Guard::MaxShrink(settings.max_shrink) };
        if let Some(asked) = &self.review.asked {
            for standing in
                survey.standings.iter().filter(|standing| standing.shipped.is_none() && !asked.contains(&standing.path))
            {
                rulings
                    .vetoed
                    .insert(standing.path.clone(), "it changed during the run; the next run asks the host".into());
            }
        }
        plan(survey, &Policy { prune: prune_mode(settings), guard, force: options.force, rulings: &rulings })
    }

    fn with_next_step(&self, refusal: &str, name: &str) -> String {
        if self.shipment.gaps.iter().any(|gap| gap.kind == GapKind::Unlisted) {
            return format!("{refusal}; make it readable or exclude it, then sync again");
        }
        format!(
            "{refusal}; if that is intended, run `truemark sync {name} --approve {}`",
            self.shipment.upstream.fingerprint
        )
    }

    /// Appends the marker, unless the latest says the same and still stands.
    fn write_marker(&self, transaction: &mut Transaction<'_>, plan: &Plan, reason: Option<String>) -> Result<()> {
        let upstream = self.shipment.upstream.clone();
        let undone = (!plan.undone.is_empty()).then(|| transaction.store.put_value(&plan.undone)).transpose()?;
        let has_refusals = plan.undone.failed.iter().any(|failed| failed.refused.is_some());
        let validator = self.review.validator.clone().filter(|_| has_refusals);
        let marker = Marker {
            fingerprint: upstream.fingerprint.to_string(),
            verdict: plan.verdict(),
            measured: Some(Box::new(Measured { upstream, undone, retained: plan.retained, reason, validator })),
        };
        let state = transaction.state();
        let says_the_same = |latest: &Marker| {
            let findings = |marker: &Marker| {
                marker.measured.as_ref().map(|found| (found.undone, found.retained, found.validator.clone()))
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
        let (state, upstream) = (transaction.state(), &self.shipment.upstream);
        let is_news = !state.resumable || state.upstream.as_ref() != Some(upstream);
        transaction.append_any(is_news.then(|| Event::RevisionSeen(upstream.clone())));
    }

    fn note_success(&self, transaction: &mut Transaction<'_>, content_is_whole: bool) -> Result<()> {
        let settings = &self.basis.settings;
        if content_is_whole {
            transaction.note(&notes::CHECKED, Some(self.basis.epoch).filter(|epoch| *epoch > 0))?;
        }
        transaction.note(&notes::CONFIRMED, (is_feed(settings) || settings.retain.is_some()).then(Timestamp::now))?;
        if transaction.noted(&notes::DUE)? == self.basis.asked_at {
            transaction.note(&notes::DUE, None)?;
        }
        transaction.note(&notes::WAIT, None)
    }
}

fn is_feed(settings: &Settings) -> bool {
    matches!(settings.kind(), SourceKind::Feed(_))
}

/// No record of an earlier generation may outlive a feed's snapshot.
pub(super) fn prune_mode(settings: &Settings) -> PruneMode {
    if is_feed(settings) { PruneMode::Mirror } else { settings.prune }
}

/// The host's rulings in an earlier run's list, as far as upstream still has the same bytes.
pub(super) fn remembered_rulings(undone: &Undone, survey: &Survey<'_>) -> Rulings {
    let refused = undone.failed.iter().filter_map(|failed| {
        let position = survey.standings.binary_search_by(|standing| standing.path.as_str().cmp(&failed.path)).ok()?;
        let standing = &survey.standings[position];
        (failed.refused? == standing.shipped?.hash).then(|| (standing.path.clone(), failed.reason.clone()))
    });
    let vetoed = undone.preserved.iter().filter(|preserved| preserved.reason == PreserveReason::Vetoed);
    Rulings {
        refused: refused.collect(),
        vetoed: vetoed
            .map(|preserved| (preserved.path.clone(), preserved.detail.clone().unwrap_or_default()))
            .collect(),
        ..Rulings::default()
    }
}

/// What a run would do if the source still shipped what it last did, and the host ruled as it last did.
pub(crate) fn replan(store: &Store, state: &State, guard: Option<Guard>) -> Result<Plan> {
    let Some((settings, upstream)) = state.settings.as_ref().zip(state.upstream.as_ref()) else {
        return Err(Error::invalid("no run has read the source yet"));
    };
    let gaps = gaps_of(store, upstream)?;
    let survey = survey(state, upstream.manifest, &gaps, store)?;
    let rulings = remembered_rulings(&undone_of(store, state.measured())?, &survey);
    let guard = guard.unwrap_or(if is_feed(settings) { Guard::Waived } else { Guard::MaxShrink(settings.max_shrink) });
    Ok(plan(&survey, &Policy { prune: prune_mode(settings), guard, force: false, rulings: &rulings }))
}
