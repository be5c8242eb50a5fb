//! The way to one partition: its last committed state for readers, and its actor for everything else.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use actix::{Actor, Addr};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, oneshot, watch};
use truemark_core::{PartitionName, decide};
use truemark_store::Store;

use super::{
    Backend, Current, Executor, Intent, Log, Transaction,
    actor::{LentLog, PartitionActor, Request, SyncRequest, task},
    batch::{Decision, Reply},
    block_on,
    health::Health,
    log::Subscribers,
};
use crate::{
    content::{ChangeIndex, Loss},
    model::{Caller, Clock, Error, Follower, Report, Result, SyncOptions, limits},
};

/// All that a partition is given.
#[derive(Clone)]
pub(crate) struct Services {
    pub store: Arc<Store>,
    pub backend: Arc<dyn Backend>,
    pub clock: Clock,
    pub executor: Arc<Executor>,
}

pub(crate) struct Partition {
    pub name: PartitionName,
    pub store: Arc<Store>,
    pub executor: Arc<Executor>,
    clock: Clock,
    current: watch::Receiver<Arc<Current>>,
    health: watch::Receiver<Health>,
    /// The actor is started by the first request, so a partition that is only read costs none.
    unstarted: Mutex<Option<PartitionActor>>,
    actor: OnceLock<Addr<PartitionActor>>,
    queue_room: Arc<Semaphore>,
    /// Held by each write that was accepted and has not reached the actor yet.
    preparing: Arc<RwLock<()>>,
    /// The store's epoch and the listing at which all content was last found, so that the next status need not look.
    found_whole: Mutex<Option<(u64, u64)>>,
    change_index: Mutex<Option<ChangeIndex>>,
    /// When a run last succeeded in this process.
    succeeded: Mutex<Option<Timestamp>>,
    /// Unlike a lag, these are not stored: each reports again after a restart, and a commit pays for no second write.
    pub followers: Mutex<Vec<Follower>>,
}

