//! A store as a cache of a PostgreSQL database, which orders the logs of several replicas.
//!
//! - `open` checks that the store and the database belong together.
//! - `follow` takes in what others committed, on request and when notified.
//! - `commit` puts a turn's events in the database first, with the content that `delta` finds new in them.
//! - `upload` and `download` move content, and `shared` is what replicas share beside a log.
//! - `upkeep` frees and restores content on both sides.
//!
//! Locks are taken in this order: `tidying`, `refilling`, a partition's, a connection, and then the database's own.

mod commit;
mod delta;
mod download;
mod follow;
mod open;
mod shared;
mod upkeep;
mod upload;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use truemark_core::{Hash, PartitionName};
use truemark_postgres::{Beacon, Database};
use truemark_store::{Commit, Sealed, StoreError};

use crate::{
    Error, ReplicaStatus, Result,
    actors::{Partition, Proposal},
    authority::Authority,
    engine::{Engine, spawn_thread},
};

/// How long a run waits for another replica's fetch of the same source before it fetches too, and how often it asks.
const SOURCE_WAIT: Duration = Duration::from_secs(300);
const SOURCE_POLL: Duration = Duration::from_millis(50);

struct Replica {
    name: String,
    database: Arc<Database>,
    validator: Option<String>,
    beacon: Mutex<Option<Arc<Beacon>>>,
    outage: Mutex<Option<follow::Outage>>,
    following: Mutex<Following>,
    /// Held while a partition's cache is brought forward, so that its notes never go back.
    partitions: Mutex<HashMap<PartitionName, Arc<Mutex<()>>>>,
    tidying: Mutex<()>,
    refilling: Mutex<()>,
}

/// What the cache remembers of its database.
#[derive(Clone, Serialize, Deserialize)]
struct Following {
    id: String,
    /// The database's count of sweeps when the cache last freed what is not needed.
    sweeps: u64,
    /// The store's epoch when it last had all that the database could give.
    filled: Option<u64>,
}

impl Replica {
    /// The beacon, which is lit again if it went out.
    fn beacon(&self, engine: &Engine) -> Result<Arc<Beacon>> {
        let mut beacon = self.beacon.lock();
        engine.check_running()?;
        match beacon.as_ref().filter(|beacon| beacon.is_lit()) {
            Some(lit) => Ok(lit.clone()),
            None => Ok(beacon.insert(Beacon::light(self.database.clone(), self.validator.as_deref())?.into()).clone()),
        }
    }

    fn lock_of(&self, name: &PartitionName) -> Arc<Mutex<()>> {
        self.partitions.lock().entry(name.clone()).or_default().clone()
    }

    fn remember(&self, engine: &Engine, change: impl FnOnce(&mut Following)) -> Result<()> {
        let mut following = self.following.lock();
        change(&mut following);
        Ok(engine.store.follow(&*following)?)
    }
}

struct Reservation(Arc<Beacon>, PartitionName);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.release(&self.1);
    }
}

impl Authority for Arc<Replica> {
    fn replica_name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn status(&self) -> Option<ReplicaStatus> {
        let stale = self.outage.lock().as_ref().map(|outage| outage.staleness.clone());
        Some(ReplicaStatus { name: self.name.clone(), database: self.database.address().to_string(), stale })
    }

    fn start(&self, engine: &Arc<Engine>) -> Result<()> {
        if engine.config.for_one_command {
            return self.refresh_what_can_be(engine);
        }
        // It listens first, so that nothing falls between this look and the news that follows.
        self.beacon(engine)?.news(Duration::ZERO);
        self.refresh_what_can_be(engine)?;
        let (replica, engine) = (self.clone(), engine.clone());
        spawn_thread("truemark-replica", move || replica.follow(&engine))
    }

    fn close(&self) {
        self.database.close();
        if let Some(beacon) = self.beacon.lock().take() {
            // On a thread of its own, since the host's runtime may be the one that drops the last handle.
            drop(thread::Builder::new().spawn(move || beacon.put_out()).map(thread::JoinHandle::join));
        }
    }

    fn catch_up(&self, engine: &Arc<Engine>, name: Option<&PartitionName>) -> Result<()> {
        self.refresh_unless_down(engine, name)
    }

    fn commit(&self, partition: &Partition, decide: &mut dyn FnMut() -> Result<Proposal>) -> Result<()> {
        self.take_turn(partition, decide)
    }

    fn load(&self, engine: &Arc<Engine>, logs: &BTreeMap<PartitionName, Vec<Sealed>>, commit: Commit) -> Result<()> {
        self.load_logs(engine, logs, commit)
    }

    fn reserve_source(&self, partition: &Arc<Partition>) -> Result<Box<dyn Send>> {
        let (engine, name, started) = (&partition.engine, &partition.name, Instant::now());
        let reservation = loop {
            let beacon = self.beacon(engine)?;
            if beacon.try_reserve(name)? {
                break Some(Reservation(beacon, name.clone()));
            } else if started.elapsed() > SOURCE_WAIT {
                break None;
            }
            thread::sleep(SOURCE_POLL);
        };
        self.refresh(engine, name)?;
        match partition.owner_elsewhere() {
            Some(owner) => Err(Error::NotOwner { partition: name.clone(), owner }),
            None => Ok(Box::new(reservation)),
        }
    }

    fn runs_validator(&self, engine: &Engine, version: &str) -> Result<bool> {
        Ok(self.beacon(engine)?.sees_validator(version)?)
    }

    fn collect(&self, engine: &Arc<Engine>) -> Result<u64> {
        self.collect_everywhere(engine)
    }

    fn lacks(&self, engine: &Arc<Engine>, name: &PartitionName) -> Result<Vec<Hash>> {
        let look = || {
            self.refresh(engine, name)?;
            let session = self.database.session()?;
            upkeep::only_in_cache(&engine.store, &session, name, &upkeep::damaged_in(&session, name)?)
        };
        match look() {
            Err(Error::DatabaseDown(_)) => Ok(Vec::new()),
            lacking => lacking,
        }
    }

    fn mend(&self, engine: &Arc<Engine>, name: &PartitionName) -> Result<()> {
        self.fill(&engine.store, name)?;
        self.restock(&*engine.logged(name)?)
    }
}

impl From<truemark_postgres::Error> for Error {
    fn from(error: truemark_postgres::Error) -> Self {
        use truemark_postgres::Error::*;
        let message = error.to_string();
        match error {
            Address(_) => Self::InvalidInput(message),
            Down(_) => Self::DatabaseDown(message),
            OutcomeUnknown(_) => Self::OutcomeUnknown(message),
            Conflict => StoreError::Stale.into(),
            Refused(_) | Unusable(_) => Self::Database(message),
        }
    }
}
