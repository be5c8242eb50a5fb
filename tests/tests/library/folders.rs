//! The folder source, on real files.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::FileExt, net::UnixListener},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use truemark::{Hash, Kind, Outcome, Point, PreserveReason::Conflict, Settings, SettingsChange, Supervisor};
use truemark_tests::{Fixture, Folder, Repo, files, read_files};

use crate::support::{failed, preserved};

#[tokio::test]
async fn bytes_names_and_kinds_go_unchanged_through_sync_export_and_replay() {
    let folder = Folder::with(&[
        ("bom.txt", "\u{feff}text"),
        ("crlf.txt", "a\r\nb\r\n"),
        ("nul", "a\0b"),
        ("empty", ""),
        ("run.sh", "#!/bin/sh"),
    ]);
    for name in [
        "with space",
        "100%",
        "a&b",
        "café/composed",
        "cafe\u{301}/decomposed",
        "Case",
        "case",
        "-dash",
        "line\nbreak",
        "back\\slash",
    ] {
        folder.write(name, name);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for size in [(1 << 20) - 1, 1 << 20, (1 << 20) + 1, 3 << 20] {
        folder.write(&format!("large/{size}"), std::iter::repeat_with(|| random.u8(..)).take(size).collect::<Vec<_>>());
    }
    folder.chmod("run.sh", 0o755);
    folder.symlink("link", "nowhere/at all");
    let (mut store, expected) = (Fixture::following(folder.settings()).await, folder.files());
    let seq = store.seq();
    folder.write("bom.txt", "later");
    store.run().await;
    store.restart().await;

    store.view_at("docs", Point::Seq(seq)).await.unwrap().export(&store.scratch("out")).unwrap();
    assert!(read_files(&store.scratch("out")) == expected);
    assert!(store.files() == folder.files());
    store.assert_verified().await;
}

#[tokio::test]
async fn a_folder_and_a_commit_of_the_same_tree_have_one_fingerprint() {
    let repo = Repo::with(&[("a", "1"), ("b/c", "2"), ("b.d", "3")]);
    let store = Fixture::new().await;
    let from_git = store.add("git", repo.settings()).await.unwrap().fingerprint;
    assert_eq!(store.add("folder", Settings::new(repo.location())).await.unwrap().fingerprint, from_git);
    repo.chmod("a", 0o755);
    assert_ne!(store.sync("folder").await.unwrap().fingerprint, from_git);
}

#[tokio::test]
async fn a_change_of_only_a_binary_file_or_an_executable_bit_is_applied() {
    let folder = Folder::with(&[("logo.png", "\u{89}PNG\0one"), ("run.sh", "true")]);
    let store = Fixture::following(folder.settings()).await;
    folder.write("logo.png", "\u{89}PNG\0two");
    assert_eq!(store.run().await.paths.written, ["logo.png"]);
    folder.chmod("run.sh", 0o755);
    assert_eq!(store.run().await.paths.written, ["run.sh"]);
    assert_eq!(store.files(), folder.files());
}

#[tokio::test]
async fn a_rewrite_with_the_same_size_and_mtime_is_imported_whether_the_cache_is_older_or_not() {
    let folder = Folder::with(&[("a", "000")]);
    let store = Fixture::following(folder.settings()).await;
    let modified = fs::metadata(folder.join("a")).unwrap().modified().unwrap();
    for round in 100..130 {
        if round % 10 == 0 {
            std::thread::sleep(Duration::from_millis(50));
            store.run().await;
        }
        folder.write("a", round.to_string());
        File::open(folder.join("a")).unwrap().set_modified(modified).unwrap();
        store.run().await;
        assert_eq!(store.text("a"), round.to_string());
    }
}

#[tokio::test]
async fn a_file_that_changes_while_it_is_read_is_stored_under_its_own_hash_and_taken_again() {
    let folder = Folder::with(&[("busy", &"0".repeat(3 << 20))]);
    let store = Fixture::following(folder.settings()).await;
    let (file, stop) = (File::options().write(true).open(folder.join("busy")).unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..100_000_u64).take_while(|_| !stop.load(Ordering::Relaxed)) {
                file.write_all_at(&round.to_le_bytes(), round * 4099 % (3 << 20)).unwrap();
                std::thread::sleep(Duration::from_micros(200));
            }
        });
        for _ in 0..3 {
            futures::executor::block_on(store.run());
            assert_eq!(Hash::of(&store.docs().read("busy").unwrap()), store.docs().require("busy").unwrap().hash);
        }
        stop.store(true, Ordering::Relaxed);
    });
    assert!(store.run().await.converged);
    assert!(store.files() == folder.files());
}

