//! Green builds. Deliveries come in any order, so each waits until the source has said where its commit stands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use truemark_core::{Build, Hash, Settings, State, decide};

use crate::{
    Error, Result, Supervisor,
    actors::{Partition, Transaction},
    notes,
    run::Connection,
};

/// How many builds may wait. They are kept in one note, which must stay small.
const WAITING_BUILDS: usize = 24;
const COMMIT_BYTES: usize = 64;

/// The builds that were reported and not yet placed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// A digest of the settings that chose them. Under others they mean nothing.
    chosen_by: Hash,
    builds: Vec<Build>,
}

fn choosing(Settings { source, reference, follow, workflow, .. }: &Settings) -> Hash {
    Hash::of(serde_json::json!([source, reference, follow, workflow]).to_string().as_bytes())
}

fn waiting(noted: Option<Waiting>, settings: &Settings) -> Vec<Build> {
    noted.filter(|waiting| waiting.chosen_by == choosing(settings)).map_or(Vec::new(), |waiting| waiting.builds)
}

impl Supervisor {
    /// Keeps a successful build durably for the next run, which logs it unless the partition has a later one.
    /// It does not wait for the source.
    pub async fn queue_build(&self, name: &str, build: Build) -> Result<()> {
        if build.commit.is_empty() || build.commit.len() > COMMIT_BYTES {
            return Err(Error::invalid(format!("a build's commit must have 1 to {COMMIT_BYTES} bytes")));
        }
        let partition = self.find_live(name).await?;
        let queue = partition.transact(move |transaction| {
            let settings = transaction.settings()?;
            let mut builds = waiting(transaction.noted(&notes::BUILDS)?, &settings);
            builds.retain(|other| other.commit != build.commit);
            builds.push(build.clone());
            builds.sort_by_key(|build| (build.requested_at, build.id));
            builds.drain(..builds.len().saturating_sub(WAITING_BUILDS));
            transaction.note(&notes::BUILDS, Some(Waiting { chosen_by: choosing(&settings), builds }))
        });
        queue.await
    }

    /// [`Supervisor::queue_build`], and then asks the source at once. Returns whether the build's commit became the
    /// latest green one. It does not sync.
    pub async fn note_build(&self, name: &str, build: Build) -> Result<bool> {
        let (partition, commit) = (self.find_live(name).await?, build.commit.clone());
        let is_green = |state: &State| state.green.as_ref().is_some_and(|green| green.commit == commit);
        let was_green = is_green(&partition.current().state);
        self.queue_build(name, build).await?;
        partition.with_source(|partition| place_waiting(partition, false)).await?;
        Ok(!was_green && is_green(&partition.current().state))
    }
}

/// Logs the latest of the waiting builds, if it is later than the partition's, and returns its commit.
///
/// It runs on the thread that has the source. If the source cannot be asked, the builds go on waiting.
pub(crate) fn place_waiting(partition: &Arc<Partition>, dry_run: bool) -> Result<Option<String>> {
    let current = partition.current();
    let Some(settings) = current.state.settings.clone() else { return Ok(None) };
    let builds = waiting(notes::BUILDS.get(&partition.engine.store, &partition.name)?, &settings);
    if builds.is_empty() {
        return Ok(None);
    }
    let green = current.state.green.as_ref();
    let mut latest = None;
    if builds.iter().any(|build| green.is_none_or(|green| green.commit != build.commit)) {
        let connection = Connection::open(partition, &settings)?;
        let history = connection.source.history(&connection.context()).map_err(|error| connection.redact(error))?;
        latest = decide::latest_build(green, &builds, history.as_ref()).cloned();
    }
    let commit = latest.as_ref().map(|build| build.commit.clone());
    if !dry_run {
        partition.transact_blocking(move |transaction: &mut Transaction<'_>| {
            let chosen_by = choosing(&settings);
            if choosing(&*transaction.settings()?) != chosen_by {
                return Ok(());
            }
            let mut left = waiting(transaction.noted(&notes::BUILDS)?, &settings);
            left.retain(|build| !builds.contains(build));
            transaction.append_any(latest.clone().map(truemark_core::Event::BuildPassed));
            transaction.note(&notes::BUILDS, (!left.is_empty()).then_some(Waiting { chosen_by, builds: left }))
        })?;
    }
    Ok(commit)
}
