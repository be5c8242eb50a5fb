//! The page keeps up without getting in the way, and says when it cannot.

use truemark::SourceError;

use super::docs::{Docs, GUIDE, array};
use crate::page::site::Site;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_update_moves_nothing_in_a_node_or_a_diff_and_keeps_what_is_being_typed() {
    let text = array((0..300).map(|number| format!("Line {number}")));
    let fixture = Docs::shipping(&[(GUIDE, &text)]).await;
    let site = Site::at(&fixture, "partition=docs&tab=files&path=records/guide.json").await;
    site.fill("[name=at]", "2027-");
    site.find("pre", "Line 299", "(text) => { text.scrollTop = 900; scrollTo(0, 60); }");
    fixture.edit("other", "1").await;
    site.sees(".tabs .badge", "1");
    site.keys("01");
    let places = "[document.querySelector('pre').scrollTop, scrollY, document.activeElement.value].join()";
    assert_eq!(site.evaluate(places, &[]), "900,60,2027-01");

    fixture.edit(GUIDE, &text.replace("Line", "Row")).await;
    site.go("partition=docs&tab=changes");
    site.choose("Show more: 200 removed lines left out");
    site.find(".added", "Row 299", "() => scrollTo(0, 3000)");
    fixture.edit("third", "1").await;
    site.sees(".diff", "third");
    assert_eq!((site.evaluate("scrollY", &[]), site.count(".line.removed")), (3000.into(), 300));
    fixture.assert_withholding_hides(&site, &["Line 1"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_click_lands_although_the_fleet_is_reordered_under_it() {
    let fixture = Docs::shipping(&[(GUIDE, r#""Hello""#)]).await;
    let site = Site::at(&fixture, "").await;
    site.sees("tbody tr:nth-child(2)", "docs");
    fixture.source.fail(Some(SourceError::unavailable("it is down")));
    site.intercept("/v1/fleet", async || drop(fixture.run().await)).await;
    site.press("tr[data-key=docs] a");
    site.hold(None);
    site.until("document.title.startsWith('(2)')", &[]);
    site.release();
    site.sees("h1", "docs");
    site.back();
    site.sees("tbody tr:first-child", "docs");
    fixture.assert_withholding_hides(&site, &["Hello"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn it_says_when_it_is_paused_and_when_the_service_is_frozen() {
    let fixture = Docs::shipping(&[(GUIDE, r#""Hello""#)]).await;
    let site = Site::at(&fixture, "partition=docs").await;
    site.sees(".notice", "Equal to");
    site.intercept("/commits", async || fixture.edit("b", "2").await).await;
    site.find(".notice", "Equal to", "(notice) => getSelection().selectAllChildren(notice)");
    site.hold(None);
    site.sees("#live", "Paused");
    assert!(site.evaluate("getSelection().toString()", &[]).to_string().contains("Equal to"));
    site.evaluate("getSelection().removeAllRanges()", &[]);
    site.sees("h1", "Diverged");
    site.sees("#live", "Live");

    site.hold(Some("/"));
    site.sees("#live", "not answering");
    site.hold(None);
    site.sees("#live", "Live");
    fixture.assert_withholding_hides(&site, &["Hello"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn slow_work_shows_as_busy_and_a_diff_is_asked_for_once() {
    let fixture = Docs::shipping(&[(GUIDE, r#""Greetings""#)]).await;
    let site = Site::at(&fixture, "partition=docs").await;
    fixture.source.write(GUIDE, r#""Hello""#);
    let mut gate = fixture.source.gate();
    site.choose("Sync now");
    gate.reached().await;
    site.sees("h1", "Syncing");
    drop(gate);
    site.sees("#toasts", "Synced docs: 1 written");
    site.lacks("h1", "Syncing");

    site.hold(Some("/diff"));
    site.choose("Diff");
    site.sees("#live", "Loading");
    site.hold(None);
    site.sees(".added", r#"+"Hello""#);
    fixture.edit("b", "1").await;
    site.sees(".tabs .badge", "1");
    assert_eq!(site.requests("/diff"), 1);
    fixture.assert_withholding_hides(&site, &["Hello", "Greetings"]).await;
}
