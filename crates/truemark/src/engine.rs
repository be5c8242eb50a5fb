//! What the handle, the actors and the runs share.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use actix::{Addr, ArbiterHandle, System};
use futures::future::{self, Either};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, broadcast, oneshot, watch};
use truemark_core::{Outcome, PartitionName};
use truemark_store::{Store, StoreError};

use crate::{
    Builder, Error, Result,
    actors::{Partition, Reconciler, Tend},
    authority::{self, Authority},
    tally::Tallies,
};

const ACTIVITY_BACKLOG: usize = 4096;

/// Something that just happened in some partition. See [`Supervisor::activity`](crate::Supervisor::activity).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Activity {
    /// Events were committed.
    Committed {
        /// Where.
        partition: PartitionName,
        /// The last of them.
        seq: u64,
    },
    /// A run ended.
    RunEnded {
        /// Where.
        partition: PartitionName,
        /// How.
        outcome: Outcome,
        /// How long it took.
        duration: Duration,
    },
}

pub(crate) struct Engine {
    pub store: Arc<Store>,
    pub authority: Box<dyn Authority>,
    pub config: Builder,
    pub arbiter: ArbiterHandle,
    pub reconciler: OnceLock<Addr<Reconciler>>,
    /// Bounds the runs that are started for many partitions at once.
    pub run_slots: Arc<Semaphore>,
    /// Keeps `gc` from freeing what a backup or `verify` is about to read, or what `adopt` or `load` has yet to commit.
    pub maintenance: RwLock<()>,
    pub activity: broadcast::Sender<Activity>,
    pub tallies: Mutex<Tallies>,
    /// Set when shutdown begins.
    pub cancelled: AtomicBool,
    /// Set when the store is free.
    closed: watch::Sender<bool>,
    pub on_close: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    pub runtime: tokio::runtime::Handle,
    system: System,
    partitions: RwLock<HashMap<PartitionName, Arc<Partition>>>,
}

impl Engine {
    /// Opens the store on a new thread, which then runs the actors: actix cannot share the host's runtime.
    pub async fn start(config: Builder) -> Result<Arc<Self>> {
        let (started, engine) = oneshot::channel();
        let run_actors = move || match open(&config) {
            Err(error) => drop(started.send(Err(error))),
            Ok((store, authority)) => match tokio::runtime::Builder::new_current_thread().enable_time().build() {
                Err(error) => drop(started.send(Err(Error::io("start the actors", error)))),
                Ok(runtime) => {
                    let runtime = std::cell::Cell::new(Some(runtime));
                    let system = System::with_tokio_rt(|| runtime.take().expect("actix asks for one runtime"));
                    let engine = system.block_on(async { Self::new(store, authority, config) });
                    // If the caller has gone, the engine is dropped here and there is nothing to run.
                    if started.send(Ok(engine)).is_ok() {
                        drop(system.run());
                    }
                }
            },
        };
        spawn_thread("truemark-actors", run_actors)?;
        engine.await.map_err(|_| Error::Crashed("opening the store panicked".into()))?
    }

