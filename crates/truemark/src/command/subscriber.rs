//! What a mirror or a checkout asks of the store, in a form that can cross the socket.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use truemark_core::{Author, Hash, Kind, NodePath, Version, decide::Expect};

use crate::{
    api::Supervisor,
    model::{Error, Fault, Result, SubscriberState},
    partition::block_on,
    read::{self, Commit, Cursor, View},
    write::{Body, Changeset, Edit},
};

/// One request about a partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Call {
    /// The net difference between two places in the log. They default to its start and to now.
    Difference { since: Option<Cursor>, until: Option<Cursor> },
    /// For each node, its bytes in pieces if they are wanted, and then [`Reply::NodeEnded`].
    Read { nodes: Vec<(String, Version)>, with_bytes: bool },
    /// Commits a changeset.
    Commit { author: Author, message: Option<String>, edits: Vec<PlainEdit> },
    /// Answers with the log's last event, once that is not `after` or the time is up.
    AwaitCommit { after: u64, timeout: Duration },
    /// See [`Supervisor::note_subscriber`].
    NoteSubscriber { subscriber: String, state: SubscriberState },
    /// The environment variables that hold any partition's token.
    TokenVariables,
}

/// An [`Edit`] of one node, with its bytes in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is as in `Edit`")]
pub enum PlainEdit {
    Put {
        path: String,
        kind: Kind,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        expect: Expect,
    },
    Delete {
        path: String,
        expect: Expect,
    },
    Move {
        from: String,
        to: String,
        expect: Expect,
    },
}

/// One piece of the answer to a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// What changed.
    Difference(Box<Difference>),
    /// The next piece of a node.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The node is whole, or could not be read.
    NodeEnded(Option<Fault>),
    /// The log's last event.
    Seq(u64),
    /// Names of environment variables.
    Variables(Vec<String>),
}

/// The net difference between two places in a log, with what a copy of the partition must know about it now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The changes, and where they end.
    pub commit: Commit,
    /// Changes whenever content is erased or restricted. A copy must then drop what can no longer be read.
    pub erasures: Option<Hash>,
    /// Whether a run or a write has given the partition any content yet, if only an empty tree.
    pub has_content: bool,
    /// The size of the largest node that the partition takes.
    pub max_node_size: u64,
}

pub(super) fn answer(
    supervisor: &Supervisor,
    name: &str,
    call: Call,
    reply: &mut dyn FnMut(Reply) -> Result<()>,
) -> Result<()> {
    let partition = supervisor.all().logged(name)?;
    match call {
        Call::Difference { since, until } => {
            let erasures = read::erasures(&partition, since.or(until).map(Cursor::seq))?;
            let current = partition.current();
            let max_node_size = current.settings(&partition.name)?.max_node_size;
            let read::Batch { commit, view } = read::changes_between(&partition, since, until)?;
            let has_content = view.has_content();
            reply(Reply::Difference(Difference { commit, erasures, has_content, max_node_size }.into()))
        }
        Call::Read { nodes, with_bytes } => {
            let view = supervisor.view(name)?;
            nodes.into_iter().try_for_each(|(path, version)| read_node(&view, &path, version, with_bytes, reply))
        }
        Call::Commit { author, message, edits } => {
            let changeset = Changeset { author, message, edits: edits.into_iter().map(Edit::from).collect() };
            reply(Reply::Seq(block_on(supervisor.commit(name, changeset))?.seq))
        }
        Call::AwaitCommit { after, timeout } => {
            let (mut commits, executor) = (partition.watch(), &partition.executor);
            let next =
                async move { drop(tokio::time::timeout(timeout, commits.wait_for(|now| now.head.seq != after)).await) };
            block_on(executor.unless_closed(executor.runtime.spawn(next))).ok_or(Error::ShutDown)?.ok();
            reply(Reply::Seq(partition.current().head.seq))
        }
        Call::NoteSubscriber { subscriber, state } => block_on(supervisor.note_subscriber(name, &subscriber, state)),
        Call::TokenVariables => {
            let names = supervisor.all().live_names()?;
            let variable = |name: &str| supervisor.view(name).ok()?.settings()?.token_env.clone();
            reply(Reply::Variables(names.iter().filter_map(|name| variable(name)).collect()))
        }
    }
}

/// A node that cannot be read ends with its fault, and the others go on.
fn read_node(
    view: &View,
    path: &str,
    version: Version,
    with_bytes: bool,
    reply: &mut dyn FnMut(Reply) -> Result<()>,
) -> Result<()> {
    let node = view.node(NodePath::new(path)?, version);
    let fault = match view.open_node(&node) {
        Ok(mut body) => loop {
            match if with_bytes { body.next_chunk() } else { Ok(None) } {
                Ok(Some(chunk)) => reply(Reply::Bytes(chunk))?,
                end => break end.err().map(|error| view.explain_loss(&node.path, error)),
            }
        },
        Err(error) => Some(error),
    };
    reply(Reply::NodeEnded(fault.map(Fault::from)))
}

impl From<PlainEdit> for Edit {
    fn from(edit: PlainEdit) -> Self {
        match edit {
            PlainEdit::Put { path, kind, bytes, expect } => {
                Self::Put { path, body: Body::Bytes(bytes), kind: Some(kind), expect }
            }
            PlainEdit::Delete { path, expect } => Self::Delete { path, recursive: false, expect },
            PlainEdit::Move { from, to, expect } => Self::Move { from, to, expect },
        }
    }
}
