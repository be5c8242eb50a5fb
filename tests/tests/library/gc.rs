//! What `gc` frees, and what it never does.

use std::time::Duration;

use futures::future::{join, join_all};
use truemark::{Author, Error, Outcome, Point, Resolution};
use truemark_tests::{Fixture, Folder, ada, files, noise};

use crate::support::{FORCE, packs};

const NO_HISTORY: Option<Duration> = Some(Duration::ZERO);

async fn read_at(store: &Fixture, seq: u64, path: &str) -> Result<String, Error> {
    Ok(String::from_utf8(store.view_at("docs", Point::Seq(seq)).await?.read(path)?.to_vec()).unwrap())
}

fn pack_bytes(store: &Fixture) -> u64 {
    packs(&store.store()).iter().map(|pack| pack.metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn history_stays_unless_it_is_older_than_keep() {
    let store = Fixture::shipping(&[("a", "first")]).await;
    let first = store.seq();
    store.source.write("a", "second");
    let last = store.run().await.seq;
    for keep in [None, Some(Duration::from_secs(3600)), Some(Duration::MAX)] {
        assert_eq!(store.gc(keep).await.unwrap().freed_bytes, 0);
        assert_eq!((read_at(&store, first, "a").await.unwrap().as_str(), store.seq()), ("first", last));
    }
}

#[tokio::test]
async fn a_freed_version_says_so_and_still_lists_and_verify_passes() {
    let mut store = Fixture::shipping(&[("same", "same")]).await;
    store.source.write("large", noise(1, 3 << 20));
    let first = store.run().await.seq;
    store.source.write("large", "small now");
    store.run().await;
    let before = pack_bytes(&store);
    let freed = store.gc(NO_HISTORY).await.unwrap().freed_bytes;
    assert!(freed > 3 << 20 && pack_bytes(&store) == before - freed);

    for _ in 0..2 {
        assert!(matches!(read_at(&store, first, "large").await, Err(Error::Freed { by: "gc", .. })));
        assert!(matches!(store.revert("docs", "large", Point::Seq(first), ada()).await, Err(Error::Freed { .. })));
        assert_eq!(read_at(&store, first, "same").await.unwrap(), "same");
        assert_eq!(store.view_at("docs", Point::Seq(first)).await.unwrap().list("").count(), 2);
        assert_eq!(store.run().await.outcome, Outcome::Skipped);
        store.assert_verified().await;
        store.restart().await;
    }
    let seq = store.seq();
    assert_eq!((store.gc(NO_HISTORY).await.unwrap().freed_bytes, store.seq()), (0, seq));
}

#[tokio::test]
async fn all_three_sides_of_a_conflict_stay() {
    let store = Fixture::shipping(&[("a", "1\n\n\n2\n"), ("old", "goes")]).await;
    store.edit("a", "ours\n\n\n2\n").await;
    store.source.ship(&[("a", "1\n\n\ntheirs\n")]);
    store.run().await;
    assert!(store.gc(NO_HISTORY).await.unwrap().freed_bytes > 0);
    store.resolve("docs", "a", Resolution::Merge, ada()).await.unwrap();
    assert_eq!(store.text("a"), "ours\n\n\ntheirs\n");
}

#[tokio::test]
async fn a_persons_bytes_stay_however_they_left_the_partition() {
    let store = Fixture::shipping(&[("forced", "upstream")]).await;
    let mut written = Vec::new();
    for path in ["overwritten", "deleted", "forced", "removed"] {
        store.edit(path, &format!("ada's {path}")).await;
        written.push((store.seq(), path));
    }
    let by_system = store.put("docs", "overwritten", "the system's", Author::System).await.unwrap().seq;
    store.erase("deleted").await;
    store.run_with(FORCE).await;
    store.remove("docs", true).await.unwrap();
    store.gc(NO_HISTORY).await.unwrap();
    store.purge("docs").await.unwrap();

    for (seq, path) in written {
        assert_eq!(read_at(&store, seq, path).await.unwrap(), format!("ada's {path}"));
    }
    assert!(matches!(read_at(&store, by_system, "overwritten").await, Err(Error::Freed { .. })));
    store.assert_verified().await;
}

#[tokio::test]
async fn a_body_stays_while_another_partition_has_it() {
    let (store, other) = (Fixture::shipping(&[("a", "shared")]).await, Folder::with(&[("b", "shared")]));
    store.add("other", other.settings()).await.unwrap();
    store.source.write("a", "changed");
    store.run().await;
    store.gc(NO_HISTORY).await.unwrap();
    assert_eq!(Fixture::files_in(&store.view("other").unwrap()), files(&[("b", "shared")]));
}

#[tokio::test]
async fn a_freed_body_that_upstream_ships_again_is_read_again_whatever_the_cache_says() {
    let folder = Folder::with(&[("kept", "kept"), ("back", "comes back")]);
    let store = Fixture::following(folder.settings()).await;
    store.change(crate::support::exclude("back")).await;
    store.run().await;
    assert!(store.gc(NO_HISTORY).await.unwrap().freed_bytes > 0);
    store.change(crate::support::exclude("nothing")).await;
    assert!(store.run().await.converged);
    assert_eq!(store.files(), folder.files());
}

#[tokio::test]
async fn a_gc_during_a_fetch_takes_nothing_from_that_run() {
    let store = Fixture::shipping(&[("a", "first")]).await;
    store.source.write("a", "stored, and not yet committed");
    let mut gate = store.source.gate();
    let collect = async {
        gate.reached().await;
        assert!(store.gc(None).await.unwrap().freed_bytes > 0);
        drop(gate);
    };
    assert!(join(store.run(), collect).await.0.converged);
    assert_eq!(store.text("a"), "stored, and not yet committed");
    store.assert_verified().await;
}

#[tokio::test]
async fn a_gc_during_a_streamed_write_takes_nothing_from_it() {
    let (store, bytes) = (Fixture::shipping(&[("a", "first")]).await, noise(1, 4 << 20));
    let (reader, mut writer) = std::io::pipe().unwrap();
    let (supervisor, sent) = (truemark::Supervisor::clone(&store), bytes.clone());
    let feed = std::thread::spawn(move || {
        for half in sent.chunks(3 << 20) {
            std::io::Write::write_all(&mut writer, half).unwrap();
            futures::executor::block_on(supervisor.gc(None)).unwrap();
        }
    });
    store.put_stream("docs", "large", reader, ada()).await.unwrap();
    feed.join().unwrap();
    assert!(*store.docs().read("large").unwrap() == *bytes);
    store.assert_verified().await;
}

#[tokio::test]
async fn writes_syncs_and_reads_go_on_while_gc_runs_again_and_again() {
    let mut store = Fixture::shipping(&[("a", "0")]).await;
    let (shared, mut expected) = (&store, files(&[]));
    for round in 0..30 {
        let text = format!("upstream {}", round % 3);
        shared.source.write("a", &text);
        let writes: Vec<_> =
            (0..4).map(|writer| (format!("by/{writer}/{round}"), format!("text {}", round + writer))).collect();
        let edits = join_all(writes.iter().map(async |(path, text)| {
            shared.edit(path, text).await;
            assert_eq!(shared.text(path), *text);
        }));
        join(shared.gc(NO_HISTORY), join(shared.run(), edits)).await.0.unwrap();
        writes.iter().for_each(|(path, text)| expected.extend(files(&[(path, text)])));
        expected.extend(files(&[("a", &text)]));
        assert_eq!(shared.files(), expected);
    }
    store.restart().await;
    assert_eq!(store.files(), expected);
    store.assert_verified().await;
}
