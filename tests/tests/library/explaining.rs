//! `explain` tells apart the reasons for which a node is gone, at any point.

use truemark::{
    Author, Explanation, NextRun,
    OriginReason::{self, *},
    Point, PruneMode, SettingsChange, SyncOptions,
};
use truemark_tests::{Fixture, Folder, Repo};

use crate::support::prune;

async fn explained(store: &Fixture, path: &str) -> Explanation {
    store.explain("docs", path).await.unwrap()
}

async fn reasons<const N: usize>(store: &Fixture, paths: [&str; N]) -> Vec<OriginReason> {
    let explained = futures::future::join_all(paths.map(|path| explained(store, path))).await;
    explained.into_iter().map(|explained| explained.origin.unwrap().reason).collect()
}

fn excluding(globs: &[&str]) -> SettingsChange {
    SettingsChange { exclude: Some(globs.iter().map(ToString::to_string).collect()), ..SettingsChange::default() }
}

#[tokio::test]
async fn one_run_can_discard_exclude_and_follow_a_delete_and_each_is_named() {
    let files = ["kept", "edited", "erased", "both", "gone", "x.tmp"].map(|path| (path, path));
    let store = Fixture::shipping(&files).await;
    for path in ["edited", "added", "both"] {
        store.edit(path, "ada's").await;
    }
    store.erase("erased").await;
    store.put("docs", "generated", "1", Author::System).await.unwrap();
    store.change(excluding(&["*.tmp"])).await;
    ["gone", "both"].into_iter().for_each(|path| store.source.remove(path));
    store
        .by(&Author::person("bob"))
        .sync_with("docs", SyncOptions { force: true, ..SyncOptions::default() })
        .await
        .unwrap();

    assert_eq!(reasons(&store, ["edited", "erased", "added", "both"]).await, [Discarded; 4]);
    assert_eq!(
        reasons(&store, ["kept", "gone", "x.tmp", "generated"]).await,
        [Imported, DeletedUpstream, Excluded, NeverUpstream]
    );
    let origin = explained(&store, "added").await.origin.unwrap();
    assert_eq!(origin.summary, "pruned when bob forced a run, which discarded ada's change");
    assert_eq!(origin.by.as_str(), "bob");
    let never_imported = explained(&store, "y.tmp").await;
    assert_eq!((never_imported.excluded, never_imported.origin), (true, None));
}

#[tokio::test]
async fn a_prune_is_judged_by_the_settings_of_its_own_time() {
    let store = Fixture::shipping(&[("kept", "1"), ("gone", "2"), ("x.tmp", "3")]).await;
    store.source.remove("gone");
    store.change(excluding(&["*.tmp"])).await;
    store.run().await;
    store.source.remove("x.tmp");
    store.change(excluding(&["gone"])).await;
    store.run().await;
    assert_eq!(reasons(&store, ["gone", "x.tmp"]).await, [DeletedUpstream, Excluded]);
}

#[tokio::test]
async fn another_source_is_no_delete_even_if_its_prune_is_approved_later() {
    let (store, other) = (Fixture::shipping(&[("a", "1"), ("b", "2")]).await, Folder::with(&[]));
    store.change(SettingsChange { source: Some(other.location().into()), ..SettingsChange::default() }).await;
    let approve = store.run().await.approval;
    assert!(approve.is_some());
    store.run_with(SyncOptions { approve, ..SyncOptions::default() }).await;
    assert_eq!(reasons(&store, ["a"]).await, [SourceChanged]);

    ["b", "c"].into_iter().for_each(|path| other.write(path, "3"));
    store.run().await;
    std::fs::remove_file(other.join("b")).unwrap();
    store.run().await;
    assert_eq!(reasons(&store, ["b"]).await, [DeletedUpstream]);
}

#[tokio::test]
async fn a_file_that_git_comes_to_ignore_is_excluded() {
    let repo = Repo::with(&[("a", "1")]);
    repo.write("build/out", "2");
    let store = Fixture::following(Folder::settings(&repo)).await;
    repo.write(".gitignore", "build/\n");
    let approve = store.run().await.approval;
    store.run_with(SyncOptions { approve, ..SyncOptions::default() }).await;
    assert_eq!(reasons(&store, ["build/out"]).await, [Excluded]);
}

#[tokio::test]
async fn at_a_point_it_says_what_it_said_then_even_once_the_partition_is_removed() {
    let (store, mut said) = (Fixture::shipping(&[("a", "1"), ("b", "1")]).await, Vec::new());
    said.push(explained(&store, "a").await);
    store.edit("a", "mine").await;
    said.push(explained(&store, "a").await);
    store.source.remove("a");
    store.run().await;
    said.push(explained(&store, "a").await);
    store.run_with(SyncOptions { force: true, ..SyncOptions::default() }).await;
    said.push(explained(&store, "a").await);
    let last = store.seq() + 1;
    store.remove("docs", false).await.unwrap();
    store.gc(None).await.unwrap();

    let at = async |path, seq| store.explain_at("docs", path, Point::Seq(seq)).await.unwrap();
    for then in said {
        assert_eq!(at("a", then.seq).await, then);
    }
    assert_eq!((at("a", 0).await.origin, at("a", 0).await.next_run), (None, NextRun::Unknown));
    assert_eq!(
        [at("a", last).await.origin.unwrap().reason, at("b", last).await.origin.unwrap().reason],
        [Discarded, Removed]
    );
}

#[tokio::test]
async fn every_point_can_be_explained_after_history_was_trimmed_or_purged() {
    let store = Fixture::shipping(&[("a", "1"), ("b", "1")]).await;
    store.edit("b", "mine").await;
    store.source.ship(&[("b", "2"), ("c", "3")]);
    store.run().await;
    store.gc(Some(std::time::Duration::ZERO)).await.unwrap();
    store.purge("docs").await.unwrap();
    for seq in 0..=store.seq() {
        store.explain_at("docs", "a", Point::Seq(seq)).await.unwrap();
    }
    assert_eq!(reasons(&store, ["a", "b", "c"]).await, [DeletedUpstream, Written, Purged]);
}

#[tokio::test]
async fn a_rule_that_came_after_upstreams_delete_is_not_its_cause() {
    let store = Fixture::shipping(&[("a", "1"), ("folder/b", "2")]).await;
    store.change(prune(PruneMode::Never)).await;
    store.source.remove("a");
    store.run().await;
    store.change(SettingsChange { prune: Some(PruneMode::Mirror), ..excluding(&["a"]) }).await;
    store.run().await;
    assert!(explained(&store, "folder").await.next_run_reason.contains("folder"));
    store.remove("docs", false).await.unwrap();
    assert_eq!(reasons(&store, ["a", "folder/b"]).await, [DeletedUpstream, Removed]);
}
