//! Where a partition's content comes from.
//!
//! A [`Source`] answers a [`Fetch`] with a [`Listing`], and hands the bytes that it reads to the [`Intake`]. It
//! decides nothing: every listing goes through the same planner and the same commit. A source that can be written
//! to also answers a [`Push`]. [`built_in`] gives the folder, git and feed sources, and [`locate`] checks how one is
//! spelled.

mod context;
mod error;
#[cfg(feature = "feed")]
mod feed;
mod filter;
mod folder;
#[cfg(feature = "git")]
mod git;
#[cfg(any(feature = "feed", feature = "git"))]
pub mod http;
mod listing;
mod location;
mod private;
mod push;
mod source;
mod watcher;

pub use context::{Collection, Context, Token};
pub use error::SourceError;
#[cfg(feature = "feed")]
pub use feed::{Finding, Probe, probe};
pub use filter::Filter;
pub use folder::disk;
pub use listing::{Entry, Listing};
pub use location::{built_in, check_reference, collect_caches, locate, names_a_credential, same_origin};
pub use push::{Bodies, Outgoing, Push, Pushed, other_halves};
pub use source::{Fetch, Intake, Previous, Source, Traits, Wait};
pub use watcher::{Changed, Watcher};
