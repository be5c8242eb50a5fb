//! A decision is made once, on what was seen.

use truemark::{Author, Condition, Grant, Resolution, Role};

use super::docs::{Docs, GUIDE};
use crate::{
    page::{browser::ESCAPE, site::Site},
    support::TOKEN,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_resolve_is_one_decision_however_slow_the_service_and_the_source_are() {
    let fixture = Docs::conflicted(&[GUIDE]).await;
    let (site, before) = (Site::at(&fixture, "partition=docs").await, fixture.seq());
    site.choose("Resolve");
    site.choose("Take upstream");
    site.sees("dialog [role=alert]", "Give your name");
    site.intercept("POST", async || site.decide("Take upstream")).await;
    site.choose("Cancel");
    site.choose("Keep local");
    site.keys(&ESCAPE.repeat(2));
    assert_eq!((site.count("dialog[open]"), site.requests("POST")), (1, 1));

    let mut gate = fixture.source.gate();
    site.hold(None);
    gate.reached().await;
    site.sees("#toasts", "Resolved records/guide.json: took upstream's version");
    assert_eq!(site.count("dialog"), 0);
    drop(gate);
    site.sees("h1", "Converged");
    site.sees(".timeline li:has(a[href*=guide])", "By Zoë");
    assert_eq!(fixture.kinds(before).await.iter().filter(|kind| *kind == "change_resolved").count(), 1);
    assert_eq!(fixture.status("docs").await.unwrap().state, Condition::Converged);
    fixture.assert_withholding_hides(&site, &["Hello"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_decision_never_replaces_a_colleagues_or_covers_an_unseen_version() {
    let fixture = Docs::conflicted(&[GUIDE]).await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.choose("Resolve");
    site.sees("dialog .local", "Welcome, reader");
    fixture.edit(GUIDE, "Unseen\n").await;
    site.decide("Take upstream");
    site.sees("dialog [role=alert]", "has just changed");
    site.sees("dialog .local", "Unseen");

    fixture.resolve("docs", GUIDE, Resolution::Ours, Author::person("bob")).await.unwrap();
    site.choose("Take upstream");
    site.sees("dialog", "Just resolved by bob");
    assert_eq!([site.text("dialog footer"), fixture.text(GUIDE)], ["Close", "Unseen\n"]);
    fixture.assert_withholding_hides(&site, &["Hello", "Greetings"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn resolving_the_last_row_of_a_page_shows_the_rows_that_remain() {
    let paths: Vec<_> = ('a'..='k').map(|id| format!("records/{id}.json")).collect();
    let fixture = Docs::conflicted(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.choose("Next");
    site.sees(".pager", "11–11 of 11");
    site.choose("Resolve");
    site.decide("Take upstream");
    site.sees("h2", "10 paths");
    assert_eq!(site.count("[data-key=preserved] tbody tr"), 10);
    site.go("partition=docs&tab=files&path=records/k.json");
    site.sees("pre", "Hello");
    fixture.assert_withholding_hides(&site, &["Hello", "Greetings"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn going_back_or_being_signed_out_closes_a_dialog() {
    let fixture = Docs::conflicted(&[GUIDE]).await;
    let token = fixture.add_token(Grant::new("bob", Role::Write)).await.unwrap();
    let site = Site::signed_out(&fixture, "").await;
    site.sign_in(&token.token);
    let open_dialog = || {
        site.choose("docs");
        site.choose("Resolve");
        site.sees("dialog", "Welcome, reader");
    };
    open_dialog();
    site.back();
    site.sees("h1", "1 partition");
    assert_eq!(site.count("dialog"), 0);
    open_dialog();
    fixture.revoke_token(&token.id).await.unwrap();
    site.sees("form", "You were signed out");
    assert!(site.count("dialog") == 0 && !site.text("body").contains("Welcome"));
    site.sign_in(TOKEN);
    fixture.assert_withholding_hides(&site, &["Hello", "Greetings"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_prune_lists_every_node_and_a_list_that_changed_is_shown_again() {
    let fixture = Docs::conflicted(&[GUIDE]).await;
    (0..651).for_each(|number| fixture.source.write(&format!("records/{number:03}.json"), r#""A note""#));
    fixture.run().await;
    (0..650).for_each(|number| fixture.source.remove(&format!("records/{number:03}.json")));
    fixture.run().await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.assert_fits_a_phone("overview");
    site.choose("Preview the prune");
    site.sees("dialog", "650 nodes");
    assert_eq!(site.count("dialog li a"), 650);
    site.assert_fits_a_phone("prune");
    site.keys(ESCAPE);
    site.lacks("dialog", "");
    site.choose("Preview the prune");
    site.sees("dialog", "650 nodes");

    fixture.source.remove("records/650.json");
    site.decide("Approve the prune");
    site.sees("dialog [role=alert]", "the list has changed");
    assert_eq!((site.count("dialog li a"), fixture.files().len()), (651, 652));
    // The approval is for those nodes, so other news from the source leaves it good.
    fixture.source.write("records/new.json", r#""News""#);
    site.choose("Approve the prune");
    site.sees("#toasts", "651 pruned");
    site.sees(".timeline li:first-child", "Approved the prune");
    site.sees(".timeline li:first-child", "By Zoë");
    assert_eq!(fixture.files().len(), 2);
    site.choose("records/000.json");
    site.sees("pre", "A note");
    fixture.assert_withholding_hides(&site, &["A note"]).await;
}
