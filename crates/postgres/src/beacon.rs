//! The connection that a replica keeps open: it hears of commits, and its locks show what the replica is doing.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};
use tokio_postgres::types::Type;
use truemark_core::PartitionName;

use crate::{
    Database,
    error::Result,
    link::{BRIEF, Link},
};

/// What happened since the last look.
#[derive(Debug, Default)]
pub struct News {
    /// The partitions that had commits.
    pub partitions: BTreeSet<PartitionName>,
    /// Anything may have: content was swept, or the connection ended.
    pub anything: bool,
}

#[derive(Default)]
struct Inbox {
    news: Mutex<News>,
    arrived: Condvar,
}

/// The connection's end of the inbox. Dropping it is news too.
struct Sender(Arc<Inbox>);

impl Sender {
    fn send(&self, payload: &str) {
        let mut news = self.0.news.lock();
        match PartitionName::new(payload) {
            Ok(name) => drop(news.partitions.insert(name)),
            Err(_) => news.anything = true,
        }
        self.0.arrived.notify_all();
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.send("");
    }
}

/// A replica's presence. Its locks end with its connection, so they only ever save work.
pub struct Beacon {
    link: Link,
    inbox: Arc<Inbox>,
    database: Arc<Database>,
}

impl Beacon {
    /// Starts to listen, as a replica that runs this version of the validator.
    pub fn light(database: Arc<Database>, validator: Option<&str>) -> Result<Self> {
        // Nobody was listening until now.
        let inbox = Arc::new(Inbox { news: News { anything: true, ..News::default() }.into(), ..Inbox::default() });
        let sender = Sender(inbox.clone());
        let link = database.connect(move |payload| sender.send(payload))?;
        link.run(BRIEF, &format!("LISTEN {}", database.channel()))?;
        if let Some(key) = validator.map(|version| database.lock_key("validator", version)) {
            link.query(BRIEF, "SELECT pg_advisory_lock_shared($1)::text", &[(&key, Type::INT8)])?;
        }
        Ok(Self { link, inbox, database })
    }

    /// Whether it is still connected, as far as is known.
    pub fn is_lit(&self) -> bool {
        self.link.is_sound()
    }

    /// Asks the server whether it is.
    pub fn check(&self) -> Result<()> {
        self.link.run(BRIEF, "SELECT")
    }

    /// Gives up its locks and its connection.
    pub fn put_out(&self) {
        // The server ends the locks by itself, but only a moment later.
        drop(self.link.run(Duration::from_secs(1), "SELECT pg_advisory_unlock_all()"));
        self.link.abandon();
    }

    /// Waits for news, for at most `limit`.
    pub fn news(&self, limit: Duration) -> Option<News> {
        let mut news = self.inbox.news.lock();
        let is_quiet = |news: &mut News| !news.anything && news.partitions.is_empty();
        self.inbox.arrived.wait_while_for(&mut news, is_quiet, limit);
        (!is_quiet(&mut news)).then(|| std::mem::take(&mut *news))
    }

    /// Takes the partition's source, unless another replica has it.
    pub fn try_reserve(&self, name: &PartitionName) -> Result<bool> {
        self.link.value("SELECT pg_try_advisory_lock($1)", &[(&self.database.lock_key("source", name), Type::INT8)])
    }

    /// Gives the source back. If that fails, the connection ends, which does the same.
    pub fn release(&self, name: &PartitionName) {
        let key = self.database.lock_key("source", name);
        drop(self.link.query(BRIEF, "SELECT pg_advisory_unlock($1)", &[(&key, Type::INT8)]));
    }

    /// Whether any replica is running with this version of the validator.
    pub fn sees_validator(&self, version: &str) -> Result<bool> {
        let query = "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
                     AND (classid::bigint << 32 | objid::bigint) = $1)";
        self.link.value(query, &[(&self.database.lock_key("validator", version), Type::INT8)])
    }
}
