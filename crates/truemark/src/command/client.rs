use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use truemark_core::Cause;

use super::{Call, Command, Fault, Output, Reply, connection::Route, execute::execute, holder::Holder};
use crate::{
    api::{Builder, Supervisor},
    model::{Caller, Result},
    partition::block_on,
};

/// The way to a store for many [`Call`]s, from any number of threads. Its methods block.
///
/// Each call goes to whichever process holds the store at that moment. If none does, this one opens it, and keeps it
/// until [`Client::release`].
pub struct Client {
    /// Absent for a host's own supervisor.
    builder: Option<Builder>,
    caller: Caller,
    held: Mutex<Option<Supervisor>>,
    /// Whether `held` serves other processes and polls, and so is never released.
    is_serving: AtomicBool,
}

impl Client {
    /// A client of a supervisor in this process.
    pub fn of(supervisor: &Supervisor) -> Self {
        let (caller, held) = (supervisor.caller.clone(), Some(supervisor.clone()).into());
        Self { builder: None, caller, held, is_serving: true.into() }
    }

    /// A client of the store that `builder` names. See [`Supervisor::without_hooks`] for `without_hooks`.
    pub fn to(builder: Builder, without_hooks: bool) -> Self {
        let caller = Caller { by: Cause::System, without_hooks };
        Self { builder: Some(builder.create(false)), caller, held: None.into(), is_serving: false.into() }
    }

    /// The store's folder.
    pub fn dir(&self) -> std::path::PathBuf {
        let held = || self.held.lock().as_ref().map(|supervisor| supervisor.dir().to_owned());
        self.builder.as_ref().map(|builder| builder.config.dir.clone()).or_else(held).unwrap_or_default()
    }

    /// Carries out `call` on the partition `name`.
    pub fn call(&self, name: &str, call: Call, reply: &mut dyn FnMut(Reply) -> io::Result<()>) -> Result<(), Fault> {
        let command = Command::Subscriber { name: name.to_owned(), call };
        let emit = &mut |output| if let Output::Subscriber(piece) = output { reply(piece) } else { Ok(()) };
        match self.route(&command)? {
            Route::Socket(holder, addressee) => {
                holder.request((&command, &self.caller, addressee), &mut io::empty(), emit)
            }
            Route::Own(supervisor) => {
                let never = futures::future::pending::<()>();
                Ok(execute(&supervisor, self.caller.clone(), command, &mut io::empty(), emit, never)?)
            }
        }
    }

    fn route(&self, command: &Command) -> Result<Route> {
        let mut held = self.held.lock();
        let route = match (&*held, &self.builder) {
            (Some(supervisor), _) => Route::Own(supervisor.clone()),
            (None, Some(builder)) => Route::for_command(builder.clone(), command, || {})?,
            (None, None) => return Err(crate::model::Error::ShutDown),
        };
        if let Route::Own(supervisor) = &route {
            *held = Some(supervisor.clone());
        }
        Ok(route)
    }

    /// Lets go of a store that was opened only for calls, so that other processes need not wait for it.
    pub fn release(&self) {
        self.held.lock().take_if(|_| !self.is_serving.load(Ordering::Relaxed));
    }

    /// Whether a supervisor that stays holds the store, in this process or in another.
    pub fn is_served(&self) -> bool {
        let answers = |builder: &Builder| Holder::find(&builder.config.dir, builder.config.wait).is_some();
        self.is_serving.load(Ordering::Relaxed) || self.builder.as_ref().is_some_and(answers)
    }

    /// Unless the store is served already, holds it from now on, with its polls and its socket.
    pub fn serve(&self) -> Result<(), Fault> {
        let mut held = self.held.lock();
        if let Some(builder) = self.builder.as_ref().filter(|_| !self.is_serving.load(Ordering::Relaxed)) {
            *held = None;
            if let Route::Own(supervisor) = Route::find(builder.clone(), || {})? {
                *held = Some(supervisor);
                self.is_serving.store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    /// Shuts down a supervisor that this client started.
    pub fn shutdown(&self) {
        let started = self.held.lock().clone().filter(|_| self.builder.is_some());
        started.inspect(|supervisor| block_on(supervisor.shutdown()));
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Client").field(&self.dir()).finish()
    }
}
