//! Checkouts, in the process that holds the store.

use std::{fs, io::Write, ops::Deref, os::unix::fs::MetadataExt};

use truemark::{Changeset, Kind, PutOptions};
use truemark_folders::{Checkout, CheckoutReport, CommitOptions, EditKind, Error, Mirror, MirrorOptions, Partition};
use truemark_tests::{Files, Fixture, Folder, ada, files};

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";

/// A checkout that is opened anew for each step, as by a command. It dereferences to its folder.
struct Work(Folder, Partition);

impl Work {
    fn of(store: &Fixture) -> Self {
        let work = Self(Folder::with(&[]), Partition::of(store, "docs"));
        work.update();
        work
    }

    fn open(&self) -> Checkout {
        Checkout::create(self.1.clone(), self.root()).unwrap()
    }

    fn update(&self) -> CheckoutReport {
        self.open().update().unwrap()
    }

    fn commit(&self) -> CheckoutReport {
        self.open().commit(ada()).unwrap()
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.join(path)).unwrap()
    }

    fn content(&self) -> Files {
        self.files().into_iter().filter(|(path, _)| !path.starts_with(".truemark-checkout/")).collect()
    }
}

impl Deref for Work {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

fn committed(report: &CheckoutReport) -> Vec<(&str, EditKind)> {
    report.committed.iter().map(|edit| (edit.path.as_str(), edit.change)).collect()
}

#[tokio::test]
async fn edits_adds_deletes_renames_and_modes_are_one_commit() {
    let store =
        Fixture::shipping(&["edited", "deleted", "old/moved", "run", "x", "y/z"].map(|path| (path, path))).await;
    let work = Work::of(&store);
    assert_eq!(work.content(), store.files());
    work.write("edited", "new");
    work.write("d/added", "new too");
    fs::rename(work.join("old"), work.join("new")).unwrap();
    work.chmod("run", 0o755);
    work.symlink("link", "edited");
    ["deleted", "x", "y"].into_iter().for_each(|path| work.remove(path));
    work.write("x/in", "a folder now");
    work.write("y", "a file now");

    let (cursor, options) = (store.docs().cursor(), CommitOptions { message: Some("Tidy".into()), ..ada().into() });
    let preview = work.open().commit(CommitOptions { dry_run: true, ..options.clone() }).unwrap();
    assert_eq!(store.docs().cursor(), cursor);
    let report = work.open().commit(options).unwrap();
    assert!(report.committed == preview.committed && committed(&report).contains(&("new/moved", EditKind::Moved)));
    assert_eq!(work.content(), store.files());
    let batches: Vec<_> =
        futures::TryStreamExt::try_collect(store.changes("docs", Some(cursor)).await.unwrap()).await.unwrap();
    assert_eq!((batches.len(), batches[0].by.as_str(), batches[0].message.as_deref()), (1, "ada", Some("Tidy")));
    assert_eq!(committed(&work.commit()), []);
}

#[tokio::test]
async fn an_update_brings_in_all_but_what_would_overwrite_an_edit() {
    let store =
        Fixture::shipping(&[("edited", "1"), ("edited-gone", "1"), ("private", "1"), ("d/gone", "1"), ("x", "1")])
            .await;
    let work = Work::of(&store);
    ["edited", "edited-gone", "added"].into_iter().for_each(|path| work.write(path, "mine"));
    work.chmod("private", 0o600);
    let store = store.ship(&[("edited", "2"), ("private", "2"), ("added", "2"), ("x/y", "2")]).await;

    assert_eq!(work.update().uncommitted.len(), 3);
    let mine = ["added", "edited", "edited-gone"].map(|path| (path, "mine"));
    assert_eq!(work.content(), files(&[mine.as_slice(), &[("private", "2"), ("x/y", "2")]].concat()));
    assert!(fs::metadata(work.join("private")).unwrap().mode() & 0o777 == 0o600 && !work.join("d").exists());
    work.write("edited", "1");
    work.update();
    assert_eq!(work.text("edited"), store.text("edited"));
}

#[tokio::test]
async fn edits_that_do_not_overlap_merge_and_a_rename_takes_the_other_edit_along() {
    let store = Fixture::shipping(&[("a", FIVE), ("b", "old")]).await;
    let work = Work::of(&store);
    let store = store.ship(&[("a", &FIVE.replace("five", "5")), ("b", "new")]).await;
    work.write("a", FIVE.replace("one", "1"));
    fs::rename(work.join("b"), work.join("c")).unwrap();
    assert_eq!(committed(&work.commit()), [("c", EditKind::Moved), ("a", EditKind::Merged)]);
    let expected = files(&[("a", "1\ntwo\nthree\nfour\n5\n"), ("c", "new")]);
    assert!(work.content() == expected && store.files() == expected);
}

#[tokio::test]
async fn an_overlap_is_shown_beside_the_file_until_the_person_settles_it_and_markers_never_reach_a_node() {
    let store = Fixture::shipping(&[("a", FIVE), ("b", "1")]).await;
    let (work, [ours, theirs]) = (Work::of(&store), ["mine", "theirs"].map(|word| FIVE.replace("one", word)));
    let store = store.ship(&[("a", &theirs), ("b", "1")]).await;
    work.write("a", &ours);
    work.write("b", "2");
    for expected in [vec![("b", EditKind::Edited)], vec![]] {
        let report = work.commit();
        assert_eq!((committed(&report), report.conflicts[0].shown_in.as_str()), (expected, "a.truemark-conflict"));
        assert!(work.text("a") == ours && store.text("a") == theirs && report.needs_attention());
    }

    fs::rename(work.join("a.truemark-conflict"), work.join("a")).unwrap();
    assert!(work.commit().held_back[0].reason.contains("markers") && store.text("a") == theirs);
    // What came after the version that the person was shown is merged, and not overwritten.
    let store = store.ship(&[("a", &theirs.replace("five", "5")), ("b", "1")]).await;
    work.write("a", FIVE.replace("one", "both"));
    assert!(!work.commit().needs_attention());
    assert_eq!((store.text("a").as_str(), work.content()), ("both\ntwo\nthree\nfour\n5\n", store.files()));
}

/// Two hundred numbered lines, of which some are replaced.
fn numbered(edits: &[(usize, &str)]) -> String {
    let edit_of = |line| edits.iter().find(|(edited, _)| *edited == line).map(|(_, text)| text.to_string());
    (1..=200).map(|line| edit_of(line).unwrap_or_else(|| line.to_string()) + "\n").collect()
}

/// Both sides have edited line 2 of `d/a`, and the other also line 150.
async fn in_conflict() -> (Fixture, Work) {
    let store = Fixture::shipping(&[("d/a", &numbered(&[])), ("keep", "1")]).await;
    let work = Work::of(&store);
    store.edit("d/a", &numbered(&[(2, "bob"), (150, "bob")])).await;
    work.write("d/a", numbered(&[(2, "ada"), (100, "ada")]));
    assert_eq!(work.commit().conflicts.len(), 1);
    (store, work)
}

#[tokio::test]
async fn finishing_a_conflict_decides_what_is_between_the_markers_and_keeps_the_other_edits() {
    for line_2 in ["ada", "bob", "both", "2"] {
        for line_150 in ["150", "bob"] {
            let (store, work) = in_conflict().await;
            work.write("d/a", numbered(&[(2, line_2), (100, "ada"), (150, line_150)]));
            work.remove("d/a.truemark-conflict");
            assert!(!work.commit().needs_attention(), "{line_2} {line_150}");
            assert_eq!(store.text("d/a"), numbered(&[(2, line_2), (100, "ada"), (150, "bob")]));
            assert_eq!(work.content(), store.files());
        }
    }
}

#[tokio::test]
async fn an_overlap_that_is_made_while_finishing_a_conflict_is_a_conflict_of_its_own() {
    let (store, work) = in_conflict().await;
    let finished = numbered(&[(2, "both"), (150, "ada")]);
    work.write("d/a", &finished);
    work.remove("d/a.truemark-conflict");
    assert_eq!(work.commit().conflicts.len(), 1);
    assert!(work.text("d/a.truemark-conflict").starts_with("1\nboth\n3\n"));
    work.remove("d/a.truemark-conflict");
    assert!(!work.commit().needs_attention());
    assert_eq!(store.text("d/a"), finished);
}

#[tokio::test]
async fn finishing_a_conflict_keeps_the_other_sides_line_endings() {
    let store = Fixture::shipping(&[("a", FIVE)]).await;
    let work = Work::of(&store);
    store.edit("a", "bob\r\ntwo\r\nthree\r\nfour\r\n5\r\n").await;
    work.write("a", FIVE.replace("one", "ada"));
    work.remove(&work.commit().conflicts[0].shown_in);
    assert!(!work.commit().needs_attention());
    assert_eq!(store.text("a"), "ada\r\ntwo\r\nthree\r\nfour\r\n5\r\n");
}

#[tokio::test]
async fn finishing_a_conflict_of_an_outdated_buffer_keeps_the_edits_outside_the_markers() {
    let store = Fixture::shipping(&[("a", &numbered(&[]))]).await;
    let work = Work::of(&store);
    store.edit("a", &numbered(&[(2, "bob"), (150, "bob")])).await;
    work.update();
    store.edit("a", &numbered(&[(2, "bob"), (150, "bob"), (180, "later")])).await;
    work.write("a", numbered(&[(2, "ada")]));
    assert!(work.commit().conflicts[0].reason.contains("older copy"));
    work.remove("a.truemark-conflict");
    assert!(!work.commit().needs_attention());
    assert_eq!(store.text("a"), numbered(&[(2, "ada"), (150, "bob"), (180, "later")]));
}

#[tokio::test]
async fn renaming_the_folder_of_a_conflict_does_not_finish_it() {
    for is_deleted_here in [false, true] {
        let store = Fixture::shipping(&[("docs/a", "1"), ("keep", "1")]).await;
        let work = Work::of(&store);
        store.edit("docs/a", "bob").await;
        if is_deleted_here {
            work.remove("docs/a")
        } else {
            work.write("docs/a", "ada")
        }
        work.commit();
        fs::rename(work.join("docs"), work.join("manual")).unwrap();
        assert_eq!((work.commit().conflicts[0].path.as_str(), store.text("docs/a").as_str()), ("docs/a", "bob"));

        ["docs", "manual/a.truemark-conflict"].into_iter().for_each(|path| work.remove(path));
        assert!(!work.commit().needs_attention() && !store.files().contains_key("docs/a"));
    }
}

#[tokio::test]
async fn a_file_keeps_its_kind_and_mode_however_its_conflict_is_finished() {
    let store = Fixture::shipping(&[("keep", "1")]).await;
    let put = async |path: &str, text: &'static str, kind| {
        store.put("docs", path, text, PutOptions { kind: Some(kind), ..ada().into() }).await.unwrap();
    };
    let moved_over = [("run", Kind::Executable), ("deleted", Kind::Executable), ("link", Kind::Symlink)];
    for (path, kind) in moved_over.into_iter().chain([("text", Kind::File), ("binary", Kind::File)]) {
        put(path, "base", kind).await;
    }
    let work = Work::of(&store);
    for (path, kind) in moved_over.into_iter().chain([("text", Kind::Executable), ("binary", Kind::Executable)]) {
        put(path, "theirs", kind).await;
    }
    [("run", "mine"), ("text", "mine"), ("binary", "\0")].into_iter().for_each(|(path, text)| work.write(path, text));
    work.chmod("run", 0o750);
    ["deleted", "link"].into_iter().for_each(|path| work.remove(path));
    work.symlink("link", "mine");
    assert_eq!(work.commit().conflicts.len(), 5);

