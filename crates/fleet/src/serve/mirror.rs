//! Publishes one mirror after each commit, and tries again whatever fails.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};
use truemark::SubscriberState;
use truemark_folders::{Mirror, MirrorReport, Stop};

use super::worker::{Worker, on_thread, retry_pause};

/// A mirror gives its slot back after this long, so that hooks which hang hold up no other mirror.
const LEASE: Duration = Duration::from_secs(1);
/// How often an idle mirror is compared with its partition, to mend what a reader has damaged.
const INSPECTION: Duration = Duration::from_secs(600);

/// `on_live` is told after each try whether the partition has content and the link leads to a version.
pub async fn keep(mut worker: Worker, mirror: Mirror, slots: Arc<Semaphore>, on_live: impl Fn(bool)) {
    if !worker.has_content() {
        worker.note(&mirror.subscriber(), mirror.following(0)).await;
    }
    // A mirror that exists cannot wait for content, since what it holds may have been erased.
    if !mirror.exists() && !worker.await_content().await {
        return;
    }
    let (mirror, mut failures, mut last_problem) = (Arc::new(mirror), 0, None);
    loop {
        let Some(published) = publish(&worker, &mirror, &slots).await else { return };
        let problem = published.as_ref().map_or_else(|error| Some(error.clone()), MirrorReport::problem);
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!(partition = %worker.name, ?problem, "the mirror is behind");
        }
        last_problem = problem;
        // A mirror that cannot even be opened has not said so itself.
        if let Err(error) = &published {
            worker.note(&mirror.subscriber(), SubscriberState::Behind(error.clone())).await;
        }
        if let Ok(report) = &published {
            on_live(report.version.is_some() && worker.has_content());
            if report.published {
                tracing::info!(partition = %worker.name, seq = report.seq, "the mirror was published");
            }
        }
        let is_done = published.as_ref().is_ok_and(|report| report.behind.is_none() && report.exec_failed.is_none());
        failures = if is_done { 0 } else { failures + 1 };
        let cleanup = published.ok().and_then(|report| report.next_cleanup);
        let inspection = INSPECTION.mul_f64(0.5 + fastrand::f64());
        if !worker.next_commit([retry_pause(failures), cleanup, Some(inspection)].into_iter().flatten().min()).await {
            return;
        }
    }
}

/// Returns none if the task must end. A hook that is running is then killed, and runs again at the next start.
async fn publish(worker: &Worker, mirror: &Arc<Mirror>, slots: &Semaphore) -> Option<Result<MirrorReport, String>> {
    let slot = worker.stop.run_until_cancelled(slots.acquire()).await?;
    let (mirror, stop) = (mirror.clone(), Stop::default());
    let hooks_stop = stop.clone();
    let mut publishing = pin!(on_thread(move || mirror.publish_until(&hooks_stop).map_err(|error| error.to_string())));
    let leased = async {
        let in_time = timeout(LEASE, &mut publishing).await;
        drop(slot);
        match in_time {
            Ok(published) => published,
            Err(_) => (&mut publishing).await,
        }
    };
    match worker.stop.run_until_cancelled(leased).await {
        Some(published) => Some(published.unwrap_or_else(|error| Err(error.to_string()))),
        None => {
            stop.request();
            drop(publishing.await);
            None
        }
    }
}
