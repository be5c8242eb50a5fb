//! What people and the host do to single nodes.

use std::{io::Read, sync::Arc};

use serde::{Deserialize, Serialize};
use truemark_core::{
    Author, Content, Event, Kind, NodePath, Resolution, State, Version,
    decide::{self, Expect},
};
use truemark_store::{CHUNK_BYTES, Store, StoreError};

use crate::{
    Error, Point, Refusal, Result, Supervisor,
    actors::{Partition, Transaction},
    merge::merge,
    run::{gaps_of, undone_of},
};

/// How to write a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PutOptions {
    /// Who writes.
    pub author: Author,
    /// What must be at the path for the write to go ahead.
    pub expect: Expect,
    /// The node's kind. By default an executable stays one, and anything else becomes a file.
    pub kind: Option<Kind>,
}

impl From<Author> for PutOptions {
    fn from(author: Author) -> Self {
        Self { author, expect: Expect::Any, kind: None }
    }
}

/// What both sides of a conflict must still be, so that a decision holds only for what was looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sides {
    /// The node in the partition.
    pub local: Expect,
    /// The version that upstream last shipped.
    pub upstream: Expect,
}

/// A change to one node that is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Written {
    /// Where.
    pub path: NodePath,
    /// What is there now.
    pub version: Option<Version>,
    /// What was there.
    pub previous: Option<Version>,
    /// The event that records it.
    pub seq: u64,
}

impl Supervisor {
    /// Writes a node, and returns once that would survive a power cut. An [`Author`] will do for `options`.
    pub async fn put(
        &self,
        name: &str,
        path: &str,
        bytes: impl Into<Vec<u8>>,
        options: impl Into<PutOptions>,
    ) -> Result<Written> {
        let (bytes, options) = (bytes.into(), options.into());
        if bytes.len() > CHUNK_BYTES {
            return self.put_stream(name, path, std::io::Cursor::new(bytes), options).await;
        }
        let (partition, path) = (self.find_live(name).await?, NodePath::new(path)?);
        let write = move |transaction: &mut Transaction<'_>| {
            write(transaction, &path, &options, bytes.len() as u64, |store| Ok(store.put_checked(&bytes)?))
        };
        partition.transact(write).await
    }

    /// [`Supervisor::put`] without holding the node in memory. The reader may block.
    pub async fn put_stream(
        &self,
        name: &str,
        path: &str,
        reader: impl Read + Send + 'static,
        options: impl Into<PutOptions>,
    ) -> Result<Written> {
        let (partition, path, options) = (self.find_live(name).await?, NodePath::new(path)?, options.into());
        self.engine.blocking(move |_| put_blocking(&partition, path, reader, options)).await
    }

    /// Deletes a node. The system cannot delete a person's change.
    pub async fn delete(&self, name: &str, path: &str, author: Author, expect: Expect) -> Result<Written> {
        self.edit(name, path, move |transaction, path| {
            Ok(decide::delete(transaction.state(), path, &author, expect, transaction.store)?)
        })
        .await
    }

    /// Brings back what was at `path` at an earlier point, as a write by `author`. If nothing was, it deletes.
    pub async fn revert(&self, name: &str, path: &str, to: Point, author: Author) -> Result<Written> {
        let earlier = self.view_at(name, to).await?;
        let revert = move |transaction: &Transaction<'_>, path: &NodePath| {
            let (state, store) = (transaction.state(), transaction.store);
            let Some(node) = earlier.get(path)? else {
                return Ok(decide::delete(state, path, &author, Expect::Any, store)?);
            };
            earlier.open_node(&node)?;
            Ok(decide::write(state, path, node.version(), &author, Expect::Any, store)?)
        };
        self.edit(name, path, revert).await
    }

    /// Squares a local change with the version that upstream last shipped. A merge that is not clean changes nothing.
    pub async fn resolve(&self, name: &str, path: &str, how: Resolution, author: Author) -> Result<Written> {
        self.resolve_if(name, path, Sides::default(), how, author).await
    }

    /// [`Supervisor::resolve`], unless a side has changed since the person saw it.
    pub async fn resolve_if(
        &self,
        name: &str,
        path: &str,
        seen: Sides,
        how: Resolution,
        author: Author,
    ) -> Result<Written> {
        self.find_live(name).await?.check_upstream_readable()?;
        let resolve = move |transaction: &Transaction<'_>, path: &NodePath| {
            let (state, store) = (transaction.state(), transaction.store);
            let change = state.local.get(path).ok_or_else(|| Refusal::NoLocalChange(path.clone()))?;
            let shipped = shipped_version(store, state, path)?;
            seen.local.check(path, change.version)?;
            seen.upstream.check(path, shipped)?;
            let version = match how {
                Resolution::Ours => change.version,
                Resolution::Theirs => shipped,
                Resolution::Merge if shipped == change.base || shipped == change.version => change.version,
                Resolution::Merge => Some(merge(store, path, change, shipped)?),
            };
            Ok(decide::resolve(state, path, (how, version), shipped, &author, store)?)
        };
        self.edit(name, path, resolve).await
    }

    /// Takes a node or a subtree out of syncing, in both directions.
    pub async fn claim(&self, name: &str, path: &str, author: Author) -> Result<()> {
        self.change_claims(name, path, move |state, path| decide::claim(state, path, &author)).await
    }

    /// Gives a claim back. The next run treats what differs there by the usual rules.
    pub async fn unclaim(&self, name: &str, path: &str, author: Author) -> Result<()> {
        self.change_claims(name, path, move |state, path| decide::unclaim(state, path, &author).map(Some)).await
    }

    async fn change_claims(
        &self,
        name: &str,
        path: &str,
        decide: impl Fn(&State, &NodePath) -> Result<Option<Event>, Refusal> + Send + 'static,
    ) -> Result<()> {
        let (partition, path) = (self.find_live(name).await?, NodePath::new(path.strip_suffix('/').unwrap_or(path))?);
        let change = move |transaction: &mut Transaction<'_>| {
            transaction.settings()?;
            transaction.append_any(decide(transaction.state(), &path)?);
            Ok(())
        };
        partition.transact(change).await
    }

    async fn edit(
        &self,
        name: &str,
        path: &str,
        decide: impl Fn(&Transaction<'_>, &NodePath) -> Result<Event> + Send + 'static,
    ) -> Result<Written> {
        let (partition, path) = (self.find_live(name).await?, NodePath::new(path)?);
        let edit = move |transaction: &mut Transaction<'_>| {
            transaction.settings()?;
            Ok(record(decide(transaction, &path)?, transaction))
        };
        partition.transact(edit).await
    }
}