#[tokio::test]
async fn a_file_that_grows_past_the_limit_keeps_its_old_copy_until_the_limit_is_raised() {
    let folder = Folder::with(&[("a", "small")]);
    let store = Fixture::following(Settings { max_node_size: 1000, ..folder.settings() }).await;
    folder.write("a", "x".repeat(1234));
    let report = store.run().await;
    let reason = &report.paths.failed[0].reason;
    assert!(failed(&report) == ["a"] && reason.contains("1234") && reason.contains("1000"), "{reason}");
    assert_eq!(store.text("a"), "small");

    store.change(SettingsChange { max_node_size: Some(1234), ..SettingsChange::default() }).await;
    assert!(store.run().await.converged);
    assert_eq!(store.files(), folder.files());
}

#[tokio::test]
async fn a_file_becomes_a_folder_and_back_in_one_run_each() {
    let folder = Folder::with(&[("x", "file")]);
    let store = Fixture::following(folder.settings()).await;
    for path in ["x/y", "x", "x/y"] {
        folder.remove("x");
        folder.write(path, path);
        assert!(store.run().await.converged);
        assert_eq!(store.files(), files(&[(path, path)]));
    }
    store.edit("x/mine", "mine").await;
    folder.remove("x");
    folder.write("x", "file");
    assert_eq!(preserved(&store.run().await), [("x/mine", Conflict)]);
}

#[tokio::test]
async fn links_are_not_followed_special_files_are_ignored_and_pointers_and_bad_names_fail() {
    let outside = Folder::with(&[("secret", "private")]);
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 5\n", "0".repeat(64));
    let folder = Folder::with(&[("video.mp4", &pointer), (".git/config", "left out"), ("sub/.git", "left out")]);
    folder.symlink("out", outside.root());
    let _socket = UnixListener::bind(folder.join("socket")).unwrap();
    fs::write(folder.root().join(OsStr::from_bytes(b"caf\xe9")), "latin-1 name").unwrap();

    let store = Fixture::new().await;
    let report = store.add("docs", folder.settings()).await.unwrap();
    assert_eq!(store.files(), [("out".to_owned(), (Kind::Symlink, outside.location().as_bytes().to_vec()))].into());
    assert_eq!(failed(&report), ["caf\\xe9", "video.mp4"]);
    assert_eq!(report.paths.ignored[0].path, "socket");
    let through_link = Settings { subdir: "out".parse().ok(), ..folder.settings() };
    assert_eq!(store.add("through", through_link).await.unwrap_err().code(), "run_failed");
}

#[tokio::test]
async fn a_root_that_is_a_symlink_is_resolved_by_each_run() {
    let releases = Folder::with(&[("1/a", "one"), ("2/a", "two")]);
    releases.symlink("current", "1");
    let store = Fixture::following(Settings::new(format!("{}/current/", releases.location()))).await;
    releases.remove("current");
    releases.symlink("current", "2");
    store.run().await;
    assert_eq!(store.text("a"), "two");
}

#[tokio::test]
async fn the_store_is_never_content() {
    let folder = Folder::with(&[("a", "1")]);
    let supervisor = Supervisor::open(folder.join("deep/store")).await.unwrap();
    assert_eq!(supervisor.add("docs", folder.settings()).await.unwrap().paths.written, ["a"]);
    assert_eq!(supervisor.sync("docs").await.unwrap().outcome, Outcome::Skipped);
    assert!(supervisor.add("inside", Settings::new(folder.join("deep/store/log").to_str().unwrap())).await.is_err());
}

#[tokio::test]
async fn a_subdirectory_in_the_wrong_case_fails_once_with_a_suggestion_and_recovers() {
    let folder = Folder::with(&[("docs/a", "1")]);
    let subdir = |name: &str| SettingsChange { subdir: Some(name.parse().ok()), ..SettingsChange::default() };
    let store = Fixture::following(subdir("docs").applied_to(&folder.settings())).await;
    store.change(subdir("Docs")).await;
    let report = store.run().await;
    assert!(report.reason.unwrap().contains("--subdir docs"));
    for _ in 0..20 {
        assert_eq!(store.run().await.seq, report.seq);
    }
    store.change(subdir("docs")).await;
    assert!(store.run().await.converged);
    assert_eq!(store.files(), files(&[("a", "1")]));
}

