//! What the end-to-end tests and the benchmark share: real folders, real repositories, a source that does as it is
//! told, and a store to point them at. Everything here panics on failure.

mod database;
pub mod feed;
mod fixture;
mod folder;
mod relay;
mod repo;
mod scripted;
pub mod simulation;

pub use database::Database;
pub use fixture::{Fixture, ada, eventually};
pub use folder::{Files, Folder, files, noise, read_files};
pub use relay::{Mishap, Relay};
pub use repo::{Repo, git};
pub use scripted::{Gate, Scripted};
