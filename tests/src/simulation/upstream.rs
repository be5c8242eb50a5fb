//! The simulated source.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use truemark::source::{Entry, Fetch, Listing, Source, SourceError};

use super::node::{Node, clash, is_within};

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
    lists_changes: bool,
    pause: Option<(oneshot::Sender<()>, mpsc::Receiver<()>)>,
}

impl Upstream {
    pub fn new(lists_changes: bool) -> Self {
        Self(Arc::new(Mutex::new(Shared { lists_changes, ..Shared::default() })))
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
        }
    }

    pub fn files(&self) -> Files {
        self.0.lock().files.clone()
    }

    pub fn revision(&self) -> u64 {
        self.0.lock().revision
    }

    /// What a fetch would find, unless the source is down.
    pub fn found(&self) -> Option<Found> {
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
        Some(found)
    }

    /// Holds the next fetch up once it has read everything. The first half says when, and dropping the second ends it.
    pub fn pause(&self) -> (oneshot::Receiver<()>, mpsc::Sender<()>) {
        let ((tell, paused), (resume, wait)) = (oneshot::channel(), mpsc::channel());
        self.0.lock().pause = Some((tell, wait));
        (paused, resume)
    }

    fn list(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let found = self.found().ok_or_else(|| SourceError::unavailable("the source is down"))?;
        let mut shared = self.0.lock();
        let revision = shared.revision.to_string();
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
        shared.last = shared.lists_changes.then(|| (revision.clone(), found));
        Ok(Listing { revision: Some(revision), changes_only: before.is_some(), ..Listing::full(entries) })
    }
}

impl Source for Upstream {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let listing = self.list(fetch);
        let pause = self.0.lock().pause.take();
        if let Some((paused, resume)) = pause {
            paused.send(()).unwrap_or_default();
            resume.recv().unwrap_or_default();
        }
        listing
    }
}
