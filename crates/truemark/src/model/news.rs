//! What a supervisor tells about itself.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Outcome, PartitionName};

/// Something that just happened in some partition. See [`Supervisor::activity`](crate::Supervisor::activity).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Activity {
    /// Events were committed.
    Committed {
        /// The partition.
        partition: PartitionName,
        /// The last of them.
        seq: u64,
    },
    /// A run began.
    RunStarted {
        /// The partition.
        partition: PartitionName,
    },
    /// A run ended.
    RunEnded {
        /// The partition.
        partition: PartitionName,
        /// How it ended.
        outcome: Outcome,
        /// How long it took.
        duration: Duration,
    },
    /// A mirror or another subscriber has come further, fallen behind or gone.
    SubscriberChanged {
        /// The partition.
        partition: PartitionName,
    },
}

/// How a replica stands to its database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// This replica's name.
    pub name: String,
    /// The database's address, without the password.
    pub database: String,
    /// Present while this replica may be behind the others.
    pub stale: Option<Staleness>,
}

/// Why a replica may be behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Staleness {
    /// When it first failed to catch up.
    pub since: Timestamp,
    /// Why it last did.
    pub reason: String,
}
