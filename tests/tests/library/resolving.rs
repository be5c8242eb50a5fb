//! How a local change ends: resolve, merge, claims, and a push to a folder.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use truemark::{
    Error, Kind, OnConflict, Outcome, Point, PreserveReason::*, PushOptions, Resolution, SettingsChange, source::Entry,
};
use truemark_tests::{Fixture, Folder, ada, files};

use crate::support::{exclude, preserved};

/// A partition in which `a` is in conflict.
async fn conflict(base: &str, ours: &str, theirs: &str) -> Fixture {
    let store = Fixture::shipping(&[("a", base)]).await;
    store.edit("a", ours).await;
    store.source.write("a", theirs);
    assert_eq!(preserved(&store.run().await), [("a", Conflict)]);
    store
}

#[tokio::test]
async fn theirs_takes_upstreams_version_and_ours_keeps_the_local_one_on_a_new_base() {
    let store = conflict("base", "ours", "theirs").await;
    store.resolve("docs", "a", Resolution::Ours, ada()).await.unwrap();
    assert_eq!((preserved(&store.run().await), store.text("a")), (vec![("a", Edited)], "ours".into()));
    store.resolve("docs", "a", Resolution::Theirs, ada()).await.unwrap();
    assert_eq!((store.run().await.converged, store.text("a")), (true, "theirs".into()));
    assert_eq!(store.resolve("docs", "a", Resolution::Ours, ada()).await.unwrap_err().code(), "no_local_change");
    store.assert_verified().await;
}

#[tokio::test]
async fn where_upstream_deleted_theirs_deletes_and_ours_becomes_an_add() {
    let store = Fixture::shipping(&[("a", "1"), ("b", "1"), ("c", "1")]).await;
    store.edit("a", "mine").await;
    store.edit("b", "mine").await;
    store.source.ship(&[("c", "1")]);
    store.run().await;
    assert_eq!(store.resolve("docs", "a", Resolution::Merge, ada()).await.unwrap_err().code(), "merge_conflict");
    store.resolve("docs", "a", Resolution::Theirs, ada()).await.unwrap();
    store.resolve("docs", "b", Resolution::Ours, ada()).await.unwrap();
    assert_eq!(preserved(&store.run().await), [("b", Added)]);
    assert_eq!(store.files(), files(&[("b", "mine"), ("c", "1")]));
}

#[tokio::test]
async fn nothing_is_resolved_against_a_version_that_could_not_be_read() {
    let store = conflict("base", "ours", "theirs").await;
    store.source.list("a", Entry::unreadable("denied"));
    store.run().await;
    assert_eq!(store.resolve("docs", "a", Resolution::Theirs, ada()).await.unwrap_err().code(), "upstream_unknown");
    assert_eq!(store.text("a"), "ours");
}

#[tokio::test]
async fn a_clean_merge_keeps_line_endings_stays_a_local_change_and_leaves_every_version_in_history() {
    let store = conflict("1\r\n2\r\n3\n4", "one\r\n2\r\n3\n4", "1\r\n2\r\n3\nfour").await;
    let before = Point::Seq(store.seq());
    store.resolve("docs", "a", Resolution::Merge, ada()).await.unwrap();
    assert_eq!((preserved(&store.run().await), store.text("a")), (vec![("a", Edited)], "one\r\n2\r\n3\nfour".into()));
    assert_eq!(&*store.view_at("docs", before).await.unwrap().read("a").unwrap(), b"one\r\n2\r\n3\n4");
    store.assert_verified().await;
}

#[tokio::test]
async fn overlapping_or_binary_edits_change_nothing() {
    for (base, ours, theirs, has_markers) in
        [("1\n", "ours\n", "theirs\n", true), ("\0\n2\n3\n4\n", "\0\0\n2\n3\n4\n", "\0\n2\n3\nfour\n", false)]
    {
        let store = conflict(base, ours, theirs).await;
        let seq = store.seq();
        let Err(Error::MergeConflict { marked, .. }) = store.resolve("docs", "a", Resolution::Merge, ada()).await
        else {
            panic!("it merged")
        };
        assert_eq!(marked.is_some_and(|marked| marked.contains("<<<<<<<") && marked.contains(theirs)), has_markers);
        assert_eq!((store.seq(), store.text("a")), (seq, ours.into()));
    }
}

