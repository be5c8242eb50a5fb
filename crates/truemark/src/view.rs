//! Reading a partition.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark_core::{Hash, Kind, NodePath, PartitionName, Settings, State, Version};
use truemark_store::{BodyReader, Store, StoreError};

use crate::{
    Error, Refusal, Result, Supervisor,
    actors::{Current, Partition},
};

/// A moment in a partition's history. [`parse::point`](crate::parse::point) reads one from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Point {
    /// Just after this event. Before the first is 0.
    Seq(u64),
    /// After the last commit at or before this time.
    Time(Timestamp),
}

/// One node in a [`View`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Node {
    /// Where.
    pub path: NodePath,
    /// File, executable or symlink.
    pub kind: Kind,
    /// The number of bytes.
    pub size: u64,
    /// Their BLAKE3 hash.
    pub hash: Hash,
    /// Whether it is a person's change that upstream does not have.
    pub local: bool,
}

impl Node {
    /// The kind, size and hash.
    pub fn version(&self) -> Version {
        Version { kind: self.kind, size: self.size, hash: self.hash }
    }
}

/// A partition at one point. It never changes, and never shows half of a run unless that point was asked for.
///
/// Its methods go to no actor and wait for no writer. They read the disk where memory does not have the answer.
#[derive(Clone)]
pub struct View {
    pub(crate) partition: Arc<Partition>,
    pub(crate) at: Arc<Current>,
}

impl Supervisor {
    /// The partition as it is now.
    pub fn view(&self, name: &str) -> Result<View> {
        let partition = self.engine.logged(name)?;
        let at = partition.current();
        at.settings(&partition.name)?;
        Ok(View { partition, at })
    }

    /// The partition as it was. This works for a removed one too.
    pub async fn view_at(&self, name: &str, point: Point) -> Result<View> {
        self.catch_up(Some(name)).await?;
        let partition = self.engine.logged(name)?;
        self.engine.blocking(move |_| View::at(partition, point)).await
    }
}

impl View {
    pub(crate) fn at(partition: Arc<Partition>, point: Point) -> Result<Self> {
        let (store, name, last) = (&partition.engine.store, &partition.name, partition.current().head.seq);
        let seq = match point {
            Point::Time(time) => store.seq_at(name, time, last)?,
            Point::Seq(seq) if seq <= last => seq,
            Point::Seq(seq) => return Err(Error::invalid(format!("`{name}` has no event {seq}; its last is {last}"))),
        };
        let (state, head) = store.state_at(name, seq)?;
        Ok(Self { partition, at: Arc::new(Current { state, head }) })
    }

    /// The partition's name.
    pub fn name(&self) -> &PartitionName {
        &self.partition.name
    }

    /// The last event that this view includes.
    pub fn seq(&self) -> u64 {
        self.at.head.seq
    }

    /// The settings, unless the partition did not exist at this point.
    pub fn settings(&self) -> Option<&Settings> {
        self.at.state.settings.as_deref()
    }

    /// The node at `path`.
    pub fn get(&self, path: &str) -> Result<Option<Node>> {
        let path = NodePath::new(path)?;
        self.check_readable(Some(&path))?;
        Ok(self.state().get(&path, self.store())?.map(|version| self.node(path, version)))
    }

    /// The node at `path`, which must be there.
    pub fn require(&self, path: &str) -> Result<Node> {
        self.get(path)?.map_or_else(|| Err(Refusal::NoSuchNode(NodePath::new(path)?).into()), Ok)
    }

    /// The bytes at `path`, checked against their hash.
    pub fn read(&self, path: &str) -> Result<Arc<[u8]>> {
        self.read_node(&self.require(path)?)
    }

    /// The bytes of a node of this view.
    pub fn read_node(&self, node: &Node) -> Result<Arc<[u8]>> {
        self.check_readable(Some(&node.path))?;
        self.store().read(node.hash).map_err(|error| self.explain_loss(&node.path, error))
    }

    /// Streams the bytes at `path`, for a node that is too large to hold.
    pub fn open(&self, path: &str) -> Result<BodyReader> {
        self.open_node(&self.require(path)?)
    }

    /// Streams the bytes of a node of this view.
    pub fn open_node(&self, node: &Node) -> Result<BodyReader> {
        self.check_readable(Some(&node.path))?;
        self.store().open_body(node.hash).map_err(|error| self.explain_loss(&node.path, error))
    }

    /// The nodes whose path starts with `prefix`, in byte order of path.
    pub fn list<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Result<Node>> + 'a {
        self.list_after(prefix, "")
    }

    /// [`View::list`] from the first path after `cursor`, for paging.
    pub fn list_after<'a>(&'a self, prefix: &'a str, cursor: &'a str) -> impl Iterator<Item = Result<Node>> + 'a {
        let refusal = self.check_readable(None).err();
        let nodes = refusal.is_none().then(|| self.state().nodes_from(prefix.max(cursor), self.store()));
        let nodes = nodes.into_iter().flatten().map(|node| Ok(node.map(|(path, version)| self.node(path, version))?));
        (refusal.map(Err).into_iter().chain(nodes))
            .skip_while(move |node| node.as_ref().is_ok_and(|node| node.path == cursor))
            .take_while(move |node| node.as_ref().map_or(true, |node| node.path.starts_with(prefix)))
    }

    pub(crate) fn state(&self) -> &State {
        &self.at.state
    }

    pub(crate) fn store(&self) -> &Store {
        &self.partition.engine.store
    }

    pub(crate) fn node(&self, path: NodePath, Version { kind, size, hash }: Version) -> Node {
        Node { local: self.state().local.contains_key(&path), path, kind, size, hash }
    }

    /// While upstream's content is refused, only what was written here may be read, at any point.
    pub(crate) fn check_readable(&self, path: Option<&NodePath>) -> Result<()> {
        match self.partition.check_upstream_readable() {
            Err(_) if path.is_some_and(|path| self.is_written_here(path)) => Ok(()),
            checked => checked,
        }
    }

    fn is_written_here(&self, path: &NodePath) -> bool {
        self.state().local.contains_key(path) || self.state().system.contains_key(path)
    }

    pub(crate) fn explain_loss(&self, path: &NodePath, error: StoreError) -> Error {
        let (now, path) = (self.partition.current(), path.clone());
        match error {
            StoreError::Missing(_) if self.seq() < now.state.purged_at && !self.is_written_here(&path) => {
                Error::Freed { path, by: "purge" }
            }
            StoreError::Missing(_) if self.seq() < now.state.kept_from => Error::Freed { path, by: "gc" },
            StoreError::Missing(_) | StoreError::Corrupt(_) => Error::ContentLost(path),
            other => other.into(),
        }
    }
}

impl std::fmt::Debug for View {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("View").field("partition", self.name()).field("seq", &self.seq()).finish()
    }
}
