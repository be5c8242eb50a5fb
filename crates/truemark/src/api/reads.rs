//! Reading partitions, now and in the past.

use std::sync::Arc;

use futures::stream::BoxStream;
use jiff::Timestamp;
use truemark_core::{NodePath, PartitionName};

use super::Supervisor;
use crate::{
    model::{Activity, Point, Result, SubscriberNote, SubscriberState},
    partition::{Partition, Transaction},
    read::{self, Batch, CommitSummary, Cursor, Explanation, FileDiff, LogEntry, Search, Status, View},
};

/// A node or a folder, which may end in a slash.
fn place(path: Option<&str>) -> Result<Option<NodePath>> {
    Ok(path.map(|path| NodePath::new(path.strip_suffix('/').unwrap_or(path))).transpose()?)
}

impl Supervisor {
    /// The partition as it is now.
    pub fn view(&self, name: &str) -> Result<View> {
        let view = View::now(self.all().logged(name)?);
        view.at.settings(view.name())?;
        Ok(view)
    }

    /// The partition as it was. This works for a removed one too.
    pub async fn view_at(&self, name: &str, point: Point) -> Result<View> {
        self.read_log(name, move |partition| View::at(partition, point)).await
    }

    /// How the partition stands.
    pub async fn status(&self, name: &str) -> Result<Status> {
        let supervisor = self.weak();
        self.read_log(name, move |partition| supervisor.status_of(&partition)).await
    }

    /// How each partition stands, in name order. One that cannot be read does not hide the others.
    pub async fn statuses(&self) -> Result<Vec<(PartitionName, Result<Status>)>> {
        self.catch_up(None).await?;
        let supervisor = self.weak();
        let all = self.all().blocking(move |all| {
            let with_status =
                |name: PartitionName| (name.clone(), all.live(&name).and_then(|it| supervisor.status_of(&it)));
            Ok(all.live_names()?.into_iter().map(with_status).collect())
        });
        all.await
    }

    fn status_of(&self, partition: &Partition) -> Result<Status> {
        read::status(partition, self.engine.config(), self.replica())
    }

