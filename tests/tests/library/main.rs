//! The library, through its public interface.

mod audit;
mod feed;
mod folders;
mod hooks;
mod protection;
mod reconciler;
mod resolving;
mod skipping;
mod supervision;
mod support;
mod table;
mod tampering;
mod typing;
