//! Rules 1 to 4: what converged means, what licenses a skip, and that no run storms.

use std::fs;

use truemark::{
    Author, Condition, Expect, Outcome, PruneMode, SettingsChange, Verdict,
    source::{Entry, SourceError},
};
use truemark_tests::{Fixture, Folder, ada, files};

use crate::support::{DRY_RUN, RECONCILE, exclude, failed, packs, prune};

#[test]
fn converged_needs_every_field_known_and_nothing_undone() {
    let clean = Verdict { outcome: Outcome::Imported, preserved: Some(0), failed: Some(0), prune_refused: Some(false) };
    assert!(clean.converged());
    let spoiled = [
        Verdict { preserved: Some(1), ..clean },
        Verdict { failed: Some(1), ..clean },
        Verdict { prune_refused: Some(true), ..clean },
        Verdict { outcome: Outcome::Failed, ..clean },
        Verdict { preserved: None, ..clean },
        Verdict { failed: None, ..clean },
        Verdict { prune_refused: None, ..clean },
    ];
    assert_eq!(spoiled.iter().find(|verdict| verdict.converged()), None);
}

#[tokio::test]
async fn a_converged_import_short_circuits_and_reads_no_node() {
    let folder = Folder::with(&[("a", "1"), ("b/c", "2")]);
    // A file that is as new as the stat cache is read again, by design.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let mut store = Fixture::following(folder.settings()).await;
    assert_eq!(store.counters().bodies_offered, 2);
    store.restart().await;
    let seq = store.seq();
    let report = store.run().await;
    assert_eq!((report.outcome, report.converged, report.seq), (Outcome::Skipped, true, seq));
    assert_eq!((report.preserved, report.failed, report.prune_refused), (Some(0), Some(0), Some(false)));
    assert_eq!((store.counters().bodies_offered, store.counters().bodies_read), (0, 0));
}

#[tokio::test]
async fn the_same_content_at_a_new_revision_appends_one_small_event_and_moves_the_baseline() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let seq = store.seq();
    store.source.ship(&[("a", "1")]);
    for _ in 0..2 {
        assert_eq!(store.run().await.outcome, Outcome::Skipped);
    }
    assert_eq!(store.kinds(seq).await, ["revision_seen"]);
    assert_eq!(store.status("docs").await.unwrap().baseline, Some(store.source.revision()));
}

#[tokio::test]
async fn only_the_latest_marker_counts_so_a_then_b_then_a_imports_a_again() {
    let (a, b) = ([("both", "a"), ("only-a", "1")], [("both", "b"), ("only-b", "1")]);
    let store = Fixture::shipping(&a).await;
    for tree in [b, a, b] {
        store.source.ship(&tree);
        assert_eq!(store.run().await.outcome, Outcome::Imported);
        assert_eq!(store.files(), files(&tree));
    }
}

#[tokio::test]
async fn a_write_a_setting_a_claim_a_failed_run_and_a_purge_each_end_the_licence() {
    for ending in ["put", "delete", "exclude", "prune mode", "claim", "failure", "purge"] {
        let store = Fixture::shipping(&[("a", "1"), ("b", "1")]).await;
        match ending {
            "put" => drop(store.put("docs", "a", "2", Author::System).await.unwrap()),
            "delete" => drop(store.delete("docs", "a", Author::System, Expect::Any).await.unwrap()),
            "exclude" => store.change(exclude("nothing")).await,
            "prune mode" => store.change(prune(PruneMode::Never)).await,
            "claim" => store.claim("docs", "a", ada()).await.unwrap(),
            "purge" => drop(store.purge("docs").await.unwrap()),
            _ => {
                store.source.fail(Some(SourceError::unavailable("down")));
                assert_eq!(store.run().await.outcome, Outcome::Failed);
                store.source.fail(None);
            }
        }
        assert_ne!(store.status("docs").await.unwrap().state, Condition::Converged, "after {ending}");
        assert_eq!(store.run().await.outcome, Outcome::Imported, "after {ending}");
        assert_eq!(store.run().await.outcome, Outcome::Skipped, "after {ending}");
        assert_eq!(store.files(), files(&[("a", "1"), ("b", "1")]));
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn a_new_exclude_rule_or_subdirectory_applies_to_the_same_content() {
    let folder = Folder::with(&[("a.md", "1"), ("b.tmp", "1"), ("sub/c.md", "1")]);
    let store = Fixture::following(folder.settings()).await;
    store.change(exclude("*.tmp")).await;
    assert_eq!(store.run().await.paths.pruned, ["b.tmp"]);
    store.change(SettingsChange { subdir: Some("sub".parse().ok()), ..SettingsChange::default() }).await;
    store.run().await;
    assert_eq!(store.files(), files(&[("c.md", "1")]));
}

#[tokio::test]
async fn a_run_that_left_anything_undone_licenses_no_skip_moves_no_baseline_and_never_storms() {
    for undone in ["preserved", "failed", "refused"] {
        let store = Fixture::shipping(&[("a", "1"), ("b", "1")]).await;
        let baseline = store.source.revision();
        store.source.write("b", "2");
        match undone {
            "preserved" => store.edit("a", "mine").await,
            "failed" => store.source.list("a", Entry::Refused("too odd".into())),
            _ => store.source.ship(&[]),
        }
        let first = store.run().await;
        for _ in 0..100 {
            let again = store.run().await;
            assert_eq!(
                (again.outcome, again.converged, again.written, again.seq),
                (Outcome::Imported, false, 0, first.seq)
            );
        }
        let status = store.status("docs").await.unwrap();
        assert_eq!((status.state, status.baseline), (Condition::Diverged, Some(baseline)), "when {undone}");
        assert_eq!(status.attempted, Some(store.source.revision()));
    }
}

#[tokio::test]
async fn a_refused_file_that_goes_away_leaves_nothing_behind() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    store.source.write("good", "1");
    store.source.list("bad", Entry::Refused("too odd".into()));
    assert_eq!(failed(&store.run().await), ["bad"]);
    store.source.ship(&[("a", "1")]);
    assert!(store.run().await.converged);
    assert_eq!(store.files(), files(&[("a", "1")]));
}

#[tokio::test]
async fn an_outage_is_logged_once_however_it_is_worded() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let seq = store.seq();
    for millis in 0..5 {
        store.source.fail(Some(SourceError::unavailable(format!("no answer after {millis} ms"))));
        assert_eq!(store.run().await.reason, Some(format!("no answer after {millis} ms")));
    }
    assert_eq!(store.kinds(seq).await, ["run_failed"]);
}

