//! A symlink that always leads to one whole version of a partition.

mod files;
mod follow;
mod home;
mod hook;
mod options;
mod programs;
mod publish;

pub use follow::Mirror;
pub use options::{MirrorOptions, MirrorReport};
