//! Content by hash, in append-only packs that all partitions share.
//!
//! A pack is a run of `frame`s. One holds a piece of content whole, as a `patch` to an earlier version, or as a list
//! of chunks. `contents` has the state that the other modules work on, each adding the methods for one job.

mod address;
mod body;
mod catalog;
mod chunks;
mod compact;
mod compact_plan;
mod compression;
mod contents;
mod frame;
mod indexing;
mod ledger;
pub(crate) mod patch;
mod put;
mod read;
mod readmit;
mod recover;
mod segment;
mod writer;

pub use body::BodyReader;
pub use chunks::CHUNK_BYTES;
pub(crate) use chunks::split;
pub(crate) use contents::Contents;
pub use put::Packed;
pub(crate) use put::SMALLEST_DELTA_BYTES;