    work.write("run.truemark-conflict", "both");
    for (path, _) in moved_over {
        fs::rename(work.join(&format!("{path}.truemark-conflict")), work.join(path)).unwrap();
    }
    ["text.truemark-conflict", "binary.truemark-conflict"].into_iter().for_each(|path| work.remove(path));
    assert!(!work.commit().needs_attention());
    for (path, kind, text) in [
        ("run", Kind::Executable, "both"),
        ("deleted", Kind::Executable, "theirs"),
        ("link", Kind::Symlink, "theirs"),
        ("text", Kind::Executable, "mine"),
        ("binary", Kind::Executable, "\0"),
    ] {
        assert_eq!(store.files()[path], (kind, text.into()), "{path}");
    }
    assert_eq!((fs::metadata(work.join("run")).unwrap().mode() & 0o777, work.content()), (0o750, store.files()));
}

#[tokio::test]
async fn a_delete_against_an_edit_and_a_file_against_a_folder_wait_for_the_person() {
    let store = Fixture::shipping(&[("deleted-here", "1"), ("deleted-there", "1"), ("keep", "1")]).await;
    let work = Work::of(&store);
    let store = store.ship(&[("deleted-here", "2"), ("keep", "1"), ("x/y", "2")]).await;
    work.remove("deleted-here");
    work.write("deleted-there", "mine");
    work.write("x", "mine");
    let (before, report) = (store.files(), work.commit());
    assert_eq!((report.conflicts.len(), report.held_back.len(), store.files()), (2, 2, before));
    assert_eq!(work.text("deleted-here.truemark-conflict"), "2");

    report.conflicts.iter().for_each(|conflict| work.remove(&conflict.shown_in));
    fs::rename(work.join("x"), work.join("z")).unwrap();
    assert!(!work.commit().needs_attention());
    let expected = files(&[("deleted-there", "mine"), ("keep", "1"), ("x/y", "2"), ("z", "mine")]);
    assert!(work.content() == expected && store.files() == expected);
}