#[tokio::test]
async fn with_on_conflict_merge_a_sync_merges_what_is_clean_and_preserves_the_rest() {
    let store = Fixture::shipping(&[("clean", "1\n2\n3\n"), ("overlap", "1\n")]).await;
    store.change(SettingsChange { on_conflict: Some(OnConflict::Merge), ..SettingsChange::default() }).await;
    store.edit("clean", "one\n2\n3\n").await;
    store.edit("overlap", "ours\n").await;
    store.source.ship(&[("clean", "1\n2\nthree\n"), ("overlap", "theirs\n")]);
    let report = store.run().await;
    assert_eq!(report.paths.merged, ["clean"]);
    assert_eq!(preserved(&report), [("clean", Edited), ("overlap", Conflict)]);
    assert_eq!(report.paths.preserved[0].author.as_deref(), Some("ada"));
    assert_eq!(store.files(), files(&[("clean", "one\n2\nthree\n"), ("overlap", "ours\n")]));
    assert_eq!(store.run().await.seq, report.seq);
    store.assert_verified().await;
}

/// `base` with a few lines added, replaced or removed. Every new line is unique.
fn edited(base: &[String], side: &str, random: &mut fastrand::Rng) -> Vec<String> {
    let mut lines = base.to_vec();
    for edit in 0..random.usize(1..4) {
        let at = random.usize(..=lines.len());
        let removed = at..(at + random.usize(..3)).min(lines.len());
        lines.splice(removed, (0..random.usize(..3)).map(|line| format!("{side} {edit}.{line}")));
    }
    lines
}

#[tokio::test]
async fn merges_agree_with_gits_and_never_drop_an_added_line() {
    let (store, scratch, mut random) = (Fixture::shipping(&[]).await, Folder::with(&[]), fastrand::Rng::with_seed(5));
    let mut cases = Vec::new();
    for number in 0..300 {
        let base: Vec<_> = (0..random.usize(1..30)).map(|line| format!("base {line}")).collect();
        let (ours, theirs, ending) =
            (edited(&base, "ours", &mut random), edited(&base, "theirs", &mut random), ["\n", "\r\n"][number % 2]);
        let texts = [ours, base, theirs]
            .map(|lines| lines.join(ending) + if lines.is_empty() || random.u8(..8) == 0 { "" } else { ending });
        store.source.write(&number.to_string(), &texts[1]);
        cases.push((number.to_string(), texts));
    }
    store.run().await;
    futures::future::join_all(cases.iter().map(|(path, [ours, ..])| store.edit(path, ours))).await;
    cases.iter().for_each(|(path, [.., theirs])| store.source.write(path, theirs));
    store.change(SettingsChange { on_conflict: Some(OnConflict::Merge), ..SettingsChange::default() }).await;
    let merged = store.run().await.paths.merged;

    let mut compared = 0;
    for (path, texts) in cases.iter().filter(|(path, _)| merged.iter().any(|merged| merged.as_str() == path)) {
        let result = store.text(path);
        for added in texts.iter().flat_map(|text| text.lines()).filter(|line| !line.starts_with("base")) {
            assert!(result.lines().any(|line| line == added), "`{added}` is not in the merge of {texts:?}: {result:?}");
        }
        ["ours", "base", "theirs"].iter().zip(texts).for_each(|(name, text)| scratch.write(name, text));
        let gits = Command::new("git")
            .current_dir(scratch.root())
            .args(["merge-file", "-p", "ours", "base", "theirs"])
            .output()
            .unwrap();
        if gits.status.success() {
            assert_eq!(result.as_bytes(), gits.stdout, "{texts:?}");
            compared += 1;
        }
    }
    assert!(compared >= 100, "only {compared} merges were clean on both sides");
}

