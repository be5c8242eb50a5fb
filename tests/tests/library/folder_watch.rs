//! A folder source that is watched. Its polls are a day apart, so only notifications can bring a change.

use std::{fs, time::Duration};

use futures::TryStreamExt;
use truemark::Settings;
use truemark_folders::{Checkout, Partition};
use truemark_tests::{Fixture, Folder, Repo, eventually};

/// Returns once a save has been imported, and so the watcher is running.
async fn watching(folder: &Folder, settings: Settings) -> Fixture {
    let store = Fixture::configured(|builder| builder.background(true)).await;
    store
        .add("docs", Settings { every: Some(Duration::from_secs(86_400)), max_shrink: 100, ..settings })
        .await
        .unwrap();
    // The first poll comes within half a minute and may bring one of these, but not both.
    for round in ["1", "2"] {
        eventually("a save is imported", async || {
            if fs::read_to_string(folder.join("probe")).is_ok_and(|text| text == round) {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            store.docs().read("probe").is_ok_and(|text| &*text == round.as_bytes())
                || (folder.write("probe", round), false).1
        })
        .await;
    }
    store
}

#[tokio::test]
async fn seeded_saves_deletes_and_moves_of_files_and_folders_are_imported_without_a_poll() {
    let (folder, mut random) = (Folder::with(&[("a/a", "1")]), fastrand::Rng::with_seed(2));
    let store = watching(&folder, folder.settings()).await;
    for step in 0..25 {
        let path = (0..random.usize(1..3)).map(|_| ["a", "b"][random.usize(..2)]).collect::<Vec<_>>().join("/");
        match random.u8(..6) {
            0 => drop(fs::rename(folder.join(&path), folder.join(&format!("moved{step}")))),
            1 => drop(fs::remove_file(folder.join(&path)).or_else(|_| fs::remove_dir_all(folder.join(&path)))),
            _ => {
                drop((fs::remove_file(folder.join(&path[..1])), fs::remove_dir_all(folder.join(&path))));
                folder.write(&path, step.to_string());
            }
        }
        eventually(&format!("step {step} is imported"), async || store.files() == folder.files()).await;
        if step % 8 == 0 {
            assert_eq!(store.run().await.written, 0, "a walk agrees");
        }
    }
    store.assert_verified().await;
}

#[tokio::test]
async fn a_save_in_a_checkout_inside_the_folder_is_not_imported() {
    let folder = Folder::with(&[("a", "1")]);
    fs::create_dir(folder.join("work")).unwrap();
    let store = watching(&folder, folder.settings()).await;
    Checkout::create(Partition::of(&store, "docs"), folder.join("work")).unwrap().update().unwrap();
    for text in ["2", "3"] {
        ["work/a", "a"].into_iter().for_each(|path| folder.write(path, text));
        eventually("the save is imported", async || store.text("a") == text).await;
        assert_eq!(store.files().into_keys().collect::<Vec<_>>(), ["a", "probe"]);
    }
}

#[tokio::test]
async fn a_save_is_read_without_a_walk_and_what_git_ignores_stays_out() {
    let repo = Repo::with(&[(".gitignore", ".env\n"), ("a", "1"), ("linked", "1")]);
    // A write through a hard link elsewhere notifies nobody here, so only a walk finds it.
    let elsewhere = Folder::with(&[]);
    fs::hard_link(repo.join("linked"), elsewhere.join("linked")).unwrap();
    let store = watching(&repo, Settings::new(repo.location())).await;
    let mut walks = 0;
    for text in ["2", "3", "4"] {
        elsewhere.write("linked", text);
        repo.write(".env", "secret");
        repo.write("a", text);
        eventually("the save is imported", async || store.text("a") == text).await;
        walks += usize::from(store.text("linked") == text);
    }
    assert!(walks <= 1 && store.docs().get(".env").unwrap().is_none(), "only the first poll may walk");
    store.run().await;
    assert_eq!(store.text("linked"), "4");
}

#[tokio::test]
async fn a_deploy_in_progress_is_imported_as_one_commit() {
    let folder = Folder::with(&[("keep", "1")]);
    let store = watching(&folder, folder.settings()).await;
    let cursor = store.docs().cursor();
    // It has a file open throughout, so that a pause of this thread does not look like its end.
    let mut log = fs::File::create(folder.join("deploy.log")).unwrap();
    for number in 0..20 {
        std::io::Write::write_all(&mut log, b".").unwrap();
        folder.write(&format!("d/{number}"), "new");
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    drop(log);
    eventually("it is imported", async || store.files() == folder.files()).await;
    let batches: Vec<_> = store.changes("docs", Some(cursor)).await.unwrap().try_collect().await.unwrap();
    assert_eq!(batches.iter().map(|batch| batch.changes.len()).filter(|count| *count > 0).collect::<Vec<_>>(), [21]);
}
