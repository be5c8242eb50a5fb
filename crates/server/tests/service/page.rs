//! The audit page. `.ci/browser` runs the tests that need Chromium.

use futures::{StreamExt, stream};
use truemark::{Author, Condition, source::SourceError};
use truemark_tests::{Fixture, Folder};

use crate::{
    browser::{Browser, ENTER, ESCAPE},
    support::{Server, TOKEN},
};

#[tokio::test(flavor = "multi_thread")]
async fn the_page_links_its_files_below_its_own_address_and_a_prefix_stays_text() {
    let fixture = Fixture::new().await;
    let server = Server::mounted(&fixture, "/{tenant}").await;
    let page = server.bare("GET", "/a'&b", &[], b"");
    assert!(page.text().contains(r#"src="./a%27%26b/assets/main.js""#));
    assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(server.bare("GET", "/a%27%26b/assets/main.js", &[], b"").status, 200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn it_asks_for_the_token_and_then_follows_an_empty_fleet_live_under_a_prefix() {
    let fixture = Fixture::new().await;
    let server = Server::mounted(&fixture, "/admin/truemark").await;
    let browser = Browser::open(&server.url("/admin/truemark"));
    browser.sees("form", "Sign in");
    browser.keys(&format!("wrong{ENTER}"));
    browser.sees("[role=alert]", "not this service's token");
    browser.picture("sign-in");
    browser.keys(&format!("{TOKEN}{ENTER}"));
    browser.sees("main", "No partitions yet");
    browser.sees("#live", "Live");
    browser.picture("empty");

    let fixture = fixture.ship(&[("a", "1")]).await;
    browser.sees("tr", "Converged");
    browser.keys("j");
    fixture.source.fail(Some(SourceError::unavailable("it is down")));
    fixture.run().await;
    browser.sees("tr", "It is down");
    assert_eq!(browser.evaluate("document.activeElement.innerText", &[]), "docs");
    let urls = browser.evaluate("[location.href, ...performance.getEntries().map((each) => each.name)].join()", &[]);
    assert!(urls.to_string().contains("/v1/fleet") && !urls.to_string().contains(TOKEN));
    fixture.shutdown().await;
    browser.sees("#live", "Not connected");
    browser.assert_no_faults();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_thousand_partitions_are_paged_and_searched_with_trouble_on_top() {
    let (fixture, folder) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[("a", "1")]));
    let add = async |number| drop(fixture.add(&format!("tenant-{number:03}"), folder.settings()).await.unwrap());
    stream::iter(1..1000).for_each_concurrent(32, add).await;
    folder.remove("a");
    fixture.sync("tenant-777").await.unwrap();
    let server = Server::of(&fixture).await;
    let browser = Browser::signed_in(&server.url("/"));
    browser.sees("h1", "1,000 partitions, 1 needs attention");
    browser.sees("tbody tr:first-child", "tenant-777");
    browser.picture("thousand");
    browser.choose("Next");
    browser.sees(".pager", "51–100 of 1,000");
    assert_eq!(browser.evaluate("document.querySelectorAll('tbody tr').length", &[]), 50);
    browser.keys("/TENANT-99");
    browser.sees("h2", "10 partitions");
    browser.assert_no_faults();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_person_syncs_approves_a_prune_and_resolves_a_conflict() {
    let fixture = Fixture::shipping(&[("guide.md", "Welcome\nRead on\n")]).await;
    (0..14).for_each(|number| fixture.source.write(&format!("notes/{number}.md"), "A note"));
    fixture.run().await;
    fixture.edit("guide.md", "Welcome, reader\nRead on\n").await;
    fixture.source.ship(&[("guide.md", "Hello\nRead on\n")]);
    let server = Server::of(&fixture).await;
    let browser = Browser::signed_in(&server.url("/#partition=docs"));
    browser.choose("Sync now");
    browser.sees("h2", "Refused prune");
    browser.picture("overview");

    browser.choose("Preview the prune");
    browser.sees("dialog", "notes/13.md");
    browser.picture("prune");
    browser.keys(ESCAPE);
    assert_eq!(fixture.files().len(), 15);
    browser.choose("Preview the prune");
    browser.choose("Approve the prune");
    browser.sees(".timeline", "14 pruned");
    assert_eq!(fixture.files().len(), 1);

    browser.choose("Resolve");
    browser.sees("dialog .removed", "-Hello");
    browser.choose("Merge");
    browser.sees("dialog [role=alert]", "Give your name");
    browser.keys("Zoë");
    browser.choose("Merge");
    browser.sees("dialog [role=alert]", "<<<<<<<");
    browser.picture("conflict");
    fixture.edit("guide.md", "Unseen\n").await;
    browser.choose("Take upstream");
    browser.sees("dialog [role=alert]", "has just changed");
    browser.sees("dialog .added", "+Unseen");
    browser.choose("Take upstream");
    browser.sees("h1", "Converged");
    browser.choose("Timeline");
    browser.sees("h2", "Runs and changes");
    browser.sees(".timeline", "Zoë resolved (theirs)");
    browser.picture("timeline");
    assert_eq!(fixture.status("docs").await.unwrap().state, Condition::Converged);
    browser.assert_no_faults();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn trees_nodes_and_diffs_show_any_point_in_time_with_all_of_it_as_text() {
    let (markup, name) = ("<img src=x onerror=alert(1)>", "<b>#&?%\u{202e}.html");
    let path = format!("{markup}/{name}");
    let fixture = Fixture::shipping(&[(&path, "first\n"), ("other", "1")]).await;
    fixture.put("docs", &path, format!("{markup}\n"), Author::person(markup)).await.unwrap();
    fixture.run().await;
    let server = Server::of(&fixture).await;
    let browser = Browser::signed_in(&server.url("/#partition=docs"));
    let shows = |selector: &str, text: &str| {
        browser.sees(selector, text);
        assert_eq!(browser.evaluate("document.querySelectorAll('main img').length", &[]), 0);
    };
    shows("td", markup);
    browser.choose("Files");
    shows("td b", markup);
    browser.picture("tree");
    browser.choose(markup);
    browser.choose("<b>#&?%⟨U+202E⟩.html");
    shows("pre", markup);
    shows(".timeline", &format!("{markup} wrote"));
    browser.picture("node");
    browser.keys(&format!("/3{ENTER}"));
    shows("pre", "first");
    browser.choose("Diff");
    shows(".added", markup);
    browser.picture("diff");
    browser.keys(&format!("/9{ENTER}"));
    shows(".empty", "has no event");
    browser.assert_no_faults();
}
