//! What a folder source leaves out: what git ignores, stores, mirrors and checkouts.

use std::time::Duration;

use truemark::{Outcome, Report, Settings, SettingsChange, Supervisor};
use truemark_folders::{Checkout, Mirror, MirrorOptions, Partition};
use truemark_tests::{Fixture, Folder, Repo};

use crate::support::failed;

fn ignored(report: &Report) -> Vec<&str> {
    report.paths.ignored.iter().map(|ignored| ignored.path.as_str()).collect()
}

fn paths(store: &Fixture) -> Vec<String> {
    store.files().into_keys().collect()
}

async fn add(source: &std::path::Path) -> (Fixture, Report) {
    let store = Fixture::new().await;
    let report = store.add("docs", Settings::new(source.to_str().unwrap())).await.unwrap();
    (store, report)
}

#[tokio::test]
async fn untracked_files_that_git_ignores_are_left_out_and_named_unless_no_ignore_is_set() {
    let repo = Repo::with(&[("index.html", "1"), ("kept.log", "tracked"), ("cache/kept", "tracked")]);
    repo.write(".gitignore", "\u{feff}.env\r\n*.log\r\nbuild/\r\ncache\r\n");
    repo.write(".git/info/exclude", "private\n");
    for path in [".env", "new.log", "build/a", "build/b", "cache/new", "private", "untracked"] {
        repo.write(path, "1");
    }
    let (store, report) = add(repo.root()).await;
    assert_eq!(paths(&store), [".gitignore", "cache/kept", "index.html", "kept.log", "untracked"]);
    assert_eq!(ignored(&report), [".env", "build", "cache/new", "new.log", "private"]);
    assert!(report.converged && report.paths.ignored[0].reason.contains("--no-ignore"));
    assert_eq!(store.run().await.outcome, Outcome::Skipped);

    store.change(SettingsChange { no_ignore: Some(true), ..SettingsChange::default() }).await;
    assert!(store.run().await.converged);
    assert_eq!(store.files(), repo.files());
}

#[tokio::test]
async fn a_gitignore_file_outside_any_repository_is_only_content() {
    let folder = Folder::with(&[(".gitignore", "*.log\n"), ("a.log", "1")]);
    assert_eq!(add(folder.root()).await.0.files(), folder.files());
}

#[tokio::test]
async fn rules_above_the_root_hold_and_a_nested_repository_or_work_tree_has_its_own() {
    let repo = Repo::with(&[(".gitignore", ".env\n*.log\n"), ("site/a", "1")]);
    repo.git(&["init", "-q", "site/nested"]);
    repo.git(&["worktree", "add", "-q", "site/linked"]);
    for path in ["site/.env", "site/nested/a.log", "site/nested/secret", "site/linked/.env", "site/linked/b.log"] {
        repo.write(path, "1");
    }
    repo.git(&["-C", "site/linked", "add", "-f", "b.log"]);
    repo.write("site/nested/.gitignore", "secret\n");
    assert_eq!(ignored(&add(&repo.join("site")).await.1), [".env", "linked/.env", "nested/secret"]);
}

#[tokio::test]
async fn a_root_whose_whole_content_is_ignored_is_taken_but_a_lone_secret_is_not() {
    let rules = "dist/\nout/*\n!out/.gitkeep\n.env\n";
    let repo = Repo::with(&[(".gitignore", rules), ("out/.gitkeep", ""), ("own/.gitignore", "*\n!.gitignore\n")]);
    for root in ["dist", "dist/deep", "out", "own"] {
        repo.write(&format!("{root}/assets/app.js"), "1");
        let (store, report) = add(&repo.join(root)).await;
        assert!(ignored(&report).is_empty() && store.text("assets/app.js") == "1", "{root}");
    }
    repo.write("config/.env", "secret");
    assert_eq!(ignored(&add(&repo.join("config")).await.1), [".env"]);
}

