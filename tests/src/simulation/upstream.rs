//! The simulated source.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use truemark::{
    FailedNode,
    source::{Context, Entry, Fetch, Listing, Outgoing, Push, Pushed, Source, SourceError},
};

use super::node::{Node, clash, is_below, is_within};

pub type Files = BTreeMap<String, Node>;
/// Each path as a fetch finds it.
pub type Found = BTreeMap<String, Item>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Node(Node),
    Unreadable,
    Unlisted,
}

#[derive(Clone, Debug)]
pub enum Change {
    Write(Vec<(String, Node)>),
    /// Removes a file or a folder.
    Remove(String),
    Move(String, String),
    Replace(Files),
    Trouble(Trouble),
    /// Removes this many files from the folder `many`.
    Drain(usize),
    /// Drops the commit of the last push and all after it. The files go back to before that, unless it keeps them.
    Rewrite {
        keeps_files: bool,
    },
}

/// How the source lists itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Style {
    /// In full and without revisions, as a folder does.
    #[default]
    Folder,
    Revisions,
    /// With revisions, and only what changed where it may.
    Changes,
}

/// What becomes of a push.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    #[default]
    Whole,
    /// It fails before upstream has it.
    Lost,
    /// Upstream has it, and the answer is lost.
    Unacknowledged,
}

/// What a fetch finds.
#[derive(Clone)]
pub struct Head {
    pub found: Found,
    pub revision: Option<u64>,
    /// The revisions that rewrites took out of the history.
    pub dropped: BTreeSet<u64>,
}

/// A push as the source saw it.
pub struct Received {
    pub changes: Vec<Outgoing>,
    /// Those that would have put a file in place of a folder or the reverse, with the other halves of such moves.
    pub clashing: BTreeSet<String>,
}

/// Where a call can be held up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Fetch,
    Push,
}

#[derive(Clone, Debug, Default)]
pub enum Trouble {
    #[default]
    None,
    Unreadable(String),
    Unlisted(String),
    Down,
}

#[derive(Clone, Default)]
pub struct Upstream(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    files: Files,
    trouble: Trouble,
    revision: u64,
    /// What the last fetch found, if this source lists changes where it may.
    last: Option<(String, Found)>,
    style: Style,
    /// Each push that is still in the history: its revision, and the files before it.
    pushes: Vec<(u64, Files)>,
    dropped: BTreeSet<u64>,
    delivery: Delivery,
    received: Option<Received>,
    pause: Option<(Call, oneshot::Sender<()>, mpsc::Receiver<()>)>,
}

impl Shared {
    fn revision(&self) -> Option<u64> {
        (self.style != Style::Folder).then_some(self.revision)
    }
}

impl Upstream {
    pub fn new(style: Style) -> Self {
        Self(Arc::new(Mutex::new(Shared { style, ..Shared::default() })))
    }

    pub fn change(&self, change: &Change) {
        let shared = &mut *self.0.lock();
        shared.revision += 1;
        let write = |files: &mut Files, path: &String, node: Node| {
            files.retain(|other, _| !clash(path, other));
            files.insert(path.clone(), node);
        };
        match change {
            Change::Write(nodes) => nodes.iter().for_each(|(path, node)| write(&mut shared.files, path, *node)),
            Change::Remove(place) => shared.files.retain(|path, _| !is_within(path, place)),
            Change::Move(from, to) => {
                let moved: Files = shared.files.extract_if(.., |path, _| is_within(path, from)).collect();
                for (path, node) in moved {
                    write(&mut shared.files, &path.replacen(from, to, 1), node);
                }
            }
            Change::Replace(files) => shared.files.clone_from(files),
            Change::Trouble(trouble) => shared.trouble = trouble.clone(),
            Change::Drain(count) => {
                shared.files.extract_if(.., |path, _| is_below(path, "many")).take(*count).for_each(drop)
            }
            Change::Rewrite { keeps_files } => {
                let Some((first, files)) = shared.pushes.pop() else { return };
                shared.dropped.extend(first..shared.revision);
                if !keeps_files {
                    shared.files = files;
                }
            }
        }
    }

    pub fn files(&self) -> Files {
        self.0.lock().files.clone()
    }

    pub fn revision(&self) -> Option<u64> {
        self.0.lock().revision()
    }

    /// What a fetch would find, unless the source is down.
    pub fn head(&self) -> Option<Head> {
        let shared = self.0.lock();
        let mut found: Found = shared.files.iter().map(|(path, node)| (path.clone(), Item::Node(*node))).collect();
        match &shared.trouble {
            Trouble::None => {}
            Trouble::Down => return None,
            Trouble::Unreadable(path) => drop(found.entry(path.clone()).and_modify(|item| *item = Item::Unreadable)),
            Trouble::Unlisted(folder) => {
                found.retain(|path, _| !is_within(path, folder));
                found.insert(folder.clone(), Item::Unlisted);
            }
        }
        Some(Head { found, revision: shared.revision(), dropped: shared.dropped.clone() })
    }

