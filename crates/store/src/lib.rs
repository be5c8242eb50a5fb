//! Truemark's disk format, which `docs/format.md` specifies.
//!
//! A [`Store`] is one folder, held by one process. Each partition's hash-chained log is a run of [`Sealed`] records up
//! to a [`Head`]. It is kept in sled and in a journal, and damage to either ends in a [`Repair`] from the other.
//!
//! Bodies, pages and long lists are in append-only packs, by hash. One that is put with its predecessor, or through a
//! [`Batch`], may be stored as a [`Patch`]. Nothing that is put counts until a [`Commit`] refers to it, and a commit
//! returns only once it would survive a power cut.

mod batch;
mod cache;
mod chain;
mod commit;
mod content;
mod db;
mod draft;
mod error;
mod files;
mod format;
mod layout;
mod log;
mod page_batch;
mod parallel;
mod pins;
mod queue;
mod snapshot;
mod store;
mod transfer;

pub use batch::Batch;
pub use chain::{Head, Sealed};
pub use commit::{Append, Commit};
pub use content::{BodyReader, CHUNK_BYTES, Packed};
pub use db::Repair;
pub use draft::Draft;
pub use error::StoreError;
pub use format::FORMAT_VERSION;
pub use page_batch::PageBatch;
pub use parallel::share_out;
pub use store::{Counters, Store};
pub use transfer::Patch;
