//! Tells one partition's receiver of each commit that matters, in order. The log is the queue, and a saved cursor the
//! place in it, so a restart loses nothing.

use std::{error::Error, path::PathBuf, sync::Arc};

use futures::StreamExt;
use tokio::{sync::Semaphore, time::sleep};
use truemark::{Batch, ErrorCode, SubscriberState};

use super::{
    notice::notices,
    receiver::Receiver,
    saved::Progress,
    worker::{Worker, retry_pause},
};

/// What a partition's status calls its notifications.
pub const SUBSCRIBER: &str = "notify";

type Failure = Box<dyn Error + Send + Sync>;

pub async fn keep(mut worker: Worker, receiver: Arc<Receiver>) {
    let mut failures = 0;
    loop {
        let Some(sent) = worker.stop.run_until_cancelled(catch_up(&worker, &receiver)).await else { return };
        failures = if sent.is_err() { failures + 1 } else { 0 };
        let state = match sent.map_err(|failure| failure.to_string()) {
            Ok(seq) => SubscriberState::Following { seq, detail: Some(format!("to `{}`", receiver.host())) },
            Err(problem) => {
                tracing::warn!(partition = %worker.name, ?problem, "a notification was not delivered");
                SubscriberState::Behind(problem)
            }
        };
        worker.note(SUBSCRIBER, state).await;
        // More commits are no reason to ask a receiver that is down any sooner.
        let goes_on = match retry_pause(failures) {
            Some(pause) => worker.stop.run_until_cancelled(sleep(pause)).await.is_some(),
            None => worker.next_commit(None).await,
        };
        if !goes_on {
            return;
        }
    }
}

/// Returns the last event that the receiver has been told of, or need not be.
async fn catch_up(worker: &Worker, receiver: &Arc<Receiver>) -> Result<u64, Failure> {
    let file = Progress::file_in(worker.supervisor.dir(), &worker.name);
    let path = file.clone();
    let mut sender = Sender { worker, receiver, file, progress: blocking(move || Progress::load(&path)).await? };
    match sender.send_all().await {
        // The log was restored, or what the receiver missed has been freed. It then hears of the whole tree.
        Err(failure) if failure.downcast_ref().is_some_and(is_about_the_past) => {
            (sender.progress.cursor, sender.progress.knows_tree) = (None, false);
            sender.send_all().await?;
        }
        sent => sent?,
    }
    Ok(sender.progress.cursor.map_or(0, |cursor| cursor.seq()))
}

fn is_about_the_past(error: &truemark::Error) -> bool {
    matches!(error.kind(), ErrorCode::UnknownCursor | ErrorCode::Freed | ErrorCode::ContentLost)
}

struct Sender<'a> {
    worker: &'a Worker,
    receiver: &'a Arc<Receiver>,
    file: PathBuf,
    progress: Progress,
}

impl Sender<'_> {
    async fn send_all(&mut self) -> Result<(), Failure> {
        let (name, mut saved) = (&self.worker.name, self.progress);
        let mut batches = self.worker.supervisor.changes(name, self.progress.cursor).await?;
        while let Some(Batch { commit, view }) = batches.next().await.transpose()? {
            let attention = blocking(move || view.needs_attention()).await?;
            let Progress { knows_tree, needs_attention, .. } = self.progress;
            let notices = notices(name, &commit, !knows_tree, needs_attention, attention.as_deref());
            // Saved before a post that may fail, so that the next try repeats only this commit's notifications.
            if !notices.is_empty() {
                self.save(&mut saved).await?;
            }
            for notice in &notices {
                self.receiver.post(notice).await?;
            }
            let knows_tree = knows_tree || !commit.changes.is_empty();
            self.progress = Progress { cursor: Some(commit.cursor), knows_tree, needs_attention: attention.is_some() };
        }
        self.save(&mut saved).await
    }

    async fn save(&self, saved: &mut Progress) -> Result<(), Failure> {
        let (progress, file) = (self.progress, self.file.clone());
        if std::mem::replace(saved, progress) != progress {
            blocking(move || progress.save(&file)).await?;
        }
        Ok(())
    }
}

/// For brief work on the disk. So few at once, since a thousand partitions may wake together.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> truemark::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    static SLOTS: Semaphore = Semaphore::const_new(8);
    let _slot = SLOTS.acquire().await?;
    Ok(tokio::task::spawn_blocking(work).await??)
}
