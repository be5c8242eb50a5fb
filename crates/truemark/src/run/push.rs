//! Sending local changes upstream.

use std::{collections::HashSet, io::Read};

use serde::{Deserialize, Serialize};
use truemark_core::{
    Author, Event, FailedNode, LocalChange, NodePath, Outcome, PartitionName, PreserveReason, State, Version,
    decide::Refusal,
};
use truemark_sources::{Bodies, Filter, Outgoing, Push, Pushed, SourceError, other_halves};
use truemark_store::Store;

use super::{Job, attempts::run, source::Connection};
use crate::model::{Error, Report, Result, SyncOptions};

/// How often a push syncs and tries again while upstream keeps moving.
const ATTEMPTS: usize = 5;
/// Git keeps a branch in a file of that name, and locks it with one whose name is five bytes longer.
const BRANCH_BYTES: usize = 250;

/// How to push.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PushOptions {
    /// The commit message.
    pub message: Option<String>,
    /// A branch for review. The changes stay preserved until it is merged.
    pub branch: Option<String>,
    /// Report what would go, and change nothing.
    pub dry_run: bool,
}

/// Which of the local changes a push sends. The default is all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// If there are any, only the changes at or below these paths.
    pub paths: Vec<NodePath>,
    /// Only the changes that this person wrote. One that another person wrote too is held back.
    pub author: Option<String>,
}

impl Selection {
    fn takes(&self, path: &NodePath, change: &LocalChange) -> bool {
        (self.paths.is_empty() || self.paths.iter().any(|chosen| path.is_within(chosen)))
            && self
                .author
                .as_deref()
                .is_none_or(|chosen| change.writers.iter().any(|writer| writer.name() == Some(chosen)))
    }

    /// Someone other than the chosen author who wrote `change`.
    fn other_writer<'a>(&self, change: &'a LocalChange) -> Option<&'a str> {
        let chosen = self.author.as_deref()?;
        change.writers.iter().filter_map(Author::name).find(|name| *name != chosen)
    }

    /// A mistyped path or name would otherwise push nothing, and seem to succeed.
    fn check(&self, state: &State) -> Result<()> {
        if let Some(path) = self.paths.iter().find(|chosen| !state.local.keys().any(|path| path.is_within(chosen))) {
            return Err(Refusal::NoLocalChange(path.clone()).into());
        }
        match self.author.as_ref().filter(|_| !state.local.iter().any(|(path, change)| self.takes(path, change))) {
            Some(author) => {
                Err(Error::invalid(format!("no local change there is by `{author}`; check how the name is spelled")))
            }
            None => Ok(()),
        }
    }
}

/// What a push sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PushReport {
    /// The partition.
    pub partition: PartitionName,
    /// The changes that went.
    pub sent: Vec<NodePath>,
    /// The changes that did not, and why. Claimed ones are not meant to go, and are not among them.
    pub held_back: Vec<FailedNode>,
    /// The commit that has them.
    pub revision: Option<String>,
    /// The branch for review.
    pub branch: Option<String>,
    /// Whether this is only what a push would do.
    pub dry_run: bool,
    /// The last sync: the one after the push, if anything was sent. If it failed, so did the push.
    pub sync: Report,
}

/// It needs the thread that has the partition's source.
pub(crate) fn push(job: &Job, selection: &Selection, options: &PushOptions) -> Result<PushReport> {
    let (partition, by) = (&job.partition, &job.caller.by);
    let settings = partition.current().settings(&partition.name)?.clone();
    let connection = Connection::open(job, &settings)?;
    let (context, branch) = (connection.context(), options.branch.as_deref());
    if branch.is_some_and(|branch| branch.len() > BRANCH_BYTES) {
        return Err(Error::invalid(format!("a branch's name has at most {BRANCH_BYTES} bytes; give a shorter one")));
    }
    connection.source.check_push(&context, branch).map_err(|error| connection.redact(error))?;
    selection.check(&partition.current().state)?;
    let sync = || run(job, SyncOptions { dry_run: options.dry_run, ..SyncOptions::default() }, None);
    for _ in 0..ATTEMPTS {
        let (synced, current) = (sync()?, partition.current());
        if current.state.settings.as_ref() != Some(&settings) {
            return Err(truemark_store::StoreError::Stale.into());
        }
        let (changes, held_back) = choose(&current.state, &synced, selection, &connection.filter);
        let mut report = PushReport {
            partition: partition.name.clone(),
            sent: changes.iter().map(|change| change.path.clone()).collect(),
            held_back,
            revision: None,
            branch: options.branch.clone(),
            dry_run: options.dry_run,
            sync: synced,
        };
        if changes.is_empty() || options.dry_run {
            return Ok(report);
        }
        let offered: Vec<_> = changes.iter().map(|change| (change.path.clone(), change.version)).collect();
        partition.transact_blocking(by, move |transaction| {
            let local = &transaction.state().local;
            let mut changes = offered.clone();
            changes.retain(|(path, version)| {
                local.get(path).and_then(|change| change.offered).is_none_or(|offer| offer.version != *version)
            });
            Ok(transaction.append_any((!changes.is_empty()).then_some(Event::ChangesOffered { changes })))
        })?;
        let (revision, message) = (report.sync.revision.as_deref(), options.message.as_deref());
        let push = Push { context, revision, changes: &changes, message, branch, bodies: &Stored(&partition.store) };
        let pushed = connection.source.push(&push).map_err(|error| connection.redact(error))?;
        let Pushed::Sent { revision, held_back } = pushed else { continue };

        report.held_back.extend(held_back);
        report.held_back.sort_by(|a, b| a.path.cmp(&b.path));
        report.sent.retain(|path| report.held_back.binary_search_by(|held| held.path.as_str().cmp(path)).is_err());
        let event = Event::ChangesPushed {
            paths: report.sent.clone(),
            revision: revision.clone(),
            branch: report.branch.clone(),
        };
        let event = (!report.sent.is_empty()).then_some(event);
        partition.transact_blocking(by, move |transaction| Ok(transaction.append_any(event.clone())))?;
        return Ok(PushReport { revision, sync: sync()?, ..report });
    }
    Err(SourceError::unavailable(format!(
        "upstream moved during each of {ATTEMPTS} tries, and nothing was sent; push again"
    ))
    .into())
}

