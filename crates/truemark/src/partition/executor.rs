//! The threads that work is done on, and the signal that stops them.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use actix::ArbiterHandle;
use futures::future::{self, Either};
use tokio::{runtime::Handle, sync::watch};

use crate::model::{Error, Result, catch_panic};

pub(crate) struct Executor {
    /// The actors' thread. Its pool of blocking threads is kept for commits.
    pub arbiter: ArbiterHandle,
    pub runtime: Handle,
    /// The pool for all other blocking work. That work may wait for a commit, so the two must not share threads.
    requests: Handle,
    /// Set when shutdown begins.
    pub cancelled: AtomicBool,
    /// Set when the store is free.
    closed: watch::Sender<bool>,
}

impl Executor {
    /// It must be called on the actors' thread.
    pub fn new(requests: Handle) -> Self {
        let (arbiter, runtime) = (actix::Arbiter::current(), Handle::current());
        Self { arbiter, runtime, requests, cancelled: false.into(), closed: watch::Sender::new(false) }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    pub fn check_running(&self) -> Result<()> {
        if self.cancelled.load(Ordering::SeqCst) { Err(Error::ShutDown) } else { Ok(()) }
    }

    /// Runs blocking work off the caller's runtime, unless shutdown has begun.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        self.check_running()?;
        self.requests.spawn_blocking(|| catch_panic("the request", work)).await.unwrap_or(Err(Error::ShutDown))
    }

    /// The outcome of `work`, or none if the store is closed first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut closed = self.closed.subscribe();
        match future::select(pin!(work), pin!(closed.wait_for(|closed| *closed))).await {
            Either::Left((outcome, _)) => Some(outcome),
            Either::Right(_) => None,
        }
    }
}

pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(|error| Error::io("start a thread", error))
}

/// Waits on this thread. If that is running a tokio task, the task's budget would run out and nothing would wake it.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(work))
}