#[tokio::test]
async fn a_claim_lets_an_override_converge_and_skip_and_unclaim_brings_the_rules_back() {
    let store = Fixture::shipping(&[("c/edited", "1"), ("c/plain", "1")]).await;
    store.claim("docs", "c/", ada()).await.unwrap();
    store.source.ship(&[("c/edited", "2"), ("c/plain", "2")]);
    store.run().await;
    store.edit("c/edited", "made on 1").await;
    assert!(store.run().await.converged);
    assert_eq!(store.run().await.outcome, Outcome::Skipped);
    assert_eq!(store.status("docs").await.unwrap().claims, ["c"]);
    assert!(store.unclaim("docs", "c/plain", ada()).await.unwrap_err().to_string().contains("inside the claim `c`"));

    store.unclaim("docs", "c", ada()).await.unwrap();
    let report = store.run().await;
    assert_eq!((preserved(&report), store.text("c/plain")), (vec![("c/edited", Conflict)], "2".into()));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_push_to_a_folder_sends_adds_edits_and_deletes_keeps_modes_and_converges() {
    let folder = Folder::with(&[("private", "1"), ("run.sh", "1"), ("x/deleted", "1"), ("y", "1")]);
    folder.chmod("private", 0o600);
    folder.chmod("run.sh", 0o755);
    let store = Fixture::following(folder.settings()).await;
    store.erase("x/deleted").await;
    store.erase("y").await;
    for path in ["private", "run.sh", "x", "y/deep/added"] {
        store.edit(path, "mine").await;
    }
    let (untouched, seq) = (folder.files(), store.seq());
    let rehearsed = store.push("docs", PushOptions { dry_run: true, ..PushOptions::default() }).await.unwrap();
    assert_eq!((rehearsed.sent.len(), folder.files(), store.seq()), (6, untouched, seq));

    let pushed = store.push("docs", PushOptions::default()).await.unwrap();
    assert_eq!((pushed.sent, pushed.sync.converged, folder.files()), (rehearsed.sent, true, store.files()));
    assert_eq!(folder.files()["run.sh"], (Kind::Executable, b"mine".to_vec()));
    assert_eq!(fs::metadata(folder.join("private")).unwrap().permissions().mode() & 0o777, 0o600);
    store.assert_verified().await;
}

#[tokio::test]
async fn a_push_names_conflicts_and_excluded_paths_leaves_claims_and_never_writes_through_a_symlink() {
    let (outside, folder) = (Folder::with(&[]), Folder::with(&[("claimed", "1"), ("conflict", "1")]));
    let store = Fixture::following(folder.settings()).await;
    let mut rules = exclude("*.tmp");
    rules.exclude.as_mut().unwrap().extend(["link".into(), "!link/".into()]);
    store.change(rules).await;
    store.claim("docs", "claimed", ada()).await.unwrap();
    for path in ["a.tmp", "claimed", "conflict", "link/escape", "sent"] {
        store.edit(path, "mine").await;
    }
    folder.write("conflict", "theirs");
    folder.symlink("link", outside.root());

    let pushed = store.push("docs", PushOptions::default()).await.unwrap();
    assert_eq!(pushed.sent, ["sent"]);
    assert_eq!(
        pushed.held_back.iter().map(|held| held.path.as_str()).collect::<Vec<_>>(),
        ["a.tmp", "conflict", "link/escape"]
    );
    assert!(pushed.held_back[2].reason.contains("symlink"), "{:?}", pushed.held_back);
    folder.remove("link");
    assert_eq!(
        (folder.files(), outside.files()),
        (files(&[("claimed", "1"), ("conflict", "theirs"), ("sent", "mine")]), files(&[]))
    );
}

#[tokio::test]
async fn a_source_that_cannot_be_written_refuses_a_push_before_it_syncs() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    store.edit("a", "mine").await;
    assert!(store.push("docs", PushOptions::default()).await.unwrap_err().to_string().contains("read-only"));
    assert_eq!(store.source.fetches(), 1);
}

#[tokio::test]
async fn after_a_purge_status_does_not_show_a_conflict_that_was_resolved() {
    let store = Fixture::shipping(&[("a", "base")]).await;
    store.edit("a", "mine").await;
    store.source.write("a", "theirs");
    store.run().await;
    store.resolve("docs", "a", Resolution::Theirs, ada()).await.unwrap();
    store.purge("docs").await.unwrap();
    assert_eq!(store.status("docs").await.unwrap().preserved(), []);
}
