//! An archive restores the same heads and history, and a damaged one restores nothing.

use std::{
    fs::{self, File},
    io::{self, Cursor, Write},
    time::Duration,
};

use futures::executor::block_on;
use truemark::{Archived, Error, Outcome, Point, Supervisor};
use truemark_tests::{Fixture, Folder, ada, noise};

use crate::support::flip_a_byte_of;

const HEADER: &[u8] = b"truemark backup 1\n";

async fn archive_of(store: &Fixture) -> (Archived, Vec<u8>) {
    let archived = store.backup(File::create(store.scratch("archive")).unwrap()).await.unwrap();
    (archived, fs::read(store.scratch("archive")).unwrap())
}

async fn loaded(archive: &[u8], like: &Fixture) -> Fixture {
    let copy = Fixture::new().await;
    copy.load(Cursor::new(archive.to_vec())).await.unwrap();
    assert_eq!(copy.events(0).await, like.events(0).await[..copy.seq() as usize]);
    copy
}

/// Imports, a prune, a conflict, a delete and an empty node.
async fn with_history() -> Fixture {
    let store = Fixture::shipping(&[("a", "base"), ("b", "deleted here"), ("c", "pruned"), ("empty", "")]).await;
    store.edit("a", "ours").await;
    store.erase("b").await;
    store.source.write("a", "theirs");
    store.source.remove("c");
    store.run().await;
    store
}

#[tokio::test]
async fn a_load_has_the_same_heads_history_and_content_at_every_point() {
    let (store, folder) = (with_history().await, Folder::with(&[("x", "other")]));
    for size in [1 << 20, (1 << 20) + 1, 2 << 20] {
        store.put("docs", "large", noise(size as u64, size), ada()).await.unwrap();
    }
    for name in ["converged", "retired"] {
        store.add(name, folder.settings()).await.unwrap();
    }
    store.remove("retired", false).await.unwrap();
    let (archived, archive) = archive_of(&store).await;
    assert_eq!((archived.heads.len(), archived.missing), (3, 0));

    let mut copy = loaded(&archive, &store).await;
    copy.restart().await;
    let (mut restored, original) = (copy.status("docs").await.unwrap(), store.status("docs").await.unwrap());
    // Which replica answers is no part of a backup.
    restored.replica.clone_from(&original.replica);
    assert_eq!(restored, original);
    for point in (0..=store.seq()).map(Point::Seq) {
        let [ours, theirs] = [&copy, &store].map(|store| block_on(store.view_at("docs", point)).unwrap());
        assert!(Fixture::files_in(&ours) == Fixture::files_in(&theirs), "{point:?}");
    }
    assert_eq!(copy.sync("converged").await.unwrap().outcome, Outcome::Skipped);
    assert_eq!(archive_of(&copy).await.0, archived);
    copy.assert_verified().await;
}

/// Edits the partition each time that the archive grows.
struct Meddling(Supervisor, File);