impl Partition {
    pub(super) fn open(name: PartitionName, services: &Services, subscribers: Subscribers) -> Result<Self> {
        let Services { store, backend, clock, executor } = services.clone();
        let (log, (report_health, health)) =
            (Log::open(name.clone(), store.clone(), subscribers)?, watch::channel(Health::default()));
        Ok(Self {
            current: log.watch(),
            unstarted: Mutex::new(Some(PartitionActor::new(log, report_health, backend, clock.clone()))),
            name,
            store,
            executor,
            clock,
            health,
            actor: OnceLock::new(),
            queue_room: Arc::new(Semaphore::new(limits::QUEUED_REQUESTS)),
            preparing: Arc::default(),
            found_whole: Mutex::default(),
            change_index: Mutex::default(),
            succeeded: Mutex::default(),
            followers: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    /// Tells of each later commit.
    pub fn watch(&self) -> watch::Receiver<Arc<Current>> {
        self.current.clone()
    }

    pub fn health(&self) -> Health {
        *self.health.borrow()
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn note_success(&self) {
        *self.succeeded.lock() = Some(self.now());
    }

    /// When a run last succeeded here. Of earlier processes' runs, only those that appended something are known.
    pub fn last_success(&self) -> Option<Timestamp> {
        self.current().notes.succeeded.max(*self.succeeded.lock())
    }

    /// Whether any of the content of `current` is gone. Usually that takes one `stat` for each pack to tell.
    pub fn content_is_lost(&self, current: &Current) -> Result<bool> {
        let looked_at = (self.store.check_packs()?, current.state.listing_seq);
        if !current.notes.is_suspect(looked_at.0) || *self.found_whole.lock() == Some(looked_at) {
            return Ok(false);
        }
        let is_lost = Loss::assess(&self.store, &current.state)?.is_any();
        *self.found_whole.lock() = (!is_lost).then_some(looked_at);
        Ok(is_lost)
    }

    /// Which events changed each node, up to event `seq`. It reads the events that it has not seen yet.
    pub fn change_index(&self, seq: u64) -> Result<ChangeIndex> {
        let cached = self.change_index.lock().clone();
        let is_latest = cached.as_ref().is_none_or(|cached| cached.seq() <= seq) && seq == self.current().head.seq;
        let (was_cached, mut index) = (cached.is_some(), ChangeIndex::at(&self.store, &self.name, cached, seq)?);
        if is_latest {
            index.save_if_due(&self.store, &self.name, was_cached);
            *self.change_index.lock() = Some(index.clone());
        }
        Ok(index)
    }

    /// Whether a request is waiting or being carried out.
    pub fn has_requests(&self) -> bool {
        self.queue_room.available_permits() < limits::QUEUED_REQUESTS
    }

    /// How many events [`Partition::change_index`] may have to read.
    pub fn unindexed_events(&self) -> u64 {
        self.current().head.seq.saturating_sub(self.change_index.lock().as_ref().map_or(0, ChangeIndex::seq))
    }

    /// Decides against the state at commit time, and answers once the events are durable. `decide` may be called
    /// more than once.
    pub async fn transact<T: Send + 'static>(
        &self,
        intent: impl Into<Intent>,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.commit(Some(self.take_place()?), intent.into(), decide).await
    }

    /// [`Partition::transact`] for work that has a thread. That bounds it, so it takes no place in the queue, and a
    /// run can commit while the queue is full of those who wait for it.
    pub fn transact_blocking<T: Send + 'static>(
        &self,
        intent: impl Into<Intent>,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.executor.check_running()?;
        block_on(self.commit(None, intent.into(), decide))
    }

    /// [`Partition::transact`] with slow work first, for which no other write waits. `prepare` returns the decision.
    pub async fn prepare_and_transact<T, F>(
        self: &Arc<Self>,
        intent: Intent,
        prepare: impl FnOnce(&Arc<Self>) -> Result<F> + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    {
        let (place, partition) = (self.take_place()?, self.clone());
        let preparing = self.preparing.clone().try_read_owned().map_err(|_| Error::ShutDown)?;
        // The work is started at once and sends the request itself, so it is carried out even if this future is dropped.
        let send = move || {
            let answer = partition.send_commit(Some(place), intent, prepare(&partition)?);
            drop(preparing);
            answer
        };
        self.answer(self.executor.blocking(send).await?).await
    }

    /// Asks for a run that begins after this call. Callers with the same `key` share one.
    pub async fn sync(
        &self,
        key: (Caller, SyncOptions, Option<Instant>),
        run: impl FnOnce() -> Result<Report> + Send + 'static,
    ) -> Result<Report> {
        let request = |reply| Request::Sync(SyncRequest { key, run: Box::new(run), replies: vec![reply] });
        self.answer(self.send(Some(self.take_place()?), request)).await
    }

    /// Does `work` on a thread of its own, while nothing else uses the source.
    pub async fn with_source<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let request = |reply: Reply<T>| Request::Task(task(work, |outcome| reply.send(outcome)));
        self.answer(self.send(Some(self.take_place()?), request)).await
    }

    /// Has the log to itself, after the commits that were asked for earlier. It blocks.
    pub fn borrow_log(&self) -> Result<LentLog> {
        self.executor.check_running()?;
        block_on(self.await_log()).ok_or(Error::ShutDown)
    }

    /// Returns once every write that was accepted has been answered.
    pub async fn drain(&self) {
        drop(self.executor.unless_closed(self.preparing.write()).await);
        if self.actor.get().is_some() {
            self.await_log().await;
        }
    }

    async fn await_log(&self) -> Option<LentLog> {
        let (lend, lent) = oneshot::channel();
        self.actor().do_send(Request::Borrow(lend));
        self.executor.unless_closed(lent).await?.ok()
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit> {
        self.executor.check_running()?;
        self.queue_room.clone().try_acquire_owned().map_err(|_| Error::Overloaded(self.name.clone()))
    }

    async fn commit<T: Send + 'static>(
        &self,
        place: Option<OwnedSemaphorePermit>,
        intent: Intent,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.answer(self.send_commit(place, intent, decide)?).await
    }

    fn send_commit<T: Send + 'static>(
        &self,
        place: Option<OwnedSemaphorePermit>,
        intent: Intent,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<oneshot::Receiver<Result<T>>> {
        decide::check_commit(&intent.by, intent.message.as_deref())?;
        Ok(self.send(place, |reply| Request::Commit(Box::new(Decision::new(intent, decide, reply)))))
    }

    fn send<T>(
        &self,
        place: Option<OwnedSemaphorePermit>,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> oneshot::Receiver<Result<T>> {
        let (answer, answered) = oneshot::channel();
        // actix's `send` would drop the message along with its future. The place in the queue bounds the mailbox.
        self.actor().do_send(request(Reply { answer, _place: place }));
        answered
    }

    async fn answer<T>(&self, answered: oneshot::Receiver<Result<T>>) -> Result<T> {
        self.executor.unless_closed(answered).await.and_then(Result::ok).unwrap_or(Err(Error::ShutDown))
    }

    fn actor(&self) -> &Addr<PartitionActor> {
        self.actor.get_or_init(|| {
            let actor = self.unstarted.lock().take().expect("the actor is started once");
            PartitionActor::start_in_arbiter(&self.executor.arbiter, |_| actor)
        })
    }
}
