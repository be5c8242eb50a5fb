//! A git repository: on this machine and read in place, or remote and read from a shallow [`cache`].
//!
//! A run goes through [`list`]. [`origin`] says which commit a ref names, and opens a [`snapshot`] of it. [`changes`]
//! compares two trees, [`blobs`] and [`lfs`] read what differs, and each [`submodule`] is listed in the same way.
//! [`credit`] and [`history`] look at the commits in between. Objects are read with gix; the git [`program`] runs to
//! talk to a remote, to [`push`], and to check [`signers`].

mod address;
mod advertised;
mod bare;
mod blobs;
mod cache;
mod changes;
mod credit;
mod fault;
mod history;
mod lfs;
mod list;
mod local;
mod loose;
mod objects;
mod origin;
mod packs;
mod program;
mod push;
mod reference;
mod remote;
mod signers;
mod snapshot;
mod source;
mod submodule;
mod transfer;

pub(crate) use self::{cache::collect, reference::range_in, source::Git};
