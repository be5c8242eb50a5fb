//! Writes a small store with every kind of event, and its backup, into a new folder. Run it once for each format:
//! `cargo run -p truemark-tests --bin make_fixture tests/fixtures/format-N`.

use std::{fs, io::Cursor, path::PathBuf, time::Duration};

use truemark::{
    Author, Build, Expect, Follow, Kind, PushOptions, PutOptions, Resolution, Settings, Supervisor,
    source::{Context, Entry, Fetch, Listing, Push, Pushed, Source, SourceError},
};
use truemark_tests::{Scripted, ada};

/// The scripted source, which also takes pushes and gives up its cursor in each run.
struct Upstream(Scripted);

impl Source for Upstream {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        fetch.intake.void_cursor("the source started afresh")?;
        self.0.fetch(fetch)
    }

    fn check_push(&self, _: &Context<'_>, _: Option<&str>) -> Result<(), SourceError> {
        Ok(())
    }

    fn push(&self, push: &Push<'_>) -> Result<Pushed, SourceError> {
        for (path, version) in push.changes.iter().filter_map(|change| Some((&change.path, change.version?))) {
            self.0.write(path, std::io::read_to_string(push.bodies.open(version)?).unwrap());
        }
        Ok(Pushed::Sent { revision: Some(self.0.revision()), held_back: Vec::new() })
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(1).expect("the folder to make"));
    fs::create_dir(&dir)?;
    let source = Scripted::default();
    let builder = Supervisor::builder(dir.join("store")).background(false).socket(false);
    let store = builder.source("scripted", source.clone()).source("pushable", Upstream(source.clone())).open().await?;
    retired(&store, &source).await?;
    legacy(&store, &source).await?;
    docs(&store, &source).await?;
    store.backup(fs::File::create(dir.join("store.backup"))?).await?;
    store.shutdown().await;
    Ok(())
}

/// A partition that lost its pack, was trimmed and purged, and was removed.
async fn retired(store: &Supervisor, source: &Scripted) -> anyhow::Result<()> {
    source.ship(&[("first", "lost with its pack")]);
    store.add("retired", Settings::new("host:scripted")).await?;
    fs::remove_file(store.dir().join("packs/00000000.pack"))?;
    source.ship(&[("second", "purged")]);
    store.sync("retired").await?;
    store.gc(Some(Duration::ZERO)).await?;
    store.purge("retired").await?;
    Ok(store.remove("retired", false).await?)
}

/// An adopted partition whose re-import is pending, since its source was down.
async fn legacy(store: &Supervisor, source: &Scripted) -> anyhow::Result<()> {
    store.add_without_sync("legacy", Settings { follow: Follow::Green, ..Settings::new("host:scripted") }).await?;
    let lines = r#"{"type":"node","path":"old","content":"retired"}
        {"type":"marker","fingerprint":"5d41402abc4b2a76","outcome":"Succeeded"}"#;
    store.adopt("legacy", Cursor::new(lines), &[]).await?;
    store.note_build("legacy", Build { commit: "1".repeat(40), requested_at: Default::default(), id: 1 }).await?;
    source.fail(Some(SourceError::unavailable("the source is down")));
    store.reconcile().await?;
    source.fail(None);
    Ok(())
}

/// A partition in use, with enough nodes for an index and several pages, and enough events for a snapshot.
async fn docs(store: &Supervisor, source: &Scripted) -> anyhow::Result<()> {
    source.ship(&[("merged", "1\n2\n3\n"), ("conflict", "base"), ("deleted", "1"), ("pruned", "1")]);
    (0..300).for_each(|number| source.write(&format!("many/{number}"), number.to_string()));
    source.write("large", "chunked ".repeat(300_000));
    store.add("docs", Settings::new("host:pushable")).await?;
    source.write("deleted", "1");
    store.sync("docs").await?;

    for round in 0..64 {
        store.put("docs", "conflict", format!("draft {round}"), ada()).await?;
    }
    store.put("docs", "scratch", "1", Author::System).await?;
    store.put("docs", "merged", "one\n2\n3\n", ada()).await?;
    source.write("merged", "1\n2\nthree\n");
    source.write("conflict", "theirs");
    source.remove("pruned");
    store.sync("docs").await?;
    store.resolve("docs", "merged", Resolution::Merge, ada()).await?;
    store.push("docs", PushOptions::default()).await?;

    for path in ["own", "many"] {
        store.claim("docs", path, ada()).await?;
    }
    store.unclaim("docs", "many", ada()).await?;
    store.put("docs", "own/run.sh", "true", PutOptions { kind: Some(Kind::Executable), ..ada().into() }).await?;
    store.put("docs", "own/link", "run.sh", PutOptions { kind: Some(Kind::Symlink), ..ada().into() }).await?;
    store.delete("docs", "deleted", ada(), Expect::Any).await?;
    source.list("refused", Entry::Refused("it is too odd".into()));
    store.sync("docs").await?;
    Ok(())
}