#[tokio::test]
async fn seeded_changes_to_files_rules_and_the_index_leave_out_what_git_does() {
    let (repo, mut random) = (Repo::with(&[("keep", "1")]), fastrand::Rng::with_seed(5));
    let store = Fixture::following(Settings::new(repo.location())).await;
    let rules = ["a", "/a", "d/", "*.x", "!b.x", "d/*", "!d/e", "**/e/a", "{a,b.x}", "[ab]*", "e", "!a", "# a", ""];
    for step in 0..60 {
        let folder = ["", "d/", "e/", "d/e/"][random.usize(..4)];
        let path = format!("{folder}{}", ["a", "b.x", "c.x"][random.usize(..3)]);
        repo.write(&path, "1");
        match random.u8(..5) {
            0 => drop(repo.git(&["add", "-f", &path])),
            1 => drop(repo.git(&["rm", "-q", "--cached", "--ignore-unmatch", &path])),
            _ => repo.write(&format!("{folder}.gitignore"), [0; 3].map(|_| random.choice(rules).unwrap()).join("\n")),
        }
        if step % 2 == 0 {
            // Verdicts are reused only once the index is older than a clock tick.
            std::thread::sleep(Duration::from_millis(25));
        }
        store.run_with(crate::support::approve(&store.run().await)).await;
        let listed = repo.git(&["ls-files", "--cached", "--others", "--exclude-standard"]);
        let mut expected: Vec<_> = listed.lines().collect();
        expected.sort_unstable();
        assert_eq!(paths(&store), expected, "at step {step}");
    }
}

#[tokio::test]
async fn tracked_files_are_known_in_each_kind_of_index() {
    for (format, options) in [
        ("sha256", "update-index --index-version 2"),
        ("sha1", "update-index --index-version 4"),
        ("sha1", "update-index --split-index"),
        ("sha1", "-c index.skipHash=true update-index --force-write-index"),
        ("sha256", "-c index.skipHash=true update-index --force-write-index"),
    ] {
        let folder =
            Folder::with(&[(".gitignore", "*.log\n"), ("d/kept.log", "1"), ("kept.log", "1"), ("new.log", "1")]);
        for line in [&format!("init -q --object-format={format}"), "add -f d kept.log", options] {
            truemark_tests::git(folder.root(), &line.split(' ').collect::<Vec<_>>());
        }
        assert_eq!(ignored(&add(folder.root()).await.1), ["new.log"], "{format} {options}");
    }
}

#[tokio::test]
async fn a_damaged_index_fails_the_run_and_lets_no_ignored_file_in() {
    let repo = Repo::with(&[(".gitignore", ".env\n")]);
    let (store, _) = add(repo.root()).await;
    repo.write(".env", "secret");
    repo.write(".git/index", "not an index, but long enough to be taken for one");
    assert!(store.run().await.reason.unwrap().contains("--no-ignore"));
    assert_eq!(paths(&store), [".gitignore"]);
}

#[tokio::test]
async fn another_store_is_never_imported_or_pushed_into() {
    let folder = Folder::with(&[("a", "1"), ("notes/format", "truemark is not here")]);
    let other = Supervisor::open(folder.join("other")).await.unwrap();
    other.add("docs", Folder::with(&[("b", "2")]).settings()).await.unwrap();
    let store = Fixture::new().await;
    let report = store.add("docs", Settings { no_ignore: true, ..folder.settings() }).await.unwrap();
    assert_eq!((ignored(&report), failed(&report)), (vec!["other"], vec![]));
    assert_eq!(paths(&store), ["a", "notes/format"]);
    for inside in ["other", "other/packs"] {
        assert!(store.add("inside", Settings::new(folder.join(inside).to_str().unwrap())).await.is_err());
    }

    store.edit("other/packs/new", "1").await;
    assert!(store.push("docs", Default::default()).await.unwrap().held_back[0].reason.contains("store"));
    assert!(!folder.join("other/packs/new").exists());
}

#[tokio::test]
async fn a_mirror_and_a_checkout_inside_their_own_source_are_left_out_and_named() {
    let folder = Folder::with(&[("a", "1")]);
    folder.symlink("link", "a");
    let store = Fixture::following(folder.settings()).await;
    let docs = Partition::of(&store, "docs");
    let mirror = Mirror::new(docs.clone(), folder.join("current"), MirrorOptions::default()).unwrap();
    let mut checkout = Checkout::create(docs, folder.join("work")).unwrap();
    for text in ["2", "3"] {
        assert!(mirror.publish().unwrap().published);
        checkout.update().unwrap();
        assert!(store.run().await.converged && !mirror.publish().unwrap().published);
        folder.write("a", text);
        assert_eq!(ignored(&store.run().await), ["current", "work"]);
        assert_eq!(paths(&store), ["a", "link"]);
    }
}
