//! The way to one partition: its current state for readers, and its actor for everything else.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use actix::{Actor, Addr};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch};
use truemark_core::{PartitionName, Settings, State};
use truemark_store::Head;

use super::{
    Transaction,
    actor::{PartitionActor, Request},
    schedule::crash_pause,
};
use crate::{Activity, Error, Report, Result, SyncOptions, engine::Engine, gc, limits};

/// A partition as its last commit left it.
#[derive(Clone)]
pub(crate) struct Current {
    pub state: State,
    pub head: Head,
}

impl Current {
    pub fn settings(&self, name: &PartitionName) -> Result<&Arc<Settings>> {
        self.state.settings.as_ref().ok_or_else(|| Error::NoSuchPartition(name.clone()))
    }
}

pub(crate) struct Partition {
    pub name: PartitionName,
    pub engine: Arc<Engine>,
    /// Tells the reconciler that the schedule may have changed.
    pub rescheduled: Notify,
    pub health: Mutex<Health>,
    current: watch::Sender<Arc<Current>>,
    queue_room: Arc<Semaphore>,
    /// Started by the first request, so that a partition that is only read costs no actor.
    actor: OnceLock<Addr<PartitionActor>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Health {
    pub running: bool,
    /// Crashes since the last run that did not crash.
    pub crashes: u32,
    pub paused_until: Option<Instant>,
    /// The store's epoch when a status last found all content there, so that the next need not look again.
    pub whole_at: Option<u64>,
}

impl Health {
    pub fn pause_left(&self) -> Option<Duration> {
        self.paused_until?.checked_duration_since(Instant::now())
    }
}

/// Where the answer to one request goes. It holds that request's place in the queue.
pub(super) struct Reply<T> {
    answer: oneshot::Sender<Result<T>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl<T> Reply<T> {
    pub fn send(self, answer: Result<T>) {
        // The caller may have stopped waiting.
        drop(self.answer.send(answer));
    }
}

impl Partition {
    pub fn load(engine: &Arc<Engine>, name: PartitionName) -> Result<Self> {
        Ok(Self {
            current: watch::Sender::new(Arc::new(replay(engine, &name)?)),
            name,
            engine: engine.clone(),
            rescheduled: Notify::new(),
            health: Mutex::default(),
            queue_room: Arc::new(Semaphore::new(limits::QUEUED_REQUESTS)),
            actor: OnceLock::new(),
        })
    }

    pub fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    /// Refuses while upstream's content is withheld, or is past its retention and only waits for its purge.
    pub fn check_upstream_readable(&self) -> Result<()> {
        let (withheld, retain) = {
            let state = &self.current.borrow().state;
            (state.withheld, state.settings.as_ref().and_then(|settings| settings.retain))
        };
        match retain {
            _ if withheld => Err(Error::Withheld(self.name.clone())),
            Some(retain) if gc::unconfirmed_for(self)?.is_some_and(|(_, age)| age > retain) => {
                Err(Error::Expired(self.name.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Current>> {
        self.current.subscribe()
    }

    /// Decides against the state at commit time, and answers once the events are durable. `decide` may be called
    /// more than once.
    pub async fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue(|reply| Request::decide(decide, reply)).await
    }

    /// [`Partition::transact`] for work that has a thread. That bounds it, so it takes no place in the queue, and a
    /// run can land while the queue is full of those who wait for it.
    pub fn transact_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        futures::executor::block_on(self.request(None, |reply| Request::decide(decide, reply)))
    }

    /// Asks for a run that begins after this call. Callers with the same options share one.
    pub async fn sync(self: &Arc<Self>, options: SyncOptions) -> Result<Report> {
        self.queue(|reply| Request::Sync(options, reply)).await
    }

    /// Does `work` on a thread of its own, while no run is using the source.
    pub async fn with_source<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let task = |reply: Reply<T>| {
            Request::Task(Box::new(move |partition| match partition {
                Ok(partition) => reply.send(partition.guard("the run", || work(partition))),
                Err(error) => reply.send(Err(error)),
            }))
        };
        self.queue(task).await
    }

    /// Returns once every write that was accepted has been answered.
    pub async fn drain(&self) {
        if let Some(actor) = self.actor.get() {
            let (done, drained) = oneshot::channel();
            actor.do_send(Request::Drain(done));
            self.engine.unless_closed(drained).await;
        }
    }

    async fn queue<T>(self: &Arc<Self>, request: impl FnOnce(Reply<T>) -> Request) -> Result<T> {
        let place = self.queue_room.clone().try_acquire_owned().map_err(|_| Error::Overloaded(self.name.clone()))?;
        self.request(Some(place), request).await
    }

    async fn request<T>(
        self: &Arc<Self>,
        place: Option<OwnedSemaphorePermit>,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T> {
        self.engine.check_running()?;
        let (answer, answered) = oneshot::channel();
        let actor = self.actor.get_or_init(|| {
            let partition = self.clone();
            PartitionActor::start_in_arbiter(&self.engine.arbiter, |_| PartitionActor::new(partition))
        });
        // `send` would drop the message along with its future. The place in the queue is what bounds the mailbox.
        actor.do_send(request(Reply { answer, _place: place }));
        self.engine.unless_closed(answered).await.and_then(Result::ok).unwrap_or(Err(Error::ShutDown))
    }

    /// Shows readers a state that is durable, unless they see a later one already.
    pub fn publish(&self, committed: Current) {
        let seq = committed.head.seq;
        let is_news = self.current.send_if_modified(|current| {
            let before = current.head.seq;
            if seq >= before {
                *current = Arc::new(committed);
            }
            seq > before
        });
        if is_news {
            drop(self.engine.activity.send(Activity::Committed { partition: self.name.clone(), seq }));
        }
    }

    /// Replaces the state in memory with what the log says.
    pub fn rebuild(&self) -> Result<()> {
        replay(&self.engine, &self.name).map(|current| self.publish(current))
    }

    /// Turns a panic in `work` into an error for this one request.
    pub fn guard<T>(&self, who: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(who, &*panic)))
    }

    pub fn note_crash(&self) {
        let mut health = self.health.lock();
        health.crashes += 1;
        health.paused_until = crash_pause(health.crashes).map(|pause| Instant::now() + pause);
        tracing::error!(partition = %self.name, crashes = health.crashes, "the partition crashed");
    }
}

fn replay(engine: &Engine, name: &PartitionName) -> Result<Current> {
    let recorded = engine.store.head(name)?;
    let (state, head) = engine.store.state_at(name, recorded.seq)?;
    if head != recorded {
        let fault = "is not the event that the log's head names";
        return Err(truemark_store::StoreError::BrokenLog { partition: name.clone(), seq: head.seq, fault }.into());
    }
    Ok(Current { state, head })
}
