//! One partition and its actor, the only writer of its log.
//!
//! Everyone else has a [`Partition`], a handle that reads the last committed state and sends requests. The actor lends
//! its [`Log`] to one user at a time: to a batch of [`Transaction`]s, or to a replica that takes in others' commits.
//! A [`Backend`] decides where a commit is made durable. The [`Registry`] has the handles of all partitions.

mod actor;
mod backend;
mod batch;
mod cluster;
mod executor;
mod handle;
mod health;
mod log;
mod notes;
mod registry;
mod transaction;

pub(crate) use self::{
    backend::{Backend, Embedded},
    cluster::{Cluster, Connector, Detached, Partitions},
    executor::{Executor, block_on, spawn_thread},
    handle::{Partition, Services},
    log::Log,
    notes::{Notes, Pause, WaitingBuilds},
    registry::Registry,
    transaction::{Current, Intent, Proposal, Transaction},
};
#[cfg(feature = "postgres")]
pub(crate) use self::{cluster::TokenTable, notes::SharedNotes};
