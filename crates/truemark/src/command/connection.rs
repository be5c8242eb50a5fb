use std::{io::Read, time::Duration};

use truemark_core::{Author, Cause};
use truemark_store::StoreError;

use super::{Command, Emit, Fault, execute::execute, holder::Holder, wire::Addressee};
use crate::{
    api::{Builder, Supervisor},
    model::{Caller, Error, Result},
    partition::{block_on, spawn_thread},
    runtime::retry_while_busy,
};

/// The way to a store for one command. Its methods block.
#[derive(Debug)]
pub struct Connection {
    route: Route,
    command: Command,
    caller: Caller,
}

#[derive(Debug)]
pub(super) enum Route {
    Own(Supervisor),
    Socket(Holder, Addressee),
}

impl Route {
    pub(super) fn for_command(builder: Builder, command: &Command, on_wait: impl FnMut()) -> Result<Self> {
        let mut builder = builder.create(command.creates_store()).background(false).socket(false);
        (builder.config.for_one_command, builder.config.only_backs_up) =
            (true, matches!(command, Command::Backup { .. }));
        Self::find(builder, on_wait)
    }

    /// Reaches the supervisor that holds the store, or else opens the store as `builder` says.
    pub(super) fn find(builder: Builder, mut on_wait: impl FnMut()) -> Result<Self> {
        let wait = builder.config.wait;
        let database = builder.database.as_ref().map(|database| database.address()).transpose()?;
        let addressee = Addressee { database, replica: builder.config.replica_name.clone() };
        let builder = builder.wait(Duration::ZERO);
        retry_while_busy(wait, || match Holder::find(&builder.config.dir, wait) {
            Some(holder) => Ok(Route::Socket(holder, addressee.clone())),
            None => match block_on(builder.clone().open()) {
                Err(busy @ Error::Store(StoreError::Busy(_))) => {
                    on_wait();
                    Err(busy)
                }
                opened => Ok(Route::Own(opened?)),
            },
        })
    }
}

impl Connection {
    /// Reaches the supervisor that holds the store, or opens the store with no background work and no socket. While
    /// another command holds it, this waits for as long as `builder` says, and calls `on_wait` now and then.
    pub fn open(builder: Builder, command: Command, on_wait: impl FnMut()) -> Result<Self> {
        let route = Route::for_command(builder, &command, on_wait)?;
        Ok(Self { route, command, caller: Cause::System.into() })
    }

    /// See [`Supervisor::by`].
    #[must_use]
    pub fn by(self, author: &Author) -> Self {
        Self { caller: Caller { by: author.into(), ..self.caller }, ..self }
    }

    /// See [`Supervisor::without_hooks`].
    #[must_use]
    pub fn without_hooks(self, without_hooks: bool) -> Self {
        Self { caller: Caller { without_hooks, ..self.caller }, ..self }
    }

    /// Whether this process holds the store, so that all other commands wait for this one.
    pub fn holds_store(&self) -> bool {
        matches!(self.route, Route::Own(_))
    }

    /// Carries the command out, and lets go of the store. One that was made for a command that failed is removed.
    ///
    /// Where this process holds the store, nothing new can happen in it, so a `follow` ends at the last event.
    pub fn execute(self, input: &mut dyn Read, emit: Emit<'_>) -> Result<(), Fault> {
        let Self { route, mut command, caller } = self;
        match route {
            Route::Socket(holder, addressee) => holder.request((&command, &caller, addressee), input, emit),
            Route::Own(supervisor) => {
                if let Command::History { follow, .. } | Command::Changes { follow, .. } = &mut command {
                    *follow = false;
                }
                let is_load = matches!(command, Command::Load);
                let done = execute(&supervisor, caller, command, input, emit, futures::future::pending::<()>());
                // Every call has been answered, so there is nothing to wait for.
                supervisor.engine.close(!(is_load && done.is_ok()));
                // Freeing the caches takes as long as a short command does, and the process usually ends here.
                drop(spawn_thread("truemark-free", move || drop(supervisor)));
                Ok(done?)
            }
        }
    }
}
