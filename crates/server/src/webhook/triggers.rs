//! Folds deliveries into runs: a partition has at most one going and one due.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use truemark::{PartitionName, Supervisor, SyncOptions};

/// A run begins this long after the delivery that asked for it, so that the rest of a burst joins it.
const GATHER: Duration = Duration::from_millis(200);

/// The partitions that have a task, and whether a delivery has come since that task's last run began.
#[derive(Default)]
pub struct Triggers(Arc<Mutex<HashMap<PartitionName, bool>>>);

impl Triggers {
    pub fn pull(&self, supervisor: &Supervisor, name: &PartitionName) {
        if self.0.lock().insert(name.clone(), true).is_some() {
            return;
        }
        let (due, supervisor, name) = (self.0.clone(), supervisor.clone(), name.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(GATHER).await;
                due.lock().insert(name.clone(), false);
                // The run is in the log. This way to it also bounds how many sources are asked at once.
                supervisor.sync_each(vec![name.clone()], SyncOptions::default()).count().await;
                let mut due = due.lock();
                if !due[&name] {
                    due.remove(&name);
                    return;
                }
            }
        });
    }
}
