use std::{
    path::Path,
    sync::{Arc, atomic::Ordering},
};

use futures::future::join_all;
use tokio::sync::{broadcast, oneshot};
use truemark_core::PartitionName;
use truemark_store::Counters;

use crate::{
    Activity, Builder, Result,
    actors::Reconciler,
    command::listen,
    engine::{Engine, spawn_thread},
};

/// The handle to a store and its actors. Clones share them, and dropping the last one frees the store.
///
/// A call that has been polled once is carried out even if its future is then dropped.
#[derive(Clone)]
pub struct Supervisor {
    pub(crate) engine: Arc<Engine>,
    /// Absent in the handles that the supervisor's own threads use, which must not keep it alive.
    _owner: Option<Arc<Owner>>,
}

struct Owner(Arc<Engine>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(false);
    }
}

impl Supervisor {
    /// Opens the store in `dir`, or makes it, with the defaults that [`Builder`] describes.
    pub async fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::builder(dir).open().await
    }

    /// Options for the store in `dir`.
    pub fn builder(dir: impl AsRef<Path>) -> Builder {
        Builder::new(dir.as_ref())
    }

    pub(crate) async fn start(config: Builder) -> Result<Self> {
        let engine = Engine::start(config).await?;
        let supervisor = Self { engine: engine.clone(), _owner: Some(Arc::new(Owner(engine.clone()))) };
        if engine.authority.replica_name().is_some() {
            engine.blocking(|engine| engine.authority.start(engine)).await?;
        }
        if engine.config.socket {
            *engine.on_close.lock() = Some(listen(Self::internal(&engine))?);
        }
        if engine.config.background {
            Reconciler::launch(&engine);
        }
        Ok(supervisor)
    }

    pub(crate) fn internal(engine: &Arc<Engine>) -> Self {
        Self { engine: engine.clone(), _owner: None }
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        self.engine.store.dir()
    }

    /// The partitions, in name order.
    pub async fn partitions(&self) -> Result<Vec<PartitionName>> {
        self.catch_up(None).await?;
        self.engine.blocking(Engine::live_names).await
    }

    /// Sets how many bytes of small nodes may stay in memory while they are read again and again. It starts at 512 MiB.
    pub fn resize_cache(&self, bytes: u64) {
        self.engine.store.resize_body_cache(bytes);
    }

    /// How much the store has been asked to read and write since it was opened.
    pub fn counters(&self) -> Counters {
        self.engine.store.counters()
    }

    /// News of all partitions from now on. A slow receiver misses some; [`Supervisor::follow`] never does.
    pub fn activity(&self) -> broadcast::Receiver<Activity> {
        self.engine.activity.subscribe()
    }

    /// Returns once the store has been freed.
    pub async fn closed(&self) {
        self.engine.unless_closed(std::future::pending::<()>()).await;
    }

    /// Waits for the writes that were accepted, abandons fetches, and frees the store. Later calls through any clone
    /// fail with [`Error::ShutDown`](crate::Error::ShutDown).
    pub async fn shutdown(&self) {
        self.engine.cancelled.store(true, Ordering::SeqCst);
        join_all(self.engine.loaded().iter().map(|partition| partition.drain())).await;
        let (engine, (done, closed)) = (self.engine.clone(), oneshot::channel());
        let close = move || {
            engine.close(false);
            done.send(()).unwrap_or_default();
        };
        if spawn_thread("truemark-close", close).is_err() || closed.await.is_err() {
            self.engine.close(false);
        }
    }
}

impl std::fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Supervisor").field(&self.dir()).finish()
    }
}
