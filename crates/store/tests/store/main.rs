//! The store, through its public interface and its files.

mod decoders;
mod log;
mod support;