    fn new(store: Store, authority: Box<dyn Authority>, config: Builder) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::new(store),
            authority,
            arbiter: actix::Arbiter::current(),
            reconciler: OnceLock::new(),
            run_slots: Arc::new(Semaphore::new(config.concurrency)),
            maintenance: RwLock::new(()),
            activity: broadcast::Sender::new(ACTIVITY_BACKLOG),
            tallies: Mutex::default(),
            cancelled: false.into(),
            closed: watch::Sender::new(false),
            on_close: Mutex::new(None),
            runtime: tokio::runtime::Handle::current(),
            system: System::current(),
            partitions: RwLock::default(),
            config,
        })
    }

    /// A partition that exists and has not been removed.
    pub fn live(self: &Arc<Self>, name: &str) -> Result<Arc<Partition>> {
        let partition = self.logged(name)?;
        partition.current().settings(&partition.name)?;
        Ok(partition)
    }

    /// A partition that has a log, even if it was removed.
    pub fn logged(self: &Arc<Self>, name: &str) -> Result<Arc<Partition>> {
        self.find(name, false)
    }

    /// A partition that may be about to be made.
    pub fn any(self: &Arc<Self>, name: &str) -> Result<Arc<Partition>> {
        self.find(name, true)
    }

    fn find(self: &Arc<Self>, name: &str, may_be_new: bool) -> Result<Arc<Partition>> {
        self.check_running()?;
        let partition = match self.if_loaded(name) {
            Some(partition) => partition,
            None => {
                let partition = Partition::load(self, PartitionName::new(name)?)?;
                if partition.current().head.seq == 0 && !may_be_new {
                    return Err(Error::NoSuchPartition(partition.name));
                }
                self.partitions.write().entry(partition.name.clone()).or_insert(Arc::new(partition)).clone()
            }
        };
        if !may_be_new && partition.current().head.seq == 0 {
            return Err(Error::NoSuchPartition(partition.name.clone()));
        }
        Ok(partition)
    }

    /// The partitions that have not been removed. One whose log cannot be read is among them, so that it is noticed.
    pub fn live_names(self: &Arc<Self>) -> Result<Vec<PartitionName>> {
        let mut names = self.store.partitions()?;
        names.retain(|name| !matches!(self.live(name), Err(Error::NoSuchPartition(_))));
        Ok(names)
    }

    /// The partition, if it is in memory.
    pub fn if_loaded(&self, name: &str) -> Option<Arc<Partition>> {
        self.partitions.read().get(name).cloned()
    }

    pub fn loaded(&self) -> Vec<Arc<Partition>> {
        self.partitions.read().values().cloned().collect()
    }

    /// Has the reconciler look at a partition whose schedule may have changed.
    pub fn tend(&self, name: &PartitionName) {
        if let Some(reconciler) = self.reconciler.get() {
            reconciler.do_send(Tend(name.clone()));
        }
    }

    pub fn check_running(&self) -> Result<()> {
        if self.cancelled.load(Ordering::SeqCst) { Err(Error::ShutDown) } else { Ok(()) }
    }

    /// Runs blocking work off the caller's runtime.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_running()?;
        let engine = self.clone();
        match self.runtime.spawn_blocking(move || work(&engine)).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => Err(Error::from_panic("the request", &*panic)),
            Err(Err(_)) => Err(Error::ShutDown),
        }
    }

    /// The outcome of `work`, or none if the store is closed first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut closed = self.closed.subscribe();
        match future::select(pin!(work), pin!(closed.wait_for(|closed| *closed))).await {
            Either::Left((outcome, _)) => Some(outcome),
            Either::Right(_) => None,
        }
    }

    /// Frees the store and stops the actors. It waits for a commit that has begun, and for nothing else.
    pub fn close(&self, discard_if_unused: bool) {
        self.cancelled.store(true, Ordering::SeqCst);
        let mut on_close = self.on_close.lock();
        if let Some(stop_listening) = on_close.take() {
            stop_listening();
        }
        self.authority.close();
        if discard_if_unused {
            self.store.close_or_discard()
        } else {
            self.store.close()
        }
        self.partitions.write().clear();
        self.closed.send_replace(true);
        self.system.stop();
    }
}

fn open(config: &Builder) -> Result<(Store, Box<dyn Authority>)> {
    let create = config.create || config.database.is_some();
    let store = retry_while_busy(config.wait, || Ok(Store::open(&config.dir, create)?))?;
    let authority = authority::open(config, &store).inspect_err(|_| store.close_or_discard())?;
    Ok((store, authority))
}

/// Tries again while the store is busy, for at most `wait`.
pub(crate) fn retry_while_busy<T>(wait: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(Error::Store(StoreError::Busy(_))) if started.elapsed() < wait => {
                thread::sleep(Duration::from_millis(fastrand::u64(2..20)));
            }
            outcome => return outcome,
        }
    }
}

pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(|error| Error::io("start a thread", error))
}
