use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use truemark_core::{Kind, NodePath, PartitionName};
use truemark_sources::Source;

use crate::{Result, Supervisor, authority::Connector};

type Validate = dyn Fn(&Candidate<'_>) -> Result<(), String> + Send + Sync;
type Veto = dyn Fn(&PartitionName, &NodePath) -> Option<String> + Send + Sync;
type OnProgress = dyn Fn(&Progress<'_>) + Send + Sync;

/// How to open a store and start its [`Supervisor`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) dir: PathBuf,
    pub(crate) create: bool,
    pub(crate) wait: Duration,
    pub(crate) background: bool,
    pub(crate) socket: bool,
    pub(crate) concurrency: usize,
    pub(crate) hook_timeout: Duration,
    pub(crate) sources: HashMap<String, Arc<dyn Source>>,
    pub(crate) validator: Option<(String, Arc<Validate>)>,
    pub(crate) veto: Option<Arc<Veto>>,
    pub(crate) on_progress: Option<Arc<OnProgress>>,
    pub(crate) database: Option<Arc<dyn Connector>>,
    pub(crate) replica_name: Option<String>,
    /// A replica that ends with its command has no need to listen to the others.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub(crate) for_one_command: bool,
    pub(crate) only_backs_up: bool,
}

/// One of upstream's nodes, before it lands.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    /// The partition.
    pub partition: &'a PartitionName,
    /// Where it would land.
    pub path: &'a NodePath,
    /// File, executable or symlink.
    pub kind: Kind,
    /// Its content.
    pub bytes: &'a [u8],
}

/// How far a fetch has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The partition.
    pub partition: &'a PartitionName,
    /// The nodes read so far.
    pub nodes: u64,
    /// Their size.
    pub bytes: u64,
    /// How many nodes there will be, if the source knows.
    pub total: Option<u64>,
}

impl Builder {
    pub(crate) fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            create: true,
            wait: Duration::from_secs(60),
            background: true,
            socket: true,
            concurrency: 8,
            hook_timeout: Duration::from_secs(30),
            sources: HashMap::new(),
            validator: None,
            veto: None,
            on_progress: None,
            database: None,
            replica_name: None,
            for_one_command: false,
            only_backs_up: false,
        }
    }

    /// Whether to make the store if there is none. The default is yes.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// How long to wait for a store that another process holds. The default is a minute.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Whether the reconciler repairs, polls and expires partitions on its own. The default is yes.
    pub fn background(self, background: bool) -> Self {
        Self { background, ..self }
    }

    /// Whether the CLI can reach this supervisor through a socket in the store. The default is yes.
    pub fn socket(self, socket: bool) -> Self {
        Self { socket, ..self }
    }

    /// How many runs the reconciler and [`Supervisor::sync_each`] start at once. The default is 8.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// How long one call of the validator or the veto may take before its run fails. The default is 30 seconds.
    pub fn hook_timeout(self, hook_timeout: Duration) -> Self {
        Self { hook_timeout, ..self }
    }

    /// Registers a source that partitions name as `host:NAME`.
    pub fn source(mut self, name: impl Into<String>, source: impl Source + 'static) -> Self {
        self.sources.insert(name.into(), Arc::new(source));
        self
    }

    /// Checks each of upstream's nodes before it lands. One that is refused counts as failed, and is not offered
    /// again until its bytes, the partition's settings or this `version` change.
    pub fn validator(
        self,
        version: impl Into<String>,
        validate: impl Fn(&Candidate<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { validator: Some((version.into(), Arc::new(validate))), ..self }
    }

    /// Is asked before each node is pruned. With a reason, the node is preserved, and the next run asks again.
    pub fn prune_veto(
        self,
        veto: impl Fn(&PartitionName, &NodePath) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { veto: Some(Arc::new(veto)), ..self }
    }

    /// Is called now and then during a fetch, on the source's threads.
    pub fn on_progress(self, on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(on_progress)), ..self }
    }

    /// Opens the store and starts the actors, on a thread of their own. Any async runtime can await the handle.
    pub async fn open(self) -> Result<Supervisor> {
        Supervisor::start(self).await
    }
}
