//! Pushing to a branch for review.

use truemark::{Resolution, Settings};

use crate::git_support::{Follower, Repository, both_ways, held_back};

const REVIEW: Option<&str> = Some("review/docs");

fn merge_review(repository: &Repository) {
    repository.switch("main");
    repository.work(&["merge", "--no-ff", "-m", "Merge", "origin/review/docs"]);
    repository.work(&["push", "origin", "main"]);
}

fn squash_review(repository: &Repository) {
    repository.switch("main");
    repository.work(&["merge", "--squash", "origin/review/docs"]);
    repository.commit(&[]);
}

#[test]
fn a_branch_for_review_grows_without_forcing_and_settles_when_it_is_merged() {
    both_ways(&[("a", "1"), ("b", "1")], |repository, settings| {
        repository.git(&["config", "receive.denyNonFastForwards", "true"]);
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "2");
        let first = follower.push(REVIEW);
        assert_eq!((first.sync.preserved, repository.git(&["show", "main:a"])), (Some(1), "1".into()));
        assert_eq!(follower.push(REVIEW).revision, first.revision);

        repository.commit(&[("b", "upstream moved")]);
        assert_eq!(follower.push(REVIEW).revision, first.revision);
        follower.put("ada", "a", "3");
        follower.put("ada", "c", "new");
        follower.push(REVIEW);
        assert_eq!(Some(repository.git(&["rev-parse", "review/docs~"])), first.revision);

        merge_review(repository);
        assert_eq!(follower.converge().paths.settled, ["a", "c"]);
        repository.fsck();
    });
}

#[test]
fn a_branch_for_review_that_was_merged_or_deleted_starts_again_from_upstream() {
    both_ways(&[("a", "1")], |repository, settings| {
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "2");
        follower.push(REVIEW);
        merge_review(repository);
        let head = repository.commit(&[("later", "1")]);
        follower.converge();
        follower.delete("ada", "later");
        follower.push(REVIEW);
        assert_eq!(repository.git(&["rev-parse", "review/docs~"]), head);

        repository.git(&["branch", "-D", "review/docs"]);
        follower.push(REVIEW);
        merge_review(repository);
        follower.converge();
    });
}

#[test]
fn a_branch_for_review_that_was_squashed_can_delete_a_file_that_is_newer_than_itself() {
    both_ways(&[("a", "1")], |repository, settings| {
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "2");
        follower.push(REVIEW);
        repository.commit(&[("a", "2"), ("later", "1")]);
        follower.converge();
        follower.put("ada", "b", "new");
        follower.delete("ada", "later");
        follower.push(REVIEW);
        merge_review(repository);
        assert_eq!(follower.converge().paths.settled, ["b", "later"]);
    });
}

#[test]
fn a_reviewers_edit_on_the_branch_is_not_undone() {
    both_ways(&[("a", "1")], |repository, settings| {
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "tpyo");
        follower.push(REVIEW);
        repository.switch("review/docs");
        repository.commit(&[("a", "typo")]);
        follower.put("ada", "b", "new");
        assert_eq!(held_back(&follower.try_push(REVIEW).unwrap()), ["a"]);
        assert_eq!(repository.git(&["show", "review/docs:a", "review/docs:b"]), "typonew");
    });
}

#[test]
fn what_was_reverted_on_the_branch_is_not_sent_again() {
    for has_upstream_moved in [false, true] {
        both_ways(&[("a", "1"), ("b", "1")], |repository, settings| {
            let follower = Follower::synced(settings);
            follower.put("ada", "a", "2");
            follower.delete("ada", "b");
            follower.put("ada", "creds.env", "secret");
            follower.push(REVIEW);
            if has_upstream_moved {
                repository.commit(&[("later", "1")]);
            }
            repository.switch("review/docs");
            repository.work(&["rm", "creds.env"]);
            repository.commit(&[("a", "1"), ("b", "1")]);
            follower.put("ada", "c", "new");
            assert_eq!(held_back(&follower.try_push(REVIEW).unwrap()), ["a", "b", "creds.env"]);
            assert_eq!(repository.git(&["diff", "--name-only", "main...review/docs"]), "c");
        });
    }
}

