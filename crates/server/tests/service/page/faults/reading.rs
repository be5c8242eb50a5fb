//! The past is told truly and whole, on any screen.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use truemark::{Author, Kind, PutOptions, Timestamp};
use truemark_tests::{Fixture, ada};

use super::docs::{Docs, GUIDE, array};
use crate::page::{
    browser::{ENTER, PHONE},
    site::Site,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_old_version_is_not_credited_to_who_edited_it_later() {
    let fixture = Docs::shipping(&[(GUIDE, r#""Greetings""#)]).await;
    let revision = fixture.source.revision();
    fixture.edit(GUIDE, r#""Mine""#).await;
    let site = Site::at(&fixture, "partition=docs&tab=files&path=records/guide.json").await;
    site.sees(".notice", "Written by ada");
    site.fill("[name=at]", &format!("{revision}{ENTER}"));
    site.sees("pre", "Greetings");
    assert!(site.text(".notice").starts_with("Imported from upstream,"), "{}", site.text(".notice"));
    fixture.assert_withholding_hides(&site, &["Greetings"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn times_are_shown_and_typed_on_the_browsers_clock_and_fields_follow_going_back() {
    let now = Arc::new(Mutex::new("2025-01-02T10:00:00Z".parse::<Timestamp>().unwrap()));
    let clock = now.clone();
    let fixture = Fixture::configured(move |builder| {
        let clock = clock.clone();
        builder.clock(move || *clock.lock())
    });
    let fixture = Docs::of(fixture.await, &[(GUIDE, r#""Shipped""#)]).await;
    let imported = format!("#{}", fixture.seq());
    for (time, text) in [("2025-01-02T10:16:30Z", "Morning"), ("2025-01-02T23:30:00Z", "Next day in Berlin")] {
        *now.lock() = time.parse().unwrap();
        fixture.edit(GUIDE, text).await;
    }
    let (site, morning) = (Site::at(&fixture, "").await, format!("#{}", fixture.seq() - 1));
    site.command("Emulation.setTimezoneOverride", json!({ "timezoneId": "Europe/Berlin" }));
    site.command("Page.reload", json!({}));
    site.sees("tr[data-key=docs] time", "2025-01-02 11:16 CET");
    site.go("partition=docs&tab=timeline");
    site.fill("[name=cursor]", &format!("2025-01-02{ENTER}"));
    site.sees(".timeline li:first-child time", "2025-01-02 11:16 CET");

    site.go("partition=docs&tab=files&path=records/guide.json");
    for (typed, text) in [("2025-01-02 11:15 CET", "Shipped"), ("2025-01-02 11:16", "Morning"), (&imported, "Shipped")]
    {
        site.fill("[name=at]", &format!("{typed}{ENTER}"));
        site.sees("pre", text);
    }
    site.fill("[name=at]", &format!("last week{ENTER}"));
    site.sees("form [role=alert]", "not a point in history");
    site.sees("pre", "Shipped");
    site.back();
    site.sees("pre", "Morning");
    assert_eq!(site.evaluate("document.querySelector('[name=at]').value", &[]), morning);
    site.lacks("[role=alert]", "not a point");
    fixture.assert_withholding_hides(&site, &["Shipped"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_diff_shows_both_sides_and_names_each_cause() {
    let lines = |word: &str| array((0..1500).map(|number| format!("{word} {number}")));
    let twenty_megabytes = |word: &str| array((0..2000).map(|_| format!("{word} text ").repeat(1000)));
    let [endings, freed, large, script, z] =
        ["endings", "freed", "large", "script", "z"].map(|id| format!("records/{id}.json"));
    let (some, old) = (twenty_megabytes("Some"), lines("Old"));
    let fixture =
        Docs::shipping(&[(&endings, "[\n1\n]"), (&freed, "10"), (&large, &some), (&script, "1"), (&z, &old)]).await;
    let first = fixture.seq();
    fixture.source.write(&freed, "20");
    fixture.run().await;
    fixture.gc(Some(Duration::ZERO)).await.unwrap();
    fixture.source.write(&endings, "[\r\n1\r\n]");
    fixture.source.write(&large, twenty_megabytes("More"));
    fixture.source.write(&z, lines("New"));
    fixture.run().await;
    fixture.put("docs", &script, "1", PutOptions { kind: Some(Kind::Executable), ..ada().into() }).await.unwrap();
    let site = Site::at(&fixture, &format!("partition=docs&tab=changes&from={first}")).await;
    site.sees("[data-key*=endings]", "Only the line endings changed, from LF to CRLF");
    site.sees("[data-key*=endings] .added", "+1⟨CR⟩");
    site.sees("[data-key*=freed]", "freed or erased");
    site.sees("[data-key*=large]", "too large to compare");
    site.sees("[data-key*=script]", "Changed from file to executable");
    site.sees("[data-key*='/z'] .added", r#"+"New 0""#);
    site.sees("[data-key*='/z']", "Download the whole patch");
    site.assert_fits_a_phone("diff");
    site.choose("Show more: 1,400 added lines left out");
    site.choose("Show more: 500 added lines left out");
    assert_eq!([site.count("[data-key*='/z'] .removed"), site.count("[data-key*='/z'] .added")], [1500, 1500]);
    site.choose(&large);
    site.sees(".cause", "its first 64.0 KiB");
    site.sees("pre", "More text");
    fixture.assert_withholding_hides(&site, &["More text", "Old 0", "New 0"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_history_has_only_changes_and_what_is_gone_is_no_dead_end() {
    let (pruned, other) = ("records/pruned.json", "records/other.json");
    let fixture = Docs::shipping(&[(GUIDE, "1"), (pruned, r#""Its last words""#), (other, "0")]).await;
    fixture.edit(GUIDE, "2").await;
    fixture.source.remove(pruned);
    for number in 0..3 {
        fixture.source.write(other, format!(r#""Version {number}""#));
        fixture.run().await;
    }
    let site = Site::at(&fixture, "partition=docs&tab=files&path=records/guide.json").await;
    site.sees(".timeline li:first-child", "Edited records/guide.json");
    assert_eq!(site.count(".timeline li"), 2);
    site.keys(&format!("/{pruned}{ENTER}"));
    site.sees("pre", "Its last words");
    site.sees(".notice", "It is gone");
    site.assert_fits_a_phone("gone");
    fixture.assert_withholding_hides(&site, &["Its last words", "Version 2"]).await;
    fixture.source.fail(None);
    fixture.run().await;

    fixture.by(&Author::person("bob")).remove("docs", true).await.unwrap();
    site.choose("Fleet");
    site.sees("h1", "2 partitions");
    site.keys("/docs");
    site.sees(".empty", "A removed partition");
    site.choose("docs");
    site.sees(".notice", "removed by bob");
    site.sees(".timeline li:first-child", "Removed the partition");
    site.choose("Files");
    site.choose("records/");
    site.choose("other.json");
    site.sees("pre", "Version 2");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn names_and_content_stay_text_and_are_told_apart() {
    let (markup, name) = ("<img src=x onerror=alert(1)>", "<b>#&?%\u{202e}.html");
    let path = format!("{markup}/{name}");
    let fixture = Docs::shipping(&[(GUIDE, r#""Hello""#)]).await;
    for name in [&path, "a b", "a  b", " a b"] {
        fixture.edit(name, "first\n").await;
    }
    fixture.put("docs", &path, format!("{markup}{}\n", "x".repeat(600)), Author::person(markup)).await.unwrap();
    let site = Site::at(&fixture, "partition=docs").await;
    let shows = |selector: &str, text: &str| {
        site.sees(selector, text);
        assert_eq!(site.count("main img"), 0);
    };
    shows("td", markup);
    site.choose("Files");
    shows("td b", markup);
    let marks = [" a b", "a  b", "a b"].map(|name| site.count(&format!("tr[data-key='{name}'] .space")));
    assert_eq!(marks, [1, 2, 0]);
    site.sees("td a", "a  b");
    site.assert_fits_a_phone("folder");
    site.choose(&format!("{markup}/"));
    site.choose("<b>#&?%⟨U+202E⟩.html");
    shows("pre", markup);
    shows(".timeline", &format!("By {markup}"));
    site.assert_fits_a_phone("long-line");
    site.choose("Diff");
    shows(".added", markup);
    site.assert_fits_a_phone("long-line-diff");
    fixture.assert_withholding_hides(&site, &["Hello"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn on_a_phone_reasons_and_buttons_are_in_view_and_a_name_is_on_one_line() {
    let fixture = Docs::conflicted(&["records/handbook-onboarding-first-week-checklist.json"]).await;
    let site = Site::at(&fixture, "").await;
    site.assert_fits_a_phone("fleet");
    site.resize(PHONE);
    let is_in_view = |selector: &str, text: &str, lines: u32| {
        site.find(selector, text, "(each) => { window.box = each.getBoundingClientRect(); }");
        let fits = format!("box.width > 0 && box.left >= 0 && box.right <= innerWidth && box.height <= {lines} * 26");
        assert_eq!(site.evaluate(&fits, &[]), true, "{text}");
    };
    is_in_view(".why", "in conflict with upstream", 3);
    site.choose("docs");
    is_in_view("td button", "Resolve", 1);
    is_in_view("td.person", "ada", 1);
    is_in_view(".timeline time", ":", 2);
    fixture.assert_withholding_hides(&site, &["Hello", "Greetings"]).await;
}
