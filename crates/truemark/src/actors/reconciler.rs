//! The reconciler: replays verdicts, and schedules re-imports, polls and the end of retention.

use std::{collections::HashSet, sync::Arc, time::Duration};

use actix::{Actor, AsyncContext, Context, Handler, Message};
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, timeout, timeout_at};
use truemark_core::{Outcome, PartitionName, decide};

use super::{
    Partition,
    schedule::{Streak, next_run},
};
use crate::{Error, Report, Result, Supervisor, SyncOptions, engine::Engine, gc, notes, run};

/// A run gives its slot back after this long, so that sources which hang cannot take them all.
const SLOT_LEASE: Duration = Duration::from_secs(10);
/// How often a purge that is due is tried, if it fails.
const EXPIRY_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Reconciler {
    engine: Arc<Engine>,
    tended: HashSet<PartitionName>,
}

/// Look at this partition's schedule.
pub(crate) struct Tend(pub PartitionName);

impl Message for Tend {
    type Result = ();
}

impl Reconciler {
    pub fn launch(engine: &Arc<Engine>) {
        let reconciler = Self { engine: engine.clone(), tended: HashSet::new() };
        engine.reconciler.get_or_init(|| Self::start_in_arbiter(&engine.arbiter, |_| reconciler));
        Self::resume(engine);
    }

    /// Takes up what is due, at the start and after an outage, if there is a reconciler.
    pub fn resume(engine: &Arc<Engine>) {
        let Some(engine) = engine.reconciler.get().map(|_| engine.clone()) else { return };
        engine.runtime.clone().spawn(async move {
            match engine.blocking(tend_all).await {
                Ok(due) => drop(Supervisor::internal(&engine).sync_each(due, SyncOptions::default()).count().await),
                Err(error) => tracing::debug!(%error, "the partitions could not be listed"),
            }
        });
    }
}

/// Looks at every partition's schedule, and returns those whose news no run has covered.
fn tend_all(engine: &Arc<Engine>) -> Result<Vec<PartitionName>> {
    let mut names = engine.live_names()?;
    names.iter().for_each(|name| engine.tend(name));
    names.retain(|name| notes::DUE.get(&engine.store, name).is_ok_and(|due| due.is_some()));
    Ok(names)
}

impl Actor for Reconciler {
    type Context = Context<Self>;
}

impl Handler<Tend> for Reconciler {
    type Result = ();

    fn handle(&mut self, Tend(name): Tend, context: &mut Context<Self>) {
        let Ok(partition) = self.engine.logged(&name) else { return };
        partition.rescheduled.notify_waiters();
        if has_schedule(&partition) && self.tended.insert(name.clone()) {
            // A task of its own, since the context polls all of its futures whenever one of them wakes.
            let reconciler = context.address();
            tokio::spawn(async move {
                tend(partition).await;
                reconciler.do_send(Tended(name));
            });
        }
    }
}

struct Tended(PartitionName);

impl Message for Tended {
    type Result = ();
}

impl Handler<Tended> for Reconciler {
    type Result = ();

    /// The schedule may have changed between the task's last look and now.
    fn handle(&mut self, Tended(name): Tended, context: &mut Context<Self>) {
        self.tended.remove(&name);
        self.handle(Tend(name), context);
    }
}

fn has_schedule(partition: &Partition) -> bool {
    let state = &partition.current().state;
    let (every, retain) = state.settings.as_ref().map_or((None, None), |settings| (settings.every, settings.retain));
    retain.is_some() || (every.is_some() || state.owes_reimport()) && partition.owner_elsewhere().is_none()
}

/// Looks after one partition for as long as it has a schedule.
async fn tend(partition: Arc<Partition>) {
    let mut streak = Streak::default();
    while has_schedule(&partition) && partition.engine.check_running().is_ok() {
        let rescheduled = partition.rescheduled.notified();
        let current = partition.current();
        let run_at = next_run(&current.state, streak, fastrand::f64()).map(|delay| Instant::now() + delay);
        let run_at = run_at.filter(|_| partition.owner_elsewhere().is_none());
        if !wait_until(run_at, &partition, rescheduled).await {
            streak.failures = 0;
            continue;
        }
        let report = if current.state.owes_reimport() {
            reimport(partition.clone()).await
        } else {
            in_slot(&partition, partition.sync(SyncOptions::default())).await.map(Some)
        };
        let failed =
            report.inspect_err(|error| tracing::warn!(partition = %partition.name, %error, "a scheduled run failed"));
        let failed = failed.map_or(true, |report| report.is_some_and(|report| report.outcome == Outcome::Failed));
        streak = Streak { has_run: true, failures: if failed { streak.failures + 1 } else { 0 } };
    }
}

