//! Sends local changes as commits. They go through `git push`, as a fast-forward, so that the repository's hooks and
//! rules have their say.
//!
//! [`destination`] picks the branch, and [`review`] the commit to build on where that branch is one for review.
//! [`screen`] holds back what would harm upstream, [`commit`] makes the commits, and [`send`] delivers them.

mod attributes;
mod change;
mod checkout;
mod commit;
mod destination;
mod identity;
mod review;
mod screen;
mod send;
mod trees;
mod workshop;

pub(super) use self::send::{check, send};