#[tokio::test]
async fn a_save_through_a_handle_that_was_open_during_an_update_is_not_lost() {
    let store = Fixture::shipping(&[("a", FIVE), ("both", FIVE), ("gone", "1\n")]).await;
    let work = Work::of(&store);
    let handles = ["a", "both", "gone"].map(|path| fs::File::options().append(true).open(work.join(path)).unwrap());
    let theirs = FIVE.replace("one", "1");
    let store = store.ship(&[("a", &theirs), ("both", &theirs)]).await;
    assert_eq!(work.update().updated, ["a", "both", "gone"]);
    handles.into_iter().for_each(|mut handle| handle.write_all(b"late\n").unwrap());
    work.write("both", theirs.replace("three", "3"));

    let report = work.commit();
    assert_eq!((store.text("a"), work.text("a")), (format!("{theirs}late\n"), format!("{theirs}late\n")));
    assert_eq!((report.conflicts[0].path.as_str(), work.text("gone").as_str()), ("gone", "1\nlate\n"));
    assert!(work.text(&report.held_back[0].path).ends_with("late\n") && store.text("both").contains('3'));
}

#[tokio::test]
async fn an_editor_that_saves_an_outdated_buffer_does_not_undo_the_update() {
    let store = Fixture::shipping(&[("a", FIVE)]).await;
    let work = Work::of(&store);
    let store = store.ship(&[("a", &FIVE.replace("five", "5"))]).await;
    work.update();
    work.write("a", FIVE.replace("one", "1"));
    assert!(work.commit().conflicts[0].reason.contains("older copy") && store.text("a").ends_with("5\n"));
    fs::rename(work.join("a.truemark-conflict"), work.join("a")).unwrap();
    assert!(!work.commit().needs_attention());
    assert_eq!(store.text("a"), "1\ntwo\nthree\nfour\n5\n");
}

