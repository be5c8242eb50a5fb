//! Signing in, roles, and what shows as it happens.

use std::time::{Duration, Instant};

use truemark::{Grant, Role, SubscriberState, source::SourceError};
use truemark_tests::Fixture;

use super::{
    browser::ENTER,
    site::{Site, conflicted},
};
use crate::support::TOKEN;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn it_asks_for_the_token_and_then_follows_an_empty_fleet_live() {
    let fixture = Fixture::new().await;
    let site = Site::signed_out(&fixture, "").await;
    site.sees("form", "Sign in");
    site.keys(&format!("wrong{ENTER}"));
    site.sees("[role=alert]", "not valid here");
    site.assert_fits_a_phone("sign-in");
    site.sign_in(TOKEN);
    site.sees("main", "No partitions yet");

    let fixture = fixture.ship(&[("a", "1")]).await;
    site.sees("tr", "Converged");
    site.keys("j");
    fixture.source.fail(Some(SourceError::unavailable("it is down")));
    fixture.run().await;
    site.sees("tr", "It is down");
    assert_eq!(site.text("tbody .badges"), "Failing");
    assert_eq!(site.text(":focus"), "docs");
    site.keys(ENTER);
    site.sees("h1", "Failing");
    assert!(site.requests("/v1/fleet") > 0 && site.requests(TOKEN) == 0);
    fixture.shutdown().await;
    site.sees("#live", "Not connected");
    site.sees("h1", "docs");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_partition_shows_a_run_that_another_started_and_each_change_in_a_mirror() {
    let fixture = Fixture::shipping(&[("a", "1")]).await;
    let site = Site::at(&fixture, "").await;
    let (gate, supervisor) = (fixture.source.gate(), fixture.clone());
    let run = tokio::spawn(async move { supervisor.sync("docs").await });
    site.sees("tr[data-key=docs]", "Syncing");
    drop(gate);
    run.await.unwrap().unwrap();
    site.lacks("tr", "Syncing");
    let note = async |state| fixture.note_subscriber("docs", "mirror /srv/docs", state).await.unwrap();
    note(SubscriberState::Behind("its check failed".into())).await;
    site.sees("tr[data-key=docs]", "Behind");
    site.choose("docs");
    site.sees("h1", "Behind");
    site.sees(".followers li code", "/srv/docs");
    site.sees(".followers li", "Its check failed");

    // Without news, the page would read the view again only after 30 seconds.
    let (started, detail) = (Instant::now(), Some("with a `check` hook".to_owned()));
    note(SubscriberState::Following { seq: fixture.seq(), detail }).await;
    site.sees(".followers li", "Up to date");
    site.sees(".followers li", &format!("With a check hook. At #{}", fixture.seq()));
    site.lacks("h1", "Behind");
    site.assert_fits_a_phone("mirror");
    fixture.edit("b", "1").await;
    site.sees(".followers li", "Catching up");
    note(SubscriberState::Gone).await;
    site.lacks(".followers", "");
    assert!(started.elapsed() < Duration::from_secs(25));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn buttons_follow_the_role_and_a_personal_token_needs_no_name() {
    let fixture = conflicted(&["guide.md"]).await;
    (0..20).for_each(|number| fixture.source.write(&format!("notes/{number}"), "A note"));
    fixture.run().await;
    fixture.source.remove("notes");
    fixture.run().await;
    let site = Site::signed_out(&fixture, "partition=docs").await;
    let buttons =
        || site.evaluate("[...document.querySelectorAll('main button')].map((each) => each.innerText).join()", &[]);
    let roles = [
        (Role::Read, "", "Show,Download,Show"),
        (Role::Admin, "Sync now,Preview the prune,Resolve", "Sync now,Resolve,Show,Edit,Rename,Delete,Download,Show"),
        (Role::Write, "Sync now,Resolve", "Sync now,Resolve,Show,Edit,Rename,Delete,Download,Show"),
    ];
    for (role, in_overview, in_node) in roles {
        site.sign_in(&fixture.add_token(Grant::new("李雷", role)).await.unwrap().token);
        site.sees("h2", "Refused prune");
        assert_eq!(buttons(), in_overview);
        site.choose("guide.md");
        site.sees("pre", "Welcome");
        assert_eq!(buttons(), in_node);
        site.choose("Overview");
        if role != Role::Write {
            site.choose("Sign out");
        }
    }
    site.sees("#who", "李雷 · write");
    site.sees("h2", "Preserved");
    site.choose("Resolve");
    site.choose("Keep local");
    site.sees(".timeline li:has(a[href*=guide])", "By 李雷");
}