/// The changes that can go, and those that cannot, by what the sync just found.
fn choose(state: &State, synced: &Report, selection: &Selection, filter: &Filter) -> (Vec<Outgoing>, Vec<FailedNode>) {
    let (mut changes, mut held_back) = (Vec::new(), Vec::new());
    if synced.outcome == Outcome::Failed {
        return (changes, held_back);
    }
    let change_at = |path: &str| {
        let (path, change) = state.local.get_key_value(path)?;
        (state.claim_on(path).is_none() && selection.takes(path, change)).then_some(change)
    };
    for failed in synced.paths.failed.iter().filter(|failed| change_at(&failed.path).is_some()) {
        held_back.push(FailedNode::new(&failed.path, format!("the last sync failed there: {}", failed.reason)));
    }
    for preserved in &synced.paths.preserved {
        let path = &preserved.path;
        let is_failed = synced.paths.failed.binary_search_by(|failed| failed.path.as_str().cmp(path)).is_ok();
        let Some(change) = change_at(path).filter(|_| !is_failed) else { continue };
        let obstacle = if synced.prune_refused == Some(true) {
            // Writing into an empty mount point would make it pass for the source, and the next run would prune.
            Some("the prune is refused, so the source may not be what it seems".into())
        } else if !filter.admits(path) {
            Some("it is outside the include and exclude rules".into())
        } else if preserved.reason == PreserveReason::Conflict {
            Some("it is in conflict with upstream; resolve it first".into())
        } else if let Some(detail) = &preserved.detail {
            Some(format!("{detail}; resolve that first"))
        } else {
            selection.other_writer(change).map(|other| format!("{other} wrote it too; push it by its path"))
        };
        match obstacle {
            Some(reason) => held_back.push(FailedNode::new(path.as_str(), reason)),
            None if change.version == change.base => {}
            None => changes.push(Outgoing {
                path: path.clone(),
                version: change.version,
                base: change.base,
                moved_from: state.unpushed_move(path).cloned(),
                review_branch: change.review_branch.as_deref().map(Into::into),
                author: change.author.clone(),
                writers: change.writers.clone(),
                messages: change.messages.iter().map(ToString::to_string).collect(),
            }),
        }
    }
    hold_back_half_moves(state, &mut changes, &mut held_back);
    (changes, held_back)
}

/// A move goes whole or not at all, whether its other half is held back, claimed or just not selected.
fn hold_back_half_moves(state: &State, changes: &mut Vec<Outgoing>, held_back: &mut Vec<FailedNode>) {
    let moves = state.local.keys().filter_map(|path| Some((state.unpushed_move(path)?, path)));
    let going: HashSet<_> = changes.iter().map(|change| change.path.as_str()).collect();
    let halves = other_halves(moves, |path| !going.contains(path));
    let staying: HashSet<_> = halves.iter().map(|half| half.path.as_str()).collect();
    changes.retain(|change| !staying.contains(change.path.as_str()));
    held_back.extend(halves);
    held_back.sort_by(|a, b| a.path.cmp(&b.path));
}

struct Stored<'a>(&'a Store);

impl Bodies for Stored<'_> {
    fn open(&self, version: Version) -> Result<Box<dyn Read + '_>, SourceError> {
        let body = self.0.open_body(version.hash).map_err(|error| SourceError::unavailable(error.to_string()))?;
        Ok(Box::new(body))
    }
}
