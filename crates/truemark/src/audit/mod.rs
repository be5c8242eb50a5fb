//! Questions about the past, answered from the log.

mod diff;
mod explain;
mod history;
mod verify;

pub use self::{
    diff::FileDiff,
    explain::{Explanation, NextRun, Origin},
    history::LogEntry,
    verify::{Problem, ProblemKind, Verification, VerifyOptions},
};
