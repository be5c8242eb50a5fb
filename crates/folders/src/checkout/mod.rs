//! A folder to edit in, which remembers the version that each file was made from.

mod bases;
mod commit;
mod conflicts;
mod decide;
mod folder;
mod guard;
mod ignores;
mod options;
mod round;
mod scan;
mod state;
mod update;

pub use folder::Checkout;
pub use options::{CheckoutReport, CommitOptions, EditKind, FileConflict, FileEdit};
