//! A push sends both halves of a move, or neither.

use std::os::unix::fs::MetadataExt;

use futures::executor::block_on;
use truemark::{PushOptions, Selection, Settings};
use truemark_tests::{Folder, Repo, ada, files};

use crate::git_support::{Follower, NAME, Repository, held_back};

fn tree(repository: &Repository) -> String {
    repository.git(&["ls-tree", "-r", "--name-only", "main"]).replace('\n', " ")
}

#[test]
fn half_a_move_is_not_sent_by_choosing_its_author_or_its_path() {
    let folder = Folder::with(&[("a", "1")]);
    let follower = Follower::synced(folder.settings());
    follower.rename("ada", "a", "b");
    follower.put("bob", "b", "2");
    let by_path = |path: &str| Selection { paths: vec![path.parse().unwrap()], author: None };
    for selection in [Selection { paths: Vec::new(), author: Some("ada".into()) }, by_path("a"), by_path("b")] {
        let report = block_on(follower.supervisor.push_only(NAME, selection, PushOptions::default())).unwrap();
        assert!(report.sent.is_empty() && report.held_back[0].reason.contains("it was moved"), "{report:#?}");
        assert_eq!(folder.files(), files(&[("a", "1")]));
    }
    follower.push(None);
    assert_eq!(folder.files(), files(&[("b", "2")]));
}

#[test]
fn a_file_stays_in_git_while_its_new_path_is_held_back_or_claimed() {
    for to in ["excluded", "module/a", "crlf.txt", "taken", "claimed"] {
        let repository = Repository::with(&[("a", "one\r\n"), (".gitattributes", "*.txt text\n")]);
        repository.add_submodule("module");
        repository.commit(&[]);
        let follower = Follower::synced(Settings {
            exclude: vec!["/excluded".into()],
            submodules: false,
            ..repository.in_place()
        });
        block_on(follower.supervisor.claim(NAME, "claimed", ada())).unwrap();
        follower.rename("ada", "a", to);
        follower.put("ada", "other", "goes");
        repository.commit(&[("taken", "upstream's")]);
        let report = follower.try_push(None).unwrap();
        assert_eq!(held_back(&report), if to == "claimed" { vec!["a"] } else { vec!["a", to] });
        assert_eq!(tree(&repository), ".gitattributes a module other taken");
    }
}

#[test]
fn a_chain_of_moves_is_held_back_whole_and_so_is_what_needs_its_place() {
    let repository = Repository::with(&[("a", "1"), ("b", "two\r\n"), (".gitattributes", "*.txt text\n")]);
    let (follower, tip) = (Follower::synced(repository.in_place()), repository.git(&["rev-parse", "main"]));
    follower.rename("ada", "b", "c.txt");
    follower.rename("ada", "a", "b");
    follower.put("ada", "a/new", "text");
    assert_eq!(held_back(&follower.try_push(None).unwrap()), ["a", "a/new", "b", "c.txt"]);
    assert_eq!(repository.git(&["rev-parse", "main"]), tip);
}

#[test]
fn a_file_stays_in_a_folder_that_ignores_its_new_path_or_has_no_room_there() {
    for (from, to) in [("a", "build/a"), ("a", "plain/a"), ("dir/b", "dir")] {
        let repo = Repo::with(&[(".gitignore", "build/\n.env\n"), ("a", "1"), ("dir/b", "2"), ("dir/.env", "secret")]);
        // Git ignores this file but not a folder of its name, so the partition does not know that a file is in the way.
        repo.write(".git/info/exclude", "/plain\n!/plain/\n");
        repo.write("plain", "ignored");
        repo.chmod("dir/b", 0o600);
        let follower = Follower::synced(Settings::new(repo.location()));
        if to == "dir" {
            follower.rename("ada", from, "aside");
            follower.rename("ada", "aside", to);
        } else {
            follower.rename("ada", from, to);
        }
        let report = follower.try_push(None).unwrap();
        assert!(report.sent.is_empty() && report.held_back.len() == 2, "{report:#?}");
        assert_eq!(["a", "dir/b"].map(|path| std::fs::read_to_string(repo.join(path)).unwrap()), ["1", "2"]);
        assert_eq!(repo.join("dir/b").metadata().unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_folder_takes_a_swap_and_a_move_below_the_files_own_name() {
    let folder = Folder::with(&[("a", "1"), ("b", "2"), ("guide", "3")]);
    let follower = Follower::synced(folder.settings());
    for (from, to) in [("a", "aside"), ("b", "a"), ("aside", "b"), ("guide", "guide/index")] {
        follower.rename("ada", from, to);
    }
    follower.push(None);
    assert_eq!(folder.files(), files(&[("a", "2"), ("b", "1"), ("guide/index", "3")]));
}
