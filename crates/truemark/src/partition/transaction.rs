//! What a request sees of a partition, and what it adds.

use std::sync::Arc;

use jiff::Timestamp;
use truemark_core::{Cause, CommitTag, Event, PartitionName, Record, Settings, State};
use truemark_store::{Head, Sealed, Store};

use super::Notes;
use crate::model::{Error, Result};

/// A partition as one commit left it.
#[derive(Clone)]
pub(crate) struct Current {
    pub state: State,
    pub head: Head,
    pub notes: Notes,
}

impl Current {
    pub fn settings(&self, name: &PartitionName) -> Result<&Arc<Settings>> {
        self.state.settings.as_ref().ok_or_else(|| Error::NoSuchPartition(name.clone()))
    }

    /// Folds a record that follows the head.
    pub fn advance(&mut self, sealed: &Sealed) {
        self.state.apply(&sealed.record);
        self.head = sealed.head();
    }

    /// When the content of the present source runs out, if it may be kept only for a time.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.notes.shared.confirmed?.checked_add(self.state.settings.as_ref()?.retain?).ok()
    }

    /// Whether that time has passed. The clock is asked only if there is one.
    pub fn is_expired(&self, now: impl FnOnce() -> Timestamp) -> bool {
        self.expires_at().is_some_and(|expires_at| expires_at < now())
    }
}

/// Who causes a commit, and why.
#[derive(Clone)]
pub(crate) struct Intent {
    pub by: Cause,
    pub message: Option<Arc<str>>,
}

impl From<&Cause> for Intent {
    fn from(by: &Cause) -> Self {
        Self { by: by.clone(), message: None }
    }
}

/// Commits that were decided and are not durable yet.
pub(crate) struct Proposal {
    /// The store's epoch when they were decided. If it has moved since, their content may be gone.
    pub epoch: u64,
    pub records: Vec<Sealed>,
    /// The partition after them.
    pub outcome: Current,
}

impl Proposal {
    /// No commit yet, on top of `current`.
    pub fn on(current: &Current, epoch: u64) -> Self {
        Self { epoch, records: Vec::new(), outcome: current.clone() }
    }

    /// Adds a record that was sealed elsewhere.
    pub fn push(&mut self, sealed: Sealed) {
        self.outcome.advance(&sealed);
        self.records.push(sealed);
    }
}

/// One commit in the making. If it is dropped, nothing of it stays.
pub(crate) struct Transaction<'a> {
    pub name: &'a PartitionName,
    pub store: &'a Store,
    pub now: Timestamp,
    /// The commits that become durable together with this one, and come before it.
    pub earlier: &'a Proposal,
    pub notes: Notes,
    tag: CommitTag,
    state: State,
    events: Vec<Event>,
}

impl<'a> Transaction<'a> {
    pub fn begin(
        name: &'a PartitionName,
        store: &'a Store,
        earlier: &'a Proposal,
        intent: Intent,
        now: Timestamp,
    ) -> Self {
        let Current { state, head, notes } = earlier.outcome.clone();
        let tag = CommitTag { last: 0, by: intent.by, message: intent.message };
        Self { name, store, now: now.max(head.at), earlier, notes, tag, state, events: Vec::new() }
    }

    /// The state, with the events so far.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The settings, unless the partition has been removed meanwhile.
    pub fn settings(&self) -> Result<Arc<Settings>> {
        self.state.settings.clone().ok_or_else(|| Error::NoSuchPartition(self.name.clone()))
    }

    /// Makes the partition, unless it exists with these very settings.
    pub fn create(&mut self, settings: &Settings) -> Result<()> {
        match &self.state.settings {
            Some(found) if **found != *settings => return Err(Error::PartitionExists(self.name.clone())),
            found => {
                self.append_any(found.is_none().then(|| Event::Configured { settings: Box::new(settings.clone()) }))
            }
        };
        Ok(())
    }

    /// The commit fails if the store's epoch is no longer this.
    pub fn epoch(&self) -> u64 {
        self.earlier.epoch
    }

    /// Appends `event`, and returns its number.
    pub fn append(&mut self, event: Event) -> u64 {
        // The fold looks neither at the chain nor at the commit's end, which are known only once it is sealed.
        let (seq, prev) = (self.state.seq + 1, self.earlier.outcome.head.hash);
        let record = Record { seq, at: self.now, prev, event, commit: Some(self.tag.clone()) };
        self.state.apply(&record);
        self.events.push(record.event);
        seq
    }

    /// Appends all of `events`, and tells whether there were any.
    pub fn append_any(&mut self, events: impl IntoIterator<Item = Event>) -> bool {
        events.into_iter().map(|event| self.append(event)).count() > 0
    }

    /// Takes back the events so far.
    pub fn start_over(&mut self) {
        (self.state, self.events) = (self.earlier.outcome.state.clone(), Vec::new());
    }

    /// Chains the events, each tagged with the number of the last. Returns them with the partition after them.
    pub(super) fn seal(self) -> (Vec<Sealed>, Current) {
        let (tag, mut head) = (CommitTag { last: self.state.seq, ..self.tag }, self.earlier.outcome.head);
        let seal = |event| {
            let sealed = head.seal(event, tag.clone(), self.now);
            head = sealed.head();
            sealed
        };
        let records = self.events.into_iter().map(seal).collect();
        (records, Current { state: self.state, head, notes: self.notes })
    }
}
