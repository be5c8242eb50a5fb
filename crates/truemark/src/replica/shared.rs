//! The notes that all replicas must agree on. The others are about one store's own disk.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{PartitionName, Settings};
use truemark_postgres::Tip;
use truemark_sources::Wait;
use truemark_store::{Commit, Store};

use crate::{Error, Result, builds::Waiting, notes};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Shared {
    pub confirmed: Option<Timestamp>,
    pub wait: Option<Wait>,
    pub owner: Option<String>,
    pub builds: Option<Waiting>,
}

impl Shared {
    pub fn of(tip: Option<&Tip>) -> Result<Self> {
        let decoded = tip.map(|tip| rmp_serde::from_slice(&tip.notes)).transpose();
        Ok(decoded
            .map_err(|error| Error::Database(format!("the database has damaged notes: {error}")))?
            .unwrap_or_default())
    }

    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("notes have string keys and known lengths")
    }

    /// The notes as `store` will have them after `commit`.
    pub fn after(commit: &Commit, store: &Store, name: &PartitionName) -> Result<Self> {
        Ok(Self {
            confirmed: commit.noted(store, name, notes::CONFIRMED.0)?,
            wait: commit.noted(store, name, notes::WAIT.0)?,
            owner: commit.noted(store, name, notes::OWNER.0)?,
            builds: commit.noted(store, name, notes::BUILDS.0)?,
        })
    }

    /// Adds to `commit` whatever differs in `store`.
    pub fn write(&self, commit: &mut Commit, store: &Store, name: &PartitionName) -> Result<()> {
        notes::CONFIRMED.set(commit, store, name, self.confirmed)?;
        notes::WAIT.set(commit, store, name, self.wait)?;
        notes::BUILDS.set(commit, store, name, self.builds.clone())?;
        notes::OWNER.set(commit, store, name, self.owner.clone())
    }

    /// A source that is on one machine belongs to the replica that named it.
    pub fn with_owner(self, before: Option<&Settings>, after: Option<&Settings>, here: &str) -> Self {
        let owner = after.filter(|after| after.is_on_one_machine()).map(|after| {
            let is_same_source = before.is_some_and(|before| before.source == after.source);
            self.owner.filter(|_| is_same_source).unwrap_or_else(|| here.into())
        });
        Self { owner, ..self }
    }
}
