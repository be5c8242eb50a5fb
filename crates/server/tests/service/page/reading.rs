//! The past, as an auditor reads it.

use truemark::{Changeset, PruneMode, Settings, source::Entry};
use truemark_tests::{Fixture, Repo, ada};

use super::{
    browser::ENTER,
    site::{Site, conflicted},
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_version_is_credited_to_its_commits_author_and_the_start_of_a_commit_is_a_point() {
    let repo = Repo::with(&[("guide.md", "First\n")]);
    let fixture = Fixture::following(repo.settings()).await;
    let revision = repo.git(&["rev-parse", "HEAD"]);
    repo.write("guide.md", "Second\n");
    repo.git(&["commit", "--all", "--message=Reword", "--author=Grace <grace@example.com>"]);
    let second = fixture.run().await.seq;
    fixture.edit("guide.md", "Third\n").await;
    let site = Site::at(&fixture, "partition=docs&tab=files&path=guide.md").await;
    site.sees(".notice", "Written by ada");
    site.assert_fits_a_phone("node");
    site.fill("[name=at]", &format!("#{second}{ENTER}"));
    site.sees("pre", "Second");
    assert!(site.text(".notice").starts_with("Written by Grace,"), "{}", site.text(".notice"));
    site.fill("[name=at]", &format!("{revision:.8}{ENTER}"));
    site.sees("pre", "First");
    assert!(!site.text(".notice").contains("ada"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_feed_is_read_like_any_partition_and_a_withheld_one_shows_only_what_people_wrote() {
    let fixture = Fixture::new().await;
    fixture.add_without_sync("docs", Fixture::scripted()).await.unwrap();
    let site = Site::at(&fixture, "partition=feed").await;
    site.sees(".timeline", "Synced, and converged");
    site.keys("/R1 json");
    site.sees("h2", "1 matching path");
    site.assert_fits_a_phone("search");
    site.choose("records/r1.json");
    site.choose("Edit");
    site.append("textarea", " ");
    site.decide("Save");
    site.choose("Compare with upstream");
    site.sees(".diff", "by Zoë");
    assert_eq!(site.count("[type=checkbox]"), 0);

    site.go("partition=withheld");
    site.sees("h1", "Withheld");
    site.assert_fits_a_phone("withheld");
    site.choose("note.txt");
    site.sees("pre", "Mine");
    for route in ["tab=files", "tab=files&path=records/r1.json", "tab=changes", "tab=changes&from=0&to=3"] {
        site.go("partition=withheld&tab=timeline");
        site.sees(".timeline", "A run failed");
        site.go(&format!("partition=withheld&{route}"));
        site.sees(".empty", "withheld");
        assert_eq!(site.count("pre"), 0);
    }
    site.go("partition=docs&tab=files");
    site.sees("h1", "New");
    site.sees(".empty", "Nothing here");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_redacted_version_leaves_the_screen_and_a_move_is_followed_by_its_links() {
    let fixture = Fixture::shipping(&[("old.md", "One\nTwo\nThree\n")]).await;
    fixture.edit("old.md", "One\nTwo\nThree\nhunter2\n").await;
    let leaked = fixture.seq();
    fixture.edit("old.md", "One\nTwo\nThree\nFour\n").await;
    let site = Site::at(&fixture, &format!("partition=docs&tab=changes&from={}&to={leaked}", leaked - 1)).await;
    site.sees(".added", "hunter2");
    let hash = truemark::Hash::of(b"One\nTwo\nThree\nhunter2\n");
    fixture.redact("docs", "old.md", &[hash]).await.unwrap();
    site.sees(".diff", "freed or erased");

    fixture.source.ship(&[("new.md", "One\nTwo\nThree\n")]);
    fixture.run().await;
    site.go("partition=docs&tab=files&path=old.md");
    site.sees(".timeline", "Erased past versions of old.md");
    site.sees(".notice", "It is gone: moved to new.md");
    site.choose("new.md");
    site.sees("h2", "docs / new.md");
    site.sees(".timeline", "Moved the local change with upstream, from old.md to new.md");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn the_paths_in_reasons_are_links_and_nothing_else_that_they_quote_is() {
    let fixture = Fixture::new().await;
    fixture.source.ship(&[("kept`1", "1"), ("old", "1\n"), ("team/plan", "1")]);
    fixture.add("docs", Settings { prune: PruneMode::Never, ..Fixture::scripted() }).await.unwrap();
    fixture.commit("docs", Changeset::new(ada()).rename("old", "new").put("mine", "1")).await.unwrap();
    fixture.claim("docs", "team", ada()).await.unwrap();
    fixture.source.ship(&[("kept`1/below", "1"), ("old", "2\n"), ("mine/theirs", "1"), ("team/plan", "1")]);
    fixture.source.list("odd", Entry::Refused("it is not `utf-8`".into()));
    fixture.run().await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.sees("tr[data-key='kept`1/below'] .why a", "kept`1");
    for (path, other) in [("mine", "mine/theirs"), ("new", "old"), ("old", "new")] {
        site.sees(&format!("tr[data-key={path}] small a[href$='path={}']", other.replace('/', "%2F")), other);
    }
    site.sees("tr[data-key=odd] .why code", "utf-8");
    assert_eq!(site.count("tr[data-key=odd] .why a"), 0);
    site.assert_fits_a_phone("reasons");
    site.choose("mine/theirs");
    site.sees(".notice", "in the way of upstream's node");
    site.sees(".empty", "Upstream has one");
    site.go("partition=docs&tab=files&path=kept`1/below");
    site.sees(".notice a", "kept`1");
    site.go("partition=docs&tab=files&path=new");
    site.sees(".notice a", "old");
    site.go("partition=docs&tab=files&path=team/plan");
    site.choose("team");
    site.sees("td a", "plan");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn the_path_in_a_partitions_reason_is_a_link_in_the_fleet_the_overview_and_the_timeline() {
    let fixture = conflicted(&["guide.md", "notes/a"]).await;
    let site = Site::at(&fixture, "").await;
    site.sees("tr[data-key=docs] .why a", "guide.md");
    fixture.source.list("notes", Entry::Unlisted("permission denied".into()));
    fixture.run().await;
    site.sees("tr[data-key=docs] .why a", "notes/");
    site.choose("docs");
    site.sees(".notice a", "notes/");
    site.sees(".timeline li:first-child a[href*=prefix]", "notes/");
}