/// Waits for `run_at` and sees to retention meanwhile. Returns false if the schedule changes first.
async fn wait_until(run_at: Option<Instant>, partition: &Arc<Partition>, rescheduled: impl Future) -> bool {
    let mut rescheduled = std::pin::pin!(rescheduled);
    loop {
        let expiry = partition.expire_if_due().await.map(|left| Instant::now() + left.max(EXPIRY_RETRY));
        let Some(wake_at) = run_at.into_iter().chain(expiry).min() else { return false };
        if timeout_at(wake_at, rescheduled.as_mut()).await.is_ok() {
            return false;
        }
        if Some(wake_at) == run_at {
            return true;
        }
    }
}

impl Partition {
    /// Purges the partition if its retention has run out, and tells how long until it next can.
    async fn expire_if_due(self: &Arc<Self>) -> Option<Duration> {
        let retain = self.current().state.settings.as_ref()?.retain?;
        let partition = self.clone();
        let left = self.engine.blocking(move |_| gc::expire(&partition)).await;
        Some(left.map_or(EXPIRY_RETRY, |left| left.unwrap_or(retain)))
    }
}

/// Waits for one of the slots that bound how many sources are asked at once, then does `run`.
async fn in_slot<T>(partition: &Partition, run: impl Future<Output = Result<T>>) -> Result<T> {
    let slot = partition.engine.run_slots.clone().acquire_owned().await.map_err(|_| Error::ShutDown)?;
    let (_running, ended) = tokio::sync::oneshot::channel::<()>();
    partition.engine.runtime.spawn(async move {
        drop(timeout(SLOT_LEASE, ended).await);
        drop(slot);
    });
    run.await
}

/// Schedules the re-import that an unknown verdict earns, and runs whichever is pending.
async fn reimport(partition: Arc<Partition>) -> Result<Option<Report>> {
    if partition.current().state.needs_reimport() {
        partition
            .transact(|transaction| Ok(transaction.append_any(decide::schedule_reimport(transaction.state()))))
            .await?;
    }
    if partition.current().state.reimport.is_none() || partition.owner_elsewhere().is_some() {
        return Ok(None);
    }
    // Looked at again once the source is ours, since another run may have written the verdict meanwhile.
    let run_if_pending = |partition: &Arc<Partition>| {
        let is_pending = partition.current().state.reimport.is_some();
        is_pending.then(|| run::run(partition, &SyncOptions::default(), None)).transpose()
    };
    in_slot(&partition, partition.with_source(run_if_pending)).await
}

/// How many partitions wait for a slot at once, when many are run.
const WAITING_FOR_SLOTS: usize = 1024;

impl Supervisor {
    /// One pass of the reconciler: each partition with an unknown verdict gets its one re-import, and each whose
    /// retention has run out is purged. There is a report for each run, in name order.
    pub async fn reconcile(&self) -> Result<Vec<Report>> {
        let pass = |name: PartitionName| async move {
            let report = async {
                let partition = self.engine.live(&name)?;
                partition.expire_if_due().await;
                reimport(partition).await
            };
            report.await.unwrap_or_else(|error| Some(self.report_of(name, &error)))
        };
        let reports = stream::iter(self.partitions().await?).map(pass).buffer_unordered(WAITING_FOR_SLOTS);
        let mut reports: Vec<_> = reports.filter_map(std::future::ready).collect().await;
        reports.sort_by(|a, b| a.partition.cmp(&b.partition));
        Ok(reports)
    }

    /// Syncs several partitions, a few at a time, and reports in the order given. An error in one becomes its report.
    pub fn sync_each(&self, names: Vec<PartitionName>, options: SyncOptions) -> impl Stream<Item = Report> + Send + '_ {
        let sync = move |name: PartitionName| async move {
            let report = async {
                let partition = self.find_live(&name).await?;
                in_slot(&partition, partition.sync(options)).await
            };
            report.await.unwrap_or_else(|error| self.report_of(name, &error))
        };
        stream::iter(names).map(sync).buffered(WAITING_FOR_SLOTS)
    }

    fn report_of(&self, name: PartitionName, error: &Error) -> Report {
        let seq = self.engine.store.head(&name).map_or(0, |head| head.seq);
        Report::of_error(name, seq, error)
    }

    /// Reports that the partition does not match `revision`, at which it stands. That earns one run which bypasses
    /// the skip and the caches, however often it is reported. Returns whether this call scheduled it.
    pub async fn report_drift(&self, name: &str, revision: &str) -> Result<bool> {
        let (partition, revision) = (self.find_live(name).await?, revision.to_owned());
        let report = move |transaction: &mut super::Transaction<'_>| {
            Ok(transaction.append_any(decide::report_drift(transaction.state(), &revision)))
        };
        let scheduled = partition.transact(report).await?;
        if scheduled {
            self.engine.tend(&partition.name);
        }
        Ok(scheduled)
    }
}
