//! What is withheld or expired stays so under another source and after `remove`, and what a server said holds for it alone.

use std::{
    fs::File,
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use truemark::{
    Changeset, Condition, Error, Expect, Hash, Point, PruneMode, PutOptions, Resolution, Settings, SettingsChange,
    SourceError, Timestamp, Urgency,
};
use truemark_tests::{
    Fixture, Folder, ada,
    feed::{Feed, FeedServer, Reply},
};

use crate::support::store_has;

const HOUR: Duration = Duration::from_secs(3600);

async fn read_at(store: &Fixture, seq: u64, path: &str) -> truemark::Result<Arc<[u8]>> {
    store.view_at("docs", Point::Seq(seq)).await?.read(path)
}

fn source(source: &str) -> SettingsChange {
    SettingsChange { source: Some(source.into()), retain: Some(None), ..Default::default() }
}

async fn withheld() -> Fixture {
    let store = Fixture::shipping(&[("claimed", "secret 1"), ("edited", "secret 2\n"), ("left", "secret 3")]).await;
    store.claim("docs", "claimed", ada()).await.unwrap();
    store.edit("edited", "mine\n").await;
    store.source.fail(Some(SourceError::unauthorised("no")));
    store.run().await;
    store
}

#[tokio::test]
async fn withheld_content_stays_so_under_another_source_in_the_past_and_in_what_is_left_of_it() {
    let (mut store, folder) = (withheld().await, Folder::with(&[("edited", "theirs\n"), ("open", "1")]));
    store.change(SettingsChange { prune: Some(PruneMode::Never), ..source(folder.location()) }).await;
    let between = store.seq();
    store.run().await;
    store.restart().await;
    assert_eq!((store.text("open"), store.text("edited")), ("1".into(), "mine\n".into()));
    for (seq, path) in [3, between, store.seq()].into_iter().flat_map(|seq| [(seq, "claimed"), (seq, "left")]) {
        assert!(matches!(read_at(&store, seq, path).await, Err(Error::Withheld(_))), "{path} at {seq}");
    }
    assert!(matches!(store.docs().export(&store.scratch("out")), Err(Error::Incomplete(left)) if left.len() == 2));
    assert!(store.docs().conflict("edited").is_err());
    let merge = store.resolve("docs", "edited", Resolution::Merge, ada()).await;
    assert!(matches!(merge, Err(Error::MergeConflict { marked: None, .. })));

    store.source.fail(None);
    store.change(source("host:scripted")).await;
    store.run().await;
    assert_eq!(&*read_at(&store, 3, "left").await.unwrap(), b"secret 3");
}

#[tokio::test]
async fn withheld_content_stays_so_when_the_name_is_used_for_another_source() {
    let (store, folder) = (withheld().await, Folder::with(&[("open", "1")]));
    store.remove("docs", true).await.unwrap();
    assert!(store.add("docs", folder.settings()).await.unwrap().converged);
    assert!(matches!(read_at(&store, 3, "left").await, Err(Error::Withheld(_))));
}

#[tokio::test]
async fn no_move_merge_or_revert_turns_withheld_content_into_a_persons_own() {
    let store = withheld().await;
    let on_other = PutOptions { expect: Expect::Base(Hash::of(b"mine\n")), ..ada().into() };
    for refusal in [
        store.commit("docs", Changeset::new(ada()).rename("left", "out")).await.unwrap_err(),
        store.put("docs", "left", "mine\n", on_other).await.unwrap_err(),
        store.revert("docs", "edited", Point::Seq(3), ada()).await.unwrap_err(),
    ] {
        assert_eq!(refusal.code(), "withheld");
    }
}

#[tokio::test]
async fn retention_runs_out_on_time_after_remove_and_under_another_source_whose_nodes_stay() {
    for is_removed in [true, false] {
        let (folder, is_late) = (Folder::with(&[("open", "1")]), Arc::new(AtomicBool::new(false)));
        let late = is_late.clone();
        let clock = move || Timestamp::now() + if late.load(Ordering::SeqCst) { HOUR * 2 } else { Duration::ZERO };
        let mut store = Fixture::configured(move |builder| builder.clock(clock.clone())).await;
        store.source.ship(&[("lent", "secret")]);
        store.add("docs", Settings { retain: Some(HOUR), ..Fixture::scripted() }).await.unwrap();
        if is_removed {
            store.remove("docs", false).await.unwrap();
        } else {
            store.change(SettingsChange { prune: Some(PruneMode::Never), ..source(folder.location()) }).await;
            store.run().await;
        }
        store.restart().await;
        assert!(read_at(&store, 3, "lent").await.is_ok());

        is_late.store(true, Ordering::SeqCst);
        assert!(matches!(read_at(&store, 3, "lent").await, Err(Error::Expired(_))));
        store.reconcile().await.unwrap();
        assert!(matches!(read_at(&store, 3, "lent").await, Err(Error::Freed { .. })));
        assert!(is_removed || store.files() == folder.files() && store.run().await.converged);
        store.assert_verified().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_that_comes_after_the_source_was_changed_withholds_nothing() {
    let (server, folder, gate) =
        (FeedServer::start(Feed::numbered(1, 1)), Folder::with(&[("a", "1")]), Arc::new(Barrier::new(2)));
    let store = Fixture::following(Settings::new(server.source())).await;
    let held = gate.clone();
    server.script(move |_, _| {
        held.wait();
        held.wait();
        Some(Reply::status(401))
    });
    let (supervisor, seq) = (store.clone(), store.seq());
    let run = tokio::spawn(async move { supervisor.sync("docs").await.unwrap() });
    gate.wait();
    store.change(source(folder.location())).await;
    gate.wait();
    assert!(run.await.unwrap().converged);
    assert!(!store.kinds(seq).await.contains(&"run_failed".into()));
    assert_eq!(store.status("docs").await.unwrap().state, Condition::Converged);
}

#[tokio::test]
async fn one_servers_wait_does_not_hold_for_another_and_still_holds_for_itself() {
    let [slow, other] = [(); 2].map(|()| FeedServer::start(Feed::numbered(1, 1)));
    let store = Fixture::following(Settings::new(slow.source())).await;
    slow.script(|_, _| Some(Reply::status(429).header("retry-after", "3600")));
    store.run().await;
    store.remove("docs", false).await.unwrap();
    slow.take_requests();
    assert!(store.add("docs", Settings::new(slow.source())).await.is_err() && slow.take_requests().is_empty());
    assert!(store.add("docs", Settings::new(other.source())).await.unwrap().converged);
    assert_eq!(store.status("docs").await.unwrap().wait_until, None);
}

#[tokio::test]
async fn retention_runs_out_on_time_in_a_restored_copy_and_a_later_backup_lacks_the_content() {
    let is_late = Arc::new(AtomicBool::new(false));
    let on_clock = async || {
        let late = is_late.clone();
        let clock = move || Timestamp::now() + if late.load(Ordering::SeqCst) { HOUR * 2 } else { Duration::ZERO };
        Fixture::configured(move |builder| builder.clock(clock.clone())).await
    };
    let store = on_clock().await;
    store.source.ship(&[("lent", "secret")]);
    store.add("docs", Settings { retain: Some(HOUR), ..Fixture::scripted() }).await.unwrap();
    store.backup(File::create(store.scratch("early")).unwrap()).await.unwrap();

    is_late.store(true, Ordering::SeqCst);
    let status = store.status("docs").await.unwrap();
    assert_eq!((status.state, status.urgency), (Condition::Diverged, Urgency::Failing));
    assert!(status.reason.unwrap().contains("retention"));
    store.backup(File::create(store.scratch("late")).unwrap()).await.unwrap();
    for archive in ["early", "late"] {
        let copy = on_clock().await;
        copy.load(File::open(store.scratch(archive)).unwrap()).await.unwrap();
        assert!(matches!(read_at(&copy, 3, "lent").await, Err(Error::Expired(_) | Error::Freed { .. })));
        assert!(archive == "early" || !store_has(&copy, "secret"));
    }
}

#[tokio::test]
async fn restoring_a_partition_that_no_run_has_read_starts_no_retention() {
    let (store, copy) = (Fixture::new().await, Fixture::new().await);
    store.add_without_sync("docs", Settings { retain: Some(HOUR), ..Fixture::scripted() }).await.unwrap();
    store.backup(File::create(store.scratch("archive")).unwrap()).await.unwrap();
    copy.load(File::open(store.scratch("archive")).unwrap()).await.unwrap();
    assert_eq!(copy.status("docs").await.unwrap().confirmed_at, None);
}
