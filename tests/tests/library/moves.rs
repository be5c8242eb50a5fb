//! Local changes and upstream's changes follow each other's moves.

use futures::TryStreamExt;
use truemark::{
    Changeset, OnConflict, Point,
    PreserveReason::{Added, Conflict, Deleted, Edited},
    PushOptions, Resolution, SettingsChange,
};
use truemark_tests::{Fixture, Folder, ada, files};

use crate::support::preserved;

const TEXT: &str = "first line\nsecond line\nthird line\nfourth line\nfifth line\n";

fn with(from: &str, to: &str) -> String {
    TEXT.replace(from, to)
}

async fn rename(store: &Fixture, from: &str, to: &str) {
    store.commit("docs", Changeset::new(ada()).rename(from, to)).await.unwrap();
}

#[tokio::test]
async fn an_edit_and_a_delete_move_with_their_folder_and_are_pushed_there() {
    let folder = Folder::with(&[("old/a.md", TEXT), ("old/b.md", "b"), ("old/c.md", "c")]);
    let mut store = Fixture::following(folder.settings()).await;
    store.edit("old/a.md", &with("first", "my")).await;
    store.erase("old/b.md").await;
    std::fs::rename(folder.join("old"), folder.join("new")).unwrap();

    let report = store.run().await;
    assert_eq!(preserved(&report), [("new/a.md", Edited), ("new/b.md", Deleted)]);
    assert_eq!((report.paths.moved.len(), report.paths.preserved[0].author.as_deref()), (2, Some("ada")));
    let expected = files(&[("new/a.md", &with("first", "my")), ("new/c.md", "c")]);
    assert_eq!(store.files(), expected);
    store.restart().await;
    assert_eq!(store.run().await.seq, report.seq);
    assert!(store.push("docs", PushOptions::default()).await.unwrap().sync.converged);
    assert_eq!(folder.files(), expected);
    store.gc(Some(Default::default())).await.unwrap();
    store.assert_verified().await;
}

