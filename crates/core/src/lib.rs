//! Truemark's rules, with no I/O, no clock and no async.
//!
//! - A node is a [`NodePath`] and a [`Version`]. A [`Tree`] maps the one to the other in content-addressed pages,
//!   which the caller keeps behind [`Pages`].
//! - An [`Event`] is something that happened to a partition, and [`State::apply`] folds it.
//! - [`survey`] lists where a partition and its source differ, and [`plan`] decides what a run does about it.
//! - [`recall`] first notes which of people's changes upstream has taken, or taken back, and [`follow_move`] lets
//!   a change follow what [`find_moves`] found.
//! - [`decide`] holds the decisions behind every other command.
//! - A [`Marker`] records what a run left undone, and [`Verdict::converged`] says whether that is nothing.

mod backoff;
mod builds;
mod commit;
pub mod decide;
mod event;
mod follow;
mod hash;
pub mod limits;
mod marker;
mod members;
mod moves;
mod node;
mod path;
mod plan;
mod reading;
mod recall;
mod refusal;
mod rewrite;
mod settings;
mod state;
mod survey;
pub mod text;
mod tree;
mod upstream;

pub use backoff::backoff;
pub use builds::{BuildRun, RunStatus, all_passed, latest_build};
pub use commit::{Cause, CommitTag, Record};
pub use event::{
    Build, Event, Failure, FailureKind, Hooks, RefusedSnapshot, ReimportCause, Resolution, Reversal, Transition,
};
pub use follow::{follow_move, may_follow, unpaired_changes};
pub use hash::{Hash, InvalidHash};
pub use marker::{FailedNode, Marker, Measured, Outcome, PreserveReason, Preserved, Undone, Verdict};
pub use members::Members;
pub use moves::{Move, find_moves};
pub use node::{Author, Content, Kind, Version};
pub use path::{InvalidName, InvalidPath, NodePath, PartitionName};
pub use plan::{Guard, Plan, Policy, Rulings, plan};
pub use reading::Reading;
pub use recall::recall;
pub use rewrite::StoredBodies;
pub use settings::{Follow, OnConflict, PruneMode, SETTINGS, Setting, Settings, SettingsChange, SourceKind, value};
pub use state::{Condition, LocalChange, Offer, PushedChange, Restriction, Shrinkage, State};
pub use survey::{Standing, Survey, survey};
pub use tree::{Difference, Edit, Entries, Page, PageError, Pages, Salvage, Scratch, Tree};
pub use upstream::{Gap, GapKind, Upstream, UpstreamCommit};
