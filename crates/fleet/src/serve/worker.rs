//! What the tasks share: how they wait, and where their blocking work is done.

use std::{sync::Arc, thread, time::Duration};

use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use truemark::{Error, PartitionName, Result, Supervisor, backoff};

/// The first and the longest pause before what failed is tried again.
const RETRY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));

/// One task's view of its partition.
#[derive(Clone)]
pub struct Worker {
    pub supervisor: Supervisor,
    pub name: PartitionName,
    pub commits: watch::Receiver<()>,
    pub stop: CancellationToken,
}

impl Worker {
    /// Waits for a commit since the last wait, for at most `limit`. Returns false once the task must end.
    pub async fn next_commit(&mut self, limit: Option<Duration>) -> bool {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => false,
            changed = self.commits.changed() => changed.is_ok(),
            () = sleep(limit.unwrap_or(Duration::MAX)) => true,
        }
    }

    pub fn has_content(&self) -> bool {
        self.supervisor.view(&self.name).is_ok_and(|view| view.has_content())
    }

    /// Waits until the partition has something to serve. Returns false if the task must end first.
    pub async fn await_content(&mut self) -> bool {
        while !self.has_content() {
            if !self.next_commit(None).await {
                return false;
            }
        }
        true
    }
}

/// The pause after so many failures in a row, if there were any.
pub fn retry_pause(failures: u32) -> Option<Duration> {
    failures.checked_sub(1).map(|earlier| backoff(RETRY.0, RETRY.1, earlier, fastrand::f64()))
}

/// A hook or a receiver may take long, so it gets a thread of its own and takes none from the host's pool.
pub async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    let spawned = thread::Builder::new().name("truemark-fleet".into()).spawn(move || drop(done.send(work())));
    spawned.map_err(|cause| Error::Io { action: "start a thread".into(), cause: Arc::new(cause) })?;
    outcome.await.map_err(|_| Error::Crashed("a mirror or a notification panicked".into()))
}