#[tokio::test]
async fn an_edit_follows_a_file_that_upstream_moved_and_changed_and_merges_there_but_a_delete_does_not() {
    for on_conflict in [OnConflict::Keep, OnConflict::Merge] {
        let other = "alpha alpha\nbeta beta\ngamma gamma\n";
        let store = Fixture::shipping(&[("a", TEXT), ("b", other)]).await;
        store.change(SettingsChange { on_conflict: Some(on_conflict), ..Default::default() }).await;
        store.edit("a", &with("first", "my")).await;
        store.erase("b").await;
        store.source.ship(&[("x", &with("fifth", "their")), ("y", &format!("{other}delta\n"))]);
        let report = store.run().await;
        if on_conflict == OnConflict::Keep {
            assert_eq!(preserved(&report), [("x", Conflict)]);
            store.resolve("docs", "x", Resolution::Merge, ada()).await.unwrap();
        }
        assert_eq!(store.text("x"), with("first", "my").replace("fifth", "their"));
        assert!(store.files().keys().eq(["x", "y"]));
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn where_two_new_paths_fit_equally_it_stays_a_conflict_that_names_them() {
    let store = Fixture::shipping(&[("old/a", TEXT), ("old/b", "b")]).await;
    store.edit("old/a", "mine").await;
    store.edit("old/b", "mine too").await;
    store.source.ship(&[("one/a", TEXT), ("two/a", TEXT), ("one/b", "b"), ("two/copy", "b")]);
    let report = store.run().await;
    assert_eq!(preserved(&report), [("old/a", Conflict), ("one/b", Edited)]);
    assert!(report.paths.preserved[0].detail.as_ref().unwrap().ends_with("`one/a` or `two/a`"));
    assert_eq!(Vec::from_iter(store.status("docs").await.unwrap().named_paths), ["one/a", "two/a"]);
    assert_eq!(store.run().await.seq, report.seq);
}

#[tokio::test]
async fn nothing_follows_an_empty_file_an_unrelated_text_or_a_twin_and_nothing_moves_onto_a_change_or_a_claim() {
    let store =
        Fixture::shipping(&[("empty", ""), ("text", TEXT), ("b", "b"), ("c", "c"), ("t1", "t"), ("t2", "t")]).await;
    for path in ["empty", "text", "b", "c", "t1", "to-b"] {
        store.edit(path, "mine").await;
    }
    store.claim("docs", "to-c", ada()).await.unwrap();
    store.source.ship(&[("void", ""), ("prose", "something else\n"), ("to-b", "b"), ("to-c", "c"), ("d/t2", "t")]);
    let report = store.run().await;
    assert_eq!(report.paths.moved, []);
    assert_eq!(preserved(&report), ["b", "c", "empty", "t1", "text", "to-b"].map(|path| (path, Conflict)));
}

#[tokio::test]
async fn upstreams_edit_follows_a_local_move_however_that_was_made_and_no_push_undoes_it() {
    for is_one_step in [true, false] {
        let folder = Folder::with(&[("a", TEXT)]);
        let store = Fixture::following(folder.settings()).await;
        if is_one_step {
            rename(&store, "a", "b").await
        } else {
            store.erase("a").await
        }
        store.edit("b", &with("first", "my")).await;
        folder.write("a", with("fifth", "their"));

        let push = store.push("docs", PushOptions::default()).await.unwrap();
        assert_eq!((preserved(&push.sync), push.held_back.len()), (vec![("a", Deleted), ("b", Conflict)], 2));
        assert_eq!(store.docs().conflict("b").unwrap().theirs.as_deref(), Some(with("fifth", "their").as_bytes()));
        store.resolve("docs", "b", Resolution::Merge, ada()).await.unwrap();
        assert_eq!(preserved(&store.run().await), [("a", Deleted), ("b", Added)]);
        assert!(store.push("docs", PushOptions::default()).await.unwrap().sync.converged);
        assert_eq!(folder.files(), files(&[("b", &with("first", "my").replace("fifth", "their"))]));
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn taking_upstreams_version_of_a_moved_node_moves_it_back() {
    let store = Fixture::shipping(&[("a", TEXT)]).await;
    rename(&store, "a", "b").await;
    store.source.write("a", "theirs");
    store.run().await;
    store.resolve("docs", "b", Resolution::Theirs, ada()).await.unwrap();
    assert_eq!((store.files(), store.run().await.converged), (files(&[("a", "theirs")]), true));
}

#[tokio::test]
async fn a_file_in_the_way_of_upstreams_folder_cannot_be_kept_there_and_can_be_moved() {
    let store = Fixture::shipping(&[("keep", "1")]).await;
    store.edit("x", "mine").await;
    store.source.write("x/y", "theirs");
    store.run().await;
    let refusal = store.resolve("docs", "x", Resolution::Ours, ada()).await.unwrap_err();
    assert!(refusal.to_string().contains("`x/y`") && refusal.next_step() == Some(truemark::NextStep::MoveOrClaim));
    rename(&store, "x", "z").await;
    assert_eq!(preserved(&store.run().await), [("z", Added)]);
    assert_eq!(store.text("x/y"), "theirs");
}

#[tokio::test]
async fn diffs_show_moves() {
    let store = Fixture::shipping(&[("a", TEXT), ("b", "b")]).await;
    let before = Point::Seq(store.seq());
    store.source.ship(&[("c", &with("fifth", "their")), ("b", "b")]);
    store.run().await;
    rename(&store, "b", "d").await;
    store.edit("d", "another text").await;
    let moves = async |from| {
        let diffs: Vec<_> = store.diff("docs", None, from, None).await.unwrap().try_collect().await.unwrap();
        diffs.into_iter().filter_map(|diff| Some(format!("{} to {}", diff.moved_from?, diff.path))).collect::<Vec<_>>()
    };
    assert_eq!((moves(Some(before)).await, moves(None).await), (vec!["a to c".to_owned()], vec!["b to d".to_owned()]));
}
