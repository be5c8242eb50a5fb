//! Plain values that every other folder uses: errors, reports, options and limits.

mod code;
mod config;
mod error;
pub mod limits;
mod news;
mod options;
pub mod parse;
mod report;
mod subscribers;
mod tally;

pub(crate) use self::subscribers::SubscriberNote;
pub use self::{
    code::{ErrorCode, NextStep},
    config::{Candidate, Progress, ProposedWrite},
    error::{Error, Fault, Result, VersionUse},
    news::{Activity, ReplicaStatus, Staleness},
    options::{Point, SyncOptions},
    report::{Ignored, Moved, Paths, Report},
    subscribers::{Follower, Lag, SubscriberState},
    tally::Tally,
};
pub(crate) use self::{
    config::{Clock, Config},
    error::{catch_panic, unless_lost},
    options::Caller,
    tally::Tallies,
};
