//! Durable records beside a partition's log. None grants anything: losing one costs a check, a clock's restart
//! or a webhook's redelivery.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use truemark_core::{Build, BuildRun, Follow, Hash, PartitionName, Settings};
use truemark_sources::{Wait, same_origin};
use truemark_store::{Commit, Store};

use crate::model::{Lag, Result};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Notes {
    /// The store's epoch when all of the partition's content was last known to be there. None counts as the first.
    pub checked: Option<u64>,
    /// When the last run that appended anything succeeded. A skip does not pay for a write to say so.
    pub succeeded: Option<Timestamp>,
    /// The subscribers in this replica that are behind.
    pub lags: Option<Vec<Lag>>,
    pub shared: SharedNotes,
}

/// The notes that all replicas must agree on. The database keeps them in this encoding.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SharedNotes {
    /// When a run last confirmed upstream's content.
    pub confirmed: Option<Timestamp>,
    /// When a run last read all of a source that otherwise lists changes.
    pub full_read: Option<Timestamp>,
    pub wait: Option<Pause>,
    /// The replica that reads a source which is on one machine.
    pub owner: Option<String>,
    pub builds: Option<WaitingBuilds>,
    /// When a webhook last asked for a run, until a run that began after that has succeeded.
    pub due: Option<Timestamp>,
    /// When the first of the webhooks that are still unserved did.
    pub due_since: Option<Timestamp>,
    /// When a run first saw the branch ahead of its latest green commit.
    pub unbuilt_since: Option<Timestamp>,
    /// The source that a webhook last named, and the number that its server has for that repository.
    pub repository: Option<(Hash, String)>,
    /// The last `redacted` event, until its bytes have left the disk.
    pub erasing: Option<u64>,
}

/// The pause that a server asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pause {
    #[serde(flatten)]
    pub wait: Wait,
    /// The source that asked. Format 1 did not record it.
    #[serde(default)]
    pub source: Option<String>,
}

/// Builds that were reported, and that no run has placed in the branch's history yet.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WaitingBuilds {
    /// A digest of the settings that chose them. Under other settings they mean nothing.
    pub chosen_by: Hash,
    pub builds: Vec<Build>,
    /// The workflow runs that were announced for recent commits.
    #[serde(default)]
    pub runs: Vec<BuildRun>,
}

impl SharedNotes {
    /// Records that a webhook asks for a run.
    pub fn ask_for_run(&mut self, now: Timestamp) {
        // A run that is under way tells a new request by its time, which must differ whatever the replicas' clocks say.
        self.due = Some(self.due.map_or(now, |last| now.max(last + SignedDuration::from_nanos(1))));
        self.due_since.get_or_insert(now);
    }

    /// Records a successful run that began when the last request was the one from `asked_at`.
    pub fn serve_requests(&mut self, asked_at: Option<Timestamp>) {
        self.due.take_if(|due| Some(*due) == asked_at);
        self.due_since = self.due;
    }

    /// Since when the source has been known to have something that no run has taken.
    pub fn behind_since(&self, settings: &Settings) -> Option<Timestamp> {
        let unbuilt = self.unbuilt_since.filter(|_| settings.follow == Follow::Green);
        self.due_since.or(self.due).into_iter().chain(unbuilt).min()
    }
}

impl Notes {
    /// The value of `checked` for content that may be incomplete, which no epoch equals.
    pub const UNCHECKED: Option<u64> = Some(u64::MAX);

    pub fn load(store: &Store, name: &PartitionName) -> Result<Self> {
        let shared = SharedNotes {
            confirmed: store.note(name, "confirmed")?,
            full_read: store.note(name, "full_read")?,
            wait: store.note(name, "wait")?,
            owner: store.note(name, "owner")?,
            builds: store.note(name, "builds")?,
            due: store.note(name, "due")?,
            due_since: store.note(name, "due-since")?,
            unbuilt_since: store.note(name, "unbuilt-since")?,
            repository: store.note(name, "repository")?,
            erasing: Self::erasing(store, name)?,
        };
        Ok(Self {
            checked: store.note(name, "checked")?,
            succeeded: store.note(name, "succeeded")?,
            lags: store.note(name, "lags")?,
            shared,
        })
    }

    /// [`SharedNotes::erasing`] alone, for a partition that need not be open.
    pub fn erasing(store: &Store, name: &PartitionName) -> Result<Option<u64>> {
        Ok(store.note(name, "erasing")?)
    }

    /// Adds to `commit` whatever differs from `before`.
    pub fn save(&self, before: &Self, name: &PartitionName, commit: &mut Commit) {
        fn set<T: PartialEq + Serialize>(
            to: &mut Commit,
            name: &PartitionName,
            key: &str,
            [old, new]: [&Option<T>; 2],
        ) {
            if old != new {
                to.note(name, key, new.as_ref());
            }
        }
        set(commit, name, "checked", [&before.checked, &self.checked]);
        set(commit, name, "lags", [&before.lags, &self.lags]);
        set(commit, name, "succeeded", [&before.succeeded, &self.succeeded]);
        set(commit, name, "due", [&before.shared.due, &self.shared.due]);
        set(commit, name, "due-since", [&before.shared.due_since, &self.shared.due_since]);
        set(commit, name, "unbuilt-since", [&before.shared.unbuilt_since, &self.shared.unbuilt_since]);
        set(commit, name, "repository", [&before.shared.repository, &self.shared.repository]);
        set(commit, name, "erasing", [&before.shared.erasing, &self.shared.erasing]);
        set(commit, name, "confirmed", [&before.shared.confirmed, &self.shared.confirmed]);
        set(commit, name, "full_read", [&before.shared.full_read, &self.shared.full_read]);
        set(commit, name, "wait", [&before.shared.wait, &self.shared.wait]);
        set(commit, name, "owner", [&before.shared.owner, &self.shared.owner]);
        set(commit, name, "builds", [&before.shared.builds, &self.shared.builds]);
    }

    /// Whether the store has lost or freed anything since the partition's content was last known to be there.
    pub fn is_suspect(&self, epoch: u64) -> bool {
        self.checked.unwrap_or(0) != epoch
    }

    /// The pause that the server of this source asked for. What another server said does not hold for it.
    pub fn wait_for(&self, settings: &Settings) -> Option<Wait> {
        let pause = self.shared.wait.as_ref()?;
        pause.source.as_ref().is_none_or(|asked| same_origin(&Settings::new(asked), settings)).then_some(pause.wait)
    }
}