#[tokio::test]
async fn reconcile_bypasses_the_skip_and_the_caches_and_a_dry_run_appends_nothing() {
    let folder = Folder::with(&[("a", "1")]);
    let store = Fixture::following(folder.settings()).await;
    let (seq, offered) = (store.seq(), store.counters().bodies_offered);
    assert_eq!(store.run_with(RECONCILE).await.outcome, Outcome::Imported);
    assert_eq!(store.counters().bodies_offered, offered + 1);

    folder.write("b", "2");
    folder.remove("a");
    let rehearsed = store.run_with(DRY_RUN).await;
    assert_eq!((store.seq(), rehearsed.seq, store.files()), (seq, seq, files(&[("a", "1")])));
    assert_eq!(store.run().await.paths, rehearsed.paths);
}

#[tokio::test]
async fn a_deleted_or_shortened_pack_ends_the_licence_and_the_content_is_fetched_again() {
    for (restart, cut_to) in [(true, None), (true, Some(60)), (false, None), (false, Some(60))] {
        let folder = Folder::with(&[]);
        (0..400).for_each(|number| folder.write(&format!("d{}/{number}", number % 7), format!("file {number}")));
        let mut store = Fixture::following(folder.settings()).await;
        let damage = |store: &std::path::Path| match (packs(store).remove(0), cut_to) {
            (pack, None) => fs::remove_file(pack).unwrap(),
            (pack, Some(length)) => fs::File::options().write(true).open(pack).unwrap().set_len(length).unwrap(),
        };
        if restart {
            store.while_stopped(damage).await
        } else {
            damage(&store.store())
        }
        assert_eq!(store.status("docs").await.unwrap().state, Condition::Diverged);
        let report = store.run().await;
        assert_eq!((report.outcome, report.converged), (Outcome::Imported, true));
        store.restart().await;
        assert_eq!(store.files(), folder.files());
        assert_eq!(store.run().await.outcome, Outcome::Skipped);
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn what_cannot_be_fetched_again_after_a_lost_pack_is_named() {
    let mut store = Fixture::shipping(&[("a", "1"), ("gone", "1")]).await;
    store.edit("mine", "only here").await;
    store.source.ship(&[("a", "2"), ("b", "2")]);
    store.while_stopped(|store| packs(store).iter().for_each(|pack| fs::remove_file(pack).unwrap())).await;

    let report = store.run().await;
    assert_eq!(failed(&report), ["mine"]);
    assert_eq!((store.text("a"), store.text("b")), ("2".into(), "2".into()));
    assert_eq!(store.docs().read("mine").unwrap_err().code(), "content_lost");
    assert_eq!(store.run().await.seq, report.seq);
    let first_import = store.events(1).await.remove(0);
    assert_eq!((first_import.paths_lost, first_import.changed.len()), (true, 0));

    store.erase("mine").await;
    assert!(store.run().await.converged);
    assert_eq!(store.files(), files(&[("a", "2"), ("b", "2")]));
}