#[tokio::test]
async fn editors_files_and_new_files_that_gitignore_names_are_not_committed() {
    let store = Fixture::shipping(&[
        (".gitignore", "*.log\nbuild/\n"),
        ("tracked.log", "1"),
        ("d/.gitignore", "!keep.log\n/local\n"),
    ])
    .await;
    let work = Work::of(&store);
    let ignored =
        ["#a#", ".#a", ".a.swp", ".~lock.a#", "4913", "a~", "build/a", "d/local", "d/new.log", "new.log", "~$a.docx"];
    ignored
        .into_iter()
        .chain([".git/config", "tracked.log", "d/keep.log", "local"])
        .for_each(|path| work.write(path, path));
    let report = work.commit();
    assert_eq!(
        committed(&report).iter().map(|(path, _)| *path).collect::<Vec<_>>(),
        ["d/keep.log", "local", "tracked.log"]
    );
    assert_eq!(report.ignored, ignored.map(|path| path.trim_end_matches("/a")));
}

#[tokio::test]
async fn a_mirror_and_a_checkout_inside_a_checkout_are_not_committed() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let work = Work::of(&store);
    Mirror::new(work.1.clone(), work.join("current"), MirrorOptions::default()).unwrap().publish().unwrap();
    Checkout::create(work.1.clone(), work.join("inner")).unwrap().update().unwrap();
    let report = work.commit();
    assert_eq!(committed(&report), []);
    assert_eq!(report.ignored, ["current", "inner"]);
}

