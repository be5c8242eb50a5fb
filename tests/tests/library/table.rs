//! What a run does with one path: a test for each row of the table in `docs/concepts.md`.

use truemark::{Author, Expect, PreserveReason::*, PruneMode, source::Entry};
use truemark_tests::{Fixture, ada, files};

use crate::support::{failed, preserved, prune};

#[tokio::test]
async fn the_same_bytes_upstream_settle_a_local_change_and_write_nothing() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    store.edit("a", "2").await;
    store.edit("new", "3").await;
    store.source.ship(&[("a", "2"), ("new", "3")]);
    let report = store.run().await;
    assert_eq!((report.written, report.converged), (0, true));
    assert_eq!(report.paths.settled, ["a", "new"]);

    store.source.ship(&[("a", "4")]);
    assert!(store.run().await.converged);
    assert_eq!(store.files(), files(&[("a", "4")]));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_node_that_differs_is_written_unless_a_person_changed_it() {
    let store = Fixture::shipping(&[("a", "1"), ("b", "1"), ("c", "1")]).await;
    store.put("docs", "b", "the system's", Author::System).await.unwrap();
    store.delete("docs", "c", Author::System, Expect::Any).await.unwrap();
    store.source.write("a", "2");
    let report = store.run().await;
    assert_eq!(report.paths.written, ["a", "b", "c"]);
    assert!(report.converged);
    assert_eq!(store.files(), files(&[("a", "2"), ("b", "1"), ("c", "1")]));
}

#[tokio::test]
async fn an_edit_or_delete_of_what_upstream_left_alone_is_preserved() {
    let store = Fixture::shipping(&[("a", "1"), ("b", "1")]).await;
    store.edit("a", "mine").await;
    store.erase("b").await;
    let report = store.run().await;
    assert_eq!(preserved(&report), [("a", Edited), ("b", Deleted)]);
    assert_eq!(report.paths.preserved[0].author.as_deref(), Some("ada"));
    assert_eq!(store.files(), files(&[("a", "mine")]));
}

#[tokio::test]
async fn a_change_on_both_sides_is_a_conflict_and_stays_one() {
    let store = Fixture::shipping(&[("a", "base"), ("b", "base")]).await;
    let before = store.docs();
    store.edit("a", "mine").await;
    store.erase("b").await;
    store.edit("new", "mine").await;
    store.source.ship(&[("a", "theirs"), ("b", "theirs"), ("new", "theirs")]);
    for _ in 0..2 {
        assert_eq!(preserved(&store.run().await), [("a", Conflict), ("b", Conflict), ("new", Conflict)]);
        store.edit("a", "mine").await;
    }
    store.gc(Some(std::time::Duration::ZERO)).await.unwrap();
    assert_eq!(store.text("a"), "mine");
    assert_eq!(&*before.read("a").unwrap(), b"base");
    store.resolve("docs", "a", truemark::Resolution::Theirs, ada()).await.unwrap();
    assert_eq!(store.text("a"), "theirs");
}

