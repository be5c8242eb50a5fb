use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::TryStreamExt;
use tempfile::TempDir;
use truemark::{
    Author, Builder, LogEntry, Report, Settings, SettingsChange, Supervisor, SyncOptions, VerifyOptions, View,
};

use crate::{Database, Files, Scripted};

/// The person in most tests.
pub fn ada() -> Author {
    Author::person("ada")
}

/// Waits for something that background work brings about. The bound is only there to end a test that would hang.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened that {what}");
}

/// A supervisor on a temporary store, to which it dereferences. Its own methods are about the partition `docs`.
///
/// `source` is registered as `host:scripted`. There is no background work unless a test turns it on.
///
/// Where the environment names a PostgreSQL server, it is a replica of a new [`Database`] there.
pub struct Fixture {
    /// The scripted source.
    pub source: Scripted,
    /// The database that it is a replica of, if any.
    pub database: Option<Database>,
    supervisor: Supervisor,
    configure: Arc<dyn Fn(Builder) -> Builder + Send + Sync>,
    dir: TempDir,
}

impl Fixture {
    /// An empty store.
    pub async fn new() -> Self {
        Self::configured(|builder| builder).await
    }

    /// An empty store with these options.
    pub async fn configured(configure: impl Fn(Builder) -> Builder + Send + Sync + 'static) -> Self {
        Self::on(Database::if_named(), Scripted::default(), configure).await
    }

    /// A new store that is a replica of `database`, or with none its own authority.
    pub async fn on(
        database: Option<Database>,
        source: Scripted,
        configure: impl Fn(Builder) -> Builder + Send + Sync + 'static,
    ) -> Self {
        let dir = TempDir::new().unwrap();
        let supervisor = open(&dir.path().join("store"), database.as_ref(), &source, &configure).await;
        Self { source, database, supervisor, configure: Arc::new(configure), dir }
    }

    /// A store in which `docs` has been imported with `settings`.
    pub async fn following(settings: Settings) -> Self {
        let fixture = Self::new().await;
        fixture.add("docs", settings).await.unwrap();
        fixture
    }

    /// A store in which `docs` has been imported from the scripted source, which ships these files.
    pub async fn shipping(texts: &[(&str, &str)]) -> Self {
        Self::new().await.ship(texts).await
    }

    /// Imports `docs` from the scripted source, which ships these files.
    pub async fn ship(self, texts: &[(&str, &str)]) -> Self {
        self.source.ship(texts);
        self.add("docs", Self::scripted()).await.unwrap();
        self
    }

    /// The default settings for the scripted source.
    pub fn scripted() -> Settings {
        Settings::new("host:scripted")
    }

    /// The store's folder.
    pub fn store(&self) -> PathBuf {
        self.dir.path().join("store")
    }

    /// The default options for opening the store again.
    pub fn builder(&self) -> Builder {
        builder(&self.store(), self.database.as_ref())
    }

    /// A path beside the store that nothing uses.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Shuts the supervisor down and starts another.
    pub async fn restart(&mut self) {
        self.while_stopped(|_| {}).await;
    }

    /// Restarts with other options.
    pub async fn restart_with(&mut self, configure: impl Fn(Builder) -> Builder + Send + Sync + 'static) {
        self.configure = Arc::new(configure);
        self.restart().await;
    }

    /// Restarts, and meanwhile hands the store's folder to `meddle`.
    pub async fn while_stopped(&mut self, meddle: impl FnOnce(&Path)) {
        self.supervisor.shutdown().await;
        meddle(&self.store());
        self.supervisor = open(&self.store(), self.database.as_ref(), &self.source, &*self.configure).await;
    }

    /// Syncs.
    pub async fn run(&self) -> Report {
        self.sync("docs").await.unwrap()
    }

    /// Syncs with options.
    pub async fn run_with(&self, options: SyncOptions) -> Report {
        self.sync_with("docs", options).await.unwrap()
    }

    /// Changes settings.
    pub async fn change(&self, change: SettingsChange) {
        self.set("docs", change).await.unwrap();
    }

    /// Writes a node as [`ada`].
    pub async fn edit(&self, path: &str, text: &str) {
        self.put("docs", path, text, ada()).await.unwrap();
    }

    /// Deletes a node as [`ada`].
    pub async fn erase(&self, path: &str) {
        self.delete("docs", path, ada(), truemark::Expect::Any).await.unwrap();
    }

    /// The partition now.
    pub fn docs(&self) -> View {
        self.view("docs").unwrap()
    }

    /// One node's text.
    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.docs().read(path).unwrap().to_vec()).unwrap()
    }

    /// All nodes.
    pub fn files(&self) -> Files {
        Self::files_in(&self.docs())
    }

    /// All nodes of a view.
    pub fn files_in(view: &View) -> Files {
        let nodes = view.list("").map(Result::unwrap);
        nodes.map(|node| (node.path.to_string(), (node.kind, view.read_node(&node).unwrap().to_vec()))).collect()
    }

    /// The log's last event.
    pub fn seq(&self) -> u64 {
        self.docs().seq()
    }

    /// The events after `since`.
    pub async fn events(&self, since: u64) -> Vec<LogEntry> {
        self.history("docs", None, since).unwrap().try_collect().await.unwrap()
    }

    /// The kinds of the events after `since`.
    pub async fn kinds(&self, since: u64) -> Vec<String> {
        self.events(since).await.iter().map(LogEntry::kind).collect()
    }

    /// Asserts that `verify` finds nothing wrong in any partition.
    pub async fn assert_verified(&self) {
        for verification in self.verify(&[], VerifyOptions::default()).await.unwrap() {
            assert_eq!(verification.problems, [], "in {}", verification.partition);
        }
    }
}

async fn open(
    store: &Path,
    database: Option<&Database>,
    source: &Scripted,
    configure: &(dyn Fn(Builder) -> Builder + Send + Sync),
) -> Supervisor {
    configure(builder(store, database).background(false).source("scripted", source.clone())).open().await.unwrap()
}

fn builder(store: &Path, database: Option<&Database>) -> Builder {
    database.iter().fold(Supervisor::builder(store), |builder, database| builder.postgres(&database.url))
}

impl Deref for Fixture {
    type Target = Supervisor;

    fn deref(&self) -> &Supervisor {
        &self.supervisor
    }
}