#[tokio::test]
async fn a_checkout_that_is_emptied_at_once_or_slowly_needs_an_approval_for_exactly_those_files() {
    let paths: Vec<_> = (0..30).map(|number| format!("d/{number:02}")).collect();
    let store = Fixture::shipping(&paths.iter().map(|path| (path.as_str(), path.as_str())).collect::<Vec<_>>()).await;
    let work = Work::of(&store);
    work.remove("d");
    let whole = work.commit();
    assert_eq!((whole.refused_deletes.len(), store.files().len()), (30, 30));
    work.open().restore_deleted().unwrap();
    work.update();
    assert_eq!(work.content(), store.files());

    for five in paths[..20].chunks(5) {
        five.iter().for_each(|path| work.remove(path));
        work.commit();
    }
    let refusal = work.commit();
    assert_eq!((refusal.refused_deletes.len(), store.files().len()), (5, 15));
    for (approve, left) in [(whole.approval, 15), (refusal.approval, 10)] {
        work.open().commit(CommitOptions { approve, ..ada().into() }).unwrap();
        assert_eq!(store.files().len(), left);
    }
    work.remove(".truemark-checkout");
    assert!(matches!(Checkout::open(work.root(), |_, _| work.1.clone()), Err(Error::NotACheckout(_))));
    assert!(matches!(Checkout::create(work.1.clone(), work.root()), Err(Error::NotEmpty(_))));
}

#[tokio::test]
async fn no_node_is_written_outside_the_checkout_or_into_its_state() {
    let (store, outside) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[]));
    store
        .put("docs", "theirs", outside.location(), PutOptions { kind: Some(Kind::Symlink), ..ada().into() })
        .await
        .unwrap();
    let work = Work::of(&store);
    work.symlink("mine", outside.root());
    let mut edits = Changeset::new(ada()).delete("theirs").put("theirs/a", "1");
    for path in ["mine/a", ".truemark-checkout/state", ".TRUEMARK-checkout/x", "a.truemark-conflict", &"n".repeat(300)]
    {
        edits = edits.put(path, "1");
    }
    store.commit("docs", edits).await.unwrap();
    assert_eq!((work.update().held_back.len(), outside.files(), work.text("theirs/a")), (5, files(&[]), "1".into()));
    assert_eq!(committed(&work.commit()), []);
}

#[tokio::test]
async fn a_host_that_refuses_a_commit_and_a_removed_partition_cost_no_file() {
    let refusing = Fixture::configured(|builder| builder.write_check(|_| Err("not today".into()))).await;
    refusing.source.ship(&[("a", "1"), ("b", "1")]);
    refusing.add("docs", Fixture::scripted()).await.unwrap();
    let work = Work::of(&refusing);
    work.write("a", "mine");
    let store = refusing.ship(&[("a", "1"), ("b", "2")]).await;
    assert!(work.commit().held_back[0].reason.contains("not today"));
    store.remove("docs", false).await.unwrap();
    assert!(Checkout::open(work.root(), |_, _| work.1.clone()).unwrap().commit(ada()).is_err());
    assert_eq!(work.content(), files(&[("a", "mine"), ("b", "2")]));
}

#[tokio::test]
async fn a_commit_that_was_killed_before_it_could_note_its_success_does_not_conflict_with_the_next_save() {
    let store = Fixture::shipping(&[("a", FIVE)]).await;
    let work = Work::of(&store);
    work.write("a", FIVE.replace("one", "1"));
    work.commit();
    // Without its last byte, the state lacks its last save.
    let state = fs::File::options().write(true).open(work.join(".truemark-checkout/state")).unwrap();
    state.set_len(state.metadata().unwrap().len() - 1).unwrap();
    store.edit("a", &store.text("a").replace("five", "5")).await;
    work.write("a", FIVE.replace("one", "1!"));
    assert!(!work.commit().needs_attention());
    assert_eq!(store.text("a"), "1!\ntwo\nthree\nfour\n5\n");
}

#[tokio::test]
async fn a_state_file_that_was_cut_short_anywhere_loses_no_edit() {
    let store = Fixture::shipping(&[("a", FIVE)]).await;
    let work = Work::of(&store);
    let state = work.join(".truemark-checkout/state");
    let first_length = fs::metadata(&state).unwrap().len() as usize;
    work.write("a", FIVE.replace("one", "1"));
    work.commit();
    let saved = fs::read(&state).unwrap();
    for length in (first_length..saved.len()).step_by(37) {
        fs::write(&state, &saved[..length]).unwrap();
        assert!(!work.commit().needs_attention(), "{length}");
        assert_eq!((store.text("a"), work.text("a")), (FIVE.replace("one", "1"), FIVE.replace("one", "1")));
    }
}