#[tokio::test]
async fn what_upstream_lacks_is_pruned_as_the_mode_allows() {
    let cases = [
        (PruneMode::Mirror, vec!["kept"]),
        (PruneMode::Owned, vec!["hosts", "kept"]),
        (PruneMode::Never, vec!["hosts", "kept", "shipped"]),
    ];
    for (mode, left) in cases {
        let store = Fixture::shipping(&[("kept", "1"), ("shipped", "1")]).await;
        store.change(prune(mode)).await;
        store.put("docs", "hosts", "1", Author::System).await.unwrap();
        store.source.remove("shipped");
        assert!(store.run().await.converged, "what a mode retains does not count");
        assert_eq!(store.files().into_keys().collect::<Vec<_>>(), left);
        assert_eq!(store.status("docs").await.unwrap().retained, left.len() as u64 - 1);
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn owned_prunes_a_path_that_the_source_shipped_at_any_earlier_time() {
    let store = Fixture::shipping(&[("kept", "1"), ("once", "1")]).await;
    store.change(prune(PruneMode::Owned)).await;
    store.source.remove("once");
    store.run().await;
    store.source.write("kept", "2");
    store.run().await;
    store.put("docs", "once", "again", Author::System).await.unwrap();
    assert_eq!(store.run().await.paths.pruned, ["once"]);
}

#[tokio::test]
async fn where_upstream_has_nothing_an_add_is_kept_an_edit_conflicts_and_a_delete_settles() {
    for mode in [PruneMode::Mirror, PruneMode::Owned, PruneMode::Never] {
        let store = Fixture::shipping(&[("deleted", "1"), ("edited", "1"), ("other", "1")]).await;
        store.change(prune(mode)).await;
        store.edit("added", "mine").await;
        store.edit("edited", "mine").await;
        store.erase("deleted").await;
        store.source.ship(&[("other", "1")]);
        let report = store.run().await;
        assert_eq!(preserved(&report), [("added", Added), ("edited", Conflict)]);
        assert_eq!(report.paths.settled, ["deleted"]);
        assert_eq!(store.files(), files(&[("added", "mine"), ("edited", "mine"), ("other", "1")]));
    }
}

#[tokio::test]
async fn a_local_change_in_the_way_of_a_file_or_folder_is_a_conflict() {
    let store = Fixture::shipping(&[("other", "1")]).await;
    store.edit("x/mine", "mine").await;
    store.edit("y", "mine").await;
    store.source.ship(&[("other", "1"), ("x", "file"), ("y/a", "1"), ("y/b", "1")]);
    let report = store.run().await;
    assert_eq!(preserved(&report), [("x/mine", Conflict), ("y", Conflict)]);
    assert_eq!((report.written, report.failed), (0, Some(0)));
    assert_eq!(store.files(), files(&[("other", "1"), ("x/mine", "mine"), ("y", "mine")]));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_kept_node_in_the_way_fails_the_incoming_one_by_name() {
    let store = Fixture::shipping(&[("x", "1"), ("y/a", "1")]).await;
    store.change(prune(PruneMode::Never)).await;
    store.source.ship(&[("x/a", "2"), ("y", "2")]);
    let report = store.run().await;
    assert_eq!(failed(&report), ["x/a", "y"]);
    assert!(report.paths.failed[0].reason.contains("`x`") && report.paths.failed[1].reason.contains("`y/a`"));
    assert_eq!(store.files(), files(&[("x", "1"), ("y/a", "1")]));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_node_kept_by_a_refused_prune_fails_the_incoming_one_too() {
    let store = Fixture::shipping(&[("x", "1")]).await;
    store.source.ship(&[("x/a", "2")]);
    store.source.list("elsewhere", Entry::Unlisted("denied".into()));
    assert_eq!(failed(&store.run().await), ["elsewhere/", "x/a"]);
    assert_eq!(store.files(), files(&[("x", "1")]));
}

#[tokio::test]
async fn an_unreadable_or_refused_node_keeps_its_old_copy_and_counts_as_failed() {
    let store = Fixture::shipping(&[("a", "1"), ("b", "1")]).await;
    store.edit("b", "mine").await;
    store.source.list("a", Entry::unreadable("denied"));
    store.source.list("b", Entry::Refused("too odd".into()));
    let report = store.run().await;
    assert_eq!((failed(&report), report.pruned, report.converged), (vec!["a", "b"], 0, false));
    assert_eq!(report.paths.failed[1].reason, "too odd; ada's change there is kept");
    assert_eq!(store.files(), files(&[("a", "1"), ("b", "mine")]));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_claimed_path_is_untouched_and_not_counted() {
    let store = Fixture::shipping(&[("c/edited", "1"), ("c/gone", "1"), ("c/refused", "1"), ("cd", "1")]).await;
    store.claim("docs", "c", ada()).await.unwrap();
    store.edit("c/edited", "mine").await;
    store.source.ship(&[("c/edited", "2"), ("c/new", "2"), ("cd", "2")]);
    store.source.list("c/refused", Entry::Refused("too odd".into()));
    assert!(store.run().await.converged);
    assert_eq!(store.files(), files(&[("c/edited", "mine"), ("c/gone", "1"), ("c/refused", "1"), ("cd", "2")]));
    store.assert_verified().await;
}
