//! Commits a changeset.
//!
//! Storing and merging can be slow, so a changeset that is not small does them first, against the last commit, while
//! other writes go on. The commit then repeats that work only for a node that has changed in between.

use std::{io::Read, sync::Arc};

use rayon::prelude::*;
use truemark_core::{
    Author, Content, Kind, NodePath, Record, State, Version,
    decide::{self, Expect},
};
use truemark_store::{Packed, StoreError};

use super::{Body, Changeset, Committed, Edit, Staged, Written, unseen::NodeHistory, writer::record};
use crate::{
    content::ChangeIndex,
    model::{Error, Result, limits},
    partition::{Intent, Partition, Transaction},
    read::{View, check_readable},
    run::Job,
};

/// A changeset within these bounds costs less than handing it to another thread, so it goes straight to the actor.
const SMALL_EDITS: usize = 8;
const SMALL_BYTES: u64 = 64 << 10;
const SMALL_UNINDEXED_EVENTS: u64 = 1024;
/// Compressing this much does not hold up the caller's async runtime.
const PACKED_BYTES: usize = 16 << 10;
/// Bodies are shared out between threads in runs of this many.
const BODIES_PER_TASK: usize = 32;

/// An [`Edit`] whose paths are valid.
enum Step {
    Put(Put),
    Delete { path: NodePath, recursive: bool, expect: Expect },
    Move { from: NodePath, to: NodePath, expect: Expect },
}

struct Put {
    path: NodePath,
    body: Body,
    kind: Option<Kind>,
    expect: Expect,
    packed: Option<Box<Packed>>,
    prepared: Option<Prepared>,
}

/// What a put comes to, as long as the node and the store's epoch are still these.
#[derive(Clone, Copy)]
struct Prepared {
    epoch: u64,
    previous: Option<Version>,
    version: Version,
    merged: bool,
}

