//! Comparing and merging texts, in time that stays close to linear in their size.
//!
//! - [`merge`] combines two edits of one base, and [`base_after_conflict`] lets a person finish one that failed.
//! - [`patch`] writes a unified diff.
//! - [`undoes`], [`reverts`] and [`resembles`] recognise a text that was made by editing an outdated copy.

mod diff3;
mod document;
mod json;
mod json_merge;
mod lines;
mod merge;
mod patch;
mod stale;

pub use merge::{Conflict, base_after_conflict, merge};
pub use patch::patch;
pub use stale::{resembles, reverts, undoes};
