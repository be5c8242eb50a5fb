//! The actors: folding triggers, isolation, events, and shutdown.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::{FutureExt, StreamExt, future::join_all};
use truemark::{
    Condition, Error, Expect, FailureKind, Hash, Kind, Outcome, PutOptions, Settings, Supervisor, limits,
    source::{Entry, Fetch, Listing, Source, SourceError},
};
use truemark_tests::{Fixture, Folder, ada, eventually, files};

use crate::support::ship_numbered;

#[tokio::test]
async fn triggers_during_a_run_fold_into_one_more_and_reads_and_writes_go_on() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let (fetches, mut gate) = (store.source.fetches(), store.source.gate());
    let meanwhile = async {
        gate.reached().await;
        store.source.write("late", "1");
        let mut triggers: Vec<_> = (0..100).map(|_| Box::pin(store.run())).collect();
        for trigger in &mut triggers {
            assert!(trigger.now_or_never().is_none());
        }
        store.edit("mine", "1").await;
        assert_eq!(store.text("mine"), "1");
        assert!(store.status("docs").await.unwrap().running);
        drop(gate);
        join_all(triggers).await
    };
    let (_, reports) = tokio::join!(store.run(), meanwhile);
    assert!(reports.iter().all(|report| report.paths.written == ["late"]));
    assert_eq!(store.source.fetches(), fetches + 2);
}

#[tokio::test]
async fn a_full_queue_refuses_the_next_request_at_once_and_the_run_in_progress_still_lands() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    store.source.write("a", "2");
    let mut gate = store.source.gate();
    let meanwhile = async {
        gate.reached().await;
        let mut waiting: Vec<_> = (1..limits::QUEUED_REQUESTS).map(|_| Box::pin(store.run())).collect();
        assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
        assert_eq!(store.sync("docs").await.unwrap_err().code(), "overloaded");
        assert_eq!(store.put("docs", "mine", "1", ada()).await.unwrap_err().code(), "overloaded");
        assert_eq!(store.text("a"), "1");
        drop(gate);
        join_all(waiting).await
    };
    let (first, reports) = tokio::join!(store.run(), meanwhile);
    assert_eq!(first.paths.written, ["a"]);
    assert!(reports.iter().all(|report| report.outcome == Outcome::Skipped));
    store.edit("mine", "1").await;
}

#[tokio::test]
async fn of_concurrent_writes_that_expect_one_hash_exactly_one_wins_and_all_others_land() {
    let mut store = Fixture::shipping(&[("a", "0")]).await;
    let options = PutOptions { expect: Expect::Hash(Hash::of(b"0")), ..ada().into() };
    let racing = join_all((1..=50).map(|number| store.put("docs", "a", number.to_string(), options.clone())));
    let paths: Vec<_> = (0..200).map(|number| format!("new/{number}")).collect();
    let (raced, _) = tokio::join!(racing, join_all(paths.iter().map(|path| store.edit(path, path))));
    assert_eq!(raced.iter().flatten().count(), 1);
    store.restart().await;
    assert_eq!(store.files().len(), 201);
    store.assert_verified().await;
}

#[tokio::test]
async fn a_write_whose_future_is_dropped_is_still_carried_out_before_shutdown() {
    let mut store = Fixture::shipping(&[]).await;
    store.put("docs", "a", "1", ada()).now_or_never();
    store.restart().await;
    assert_eq!(store.text("a"), "1");
}

#[tokio::test]
async fn a_panic_fails_that_request_alone_and_repeated_ones_back_off_and_show_in_status() {
    let (store, folder) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[("b", "1")]));
    store.add("other", folder.settings()).await.unwrap();
    store.source.panic(true);
    for _ in 0..3 {
        assert!(
            matches!(store.sync("docs").await, Err(Error::Crashed(message)) if message.contains("the script says so"))
        );
    }
    let status = store.status("docs").await.unwrap();
    assert_eq!((status.state, status.failure, status.crashes), (Condition::Failed, Some(FailureKind::Crashed), 3));
    store.edit("mine", "1").await;
    assert_eq!(store.sync("other").await.unwrap().outcome, Outcome::Skipped);

    // The pause doubles with each crash, so a hundred tries cannot all reach the source.
    let fetches = store.source.fetches();
    for _ in 0..100 {
        assert_eq!(store.sync("docs").await.unwrap_err().code(), "crashed");
    }
    assert!(store.source.fetches() < fetches + 10);
    store.source.panic(false);
    eventually("the pause ended", async || store.sync("docs").await.is_ok()).await;
    assert_eq!((store.status("docs").await.unwrap().crashes, store.files()), (0, files(&[("a", "1"), ("mine", "1")])));
}

#[tokio::test]
async fn a_source_that_hangs_delays_only_its_partition_and_shutdown_abandons_it_and_frees_the_store() {
    let (store, folder) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[("b", "1")]));
    store.source.write("a", "2");
    let mut gate = store.source.gate();
    let meanwhile = async {
        gate.reached().await;
        store.add("other", folder.settings()).await.unwrap();
        store.shutdown().await;
    };
    assert!(matches!(tokio::join!(store.sync("docs"), meanwhile).0, Err(Error::ShutDown)));
    assert!(matches!(store.put("docs", "a", "3", ada()).await, Err(Error::ShutDown)));

    let next = store.builder().wait(std::time::Duration::ZERO).open().await.unwrap();
    drop(gate);
    assert_eq!(&*next.view("docs").unwrap().read("a").unwrap(), b"1");
}