pub(crate) async fn commit(job: Job, Changeset { author, message, edits }: Changeset) -> Result<Committed> {
    if edits.is_empty() || edits.len() > limits::CHANGESET_EDITS {
        return Err(Error::invalid(format!("a changeset has from 1 to {} edits", limits::CHANGESET_EDITS)));
    }
    let mut steps: Vec<_> = edits.into_iter().map(Step::of).collect::<Result<_>>()?;
    let message = message.as_deref().map(str::trim).filter(|message| !message.is_empty()).map(Into::into);
    let (partition, intent) = (job.partition.clone(), Intent { by: (&author).into(), message });
    if is_small(&partition, &steps) {
        if partition.has_requests() {
            steps.iter_mut().for_each(Step::pack);
        }
        return partition.transact(intent, move |transaction| apply(&job, &author, &steps, transaction)).await;
    }
    let prepare = move |partition: &Arc<Partition>| {
        prepare(partition, &author, &mut steps)?;
        Ok(move |transaction: &mut Transaction<'_>| apply(&job, &author, &steps, transaction))
    };
    partition.prepare_and_transact(intent, prepare).await
}

fn is_small(partition: &Partition, steps: &[Step]) -> bool {
    let is_small = |step: &Step| match step {
        Step::Put(put) => put.body.size() <= SMALL_BYTES && !matches!(put.expect, Expect::Base(_)),
        _ => true,
    };
    steps.len() <= SMALL_EDITS && steps.iter().all(is_small) && partition.unindexed_events() <= SMALL_UNINDEXED_EVENTS
}

fn prepare(partition: &Partition, author: &Author, steps: &mut [Step]) -> Result<()> {
    let (epoch, current) = (partition.store.epoch(), partition.current());
    let (limit, index) = (current.settings(&partition.name)?.max_node_size, partition.change_index(current.head.seq)?);
    steps.par_iter_mut().with_min_len(BODIES_PER_TASK).for_each(|step| {
        if let Step::Put(put) = step {
            // An earlier edit of the changeset may change the outcome, so only the commit can refuse.
            put.prepared = put.prepare(partition, (&current.state, &index, &[]), author, (epoch, limit)).ok();
        }
    });
    Ok(())
}

fn apply(job: &Job, author: &Author, steps: &[Step], transaction: &mut Transaction<'_>) -> Result<Committed> {
    let (store, limit, mut written) = (transaction.store, transaction.settings()?.max_node_size, Vec::new());
    for step in steps {
        let state = transaction.state();
        let (events, merged) = match step {
            Step::Put(put) => {
                let Prepared { version, merged, .. } = put.outcome(&job.partition, author, limit, transaction)?;
                let expect = if matches!(put.expect, Expect::Base(_)) { Expect::Any } else { put.expect };
                (vec![decide::write(state, &put.path, version, author, expect, store)?], merged)
            }
            Step::Delete { path, recursive: true, expect } => {
                (decide::delete_all(state, path, author, *expect, store)?, false)
            }
            Step::Delete { path, expect, .. } => (vec![decide::delete(state, path, author, *expect, store)?], false),
            Step::Move { from, to, expect } => (decide::rename(state, (from, to), author, *expect, store)?, false),
        };
        if matches!(step, Step::Move { .. }) {
            // At its new path a node is the mover's own, which anyone may read.
            let moved = events.iter().filter_map(|event| event.write()).filter(|(_, before, _)| before.is_some());
            moved.into_iter().try_for_each(|(path, before, _)| check_readable(&job.partition, state, path, before))?;
        }
        for event in events {
            written.push(Written { merged, ..record(job, event, transaction)? });
        }
    }
    Ok(Committed { seq: transaction.state().seq, written })
}

impl Step {
    /// Compresses a small body here and now, so that the one thread which commits for all writers need not.
    fn pack(&mut self) {
        if let Self::Put(Put { body: Body::Bytes(bytes), packed, .. }) = self
            && bytes.len() <= PACKED_BYTES
        {
            *packed = Packed::of(bytes).map(Box::new);
        }
    }

    fn of(edit: Edit) -> Result<Self> {
        let folder = |path: &str| NodePath::new(path.strip_suffix('/').unwrap_or(path));
        Ok(match edit {
            Edit::Put { path, body, kind, expect } => {
                Self::Put(Put { path: NodePath::new(&path)?, body, kind, expect, packed: None, prepared: None })
            }
            Edit::Delete { path, recursive, expect } => {
                Self::Delete { path: if recursive { folder(&path)? } else { NodePath::new(&path)? }, recursive, expect }
            }
            Edit::Move { from, to, expect } => {
                // As in a shell, a final slash names the folder to move into.
                let (from, is_folder) = (folder(&from)?, to.ends_with('/') && !from.ends_with('/'));
                let name = from.rsplit('/').next().filter(|_| is_folder).unwrap_or_default();
                Self::Move { to: folder(&format!("{to}{name}"))?, from, expect }
            }
        })
    }
}

impl Put {
    fn outcome(
        &self,
        partition: &Partition,
        author: &Author,
        limit: u64,
        transaction: &Transaction<'_>,
    ) -> Result<Prepared> {
        let (state, epoch) = (transaction.state(), transaction.epoch());
        let previous = state.get(&self.path, transaction.store)?;
        let holds = |prepared: &Prepared| {
            (prepared.epoch, prepared.previous) == (epoch, previous) && prepared.version.size <= limit
        };
        if let Some(prepared) = self.prepared.filter(holds) {
            return Ok(prepared);
        }
        let committed = partition.current();
        let has_changed = committed.state.get(&self.path, transaction.store)? != previous;
        let earlier = transaction.earlier.records.iter().map(|sealed| &sealed.record);
        let pending: Vec<_> = if has_changed { earlier.collect() } else { Vec::new() };
        self.prepare(partition, (state, &partition.change_index(committed.head.seq)?, &pending), author, (epoch, limit))
    }

    /// Stores the bytes, and merges them or checks that they undo nothing.
    fn prepare(
        &self,
        partition: &Partition,
        (state, index, pending): (&State, &ChangeIndex, &[&Record]),
        author: &Author,
        (epoch, limit): (u64, u64),
    ) -> Result<Prepared> {
        let (path, previous) = (&self.path, state.get(&self.path, &*partition.store)?);
        let check_size = |size| if size > limit { Err(Error::TooLarge { path: path.clone(), limit }) } else { Ok(()) };
        check_size(self.body.size())?;
        let kept_kind = previous.map(|version| version.kind).filter(|kind| *kind == Kind::Executable);
        let given = self.store(partition, previous)?.as_kind(self.kind.or(kept_kind).unwrap_or(Kind::File));
        let history = || NodeHistory::of(partition, state, path, index, pending);
        let version = match (self.expect, author.name()) {
            (Expect::Base(base), _) if previous.is_none_or(|node| node.hash != base) => {
                history()?.merge(base, previous, given)?
            }
            (Expect::Any | Expect::Present, Some(person)) => {
                history()?.check(person, previous, given).map(|()| given)?
            }
            _ => given,
        };
        check_size(version.size).map(|()| Prepared { epoch, previous, version, merged: version != given })
    }

    fn store(&self, partition: &Partition, previous: Option<Version>) -> Result<Content> {
        match &self.body {
            _ if let (Some(packed), None) = (&self.packed, previous) => Ok(partition.store.put_packed(packed)?),
            Body::Bytes(bytes) => Ok(partition.store.put_checked(bytes, previous.map(|node| node.hash))?),
            Body::Staged(staged) if partition.store.has(staged.content().hash)? => Ok(staged.content()),
            // A failure of the disk took it while it was on its way in.
            Body::Staged(_) => Err(StoreError::Stale.into()),
        }
    }
}

/// Streams the bytes for the node at `path` into the store. It blocks.
pub(crate) fn stage(partition: &Partition, path: &str, reader: impl Read) -> Result<Staged> {
    let (path, current) = (NodePath::new(path)?, partition.current());
    let (limit, previous) =
        (current.settings(&partition.name)?.max_node_size, current.state.get(&path, &*partition.store)?);
    let stored = partition.store.draft(&mut reader.take(limit.saturating_add(1)), previous.map(|node| node.hash))?;
    let draft = stored.map_err(|error| Error::io("read the node's content", error))?;
    // The reader was cut off, so this is not the node, even if the limit is raised before the commit.
    if draft.content.size > limit { Err(Error::TooLarge { path, limit }) } else { Ok(Staged(draft)) }
}

/// Writes what `earlier` has at `path`, or deletes the node if it has nothing there.
pub(crate) async fn revert(job: Job, earlier: View, path: NodePath, author: Author) -> Result<Written> {
    let (partition, by) = (job.partition.clone(), (&author).into());
    let revert = move |transaction: &mut Transaction<'_>| {
        transaction.settings()?;
        let (state, store) = (transaction.state(), transaction.store);
        let event = match earlier.get(&path)? {
            None => decide::delete(state, &path, &author, Expect::Any, store)?,
            Some(node) => {
                earlier.open_node(&node)?;
                decide::write(state, &path, node.version(), &author, Expect::Any, store)?
            }
        };
        record(&job, event, transaction)
    };
    partition.transact(&by, revert).await
}
