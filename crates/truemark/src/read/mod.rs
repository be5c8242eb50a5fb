//! Reading a partition: its nodes, its standing, and its past. Nothing here goes to an actor.

mod access;
mod bases;
mod commits;
mod conflict;
mod diff;
mod explain;
mod export;
mod find;
mod history;
mod listing;
mod named;
mod origin;
mod search;
mod status;
mod tail;
mod timeline;
mod view;

pub(crate) use self::{
    access::{check_readable, check_source_readable, erasures},
    commits::{changes_between, changes_since, subscribe},
    diff::diff,
    explain::explain,
    history::history,
    search::{heads_of, search},
    status::{AWAITING_BUILD, status},
    timeline::{find_revision, locate, timeline},
};
pub use self::{
    commits::{Batch, Change, Commit, Cursor},
    conflict::{ShownVersion, ThreeVersions},
    diff::{FileDiff, NoText},
    explain::{Explanation, NextRun},
    export::Exported,
    find::Found,
    history::LogEntry,
    listing::ListedNode,
    origin::{Origin, OriginReason},
    search::{Search, SearchCursor},
    status::{MarkerStatus, Status, Urgency},
    timeline::{CommitStep, CommitSummary},
    view::{Conflict, Node, View},
};
