//! Truemark's disk format, which `docs/format.md` specifies.
//!
//! A [`Store`] is one folder, held by one process. Each partition's hash-chained log is in sled, as [`Sealed`]
//! records up to a [`Head`]. Bodies, pages and long lists are in append-only packs, by hash. Nothing that is put
//! there counts until a [`Commit`] refers to it, and a commit returns only once it would survive a power cut.

mod cache;
mod commit;
mod content;
mod db;
mod draft;
mod error;
mod layout;
mod log;
mod snapshot;
mod store;
mod witness;

pub use commit::{Append, Commit};
pub use content::{BodyReader, CHUNK_BYTES};
pub use draft::Draft;
pub use error::StoreError;
pub use layout::FORMAT_VERSION;
pub use log::{Head, Sealed};
pub use store::{Counters, Store};