impl Write for Meddling {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        block_on(self.0.put("docs", "meanwhile", bytes.len().to_string(), ada())).unwrap();
        block_on(self.0.sync("docs")).unwrap();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_backup_of_a_store_in_use_is_of_one_moment() {
    let store = with_history().await;
    store.put("docs", "large", noise(1, 1 << 20), ada()).await.unwrap();
    let writer = Meddling(Supervisor::clone(&store), File::create(store.scratch("archive")).unwrap());
    let (archived, collected) = futures::future::join(store.backup(writer), store.gc(Some(Duration::ZERO))).await;
    let archived = collected.and(archived).unwrap();

    let copy = loaded(&fs::read(store.scratch("archive")).unwrap(), &store).await;
    assert!(archived.missing == 0 && archived.events == copy.seq() && copy.seq() < store.seq());
    assert!(copy.files() == Fixture::files_in(&store.view_at("docs", Point::Seq(copy.seq())).await.unwrap()));
    copy.assert_verified().await;
}

#[tokio::test]
async fn what_was_freed_or_lost_is_not_made_up() {
    let mut store = with_history().await;
    store.gc(Some(Duration::ZERO)).await.unwrap();
    store.while_stopped(|dir| flip_a_byte_of("theirs", dir)).await;
    if let Some(database) = &store.database {
        database.sql("DELETE FROM truemark_content");
    }
    let (archived, archive) = archive_of(&store).await;
    assert_eq!(archived.missing, 1);

    let copy = loaded(&archive, &store).await;
    assert!(matches!(copy.view_at("docs", Point::Seq(3)).await.unwrap().read("c"), Err(Error::Freed { .. })));
    assert!(!copy.verify(&[], Default::default()).await.unwrap()[0].ok);
    copy.source.ship(&[("a", "theirs"), ("b", "deleted here"), ("empty", "")]);
    copy.run().await;
    copy.assert_verified().await;
}

#[tokio::test]
async fn a_load_needs_an_empty_store() {
    let (archive, other) = (archive_of(&with_history().await).await.1, Fixture::shipping(&[("x", "stays")]).await);
    assert!(other.load(Cursor::new(archive)).await.unwrap_err().to_string().contains("has partitions already"));
    assert_eq!(other.text("x"), "stays");
}

/// Loads each of `damaged` into one store, which must refuse it and then still take `sound`.
async fn assert_refused_whole(damaged: impl IntoIterator<Item = Vec<u8>>, sound: Vec<u8>) {
    let store = Fixture::new().await;
    for (number, archive) in damaged.into_iter().enumerate() {
        let refusal = store.load(Cursor::new(archive)).await.expect_err(&format!("archive {number} was loaded"));
        assert_eq!(refusal.code(), "invalid_input", "{refusal}");
        assert!(store.partitions().await.unwrap().is_empty());
    }
    store.load(Cursor::new(sound)).await.unwrap();
    store.assert_verified().await;
}

#[tokio::test]
async fn an_archive_that_is_cut_extended_or_changed_at_any_byte_is_refused_whole() {
    let (_, sound) = archive_of(&with_history().await).await;
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    let changed = (0..sound.len()).map(|at| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat());
    // Now and then a changed byte compresses the very same items in another way, which is no damage.
    let items = |archive: &[u8]| zstd::decode_all(archive.strip_prefix(HEADER)?).ok();
    let changed = changed.filter(|changed| items(changed) != items(&sound));
    let extended = [[&sound[..], b"\n"].concat(), sound.repeat(2), [&sound, &sound[HEADER.len()..]].concat()];
    assert_refused_whole(cut.chain(changed).chain(extended), sound.clone()).await;
}

#[tokio::test]
async fn items_that_are_changed_dropped_repeated_or_swapped_under_a_sound_compression_are_refused_whole() {
    let (_, sound) = archive_of(&with_history().await).await;
    let (plain, mut items) = (zstd::decode_all(&sound[HEADER.len()..]).unwrap(), Vec::new());
    let mut rest = plain.as_slice();
    while let Some(length) = rest.first_chunk() {
        items.push(rest.split_off(..4 + u32::from_le_bytes(*length) as usize).unwrap().to_vec());
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let damaged = std::iter::repeat_with(|| {
        let (mut items, one, other) = (items.clone(), rng.usize(..items.len()), rng.usize(..items.len()));
        match rng.u8(..6) {
            0 => drop(items.remove(one)),
            1 => items.insert(other, items[one].clone()),
            2 => items.swap(one, other),
            _ => *rng.choice(&mut items[one]).unwrap() ^= rng.u8(1..),
        }
        items.concat()
    });
    let compressed = |plain: Vec<u8>| [HEADER, &zstd::encode_all(plain.as_slice(), 1).unwrap()].concat();
    assert_refused_whole(
        damaged.filter(|damaged| *damaged != plain).take(1500).map(compressed),
        compressed(plain.clone()),
    )
    .await;
}
