//! Truemark keeps partitions equal to a git tree, a folder or a feed, never loses a person's change, skips only
//! when a run proved that it may, and can replay it all.
//!
//! ```
//! use truemark::{Author, Outcome, Settings, Supervisor};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (store, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # std::fs::write(folder.path().join("guide.md"), "Hello")?;
//! # let folder = folder.path().to_str().unwrap();
//! let supervisor = Supervisor::open(store.path()).await?;
//! supervisor.add("docs", Settings::new(folder)).await?;
//! assert_eq!(supervisor.sync("docs").await?.outcome, Outcome::Skipped);
//!
//! supervisor.put("docs", "guide.md", "Hello, reader", Author::person("ada")).await?;
//! assert_eq!(supervisor.sync("docs").await?.preserved, Some(1));
//! assert_eq!(&*supervisor.view("docs")?.read("guide.md")?, b"Hello, reader");
//! supervisor.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! - A [`Builder`] opens a store and starts a [`Supervisor`], the cloneable handle behind which the actors run.
//! - [`Settings`] say what a partition follows. A run answers with a [`Report`], and [`Status`] tells how things stand.
//! - A [`View`] reads a partition, now or at an earlier [`Point`], and a [`Changeset`] edits it.
//! - [`Supervisor::subscribe`] gives a [`Batch`] for each commit, to keep something else equal to the partition.
//! - [`source`] is for a host that brings its own kind of source.
//! - With the feature `postgres`, `Builder::postgres` makes this one of several replicas that share a database.
//! - [`command`] runs the CLI's commands, in this process or in the one that holds the store.

// Each folder imports only from those after it.
pub mod command;

mod api;

mod runtime;

#[cfg(feature = "postgres")]
mod replica;

mod schedule;

mod tokens;

mod maintenance;

mod write;

mod run;

mod read;

mod partition;

mod content;

mod model;

#[cfg(feature = "feed")]
pub use api::probe;
pub use api::{Builder, Supervisor};
pub use jiff::Timestamp;
pub use maintenance::{
    Adopted, Archived, BACKUP_MAGIC, Collected, Problem, ProblemKind, Redacted, Verification, VerifyOptions,
};
pub use model::{
    Activity, Candidate, Error, ErrorCode, Follower, Ignored, Lag, Moved, NextStep, Paths, Point, Progress,
    ProposedWrite, ReplicaStatus, Report, Result, Staleness, SubscriberState, SyncOptions, Tally, VersionUse, limits,
    parse,
};
pub use read::{
    Batch, Change, Commit, CommitStep, CommitSummary, Conflict, Cursor, Explanation, Exported, FileDiff, Found,
    ListedNode, LogEntry, MarkerStatus, NextRun, NoText, Node, Origin, OriginReason, Search, SearchCursor,
    ShownVersion, Status, ThreeVersions, Urgency, View,
};
pub use run::{PushOptions, PushReport, Selection};
pub use tokens::{Grant, NewToken, Role, TokenInfo};
pub use truemark_core::{
    Author, Build, BuildRun, Cause, Condition, Content, Event, FailedNode, Failure, FailureKind, Follow, Hash, Hooks,
    InvalidHash, InvalidName, InvalidPath, Kind, Marker, Measured, NodePath, OnConflict, Outcome, PageError,
    PartitionName, PreserveReason, Preserved, PruneMode, RefusedSnapshot, ReimportCause, Resolution, Reversal,
    RunStatus, SETTINGS, Setting, Settings, SettingsChange, SourceKind, Transition, Tree, Undone, Upstream, Verdict,
    Version, backoff,
    decide::{Expect, Refusal},
    text,
};
#[cfg(feature = "feed")]
pub use truemark_sources::{Finding, Probe};
pub use truemark_sources::{SourceError, disk};
pub use truemark_store::{BodyReader, Counters, Repair, StoreError};
pub use write::{
    Applied, ApplyAction, ApplyOptions, Body, ChangedSetting, Changeset, Committed, Edit, PutOptions, Settlement,
    Sides, Staged, Written, check_settings, located,
};

/// What a host needs to write its own source. Register it with [`Builder::source`].
///
/// ```
/// use truemark::{Kind, source::{Fetch, Listing, Source, SourceError}};
///
/// struct Greeting;
///
/// impl Source for Greeting {
///     fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
///         Ok(Listing::full(vec![("hello.txt".into(), fetch.take(Kind::File, b"Hello")?)]))
///     }
/// }
///
/// # futures::executor::block_on(async {
/// # let store = tempfile::tempdir().unwrap();
/// let supervisor = truemark::Supervisor::builder(store.path()).source("greeting", Greeting).open().await?;
/// let report = supervisor.add("words", truemark::Settings::new("host:greeting")).await?;
/// assert_eq!(report.paths.written, ["hello.txt"]);
/// # Ok::<_, truemark::Error>(())
/// # }).unwrap();
/// ```
pub mod source {
    pub use truemark_core::{Content, Gap, GapKind, UpstreamCommit, decide::History};
    pub use truemark_sources::{
        Bodies, Changed, Context, Entry, Fetch, Filter, Intake, Listing, Outgoing, Previous, Push, Pushed, Source,
        SourceError, Token, Traits, Wait, Watcher,
    };
}
