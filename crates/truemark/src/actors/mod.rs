//! The actors: one for each partition, which orders its writes and runs, and one that schedules runs.
//!
//! They only keep queues. Deciding, fetching and syncing to disk happen on other threads, so no actor waits for another.

mod actor;
mod partition;
mod reconciler;
mod schedule;
mod transaction;

pub(crate) use self::{
    partition::{Current, Partition},
    reconciler::{Reconciler, Tend},
    transaction::{Proposal, Transaction},
};
