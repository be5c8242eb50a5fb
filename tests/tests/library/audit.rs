//! Reading the past: points, history, diff, revert and explain.

use futures::TryStreamExt;
use truemark::{Author, FileDiff, NextRun, Point, PreserveReason::Edited, PruneMode, parse, source::Entry};
use truemark_tests::{Fixture, ada, files};

use crate::support::{preserved, prune, ship_numbered};

async fn diff(store: &Fixture, path: Option<&str>, from: Option<u64>, to: Option<u64>) -> Vec<FileDiff> {
    store.diff("docs", path, from.map(Point::Seq), to.map(Point::Seq)).await.unwrap().try_collect().await.unwrap()
}

#[tokio::test]
async fn every_point_reads_as_it_did_then_by_number_and_by_time() {
    let mut store = Fixture::shipping(&[("a", "0")]).await;
    let mut moments = Vec::new();
    // Enough events for several snapshots.
    for round in 0..70 {
        store.edit(&format!("mine/{}", round % 5), &round.to_string()).await;
        store.source.ship(&[("a", "0"), (&format!("r{round}"), "1")]);
        store.run().await;
        moments.push((store.seq(), store.files()));
    }
    store.restart().await;
    let events = store.events(0).await;
    for (seq, files) in moments {
        for point in [Point::Seq(seq), Point::Time(events[seq as usize - 1].at)] {
            assert_eq!(Fixture::files_in(&store.view_at("docs", point).await.unwrap()), files);
        }
    }
    assert_eq!(store.view_at("docs", parse::point("2001-01-01").unwrap()).await.unwrap().seq(), 0);
    assert_eq!(store.view_at("docs", Point::Seq(store.seq() + 1)).await.unwrap_err().code(), "invalid_input");
}

#[tokio::test]
async fn a_listing_pages_in_byte_order_through_imported_and_written_nodes() {
    let store = Fixture::shipping(&[("a", "1"), ("b/1", "1"), ("b/3", "1"), ("b0", "1")]).await;
    store.edit("b/2", "1").await;
    store.edit("B", "1").await;
    store.erase("b/3").await;
    let view = store.docs();
    let list = |prefix, cursor| view.list_after(prefix, cursor).map(|node| node.unwrap().path).collect::<Vec<_>>();
    assert_eq!(list("", ""), ["B", "a", "b/1", "b/2", "b0"]);
    assert_eq!(list("b/", ""), ["b/1", "b/2"]);
    assert_eq!(list("b", "b/1"), ["b/2", "b0"]);
}

#[tokio::test]
async fn a_paths_history_has_only_what_concerns_it() {
    let store = Fixture::shipping(&[("d/a", "1"), ("d/ab", "1")]).await;
    store.source.write("d/ab", "2");
    store.run().await;
    let since = store.seq();
    store.edit("d/a", "mine").await;
    store.run().await;
    store.source.write("d/a", "mine");
    store.run().await;
    store.source.remove("d/a");
    store.run().await;
    let kinds = async |path, since| {
        store
            .history("docs", Some(path), since)
            .unwrap()
            .map_ok(|entry| entry.kind())
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
    };
    let later = ["node_written", "marker_written", "changes_settled", "nodes_pruned"];
    assert_eq!(kinds("d/a", since).await, later);
    assert_eq!(kinds("d/a", 0).await, [&["nodes_imported"][..], &later].concat());
    assert_eq!(kinds("d/", 0).await, [&["nodes_imported"; 2][..], &later].concat());
}

#[tokio::test]
async fn diff_shows_local_changes_or_what_lies_between_two_points() {
    let store = Fixture::shipping(&[("a", "one\ntwo\n"), ("gone", "x\n"), ("image", "\0")]).await;
    let first = store.seq();
    store.edit("a", "one\n2").await;
    store.source.ship(&[("a", "one\ntwo\n"), ("image", "\0\0")]);
    store.run().await;

    let edit = "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file\n";
    let patches = |diffs: Vec<FileDiff>| diffs.into_iter().map(|diff| diff.patch).collect::<Vec<_>>();
    assert_eq!(patches(diff(&store, None, None, None).await), [Some(edit.into())]);
    let removal = "--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n";
    assert_eq!(patches(diff(&store, None, Some(first), None).await), [Some(edit.into()), Some(removal.into()), None]);
    assert_eq!(diff(&store, Some("gone"), Some(store.seq()), Some(first)).await[0].before, None);
}

#[tokio::test]
async fn a_diff_and_a_one_node_read_touch_few_pages_of_a_large_tree() {
    let store = Fixture::shipping(&[]).await;
    ship_numbered(&store.source, "", 10_000);
    let first = store.run().await.seq;
    store.source.write("5000", "changed");
    store.run().await;
    let before = store.counters();
    assert_eq!(diff(&store, None, Some(first), None).await.len(), 1);
    assert_eq!(store.text("5000"), "changed");
    let (pages, bodies) =
        (store.counters().pages_read - before.pages_read, store.counters().bodies_read - before.bodies_read);
    assert!(pages <= 12 && bodies == 3, "{pages} pages and {bodies} bodies, of a tree with about 160 pages");
}

#[tokio::test]
async fn revert_brings_a_version_or_an_absence_back_as_a_local_change() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let first = Point::Seq(store.seq());
    store.source.ship(&[("a", "2"), ("b", "2")]);
    store.run().await;
    for path in ["a", "b"] {
        store.revert("docs", path, first, ada()).await.unwrap();
    }
    assert_eq!(preserved(&store.run().await), [("a", Edited), ("b", truemark::PreserveReason::Deleted)]);
    assert_eq!(store.files(), files(&[("a", "1")]));
}

#[tokio::test]
async fn explain_tells_who_put_a_node_there_and_what_the_next_run_does() {
    let store =
        Fixture::shipping(&["same", "pruned", "edited", "overwritten", "refused", "claimed"].map(|path| (path, "1")))
            .await;
    let first = store.source.revision();
    store.source.remove("pruned");
    store.source.list("refused", Entry::Refused("too odd".into()));
    store.run().await;
    store.edit("edited", "mine").await;
    store.claim("docs", "claimed", ada()).await.unwrap();
    for path in ["overwritten", "extra"] {
        store.put("docs", path, "2", Author::System).await.unwrap();
    }
    let expected = [
        ("same", Some(("nodes_imported", Author::System, Some(first.clone()))), NextRun::Nothing),
        ("pruned", Some(("nodes_pruned", Author::System, Some(store.source.revision()))), NextRun::Nothing),
        ("edited", Some(("node_written", ada(), None)), NextRun::Preserve),
        ("overwritten", Some(("node_written", Author::System, None)), NextRun::Write),
        ("extra", Some(("node_written", Author::System, None)), NextRun::Prune),
        ("refused", Some(("nodes_imported", Author::System, Some(first.clone()))), NextRun::Fail),
        ("claimed", Some(("nodes_imported", Author::System, Some(first))), NextRun::Nothing),
        ("never", None, NextRun::Nothing),
    ];
    for (path, origin, next_run) in expected {
        let explained = store.explain("docs", path).await.unwrap();
        let found = explained
            .origin
            .as_ref()
            .map(|origin| (origin.kind.as_str(), origin.author.clone(), origin.revision.clone()));
        assert_eq!((found, explained.next_run), (origin, next_run), "{path}");
    }
    store.change(prune(PruneMode::Never)).await;
    assert_eq!(store.explain("docs", "extra").await.unwrap().next_run, NextRun::Retain);
}
