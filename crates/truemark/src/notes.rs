//! Durable records beside a partition's log. None grants anything: losing one costs a check, a clock's restart
//! or a webhook's redelivery.

use std::marker::PhantomData;

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use truemark_core::PartitionName;
use truemark_sources::Wait;
use truemark_store::{Commit, Store};

use crate::{Result, builds::Waiting};

/// The store's epoch when all of the partition's content was last known to be there. None counts as the first.
pub(crate) const CHECKED: Note<u64> = Note("checked", PhantomData);
/// When a run last confirmed upstream's content.
pub(crate) const CONFIRMED: Note<Timestamp> = Note("confirmed", PhantomData);
/// The replica that reads a source which is on one machine.
pub(crate) const OWNER: Note<String> = Note("owner", PhantomData);
/// The pause that the source asked for.
pub(crate) const WAIT: Note<Wait> = Note("wait", PhantomData);
/// When this store was last told that the source has news, until a run has covered that.
pub(crate) const DUE: Note<Timestamp> = Note("due", PhantomData);
/// Green builds that no run has placed in the branch's history yet.
pub(crate) const BUILDS: Note<Waiting> = Note("builds", PhantomData);

pub(crate) struct Note<T>(pub &'static str, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + PartialEq> Note<T> {
    pub fn get(&self, store: &Store, partition: &PartitionName) -> Result<Option<T>> {
        Ok(store.note(partition, self.0)?)
    }

    /// Adds the change to `commit`, if it is one.
    pub fn set(&self, commit: &mut Commit, store: &Store, partition: &PartitionName, value: Option<T>) -> Result<()> {
        if commit.noted(store, partition, self.0)? != value {
            commit.note(partition, self.0, value.as_ref());
        }
        Ok(())
    }
}