pub(crate) fn put_blocking(
    partition: &Arc<Partition>,
    path: NodePath,
    reader: impl Read,
    options: PutOptions,
) -> Result<Written> {
    let limit = partition.current().settings(&partition.name)?.max_node_size;
    decide::check_author(&options.author)?;
    let stored = partition.engine.store.draft(&mut reader.take(limit.saturating_add(1)))?;
    let draft = stored.map_err(|error| Error::io("read the node's content", error))?;
    // The reader was cut off, so this is not the node, even if the limit has been raised meanwhile.
    if draft.content.size > limit {
        return Err(Error::TooLarge { path, limit });
    }
    partition.transact_blocking(move |transaction| {
        // The whole draft moves here, so that it lives until the commit.
        let draft = &draft;
        let content = draft.content;
        write(transaction, &path, &options, content.size, |store| match store.has(content.hash)? {
            true => Ok(content),
            // A failure of the disk took it while it was on its way in.
            false => Err(StoreError::Stale.into()),
        })
    })
}

fn write(
    transaction: &mut Transaction<'_>,
    path: &NodePath,
    options: &PutOptions,
    size: u64,
    content: impl FnOnce(&Store) -> Result<Content>,
) -> Result<Written> {
    let (state, store, limit) = (transaction.state(), transaction.store, transaction.settings()?.max_node_size);
    if size > limit {
        return Err(Error::TooLarge { path: path.clone(), limit });
    }
    let kept_kind = state.get(path, store)?.map(|version| version.kind).filter(|kind| *kind == Kind::Executable);
    let version = content(store)?.as_kind(options.kind.or(kept_kind).unwrap_or(Kind::File));
    Ok(record(decide::write(state, path, version, &options.author, options.expect, store)?, transaction))
}

fn record(event: Event, transaction: &mut Transaction<'_>) -> Written {
    let (path, previous, version) = event.write().expect("an edit is an event about one node");
    Written { path: path.clone(), version, previous, seq: transaction.append(event) }
}

/// What the source last shipped at `path`, if that is known and was accepted.
fn shipped_version(store: &Store, state: &State, path: &NodePath) -> Result<Option<Version>> {
    let unknown = |reason: String| Error::UpstreamUnknown { path: path.clone(), reason };
    let upstream = state.upstream.as_ref().filter(|_| state.resumable);
    let upstream = upstream.ok_or_else(|| unknown("no run has read the source with these settings".into()))?;
    if let Some(gap) = gaps_of(store, upstream)?.into_iter().find(|gap| gap.hides(path)) {
        return Err(unknown(gap.reason));
    }
    let mut failed = undone_of(store, state.measured())?.failed.into_iter();
    if let Some(refused) = failed.find(|failed| failed.path == path.as_str() && failed.refused.is_some()) {
        return Err(unknown(refused.reason));
    }
    Ok(upstream.manifest.get(path, store)?)
}
