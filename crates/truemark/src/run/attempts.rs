//! One run: it fetches until a listing commits, and logs a failure of the source.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use truemark_core::{Event, Failure, FailureKind, Follow, Outcome, Settings, State, Verdict};
use truemark_sources::{Fetch, SourceError};

use super::{Job, builds::place_waiting, intake::RunIntake, source::Connection, start::FetchStart};
use crate::{
    model::{Error, Paths, Report, Result, SyncOptions, catch_panic},
    read::AWAITING_BUILD,
};

/// A listing that goes stale this often in a row fails the run.
const ATTEMPTS: usize = 6;

/// It needs the thread that has the partition's source. With `creating`, the partition is made in the run's commit.
pub(crate) fn run(job: &Job, options: SyncOptions, creating: Option<&Settings>) -> Result<Report> {
    let _span = tracing::info_span!("run", partition = %job.partition.name).entered();
    job.check_hooks()?;
    if !options.dry_run {
        job.announce_start();
    }
    let started = Instant::now();
    let mut run = Run { job, options, creating, tried: None, distrust: false, landed: Paths::default() };
    let report = catch_panic("the source", || run.until_current()).or_else(|error| run.fail(error));

    let outcome = report.as_ref().map_or(Outcome::Failed, |report| report.outcome);
    tracing::info!(?outcome, converged = report.as_ref().is_ok_and(|report| report.converged), "the run ended");
    if !options.dry_run {
        job.count(outcome, started.elapsed());
    }
    report
}

struct Run<'a> {
    job: &'a Job,
    options: SyncOptions,
    creating: Option<&'a Settings>,
    /// The settings of the latest attempt.
    tried: Option<Arc<Settings>>,
    /// Set once content turned out to be missing, after which no cache is believed.
    distrust: bool,
    /// What the pages that were committed so far changed.
    landed: Paths,
}

impl Run<'_> {
    fn until_current(&mut self) -> Result<Report> {
        let mut attempts = 1;
        loop {
            // What a server said holds only for the settings under which it was asked.
            let is_outdated = |run: &Self| run.job.partition.current().state.settings != run.tried;
            match self.attempt() {
                Err(error)
                    if attempts < ATTEMPTS
                        && (error.is_stale()
                            || error.is_loss()
                            || matches!(error, Error::Source(_)) && is_outdated(self)) =>
                {
                    tracing::debug!(%error, "fetching again");
                    self.distrust |= error.is_loss();
                    attempts += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn attempt(&mut self) -> Result<Report> {
        let (job, current) = (self.job, self.job.partition.current());
        self.tried.clone_from(&current.state.settings);
        let just_built = place_waiting(job, self.options.dry_run)?;
        let start = FetchStart::now(job, self.options, self.creating, self.distrust, current.notes.shared.due)?;
        let pinned = just_built.as_deref().filter(|_| self.options.dry_run).or(start.pinned.as_deref());
        let follows_green = start.settings.follow == Follow::Green;
        if follows_green && pinned.is_none() {
            return Err(SourceError::unavailable(AWAITING_BUILD).into());
        }
        let (connection, intake) = (Connection::open(job, &start.settings)?, RunIntake::new(job, start.clone()));
        let fetch = Fetch {
            context: connection.context(),
            previous: start.previous(),
            changed: job.changed.as_deref(),
            bypass_caches: start.afresh,
            pinned: pinned.filter(|_| follows_green),
            pushed: &pushed_revisions(&current.state),
            last_revision: start.upstream.as_ref().and_then(|upstream| upstream.revision.as_deref()),
            // A webhook that came meanwhile counts as served by this run.
            fresh_since: (job.asked_at.filter(|_| current.notes.shared.due.is_none()))
                .and_then(|asked_at| Some(asked_at).max(job.partition.health().idle_since))
                .unwrap_or_else(Instant::now),
            wait: current.notes.wait_for(&start.settings),
            intake: &intake,
        };
        let listing = tracing::debug_span!("fetch").in_scope(|| connection.source.fetch(&fetch));
        let (landed, report) = intake.finish(listing.map_err(|error| connection.redact(error)));
        self.landed.absorb(landed);
        let mut report = report?;
        if start.after_loss && !self.options.dry_run {
            job.runner.partitions.cluster.mend(&job.partition)?;
        }
        report.paths.absorb(std::mem::take(&mut self.landed));
        (report.written, report.pruned) = (report.paths.written.len() as u64, report.paths.pruned.len() as u64);
        Ok(report)
    }

    /// Logs a failure of the source, unless the log says the same already. Any other error is the caller's.
    fn fail(self, error: Error) -> Result<Report> {
        let partition = &self.job.partition;
        partition.executor.check_running()?;
        let failure = match &error {
            Error::Source(error) => {
                Failure { code: error.kind, reason: error.lasting_message(), revision: error.revision.clone() }
            }
            Error::Crashed(reason) => Failure { code: FailureKind::Crashed, reason: reason.clone(), revision: None },
            _ => return Err(error),
        };
        if let Some(tried) = self.tried.filter(|_| !self.options.dry_run) {
            tracing::warn!(partition = %partition.name, reason = ?failure.reason, "the run failed");
            let failure = failure.clone();
            partition.transact_blocking(&self.job.caller.by, move |transaction| {
                let state = transaction.state();
                let is_news = state.settings.as_ref() == Some(&tried)
                    && !state.failure.as_ref().is_some_and(|last| last.repeats(&failure));
                Ok(transaction.append_any(is_news.then(|| Event::RunFailed(failure.clone()))))
            })?;
        }
        if matches!(error, Error::Crashed(_)) {
            return Err(error);
        }
        let reason = Some(error.to_string());
        let report = Report::new(partition.name.clone(), partition.current().head.seq, Verdict::FAILED, self.landed);
        Ok(Report { revision: failure.revision, reason, dry_run: self.options.dry_run, ..report })
    }
}

fn pushed_revisions(state: &State) -> Vec<String> {
    state
        .pushed
        .values()
        .flatten()
        .map(|pushed| &pushed.revision)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .cloned()
        .collect()
}
