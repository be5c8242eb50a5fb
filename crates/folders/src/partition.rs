//! The calls that mirrors and checkouts make to the store, with their answers as plain values.

use std::{
    collections::BTreeSet,
    io::{self, Read, Seek, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use truemark::{
    Author, Cursor, ErrorCode, Hash, SubscriberState, Supervisor, Version,
    command::{Call, Client, Difference, Fault, PlainEdit, Reply},
};

use crate::error::{Context, Error, Result};

/// Nodes are read in runs of this many, several runs at a time.
const NODES_PER_CALL: usize = 256;
/// A larger node passes through a temporary file.
const BYTES_IN_MEMORY: usize = 16 << 20;

/// A partition, and the way to the store that has it. Clones share that.
#[derive(Clone, Debug)]
pub struct Partition {
    client: Arc<Client>,
    name: String,
}

/// A place in a partition's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub cursor: Cursor,
    /// The source's revision there.
    pub revision: Option<String>,
}

/// See [`Difference`].
pub(crate) struct Changes {
    pub position: Position,
    /// Each path that differs, with what it has at `position`.
    pub nodes: Vec<(String, Option<Version>)>,
    pub erasures: Option<Hash>,
    pub has_content: bool,
    pub max_node_size: u64,
}

/// Takes a node's index, with its bytes or why it has none. An error from it ends the reading.
pub(crate) type OnNode<'a> = &'a (dyn Fn(usize, Result<&mut dyn Read>) -> Result<()> + Sync);

impl Partition {
    /// A partition of a supervisor in this process.
    pub fn of(supervisor: &Supervisor, name: impl Into<String>) -> Self {
        Self::through(Client::of(supervisor), name)
    }

    /// A partition of a store that another process may hold. A watch takes the store over if none does.
    pub fn through(client: impl Into<Arc<Client>>, name: impl Into<String>) -> Self {
        Self { client: client.into(), name: name.into() }
    }

    /// The partition's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn store_dir(&self) -> PathBuf {
        self.client.dir()
    }

    pub(crate) fn release(&self) {
        self.client.release();
    }

    /// Makes a call that has at most one reply.
    fn call(&self, call: Call) -> Result<Option<Reply>> {
        let mut last = None;
        self.client.call(&self.name, call, &mut |reply| {
            last = Some(reply);
            Ok(())
        })?;
        Ok(last)
    }

    fn difference(&self, since: Option<Cursor>, until: Option<Cursor>) -> Result<Difference> {
        match self.call(Call::Difference { since, until })? {
            Some(Reply::Difference(difference)) => Ok(*difference),
            _ => Err(unexpected()),
        }
    }

    pub(crate) fn changes(&self, since: Option<Cursor>, until: Option<Cursor>) -> Result<Changes> {
        let Difference { commit, erasures, has_content, max_node_size, .. } = self.difference(since, until)?;
        let nodes = commit.changes.into_iter().map(|change| (change.path.to_string(), change.after)).collect();
        let position = Position { cursor: commit.cursor, revision: commit.revision };
        Ok(Changes { position, nodes, erasures, has_content, max_node_size })
    }

    /// The changes as JSON Lines: one for each node, and one that closes them.
    pub(crate) fn change_lines(&self, since: Option<Cursor>, until: Cursor) -> Result<Vec<u8>> {
        let commit = self.difference(since, Some(until))?.commit;
        let lines = commit.changes.iter().map(|change| serde_json::json!(change)).chain([commit.closing_json()]);
        Ok(lines.flat_map(|line| format!("{line}\n").into_bytes()).collect())
    }

    pub(crate) fn check_exists(&self) -> Result<()> {
        self.call(Call::Read { nodes: Vec::new(), with_bytes: false }).map(drop)
    }

    /// Reads versions of nodes, current or not, and hands each to `on_node` on one of several threads.
    pub(crate) fn read_each(&self, nodes: &[(&str, Version)], on_node: OnNode<'_>) -> Result<()> {
        self.read_runs(nodes, true, on_node)
    }

    fn read_runs(&self, nodes: &[(&str, Version)], with_bytes: bool, on_node: OnNode<'_>) -> Result<()> {
        nodes.par_chunks(NODES_PER_CALL).enumerate().try_for_each(|(run, nodes)| {
            let nodes = nodes.iter().map(|(path, version)| (path.to_string(), *version)).collect();
            let (mut index, mut spool) = (run * NODES_PER_CALL, SpooledTempFile::new(BYTES_IN_MEMORY));
            let mut failure = None;
            let called = self.client.call(&self.name, Call::Read { nodes, with_bytes }, &mut |reply| match reply {
                Reply::Bytes(bytes) => spool.write_all(&bytes),
                Reply::NodeEnded(fault) => {
                    let mut content = std::mem::replace(&mut spool, SpooledTempFile::new(BYTES_IN_MEMORY));
                    content.rewind()?;
                    failure = on_node(index, fault.map_or(Ok(&mut content), |fault| Err(fault.into()))).err();
                    index += 1;
                    if failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
                }
                _ => Ok(()),
            });
            failure.map_or_else(|| Ok(called?), Err)
        })
    }

    /// One version's bytes, unless they were purged or lost.
    pub(crate) fn read(&self, path: &str, version: Version) -> Result<Option<Vec<u8>>> {
        let bytes = Mutex::new(Vec::new());
        let read = self.read_each(&[(path, version)], &|_, content| {
            content?.read_to_end(&mut bytes.lock()).map(drop).context(|| format!("read `{path}` from the store"))
        });
        match read {
            Err(error) if error.is_about_the_past() || error.is_restriction() => Ok(None),
            read => read.map(|()| Some(bytes.into_inner())),
        }
    }

    /// The paths of those `nodes` that are refused, purged or lost.
    pub(crate) fn unreadable(&self, nodes: &[(&str, Version)]) -> Result<BTreeSet<String>> {
        let paths = Mutex::new(BTreeSet::new());
        self.read_runs(nodes, false, &|index, content| match content {
            Err(error) if !error.is_about_the_past() && !error.is_restriction() => Err(error),
            content => {
                paths.lock().extend(content.is_err().then(|| nodes[index].0.to_owned()));
                Ok(())
            }
        })?;
        Ok(paths.into_inner())
    }

    pub(crate) fn commit(&self, author: &Author, message: Option<&str>, edits: Vec<PlainEdit>) -> Result<()> {
        self.call(Call::Commit { author: author.clone(), message: message.map(str::to_owned), edits }).map(drop)
    }

    pub(crate) fn await_commit(&self, after: u64, timeout: Duration) -> Result<u64> {
        match self.call(Call::AwaitCommit { after, timeout })? {
            Some(Reply::Seq(seq)) => Ok(seq),
            _ => Err(unexpected()),
        }
    }

    pub(crate) fn note_subscriber(&self, subscriber: String, state: SubscriberState) -> Result<()> {
        self.call(Call::NoteSubscriber { subscriber, state }).map(drop)
    }

    pub(crate) fn secret_variables(&self) -> Result<Vec<String>> {
        match self.call(Call::TokenVariables)? {
            Some(Reply::Variables(names)) => Ok(names),
            _ => Err(unexpected()),
        }
    }
}

fn unexpected() -> Error {
    Fault::new(ErrorCode::Crashed, "the store's supervisor gave no answer").into()
}
