use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use truemark::{
    FailureKind, Kind,
    source::{Entry, Fetch, Listing, Source, SourceError},
};

use crate::feed::{FeedServer, Reply};

/// A host's source that ships what it is told to. Clones share the script.
#[derive(Clone, Default)]
pub struct Scripted(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    entries: BTreeMap<String, Result<Vec<u8>, Entry>>,
    revision: u64,
    fetches: u64,
    error: Option<SourceError>,
    panics: bool,
    gate: Option<GateInside>,
}

/// The fetch's ends of a [`Gate`].
type GateInside = (oneshot::Sender<()>, mpsc::Receiver<()>);

/// Holds one fetch up after it has read the source, until this is dropped.
pub struct Gate {
    reached: oneshot::Receiver<()>,
    _open: mpsc::Sender<()>,
}

impl Gate {
    /// Returns once the fetch is being held.
    pub async fn reached(&mut self) {
        (&mut self.reached).await.unwrap();
    }
}

impl Scripted {
    /// Ships exactly these files, at a new revision.
    pub fn ship(&self, texts: &[(&str, &str)]) {
        self.change(|entries| {
            *entries = texts.iter().map(|(path, text)| (path.to_string(), Ok(text.as_bytes().to_vec()))).collect()
        });
    }

    /// Ships one more file, or other bytes for one.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.change(|entries| drop(entries.insert(path.into(), Ok(bytes.as_ref().to_vec()))));
    }

    /// Lists `entry` in place of whatever is at and below `path`.
    pub fn list(&self, path: &str, entry: Entry) {
        self.remove(path);
        self.change(|entries| drop(entries.insert(path.into(), Err(entry))));
    }

    /// No longer has what is at and below `path`.
    pub fn remove(&self, path: &str) {
        self.change(|entries| entries.retain(|other, _| other != path && !other.starts_with(&format!("{path}/"))));
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<String, Result<Vec<u8>, Entry>>)) {
        let mut script = self.0.lock();
        change(&mut script.entries);
        script.revision += 1;
    }

    /// The name of the current revision.
    pub fn revision(&self) -> String {
        format!("r{}", self.0.lock().revision)
    }

    /// Fails every fetch with `error`, or stops doing so.
    pub fn fail(&self, error: Option<SourceError>) {
        self.0.lock().error = error;
    }

    /// Panics in every fetch, or stops doing so.
    pub fn panic(&self, panics: bool) {
        self.0.lock().panics = panics;
    }

    /// Holds the next fetch up.
    pub fn gate(&self) -> Gate {
        let ((tell, reached), (open, wait)) = (oneshot::channel(), mpsc::channel());
        self.0.lock().gate = Some((tell, wait));
        Gate { reached, _open: open }
    }

    /// The profile that reads [`Scripted::as_feed`].
    pub const FEED_PROFILE: &str = r#"
        generation = { path = "generation", field = "/generation" }
        snapshot = { path = "records", list = "/items", id = "/id", record = "/body", next = "/next", parameter = "cursor" }
    "#;

    /// A feed that follows the same script. Each file must be JSON, at a path of the form `records/ID.json`.
    pub fn as_feed(&self) -> FeedServer {
        let (server, source) = (FeedServer::start(Default::default()), self.clone());
        server.script(move |request, _| Some(source.feed_reply(request.path == "/records")));
        server
    }

    fn feed_reply(&self, with_records: bool) -> Reply {
        let mut script = self.0.lock();
        if let Some(error) = &script.error {
            return Reply::status(if error.kind == FailureKind::Unauthorised { 403 } else { 404 });
        }
        let item = |(path, body): (&String, &Result<Vec<u8>, Entry>)| {
            let id =
                path.strip_prefix("records/").and_then(|name| name.strip_suffix(".json")).expect("a record's path");
            format!(r#"{{"id":"{id}","body":{}}}"#, String::from_utf8_lossy(body.as_ref().expect("a file")))
        };
        let items: Vec<_> = script.entries.iter().filter(|_| with_records).map(item).collect();
        let page = format!(r#"{{"generation":"r{}","items":[{}],"next":null}}"#, script.revision, items.join(","));
        let gate = script.gate.take();
        drop(script);
        wait_at(gate);
        Reply::ok(page)
    }

    /// How many fetches have begun.
    pub fn fetches(&self) -> u64 {
        self.0.lock().fetches
    }
}

fn wait_at(gate: Option<GateInside>) {
    if let Some((reached, open)) = gate {
        reached.send(()).unwrap_or_default();
        open.recv().unwrap_or_default();
    }
}

impl Source for Scripted {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let mut script = self.0.lock();
        script.fetches += 1;
        assert!(!script.panics, "the script says so");
        script.error.clone().map_or(Ok(()), Err)?;
        let take = |(path, entry): (&String, &Result<Vec<u8>, Entry>)| {
            Ok((
                path.clone(),
                entry.as_ref().map_or_else(|entry| Ok(entry.clone()), |bytes| fetch.take(Kind::File, bytes))?,
            ))
        };
        let entries = script.entries.iter().map(take).collect::<Result<_, SourceError>>()?;
        let (revision, gate) = (Some(format!("r{}", script.revision)), script.gate.take());
        drop(script);
        wait_at(gate);
        Ok(Listing { revision, ..Listing::full(entries) })
    }
}
