//! A force-push upstream neither takes a pushed edit away unnoticed, nor is undone by a push.

use std::time::Duration;

use futures::executor::block_on;
use truemark::{
    OnConflict,
    PreserveReason::{Added, Conflict, Edited},
    Resolution, Settings,
};

use crate::{
    git_support::{Follower, Repository, held_back, script},
    support::preserved,
};

/// Forty numbered lines, of which those in `edited` are changed.
fn page(edited: &[usize]) -> String {
    (1..=40).map(|line| format!("{line}{}\n", if edited.contains(&line) { " edited" } else { "" })).collect()
}

/// A store that has pushed an edit of line 2. The repository's clone has not seen it.
fn pushed() -> (Repository, Follower) {
    let repository = Repository::with(&[("a", &page(&[]))]);
    let follower = Follower::synced(Settings { on_conflict: OnConflict::Merge, ..repository.in_place() });
    follower.put("ada", "a", &page(&[2]));
    follower.push(None);
    (repository, follower)
}

/// Commits `text` on top of upstream's tip and syncs, and then makes the clone forget both that and the pushes.
fn commit_on_top(repository: &Repository, follower: &Follower, text: &str) {
    let stale = repository.work(&["rev-parse", "HEAD"]);
    repository.switch("main");
    repository.commit(&[("a", text)]);
    follower.converge();
    repository.work(&["reset", "--hard", &stale]);
}

/// Expects a conflict that no push sends, and whose merge has the `edited` lines.
#[track_caller]
fn assert_merges_to(repository: &Repository, follower: &Follower, edited: &[usize]) {
    let report = follower.try_push(None).unwrap();
    assert_eq!((preserved(&report.sync), held_back(&report)), (vec![("a", Conflict)], vec!["a"]));
    assert!(report.sync.paths.preserved[0].detail.as_ref().unwrap().contains("rewritten"));
    follower.resolve("ada", "a", Resolution::Merge);
    follower.push(None);
    assert_eq!(repository.git(&["show", "main:a"]), page(edited).trim());
}

#[test]
fn a_dropped_edit_comes_back_although_the_file_changed_before_and_in_the_rewrite() {
    let (repository, follower) = pushed();
    commit_on_top(&repository, &follower, &page(&[2, 10]));
    repository.commit(&[("a", &page(&[18]))]);
    assert_merges_to(&repository, &follower, &[2, 18]);
}

#[test]
fn a_dropped_edit_whose_base_was_freed_is_a_conflict_that_no_merge_settles() {
    let (repository, follower) = pushed();
    commit_on_top(&repository, &follower, &page(&[2, 10]));
    block_on(follower.supervisor.gc(Some(Duration::ZERO))).unwrap();
    repository.commit(&[("a", &page(&[18]))]);
    assert_eq!(preserved(&follower.sync()), [("a", Conflict)]);
    assert!(follower.text("a").contains("\n2 edited"));
}

#[test]
fn a_rewrite_that_has_the_edit_or_what_replaced_it_restores_nothing() {
    for second_line in ["\n2 edited", "\n2 replaced"] {
        let (repository, follower) = pushed();
        let text = |edited: &[usize]| page(edited).replace("\n2 edited", second_line);
        commit_on_top(&repository, &follower, &text(&[2]));
        repository.commit(&[("a", &text(&[2, 18]))]);
        follower.converge();
        assert_eq!(follower.text("a"), text(&[2, 18]));
    }
}

#[test]
fn all_dropped_pushes_to_one_file_come_back_however_many_they_are() {
    for last in [4, 24] {
        let (repository, follower) = pushed();
        let mut edited = vec![2];
        for line in (4..=last).step_by(2) {
            edited.push(line);
            follower.put("ada", "a", &page(&edited));
            follower.push(None);
        }
        repository.commit(&[("a", &page(&[30]))]);
        edited.push(30);
        assert_merges_to(&repository, &follower, &edited);
    }
}

#[test]
fn pushes_that_are_dropped_one_after_the_other_each_come_back() {
    let (repository, follower) = pushed();
    let first = repository.git(&["rev-parse", "main"]);
    follower.put("ada", "a", &page(&[2, 18]));
    follower.push(None);
    repository.git(&["update-ref", "refs/heads/main", &first]);
    assert_eq!(preserved(&follower.sync()), [("a", Edited)]);
    repository.commit(&[("a", &page(&[30]))]);
    assert_merges_to(&repository, &follower, &[2, 18, 30]);
}

#[test]
fn a_dropped_push_joins_the_edit_that_was_made_on_it() {
    let (repository, follower) = pushed();
    follower.put("bob", "a", &page(&[2, 18]));
    repository.commit(&[("a", &page(&[30]))]);
    assert_merges_to(&repository, &follower, &[2, 18, 30]);
    assert!(repository.git(&["log", "-1", "--format=%an %b"]).starts_with("bob Co-authored-by: ada"));
}

#[test]
fn what_a_rewrite_removed_stays_held_back_if_it_is_moved_before_or_after() {
    for is_moved_first in [false, true] {
        let repository = Repository::with(&[("a", "1")]);
        let follower = Follower::synced(repository.in_place());
        follower.put("ada", "conf/key", "secret");
        follower.push(None);
        repository.commit(&[]);
        if !is_moved_first {
            assert_eq!(preserved(&follower.sync()), [("conf/key", Added)]);
        }
        follower.rename("ada", "conf", "config");
        assert_eq!(held_back(&follower.try_push(None).unwrap()), ["config/key"]);
        assert_eq!(repository.git(&["ls-tree", "--name-only", "main"]), "a");
        follower.resolve("ada", "config/key", Resolution::Ours);
        follower.push(None);
    }
}

#[test]
fn a_branch_that_is_rewound_during_a_push_does_not_get_the_removed_commit_back() {
    let repository = Repository::with(&[("a", "1")]);
    let clean = repository.git(&["rev-parse", "main"]);
    repository.commit(&[("secret", "1")]);
    let follower = Follower::synced(repository.in_place());
    follower.put("ada", "a", "2");
    // The signing program runs after the push has read the branch's tip, and before it sends.
    let (signer, bare) = (repository.dir.path().join("sign"), repository.bare.display());
    let sign = r"cat > /dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo signature";
    script(&signer, &format!("git --git-dir='{bare}' update-ref refs/heads/main {clean}; {sign}"));
    repository.git(&["config", "commit.gpgSign", "true"]);
    repository.git(&["config", "gpg.format", "openpgp"]);
    repository.git(&["config", "gpg.program", signer.to_str().unwrap()]);
    follower.push(None);
    assert_eq!(repository.git(&["rev-parse", "main~"]), clean);
    assert_eq!((follower.paths(), follower.text("a")), (vec!["a".into()], "2".into()));
}