    /// Holds the next `call` up once it has done its work. The first half says when, and dropping the second ends it.
    pub fn pause(&self, call: Call) -> (oneshot::Receiver<()>, mpsc::Sender<()>) {
        let ((tell, paused), (resume, wait)) = (oneshot::channel(), mpsc::channel());
        self.0.lock().pause = Some((call, tell, wait));
        (paused, resume)
    }

    pub fn cancel_pause(&self) {
        self.0.lock().pause = None;
    }

    fn wait_if_paused(&self, call: Call) {
        let pause = self.0.lock().pause.take_if(|(paused_call, ..)| *paused_call == call);
        if let Some((_, paused, resume)) = pause {
            paused.send(()).unwrap_or_default();
            resume.recv().unwrap_or_default();
        }
    }

    pub fn deliver(&self, delivery: Delivery) {
        self.0.lock().delivery = delivery;
    }

    pub fn take_received(&self) -> Option<Received> {
        self.0.lock().received.take()
    }

    fn list(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let Head { found, revision, dropped } = self.head().ok_or_else(|| SourceError::unavailable("it is down"))?;
        let (mut shared, revision) = (self.0.lock(), revision.map(|revision| revision.to_string()));
        let resumed = fetch.previous.and_then(|previous| previous.revision);
        let before = shared.last.take().filter(|(last, _)| resumed == Some(last)).map(|(_, before)| before);
        let gone = before.iter().flatten().filter(|(path, _)| !found.contains_key(*path));
        let mut entries: Vec<_> = gone.map(|(path, _)| (path.clone(), Entry::Removed)).collect();
        for (path, item) in &found {
            let entry = match item {
                _ if before.as_ref().is_some_and(|before| before.get(path) == Some(item)) => continue,
                Item::Node(node) => fetch.take(node.kind(), &node.bytes())?,
                Item::Unreadable => Entry::unreadable("it cannot be read"),
                Item::Unlisted => Entry::Unlisted("it cannot be listed".into()),
            };
            entries.push((path.clone(), entry));
        }
        shared.last = revision.clone().filter(|_| shared.style == Style::Changes).map(|revision| (revision, found));
        // As with git, only the first run after a rewrite hears of it.
        let is_dropped = |revision: &str| revision.parse().is_ok_and(|revision| dropped.contains(&revision));
        let was_rewritten = fetch.last_revision.is_some_and(is_dropped);
        let dropped = fetch.pushed.iter().filter(|revision| was_rewritten && is_dropped(revision)).cloned().collect();
        Ok(Listing { revision, changes_only: before.is_some(), dropped, ..Listing::full(entries) })
    }

    fn receive(&self, push: &Push<'_>) -> Result<Pushed, SourceError> {
        let shared = &mut *self.0.lock();
        let mut held_back = Vec::new();
        let files = loop {
            let (files, clashing) = apply(push, &held_back, shared.files.clone())?;
            if clashing.is_empty() {
                break files;
            }
            held_back.extend(clashing);
            held_back.extend(push.other_halves(&held_back));
        };
        let clashing = held_back.iter().map(|held| held.path.clone()).collect();
        shared.received = Some(Received { changes: push.changes.to_vec(), clashing });
        if shared.delivery != Delivery::Lost {
            shared.revision += 1;
            shared.pushes.push((shared.revision, std::mem::replace(&mut shared.files, files)));
        }
        match shared.delivery {
            Delivery::Whole => Ok(Pushed::Sent { revision: shared.revision().map(|it| it.to_string()), held_back }),
            _ => Err(SourceError::unavailable("the connection broke")),
        }
    }
}

/// `files` with the changes that are not `held_back`, and those for which there is no room.
fn apply(push: &Push<'_>, held_back: &[FailedNode], mut files: Files) -> Result<(Files, Vec<FailedNode>), SourceError> {
    let changes =
        || push.changes.iter().filter(|change| held_back.iter().all(|held| held.path != change.path.as_str()));
    files.retain(|path, _| !changes().any(|change| change.path.as_str() == path && change.version.is_none()));
    let mut clashing = Vec::new();
    for (path, version) in changes().filter_map(|change| Some((&change.path, change.version?))) {
        if files.keys().any(|other| clash(path, other)) {
            clashing.push(FailedNode::new(path.as_str(), "another node is in the way"));
        } else {
            let text = std::io::read_to_string(push.bodies.open(version)?).expect("a node is text");
            files.insert(path.to_string(), Node::parse(&text, version.kind));
        }
    }
    Ok((files, clashing))
}

impl Source for Upstream {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let listing = self.list(fetch);
        self.wait_if_paused(Call::Fetch);
        listing
    }

    fn check_push(&self, _: &Context<'_>, _: Option<&str>) -> Result<(), SourceError> {
        Ok(())
    }

    fn push(&self, push: &Push<'_>) -> Result<Pushed, SourceError> {
        let pushed = self.receive(push);
        self.wait_if_paused(Call::Push);
        pushed
    }
}