#[tokio::test]
async fn include_and_exclude_rules_read_as_in_gitignore() {
    let folder = Folder::with(
        &["a.md", "a.txt", "#notes", "build/b.md", "docs/c.md", "docs/drafts/d.md", "docs/build", "src/docs/e.txt"]
            .map(|path| (path, "1")),
    );
    let cases: [(&[&str], &[&str], &[&str]); 6] = [
        (&["*.md"], &["build/"], &["a.md", "docs/c.md", "docs/drafts/d.md"]),
        (&["/docs", "!docs/drafts"], &["build/"], &["docs/build", "docs/c.md"]),
        (&["docs/"], &["*.md", "!c.md"], &["docs/build", "docs/c.md", "src/docs/e.txt"]),
        (&["./docs/*.md"], &[], &["docs/c.md"]),
        (&["#notes"], &[], &["#notes"]),
        (&["!*.md"], &["docs", "!docs/build"], &["#notes", "a.txt"]),
    ];
    let store = Fixture::new().await;
    for (number, (include, exclude, taken)) in cases.into_iter().enumerate() {
        let list = |globs: &[&str]| globs.iter().map(ToString::to_string).collect();
        let settings = Settings { include: list(include), exclude: list(exclude), ..folder.settings() };
        assert_eq!(
            store.add(&format!("case{number}"), settings).await.unwrap().paths.written,
            taken,
            "{include:?} {exclude:?}"
        );
    }
}

#[tokio::test]
async fn export_writes_nothing_outside_its_folder_and_nothing_into_one_that_is_in_use() {
    let (outside, folder) = (Folder::with(&[]), Folder::with(&[("a", "1")]));
    folder.symlink("out", outside.root());
    let store = Fixture::following(folder.settings()).await;
    assert_eq!(store.put("docs", "out/escape", "1", truemark_tests::ada()).await.unwrap_err().code(), "path_clash");
    store.docs().export(&store.scratch("new/folder")).unwrap();
    assert_eq!((read_files(&store.scratch("new/folder")), outside.files()), (folder.files(), files(&[])));
    assert_eq!(store.docs().export(&store.scratch("new")).unwrap_err().code(), "not_empty");

    store.edit(&format!("b/{}", "n".repeat(300)), "no file system takes this name").await;
    store.edit(&format!("{}/c", "n".repeat(300)), "nor this folder's").await;
    let Err(truemark::Error::Incomplete(left_out)) = store.docs().export(&store.scratch("rest")) else { panic!() };
    assert_eq!(left_out.iter().map(|node| node.path.len()).collect::<Vec<_>>(), [302, 302]);
    assert_eq!(read_files(&store.scratch("rest")), folder.files());
}

#[tokio::test]
async fn listing_only_the_changes_ends_where_a_full_listing_does() {
    let (folder, mut random) = (Folder::with(&[("keep.md", "1")]), fastrand::Rng::with_seed(3));
    let settings = Settings { include: vec!["*.md".into()], max_node_size: 20, max_shrink: 100, ..folder.settings() };
    let store = Fixture::following(settings.clone()).await;
    for step in 0..120 {
        for _ in 0..random.usize(1..5) {
            let parts: Vec<_> =
                (0..random.usize(1..4)).map(|_| ["a.md", "b.md", "c", ".GIT"][random.usize(..4)]).collect();
            let path = parts.join("/");
            // Whatever is in the way goes first, so files and folders take each other's places.
            (1..parts.len()).for_each(|depth| drop(fs::remove_file(folder.join(&parts[..depth].join("/")))));
            drop(fs::remove_file(folder.join(&path)).or_else(|_| fs::remove_dir_all(folder.join(&path))));
            match random.u8(..5) {
                0 => {}
                1 => folder.write(&path, "past the limit of twenty bytes"),
                _ => folder.write(&path, random.u8(..3).to_string()),
            }
        }
        if step % 10 == 0 {
            // The cache then runs ahead of the partition.
            store.run_with(crate::support::DRY_RUN).await;
            continue;
        }
        let (followed, afresh) = (store.run().await, store.add(&format!("p{step}"), settings.clone()).await.unwrap());
        assert_eq!(followed.fingerprint, afresh.fingerprint, "at step {step}");
    }
    store.assert_verified().await;
}

#[tokio::test]
async fn every_change_of_a_folders_names_is_seen_even_if_its_mtime_is_put_back() {
    let folder = Folder::with(&[("d/a", "1"), ("d/b", "2"), ("d/e/c", "3")]);
    let (store, inner) = (Fixture::following(folder.settings()).await, folder.join("d"));
    let changes: [&dyn Fn(); 5] = [
        &|| folder.write("d/new", "4"),
        &|| fs::remove_file(inner.join("a")).unwrap(),
        &|| fs::rename(inner.join("e"), inner.join("f")).unwrap(),
        &|| fs::remove_file(inner.join("b")).map(|()| folder.write("d/b/below", "5")).unwrap(),
        &|| folder.write("d/new", "edited in place"),
    ];
    for change in changes {
        // Long enough for the run to trust the folder's stamp.
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        store.run().await;
        let modified = fs::metadata(&inner).unwrap().modified().unwrap();
        change();
        fs::File::open(&inner).unwrap().set_modified(modified).unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        assert!(store.run().await.converged);
        assert_eq!(store.files(), folder.files());
    }
}
