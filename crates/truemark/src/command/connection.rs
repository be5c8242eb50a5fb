use std::{io::Read, os::unix::net::UnixStream, time::Duration};

use futures::executor::block_on;

use super::{
    Command, Emit, Fault,
    execute::execute,
    socket::{self, Addressee},
};
use crate::{Builder, Error, Result, StoreError, Supervisor, engine::retry_while_busy};

/// The way to a store for one command. Its methods block.
#[derive(Debug)]
pub struct Connection(Route, Command);

#[derive(Debug)]
enum Route {
    Own(Supervisor),
    Socket(UnixStream, Addressee),
}

impl Connection {
    /// Reaches the supervisor that holds the store, or opens the store with no background work and no socket. While
    /// another command holds it, this waits for as long as `builder` says, and calls `on_wait` now and then.
    pub fn open(builder: Builder, command: Command, mut on_wait: impl FnMut()) -> Result<Self> {
        let wait = builder.wait;
        let database = builder.database.as_ref().map(|database| database.address()).transpose()?;
        let addressee = Addressee { database, replica: builder.replica_name.clone() };
        let builder = Builder {
            create: command.creates_store(),
            for_one_command: true,
            only_backs_up: matches!(command, Command::Backup),
            ..builder.background(false).socket(false).wait(Duration::ZERO)
        };
        let route = retry_while_busy(wait, || match socket::connect(&builder.dir) {
            Some(stream) => Ok(Route::Socket(stream, addressee.clone())),
            None => match block_on(builder.clone().open()) {
                Err(busy @ Error::Store(StoreError::Busy(_))) => {
                    on_wait();
                    Err(busy)
                }
                opened => Ok(Route::Own(opened?)),
            },
        });
        Ok(Self(route?, command))
    }

    /// Whether this process holds the store, so that all other commands wait for this one.
    pub fn holds_store(&self) -> bool {
        matches!(self.0, Route::Own(_))
    }

    /// Carries the command out, and lets go of the store. One that was made for a command that failed is removed.
    ///
    /// Where this process holds the store, nothing new can happen in it, so a `follow` ends at the last event.
    pub fn execute(self, input: &mut dyn Read, emit: Emit<'_>) -> Result<(), Fault> {
        let Self(route, mut command) = self;
        match route {
            Route::Socket(stream, addressee) => socket::request(&stream, (&command, addressee), input, emit),
            Route::Own(supervisor) => {
                if let Command::History { follow, .. } = &mut command {
                    *follow = false;
                }
                let is_load = matches!(command, Command::Load);
                let done = execute(&supervisor, command, input, emit, futures::future::pending::<()>());
                // Every call has been answered, so there is nothing to wait for.
                supervisor.engine.close(!(is_load && done.is_ok()));
                Ok(done?)
            }
        }
    }
}
