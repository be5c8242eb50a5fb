//! The library, through its public interface.

mod audit;
mod backup;
mod damage;
mod feed;
mod folders;
mod formats;
mod gc;
mod git_cache;
mod git_fetch;
mod git_push;
mod git_support;
mod git_transport;
mod hooks;
mod protection;
mod reconciler;
mod recovery;
mod replicas;
mod resolving;
mod simulation;
mod skipping;
mod supervision;
mod support;
mod table;
mod tampering;
mod typing;