#[tokio::test]
async fn dropping_the_last_handle_frees_the_store() {
    let dir = Folder::with(&[]);
    let open = || Supervisor::builder(dir.root()).wait(std::time::Duration::ZERO).open();
    let first = open().await.unwrap();
    let clone = first.clone();
    drop(first);
    assert_eq!(open().await.unwrap_err().code(), "store_busy");
    drop(clone);
    open().await.unwrap();
}

#[tokio::test]
async fn the_event_stream_resumes_across_a_restart_with_no_gap_and_no_repeat() {
    let mut store = Fixture::shipping(&[("a", "1")]).await;
    let mut events = store.follow("docs", None, 0).unwrap();
    let paths: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    join_all(paths.iter().map(|path| store.edit(path, "1"))).await;
    let mut seen: Vec<_> = events.by_ref().take(10).map(|entry| entry.unwrap().seq).collect().await;
    store.restart().await;
    seen.extend(events.map(|entry| entry.unwrap().seq).collect::<Vec<_>>().await);

    let resumed = store.follow("docs", None, *seen.last().unwrap()).unwrap();
    store.edit("last", "1").await;
    let missing = store.seq() as usize - seen.len();
    seen.extend(resumed.take(missing).map(|entry| entry.unwrap().seq).collect::<Vec<_>>().await);
    assert_eq!(seen, (1..=store.seq()).collect::<Vec<_>>());
}

#[tokio::test]
async fn progress_is_reported_during_a_fetch() {
    let furthest = Arc::new(AtomicU64::new(0));
    let seen = furthest.clone();
    let store = Fixture::configured(move |builder| {
        let seen = seen.clone();
        builder.on_progress(move |progress| _ = seen.fetch_max(progress.nodes, Ordering::Relaxed))
    })
    .await;
    ship_numbered(&store.source, "", 500);
    store.add("docs", Fixture::scripted()).await.unwrap();
    assert!((250..=500).contains(&furthest.load(Ordering::Relaxed)));
}

#[tokio::test]
async fn a_failed_add_makes_no_partition_and_a_repeated_one_just_syncs() {
    let (store, folder) = (Fixture::new().await, Folder::with(&[("a", "1")]));
    assert!(matches!(
        store.add("docs", Settings::new(folder.join("typo").to_str().unwrap())).await,
        Err(Error::AddFailed(_))
    ));
    assert_eq!(store.partitions().await.unwrap().len(), 0);
    assert!(matches!(store.history("docs", None, 0), Err(Error::NoSuchPartition(_))));
    store.add("docs", folder.settings()).await.unwrap();
    assert_eq!(
        store.add("docs", Settings::new(format!("{}/./", folder.location()))).await.unwrap().outcome,
        Outcome::Skipped
    );
    assert!(matches!(store.add("docs", Fixture::scripted()).await, Err(Error::PartitionExists(_))));
}

#[tokio::test]
async fn remove_is_refused_over_local_changes_and_the_name_continues_its_log_from_an_empty_tree() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    store.claim("docs", "a", ada()).await.unwrap();
    store.edit("a", "mine").await;
    assert_eq!(store.remove("docs", false).await.unwrap_err().code(), "has_local_changes");
    let seq = store.seq();
    store.remove("docs", true).await.unwrap();
    assert_eq!(store.sync("docs").await.unwrap_err().code(), "no_such_partition");
    assert_eq!(&*store.view_at("docs", truemark::Point::Seq(seq)).await.unwrap().read("a").unwrap(), b"mine");

    assert_eq!(store.add("docs", Fixture::scripted()).await.unwrap().written, 1);
    assert_eq!(store.kinds(seq).await, ["removed", "configured", "nodes_imported", "marker_written"]);
    store.assert_verified().await;
}

struct Lists(Vec<&'static str>);

impl Source for Lists {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let entry = |path: &&str| match *path {
            "never stored" => Ok(Entry::Node(truemark::source::Content::of(b"elsewhere").as_kind(Kind::File))),
            _ => fetch.take(Kind::File, b"1"),
        };
        self.0.iter().map(|path| Ok((path.to_string(), entry(path)?))).collect::<Result<_, _>>().map(Listing::full)
    }
}

#[tokio::test]
async fn a_hosts_source_cannot_ship_a_bad_path_a_clash_or_content_that_it_did_not_store() {
    let store = Fixture::configured(|builder| {
        (builder.source("paths", Lists(vec!["ok", "../up", "/root", "a//b", "a/.git/hook"])))
            .source("clash", Lists(vec!["x", "x.y", "x/y"]))
            .source("unstored", Lists(vec!["never stored"]))
    })
    .await;
    let report = store.add("paths", Settings::new("host:paths")).await.unwrap();
    assert_eq!((report.written, report.failed), (1, Some(4)));
    assert!(
        store.add("clash", Settings::new("host:clash")).await.unwrap_err().to_string().contains("both `x` and `x/y`")
    );
    assert!(store.add("unstored", Settings::new("host:unstored")).await.is_err());
    assert_eq!(store.partitions().await.unwrap(), ["paths"]);
}
