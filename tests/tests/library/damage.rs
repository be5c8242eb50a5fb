//! Damage to a store's files is never returned as content, and what can be rebuilt or fetched again is.

use std::{fs, path::Path};

use truemark::{Condition, Error, Outcome, VerifyOptions};
use truemark_tests::{Fixture, Folder, ada, eventually, noise, read_files};

use crate::support::{flip_a_byte_of, packs, ship_numbered};

const REPAIR: VerifyOptions = VerifyOptions { head: None, repair: true };

fn change_file(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn a_body_that_a_read_found_damaged_stays_known_until_a_run_heals_it() {
    let mut store = Fixture::shipping(&[("a", "damaged body"), ("b", "sound")]).await;
    store.while_stopped(|dir| flip_a_byte_of("damaged body", dir)).await;
    assert!(matches!(store.docs().read("a"), Err(Error::ContentLost(_))));
    store.restart().await;
    store.gc(None).await.unwrap();
    assert_eq!(store.status("docs").await.unwrap().state, Condition::Diverged);
    assert_eq!(store.run().await.outcome, Outcome::Imported);
    assert_eq!(store.text("a"), "damaged body");
    store.assert_verified().await;
}

#[tokio::test]
async fn a_write_of_bytes_whose_stored_copy_is_damaged_stores_them_again() {
    for padding in [0, 2 << 20] {
        let (mut store, bytes) = (Fixture::shipping(&[]).await, [b"damaged body", &noise(1, padding)[..]].concat());
        store.put("docs", "first", bytes.clone(), ada()).await.unwrap();
        store.while_stopped(|dir| flip_a_byte_of("damaged body", dir)).await;
        store.put("docs", "second", bytes.clone(), ada()).await.unwrap();
        assert!(*store.docs().read("second").unwrap() == *bytes);
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn a_large_body_is_healed_wherever_it_is_damaged() {
    let bytes = noise(1, 5 << 19);
    let second_chunk = truemark::Hash::of(&bytes[1 << 20..2 << 20]).0;
    // In a chunk, and in the list of chunks.
    for damaged in [&bytes[2 << 20..][..32], &second_chunk] {
        let mut store = Fixture::shipping(&[]).await;
        store.source.write("large", &bytes);
        store.run().await;
        let flip = |pack: &mut Vec<u8>| {
            let at = pack.windows(32).rposition(|window| window == damaged).unwrap();
            pack[at] ^= 1;
        };
        store.while_stopped(|dir| change_file(&packs(dir)[0], flip)).await;
        assert!(matches!(store.docs().read("large"), Err(Error::ContentLost(_))));
        assert_eq!(store.run().await.outcome, Outcome::Imported);
        assert!(*store.docs().read("large").unwrap() == *bytes);
    }
}

#[tokio::test]
async fn one_repair_heals_the_damage_that_lost_pages_hid() {
    let mut store = Fixture::new().await;
    ship_numbered(&store.source, "file", 300);
    store.add("docs", Fixture::scripted()).await.unwrap();
    let sound = store.files();
    let scatter = |pack: &mut Vec<u8>| pack.iter_mut().step_by(151).for_each(|byte| *byte = !*byte);
    store.while_stopped(|dir| change_file(&packs(dir)[0], scatter)).await;
    assert_eq!(store.verify(&[], REPAIR).await.unwrap()[0].problems, []);
    assert_eq!(store.files(), sound);
}

#[tokio::test]
async fn damage_anywhere_in_a_pack_is_never_read_and_repair_heals_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut store = Fixture::new().await;
    ship_numbered(&store.source, "file", 300);
    store.add("docs", Fixture::scripted()).await.unwrap();
    let sound = store.files();
    for _ in 0..25 {
        let overwrite = |pack: &mut Vec<u8>| {
            let (start, length) = (rng.usize(..pack.len()), rng.usize(1..200));
            pack.iter_mut().skip(start).take(length).for_each(|byte| *byte = !*byte);
        };
        store.while_stopped(|dir| change_file(&packs(dir)[0], overwrite)).await;
        for (path, (_, bytes)) in &sound {
            match store.docs().read(path) {
                Ok(read) => assert_eq!(*read, **bytes),
                Err(error) => assert_eq!(error.code(), "content_lost", "{error}"),
            }
        }
        assert_eq!(store.verify(&[], REPAIR).await.unwrap()[0].problems, []);
        assert_eq!(store.files(), sound);
        store.gc(None).await.unwrap();
    }
}

#[tokio::test]
async fn a_damaged_or_deleted_index_or_cache_costs_no_content() {
    let damages: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| change_file(file, |bytes| bytes.truncate(bytes.len() / 2)),
        |file| change_file(file, |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 1)),
        |file| change_file(file, |bytes| bytes.iter_mut().skip(4096).take(4096).for_each(|byte| *byte = 0)),
    ];
    for damage in damages {
        let folder = Folder::with(&[]);
        (0..300).for_each(|number| folder.write(&number.to_string(), format!("file {number}")));
        let mut store = Fixture::following(folder.settings()).await;
        for number in 0..20 {
            store.edit(&format!("mine/{number}"), &format!("the only copy of {number}")).await;
        }
        // A file that has only just been written is not cached.
        let is_cached = async || store.run().await.written == 0 && !read_files(&store.store().join("cache")).is_empty();
        eventually("the folder is cached", is_cached).await;
        let sound = store.files();
        let damage_all = |dir: &Path| {
            for derived in ["index", "cache"].map(|name| dir.join(name)) {
                let files = read_files(&derived);
                assert!(!files.is_empty());
                files.keys().for_each(|file| damage(&derived.join(file)));
            }
        };
        store.while_stopped(damage_all).await;
        assert_eq!(store.files(), sound);
        let report = store.run().await;
        assert_eq!((report.written, report.pruned, report.failed), (0, 0, Some(0)));
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn a_damaged_snapshot_is_passed_over() {
    let mut store = Fixture::shipping(&[("a", "upstream")]).await;
    while store.seq() < 64 {
        store.edit("mine", "the same bytes").await;
    }
    let status = store.status("docs").await.unwrap();
    // The snapshot after event 64 is the last thing in the pack.
    store.while_stopped(|dir| change_file(&packs(dir)[0], |pack| *pack.iter_mut().nth_back(20).unwrap() ^= 1)).await;
    assert_eq!(store.status("docs").await.unwrap(), status);
    assert_eq!(store.text("mine"), "the same bytes");
    store.assert_verified().await;
}