    /// One batch for each commit after `since`, past and to come, until the supervisor shuts down. Without a cursor,
    /// the first batch is the whole current tree. Nothing is skipped or repeated, however slowly it is read.
    ///
    /// ```
    /// # futures::executor::block_on(async {
    /// # use {futures::StreamExt, truemark::*};
    /// # let (store, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    /// # let supervisor = Supervisor::open(store.path()).await?;
    /// # supervisor.add("docs", Settings::new(folder.path().to_str().unwrap())).await?;
    /// let mut batches = supervisor.subscribe("docs", Some(supervisor.view("docs")?.cursor())).await?;
    /// supervisor.put("docs", "a.md", "text", Author::person("ada")).await?;
    /// let batch = batches.next().await.unwrap()?;
    /// assert_eq!(&*batch.view.read(&batch.changes[0].path)?, b"text");
    /// # Ok::<_, Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn subscribe(&self, name: &str, since: Option<Cursor>) -> Result<BoxStream<'static, Result<Batch>>> {
        self.read_log(name, move |partition| read::subscribe(partition, since, true)).await
    }

    /// Like [`Supervisor::subscribe`], and it ends with the last commit that there is now.
    pub async fn changes(&self, name: &str, since: Option<Cursor>) -> Result<BoxStream<'static, Result<Batch>>> {
        self.read_log(name, move |partition| read::subscribe(partition, since, false)).await
    }

    /// The net difference between `since` and now as one batch, for a subscriber that is far behind.
    pub async fn changes_since(&self, name: &str, since: Option<Cursor>) -> Result<Batch> {
        self.read_log(name, move |partition| read::changes_since(&partition, since)).await
    }

    /// Records how a subscriber, such as a mirror, stands. [`Status::behind`] shows a failure until the next note, also
    /// after a restart. [`Status::followers`] shows the others while this supervisor runs.
    pub async fn note_subscriber(&self, name: &str, subscriber: &str, state: SubscriberState) -> Result<()> {
        let partition = self.all().logged(name)?;
        let note = SubscriberNote::new(subscriber, state, partition.now());
        let has_moved = {
            let mut followers = partition.followers.lock();
            let noted = note.applied_to_followers(&followers);
            std::mem::replace(&mut *followers, noted) != *followers
        };
        let lags = partition.current().notes.lags.clone();
        let changes_lags = note.applied_to_lags(lags.as_deref()) != lags;
        if changes_lags {
            let store_lags = move |transaction: &mut Transaction<'_>| {
                transaction.notes.lags = note.applied_to_lags(transaction.notes.lags.as_deref());
                Ok(())
            };
            partition.transact(&self.caller.by, store_lags).await?;
        }
        if has_moved || changes_lags {
            drop(self.all().activity().send(Activity::SubscriberChanged { partition: partition.name.clone() }));
        }
        Ok(())
    }

    /// The events after number `since`, oldest first, up to the last one now. With `path`, only those that concern
    /// that node or what lies below it. This works for a removed partition too.
    pub fn history(&self, name: &str, path: Option<&str>, since: u64) -> Result<BoxStream<'static, Result<LogEntry>>> {
        read::history(self.all().logged(name)?, place(path)?, since, false)
    }

    /// Like [`Supervisor::history`], and then each event as it is committed, until the supervisor shuts down.
    ///
    /// To resume, pass the last `seq` that was seen. A number past the log's end is an error, but only
    /// [`Supervisor::subscribe`] notices a restored log that has since grown as long.
    pub fn follow(&self, name: &str, path: Option<&str>, since: u64) -> Result<BoxStream<'static, Result<LogEntry>>> {
        read::history(self.all().logged(name)?, place(path)?, since, true)
    }

    /// The last `limit` commits up to `at` or now, in brief and newest first. With `path`, only those that did something
    /// to that node or below it. This works for a removed partition too.
    pub async fn timeline(
        &self,
        name: &str,
        path: Option<&str>,
        at: Option<Point>,
        limit: usize,
    ) -> Result<Vec<CommitSummary>> {
        let path = place(path)?;
        self.read_log(name, move |it| read::timeline(&it, path.as_ref(), read::locate(&it, at)?.0, limit)).await
    }

    /// The number and time of the last event at `point`, or now. Before the first event, it is 0 and has no time.
    pub async fn locate(&self, name: &str, point: Option<Point>) -> Result<(u64, Option<Timestamp>)> {
        self.read_log(name, move |partition| read::locate(&partition, point)).await
    }

    /// The event after which the partition first had the source's `revision`. Its first few characters will do.
    pub async fn find_revision(&self, name: &str, revision: &str) -> Result<Option<u64>> {
        let revision = revision.to_owned();
        self.read_log(name, move |partition| read::find_revision(&partition, &revision)).await
    }

    /// The events that are wanted, oldest first over all of the partitions, up to the last one now.
    pub async fn search(&self, wanted: Search) -> Result<BoxStream<'static, Result<LogEntry>>> {
        let path = place(wanted.path.as_deref())?;
        self.catch_up(None).await?;
        self.all().blocking(move |all| read::search(all, &wanted, path)).await
    }

    /// The partitions that have a log, in name order. Removed ones are among them.
    pub async fn logs(&self) -> Result<Vec<PartitionName>> {
        self.catch_up(None).await?;
        self.all().blocking(|all| Ok(all.store().partitions()?)).await
    }

    /// Explains one path from the log. It reads no source, and works for a removed partition too.
    pub async fn explain(&self, name: &str, path: &str) -> Result<Explanation> {
        self.catch_up(Some(name)).await?;
        self.explain_in(View::now(self.all().logged(name)?), path).await
    }

    /// [`Supervisor::explain`] as it would have answered at that point.
    pub async fn explain_at(&self, name: &str, path: &str, point: Point) -> Result<Explanation> {
        self.explain_in(self.view_at(name, point).await?, path).await
    }

    async fn explain_in(&self, view: View, path: &str) -> Result<Explanation> {
        let path = NodePath::new(path)?;
        self.all().blocking(move |_| read::explain(&view, path)).await
    }

    /// The nodes at or below `path` that differ between two points, in path order. `from` defaults to before the
    /// first event, and `to` to now. With neither, it is the local changes against what upstream last shipped.
    pub async fn diff(
        &self,
        name: &str,
        path: Option<&str>,
        from: Option<Point>,
        to: Option<Point>,
    ) -> Result<BoxStream<'static, Result<FileDiff>>> {
        self.diff_after(name, path, from, to, String::new()).await
    }

    /// [`Supervisor::diff`] from the first path after `cursor`, for paging.
    pub async fn diff_after(
        &self,
        name: &str,
        path: Option<&str>,
        from: Option<Point>,
        to: Option<Point>,
        cursor: String,
    ) -> Result<BoxStream<'static, Result<FileDiff>>> {
        let folder = place(path)?;
        self.catch_up(Some(name)).await?;
        let (before, after) = match (from, to) {
            (None, None) => (None, self.view(name)?),
            (_, None) => (from, View::now(self.all().logged(name)?)),
            (_, Some(to)) => (from.or(Some(Point::Seq(0))), self.view_at(name, to).await?),
        };
        let before =
            futures::future::OptionFuture::from(before.map(|point| self.view_at(name, point))).await.transpose()?;
        read::diff(before, after, folder, cursor)
    }

    /// Does blocking work on a partition that has a log, once a replica has caught up with it.
    async fn read_log<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(Arc<Partition>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.catch_up(Some(name)).await?;
        let name = name.to_owned();
        self.all().blocking(move |all| work(all.logged(&name)?)).await
    }
}
