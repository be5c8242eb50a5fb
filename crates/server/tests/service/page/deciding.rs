//! Settling conflicts.

use truemark_tests::Fixture;

use super::site::{Site, conflicted};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_overlap_is_settled_by_hand_with_the_three_versions_in_view_and_a_clean_merge_in_one_step() {
    let fixture = conflicted(&["guide.md"]).await;
    fixture.source.write("list.md", "1\n2\n3\n4\n");
    fixture.run().await;
    fixture.edit("list.md", "one\n2\n3\n4\n").await;
    fixture.source.write("list.md", "1\n2\n3\nfour\n");
    fixture.run().await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.choose("Resolve");
    for (side, text) in [(".local mark", "Welcome, reader"), (".base pre", "Welcome"), (".upstream mark", "Hello")] {
        site.sees(side, text);
    }
    site.decide("Save this merge");
    site.sees("dialog [role=alert]", "still has conflict markers");
    site.assert_fits_a_phone("resolve");
    site.fill("textarea", "Hello, reader\nRead on\n");
    site.choose("Save this merge");
    site.sees("#toasts", "saved your merge");
    site.sees("tr[data-key='guide.md']", "Edited");

    site.choose("Resolve");
    site.sees("dialog", "They merge cleanly");
    site.choose("Merge");
    site.sees("h1", "Diverged");
    assert_eq!([fixture.text("guide.md"), fixture.text("list.md")], ["Hello, reader\nRead on\n", "one\n2\n3\nfour\n"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_conflict_with_a_deleted_or_binary_side_offers_only_the_two_sides() {
    let fixture = Fixture::shipping(&[("logo", "\0old"), ("other", "1")]).await;
    fixture.edit("logo", "\0new").await;
    fixture.source.remove("logo");
    fixture.run().await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.choose("Resolve");
    site.sees(".local", "binary");
    site.sees(".upstream", "There is no node");
    assert_eq!(site.count("dialog .primary"), 2);
}
