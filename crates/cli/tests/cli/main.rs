//! The `truemark` binary, as people and scripts run it.

mod contract;
mod feed;
mod processes;
mod replicas;
mod support;
mod wording;
