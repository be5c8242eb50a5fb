//! Erasing chosen versions.

use std::{fs, io::Cursor, time::Duration};

use futures::TryStreamExt;
use truemark::{Author, Changeset, Error, Expect, Hash, Point, PutOptions, Resolution, Urgency, VerifyOptions};
use truemark_tests::{Fixture, ada};

use crate::support::{flip_a_byte_of, store_has};

const SECRET: &str = "password=Qz7#hunter2";

fn secret() -> Hash {
    Hash::of(SECRET.as_bytes())
}

async fn read_at(store: &Fixture, name: &str, path: &str, seq: u64) -> truemark::Result<Vec<u8>> {
    Ok(store.view_at(name, Point::Seq(seq)).await?.read(path)?.to_vec())
}

/// A store that was loaded from a backup of `store`, which lacked nothing.
async fn restored(store: &Fixture) -> Fixture {
    let (archive, copy) = (store.scratch("backup"), Fixture::new().await);
    assert_eq!(store.backup(fs::File::create(&archive).unwrap()).await.unwrap().missing, 0);
    copy.load(Cursor::new(fs::read(archive).unwrap())).await.unwrap();
    copy
}

#[tokio::test]
async fn a_version_is_gone_from_the_store_and_later_backups_and_those_that_were_built_on_it_stay() {
    let (store, text) = (Fixture::shipping(&[]).await, truemark_tests::noise(1, 3000));
    let versions =
        [SECRET, "mended", "and extended"].map(|middle| [&text[..1000], middle.as_bytes(), &text[1000..]].concat());
    for version in &versions {
        store.put("docs", "notes", version.clone(), ada()).await.unwrap();
    }
    let (written, hash) = (store.seq() - 2, Hash::of(&versions[0]));
    assert!(store_has(&store, SECRET));

    assert_eq!(store.by(&ada()).redact("docs", "notes", &[hash]).await.unwrap().hashes, [hash]);
    let [event] = store.events(written + 2).await.try_into().unwrap();
    assert_eq!((event.kind().as_str(), event.by.to_string().as_str()), ("redacted", "ada"));
    for store in [&store, &restored(&store).await] {
        assert!(!store_has(store, SECRET));
        assert!(matches!(read_at(store, "docs", "notes", written).await, Err(Error::Freed { by: "redact", .. })));
        assert!(read_at(store, "docs", "notes", written + 1).await.unwrap() == versions[1]);
        assert!(*store.docs().read("notes").unwrap() == *versions[2]);
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn without_hashes_all_past_versions_go_whoever_wrote_them_and_doing_it_again_logs_nothing() {
    let store = Fixture::shipping(&[("a", SECRET), ("empty", "")]).await;
    for text in ["", "upstream's last"] {
        store.source.write("a", text);
        store.run().await;
    }
    store.edit("a", "Xk2#personal").await;
    store.run().await;
    store.resolve("docs", "a", Resolution::Theirs, ada()).await.unwrap();

    assert_eq!(store.redact("docs", "a", &[]).await.unwrap().hashes.len(), 2);
    assert!(!store_has(&store, SECRET) && !store_has(&store, "Xk2#personal"));
    let seq = store.seq();
    store.redact("docs", "a", &[]).await.unwrap();
    assert_eq!((store.seq(), store.text("a").as_str()), (seq, "upstream's last"));
    store.assert_verified().await;
    store.gc(Some(Duration::ZERO)).await.unwrap();
    store.assert_verified().await;
}

#[tokio::test]
async fn bytes_that_any_partition_has_in_use_are_named_and_nothing_is_erased() {
    let store = Fixture::shipping(&[("a", SECRET)]).await;
    store.add("other", Fixture::scripted()).await.unwrap();
    store.put("other", "copy", SECRET, ada()).await.unwrap();
    store.put("other", "a", "edited", ada()).await.unwrap();
    store.source.write("a", "mended");
    store.run().await;
    let seq = store.seq();

    let Err(Error::InUse(uses)) = store.redact("docs", "a", &[]).await else { panic!("it was not refused") };
    let named = Vec::from_iter(uses.iter().map(|found| (found.partition.as_str(), found.path.as_str(), found.role)));
    assert_eq!(named, [("other", "a", "the base of a change"), ("other", "copy", "the current node")]);
    for (path, hashes) in [("a", vec![Hash::of(b"edited")]), ("none", Vec::new())] {
        assert_eq!(store.redact("docs", path, &hashes).await.unwrap_err().code(), "invalid_input");
    }
    assert!(store.seq() == seq && store_has(&store, SECRET));
}

#[tokio::test]
async fn the_same_bytes_go_from_the_history_of_other_partitions_even_removed_ones() {
    let store = Fixture::shipping(&[("a", SECRET)]).await;
    let imported = store.add("other", Fixture::scripted()).await.unwrap().seq;
    store.remove("other", false).await.unwrap();
    store.source.write("a", "mended");
    store.run().await;

    assert_eq!(store.redact("docs", "a", &[secret()]).await.unwrap().also_in, ["other"]);
    assert!(!store_has(&store, SECRET));
    store.add("other", Fixture::scripted()).await.unwrap();
    assert_eq!(read_at(&store, "other", "a", imported).await.unwrap_err().code(), "freed");
    assert!(store.verify(&[], VerifyOptions::default()).await.unwrap().iter().all(|verified| verified.ok));
}

#[tokio::test]
async fn bytes_that_upstream_ships_again_are_new_content_and_their_past_stays_refused() {
    let store = Fixture::shipping(&[("a", SECRET)]).await;
    let imported = store.seq();
    for _ in 0..2 {
        store.source.write("a", "mended");
        store.run().await;
        store.redact("docs", "a", &[secret()]).await.unwrap();
        assert!(!store_has(&store, SECRET));

        store.source.write("a", SECRET);
        assert!(store.run().await.converged);
        store.gc(None).await.unwrap();
        assert_eq!(restored(&store).await.text("a"), SECRET);
        assert_eq!(read_at(&store, "docs", "a", imported).await.unwrap_err().code(), "freed");
        store.assert_verified().await;
    }
}

#[tokio::test]
async fn the_loss_of_a_persons_old_bytes_can_be_accepted() {
    let mut store = Fixture::on(None, Default::default(), |builder| builder).await.ship(&[]).await;
    store.edit("mine", SECRET).await;
    store.edit("mine", "newer").await;
    store.while_stopped(|dir| flip_a_byte_of(SECRET, dir)).await;
    let [problem] = store.verify(&[], VerifyOptions::default()).await.unwrap().remove(0).problems.try_into().unwrap();
    assert!(problem.message.contains(&secret().to_string()), "{}", problem.message);

    store.redact("docs", "mine", &[secret()]).await.unwrap();
    store.assert_verified().await;
    restored(&store).await.assert_verified().await;
}

#[tokio::test]
async fn the_versions_from_before_a_move_go_too_and_other_nodes_at_the_old_path_keep_their_own() {
    let store = Fixture::shipping(&[]).await;
    store.edit("old", "Vb8#earlier").await;
    store.commit("docs", Changeset::new(ada()).rename("old", "report")).await.unwrap();
    store.edit("report", "revised").await;
    store.edit("old", SECRET).await;
    store.edit("old", "Xk2#second").await;
    store.commit("docs", Changeset::new(ada()).rename("old", "new")).await.unwrap();
    for (path, text) in [("new", "mended"), ("old", "Jw5#unrelated"), ("old", "later")] {
        store.edit(path, text).await;
    }
    assert_eq!(store.redact("docs", "new", &[]).await.unwrap().hashes.len(), 2);
    assert!(!store_has(&store, SECRET) && !store_has(&store, "Xk2#second"));
    assert!(store_has(&store, "Vb8#earlier") && store_has(&store, "Jw5#unrelated"));
}

#[tokio::test]
async fn the_history_of_a_node_names_the_imported_versions_that_can_be_redacted() {
    let store = Fixture::shipping(&[("a", SECRET)]).await;
    store.source.write("a", "mended");
    store.run().await;
    let history: Vec<_> = store.history("docs", Some("a"), 0).unwrap().try_collect().await.unwrap();
    let hashes = Vec::from_iter(history.iter().map(|entry| entry.to_json()["version"]["hash"].take()));
    assert_eq!(hashes, [secret(), Hash::of(b"mended")].map(|hash| hash.to_string()));
}

#[tokio::test]
async fn whoever_saved_a_redacted_text_must_name_a_base_before_saving_again() {
    let (store, bob) = (Fixture::shipping(&[]).await, || Author::person("bob"));
    store.put("docs", "a", format!("one\n{SECRET}\ntwo\n"), bob()).await.unwrap();
    store.edit("a", "one\ntwo\n").await;
    store.redact("docs", "a", &[]).await.unwrap();
    let old_copy = store.put("docs", "a", format!("one\n{SECRET}\ntwo\nthree\n"), bob()).await;
    assert_eq!(old_copy.unwrap_err().code(), "would_undo");

    let on_current = PutOptions { expect: Expect::Base(Hash::of(b"one\ntwo\n")), ..bob().into() };
    store.put("docs", "a", "one\ntwo\nthree\n", on_current).await.unwrap();
    store.put("docs", "a", "one\ntwo\nthree\nfour\n", bob()).await.unwrap();
}

#[tokio::test]
async fn a_redaction_whose_bytes_could_not_be_freed_says_so_until_a_gc_succeeds() {
    let mut store = Fixture::on(None, Default::default(), |builder| builder).await.ship(&[]).await;
    let other = truemark_tests::Folder::with(&[("Page#name", "1")]);
    store.add("other", other.settings()).await.unwrap();
    store.edit("a", SECRET).await;
    store.edit("a", "mended").await;
    store.while_stopped(|dir| flip_a_byte_of("Page#name", dir)).await;
    assert!(matches!(store.redact("docs", "a", &[]).await, Err(Error::StillStored(_))));
    store.restart().await;
    let status = store.status("docs").await.unwrap();
    assert!(status.urgency == Urgency::Failing && status.reason.unwrap().contains("still on disk"));

    store.sync("other").await.unwrap();
    store.gc(None).await.unwrap();
    assert!(!store_has(&store, SECRET) && store.status("docs").await.unwrap().urgency != Urgency::Failing);
}
