//! Saved folds, so that a partition opens without replaying its whole log. They can all be deleted.

use serde::{Deserialize, Serialize};
use truemark_core::{Hash, PartitionName, State};

use crate::{
    chain::Head,
    db::{Write, encode, key},
    error::{Result, StoreError},
    queue::Pending,
    store::Store,
};

/// Raised whenever the fold or the state's fields change, so that older snapshots are passed over.
const FOLD_VERSION: u32 = 3;
const SHORTEST_INTERVAL: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    fold_version: u32,
    head: Head,
    state: State,
}

/// A larger state is saved less often, so that snapshots cost a constant amount for each event.
fn is_due(state: &State, previous_seq: u64) -> bool {
    let entries = state.recent.len() + state.local.len() + state.system.len() + state.claims.len();
    let interval = (entries as u64 / 4).next_power_of_two().max(SHORTEST_INTERVAL);
    state.seq / interval > previous_seq / interval
}

impl Store {
    /// The partition's state and head just after event `seq`.
    pub fn state_at(&self, partition: &PartitionName, seq: u64) -> Result<(State, Head)> {
        let (mut state, mut head) = match self.snapshot(partition, seq)? {
            Some((_, snapshot)) => (snapshot.state, snapshot.head),
            None => (State::default(), Head::genesis(partition)),
        };
        for sealed in self.records(partition, head, seq) {
            let sealed = sealed?;
            state.apply(&sealed.record);
            head = sealed.head();
        }
        Ok((state, head))
    }

    /// The content that holds the partition's latest snapshot.
    pub fn latest_snapshot(&self, partition: &PartitionName) -> Result<Option<Hash>> {
        Ok(self.snapshot(partition, u64::MAX - 1)?.map(|(hash, _)| hash))
    }

    /// Forgets the partition's snapshots.
    pub fn drop_snapshots(&self, partition: &PartitionName) -> Result<()> {
        let prefix = key::of(key::SNAPSHOTS, partition);
        let writes = self.db.scan(&prefix, &prefix, usize::MAX)?.into_iter().map(|(key, _)| (key, None)).collect();
        self.commit_pending(Pending { writes, ..Pending::default() })
    }

    /// The latest usable snapshot at or before `seq`.
    fn snapshot(&self, partition: &PartitionName, seq: u64) -> Result<Option<(Hash, Snapshot)>> {
        let prefix = key::of(key::SNAPSHOTS, partition);
        let mut end = key::at(key::SNAPSHOTS, partition, seq.saturating_add(1));
        while let Some(key) = self.db.last_key_before(&prefix, &end)? {
            if let Some(hash) = self.db.get(&key)? {
                match self.read_value::<Snapshot>(hash) {
                    Ok(snapshot) if snapshot.fold_version != FOLD_VERSION => {}
                    Ok(snapshot) if snapshot.head != self.head_at(partition, key::seq_in(&key))? => {}
                    Ok(snapshot) => return Ok(Some((hash, snapshot))),
                    Err(StoreError::Missing(_) | StoreError::Corrupt(_) | StoreError::Damaged(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            end = key;
        }
        Ok(None)
    }

    /// Stores a snapshot if one is due, and returns the write that points to it.
    pub(crate) fn stage_snapshot(
        &self,
        partition: &PartitionName,
        previous_seq: u64,
        head: Head,
        state: &State,
    ) -> Result<Option<Write>> {
        if !is_due(state, previous_seq) {
            return Ok(None);
        }
        let hash = self.put_value(&Snapshot { fold_version: FOLD_VERSION, head, state: state.clone() })?;
        Ok(Some((key::at(key::SNAPSHOTS, partition, head.seq), Some(encode(&hash)))))
    }
}
