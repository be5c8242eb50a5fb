//! Who orders the logs: the store itself, or a database that several replicas share.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Hash, PartitionName};
use truemark_store::{Commit, Sealed, Store};

use crate::{
    Builder, Error, Result, Supervisor,
    actors::{Partition, Proposal},
    engine::Engine,
};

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

/// Everything that a replica does differently. The defaults are a store that is its own authority. All may block.
pub(crate) trait Authority: Send + Sync {
    /// The replica's name, if this is one.
    fn replica_name(&self) -> Option<&str> {
        None
    }

    fn status(&self) -> Option<ReplicaStatus> {
        None
    }

    /// Called once, before the first request.
    fn start(&self, _engine: &Arc<Engine>) -> Result<()> {
        Ok(())
    }

    fn close(&self) {}

    /// Takes in what others committed to one partition, or to all. An outage is no error: it shows in the status.
    fn catch_up(&self, _engine: &Arc<Engine>, _name: Option<&PartitionName>) -> Result<()> {
        Ok(())
    }

    /// Has `decide` see the newest state, and commits what it proposes. A stale error means that nothing landed.
    fn commit(&self, partition: &Partition, decide: &mut dyn FnMut() -> Result<Proposal>) -> Result<()> {
        decide()?.apply(partition)
    }

    /// Commits whole logs where there are none.
    fn load(&self, engine: &Arc<Engine>, _logs: &BTreeMap<PartitionName, Vec<Sealed>>, commit: Commit) -> Result<()> {
        Ok(engine.store.commit(commit)?)
    }

    /// Waits until no other replica uses the partition's source, and keeps them away until the result is dropped.
    fn reserve_source(&self, _partition: &Arc<Partition>) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }

    /// Whether a replica is running with this version of the validator.
    fn runs_validator(&self, _engine: &Engine, _version: &str) -> Result<bool> {
        Ok(false)
    }

    /// Frees the content that no log needs, wherever it is kept. Returns the bytes that it freed here.
    fn collect(&self, engine: &Arc<Engine>) -> Result<u64> {
        crate::gc::collect_store(engine)
    }

    /// Content that the partition needs and the database lacks, or has only in a damaged copy.
    fn lacks(&self, _engine: &Arc<Engine>, _name: &PartitionName) -> Result<Vec<Hash>> {
        Ok(Vec::new())
    }

    /// Copies the partition's content to whichever of the store and the database lacks it.
    fn mend(&self, _engine: &Arc<Engine>, _name: &PartitionName) -> Result<()> {
        Ok(())
    }
}

/// A database that has been named and not yet opened.
pub(crate) trait Connector: Send + Sync {
    /// Where it is, without the password.
    fn address(&self) -> Result<String>;

    fn connect(&self, config: &Builder, store: &Store) -> Result<Box<dyn Authority>>;
}

struct Embedded;

impl Authority for Embedded {}

/// A replica's cache without its database, which may hold the last copy. Only a backup opens one.
struct Detached;

impl Authority for Detached {
    fn status(&self) -> Option<ReplicaStatus> {
        let stale = Staleness { since: Timestamp::now(), reason: "it was opened without its database".into() };
        Some(ReplicaStatus { name: String::new(), database: String::new(), stale: Some(stale) })
    }
}

/// The authority that `config` asks for, if `store` may be used with it.
pub(crate) fn open(config: &Builder, store: &Store) -> Result<Box<dyn Authority>> {
    if let Some(database) = &config.database {
        return database.connect(config, store);
    }
    match store.is_cache()? {
        false => Ok(Box::new(Embedded)),
        true if config.only_backs_up => Ok(Box::new(Detached)),
        true => {
            let dir = store.dir().display();
            Err(Error::WrongStore(format!("the store at `{dir}` is a replica's cache; give it `--postgres`")))
        }
    }
}

impl Supervisor {
    /// How this replica stands to its database. A store that is its own authority has none.
    pub fn replica(&self) -> Option<ReplicaStatus> {
        self.engine.authority.status()
    }

    /// On a replica, takes in every write to the partition, or to all, that was acknowledged before this call. Only
    /// [`view`](Self::view) and [`history`](Self::history) need it first, since they ask nobody. If the database is
    /// down it succeeds, and [`replica`](Self::replica) says so.
    pub async fn catch_up(&self, name: Option<&str>) -> Result<()> {
        if self.engine.authority.replica_name().is_none() {
            return Ok(());
        }
        let name = name.map(PartitionName::new).transpose()?;
        self.engine.blocking(move |engine| engine.authority.catch_up(engine, name.as_ref())).await
    }

    /// A live partition, which another replica may just have made. Its turn or its run catches up with the rest.
    pub(crate) async fn find_live(&self, name: &str) -> Result<Arc<Partition>> {
        match self.engine.live(name) {
            Err(Error::NoSuchPartition(_)) => self.catch_up(Some(name)).await.and_then(|()| self.engine.live(name)),
            found => found,
        }
    }
}

impl Partition {
    /// The other replica whose machine has this partition's source, if only that one can read it.
    pub fn owner_elsewhere(&self) -> Option<String> {
        let here = self.engine.authority.replica_name()?;
        self.owner().filter(|owner| owner != here)
    }

    pub fn owner(&self) -> Option<String> {
        crate::notes::OWNER.get(&self.engine.store, &self.name).ok().flatten()
    }
}
