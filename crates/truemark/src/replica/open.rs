//! Making a store a database's cache, if the two belong together.

use std::sync::Arc;

use parking_lot::Mutex;
use truemark_postgres::{Address, Database};
use truemark_store::Store;

use super::{Following, Replica};
use crate::{
    Builder, Error, Result,
    authority::{Authority, Connector},
};

impl Builder {
    /// Runs as one of several replicas. The PostgreSQL database at `url` holds the partitions, and the store is a
    /// cache that may be deleted. [`Builder::create`] is then about the database's tables.
    pub fn postgres(self, url: &str) -> Self {
        Self { database: Some(Arc::new(Postgres(Address::parse(url).map_err(Error::from)))), ..self }
    }

    /// The name under which this replica owns the folders that it adds. It must differ from the other replicas'. The
    /// default is the machine's name and the store's path.
    pub fn replica_name(self, name: impl Into<String>) -> Self {
        Self { replica_name: Some(name.into()), ..self }
    }
}

struct Postgres(Result<Address>);

impl Connector for Postgres {
    fn address(&self) -> Result<String> {
        Ok(self.0.clone()?.to_string())
    }

    fn connect(&self, config: &Builder, store: &Store) -> Result<Box<dyn Authority>> {
        let (address, name) = (self.0.clone()?, name_of(config, store)?);
        let refusal = |fault: &str| {
            Error::WrongStore(format!("the store at `{}` {fault}; it was left as it is", store.dir().display()))
        };
        let following: Option<Following> = store.follows()?;
        if following.is_none() && !store.partitions()?.is_empty() {
            return Err(refusal("has history of its own, which `backup` and then `load` into a new store can move"));
        }
        let database = Database::open(address.clone(), config.create && following.is_none())?;
        let (database, following) = match (database, following) {
            (Some(database), Some(following)) if database.id() == following.id => (database, following),
            (_, Some(_)) => {
                return Err(refusal(&format!("follows another database than {address}, so give a new one")));
            }
            (None, None) => {
                return Err(Error::Database(format!(
                    "the database {address} has no partitions yet; `truemark add NAME SOURCE` makes one"
                )));
            }
            (Some(database), None) => {
                let following = Following {
                    id: database.id().into(),
                    sweeps: database.session()?.sweeps()?,
                    filled: Some(store.epoch()),
                };
                store.follow(&following)?;
                (database, following)
            }
        };
        Ok(Box::new(Arc::new(Replica {
            name,
            database: Arc::new(database),
            validator: config.validator.as_ref().map(|(version, _)| version.clone()),
            beacon: Mutex::default(),
            outage: Mutex::default(),
            following: following.into(),
            partitions: Mutex::default(),
            tidying: Mutex::default(),
            refilling: Mutex::default(),
        })))
    }
}

/// The name is not kept in the store, so that it outlives the cache.
fn name_of(config: &Builder, store: &Store) -> Result<String> {
    match config.replica_name.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) => Ok(name.into()),
        None => (whoami::hostname().map(|machine| format!("{machine}:{}", store.dir().display())))
            .map_err(|_| Error::invalid("this machine has no name; give the replica one with `--replica`")),
    }
}