#[test]
fn what_was_amended_out_of_the_branch_is_not_sent_again_until_it_is_resolved() {
    both_ways(&[("a", "1")], |repository, settings| {
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "2");
        follower.put("ada", "creds.env", "secret");
        follower.push(REVIEW);
        repository.switch("review/docs");
        repository.work(&["rm", "creds.env"]);
        repository.work(&["commit", "--amend", "--no-edit"]);
        repository.work(&["push", "--force", "origin", "HEAD"]);
        follower.put("ada", "c", "new");
        assert_eq!(held_back(&follower.try_push(REVIEW).unwrap()), ["creds.env"]);
        assert_eq!(repository.git(&["diff", "--name-only", "main...review/docs"]), "a\nc");
        follower.resolve("ada", "creds.env", Resolution::Ours);
        follower.push(REVIEW);
    });
}

#[test]
fn a_line_that_is_edited_again_after_a_squash_merges_cleanly() {
    both_ways(&[("docs/a", "one\n"), ("docs/b", "b\n")], |repository, settings| {
        let follower = Follower::synced(Settings { subdir: "docs".parse().ok(), ..settings });
        for (round, text) in ["two\n", "three\n", "one\n"].into_iter().enumerate() {
            follower.put("ada", "a", text);
            follower.put("ada", &format!("new{round}"), text);
            follower.push(REVIEW);
            squash_review(repository);
            assert_eq!(follower.converge().paths.settled.len(), 2);
            // Upstream's later work on what was squashed must survive the next merge.
            repository.work(&["rm", &format!("docs/new{round}")]);
            repository.commit(&[("docs/b", text)]);
            follower.converge();
        }
        assert_eq!(follower.paths(), ["a", "b"]);
        repository.assert_clones_clean();
    });
}

#[test]
fn merging_upstream_into_the_branch_keeps_a_reviewers_work_or_is_not_done() {
    both_ways(&[("a", "1"), ("b", "1")], |repository, settings| {
        let follower = Follower::synced(settings);
        follower.put("ada", "a", "2");
        follower.push(REVIEW);
        squash_review(repository);
        repository.switch("review/docs");
        repository.commit(&[("b", "reviewer")]);
        follower.converge();
        follower.put("ada", "a", "3");
        follower.push(REVIEW);
        assert_eq!(repository.git(&["show", "review/docs:a", "review/docs:b"]), "3reviewer");

        repository.switch("main");
        repository.commit(&[("a", "3"), ("b", "upstream")]);
        follower.converge();
        follower.put("ada", "a", "4");
        assert_eq!(held_back(&follower.try_push(REVIEW).unwrap()), ["a"]);
        assert_eq!(repository.git(&["show", "review/docs:b"]), "reviewer");
    });
}

#[test]
fn a_branch_for_review_takes_changes_for_one_followed_branch_only() {
    for (first, second) in [("main", "release"), ("release", "main")] {
        both_ways(&[("a", "1")], |repository, settings| {
            repository.git(&["branch", "release"]);
            repository.commit(&[("later", "1")]);
            let on = |branch: &str| Follower::synced(Settings { reference: Some(branch.into()), ..settings.clone() });
            let (one, other) = (on(first), on(second));
            one.put("ada", "a", "2");
            let tip = one.push(REVIEW).revision;
            other.put("bob", "b", "new");
            let report = other.try_push(REVIEW).unwrap();
            assert!(report.held_back[0].reason.contains(&format!("meant for `{first}`")), "{report:#?}");
            assert_eq!(Some(repository.git(&["rev-parse", "review/docs"])), tip);
        });
    }
}

#[test]
fn an_edit_that_another_store_pushed_for_review_is_not_undone() {
    both_ways(&[("a", "1")], |repository, settings| {
        let (ada, bob) = (Follower::synced(settings.clone()), Follower::synced(settings));
        ada.put("ada", "a", "Ada's");
        ada.push(REVIEW);
        bob.put("bob", "a", "Bob's");
        bob.put("bob", "b", "new");
        assert_eq!(held_back(&bob.try_push(REVIEW).unwrap()), ["a"]);
        assert_eq!(repository.git(&["show", "review/docs:a", "review/docs:b"]), "Ada'snew");
    });
}
