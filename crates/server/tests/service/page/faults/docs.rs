//! The partition `docs`, which follows the scripted source directly, or as a feed if `TRUEMARK_TEST_FEED` is set.

use std::{collections::BTreeSet, ops::Deref};

use truemark::{Settings, SourceError};
use truemark_tests::{Fixture, Scripted, feed::FeedServer};

use crate::page::site::Site;

pub const GUIDE: &str = "records/guide.json";

/// It dereferences to the fixture.
pub struct Docs {
    fixture: Fixture,
    _feed: Option<FeedServer>,
}

impl Docs {
    pub async fn shipping(texts: &[(&str, &str)]) -> Self {
        Self::of(Fixture::new().await, texts).await
    }

    pub async fn of(fixture: Fixture, texts: &[(&str, &str)]) -> Self {
        if std::env::var_os("TRUEMARK_TEST_FEED").is_none() {
            return Self { fixture: fixture.ship(texts).await, _feed: None };
        }
        let (feed, profile) = (fixture.source.as_feed(), fixture.scratch("profile.toml"));
        std::fs::write(&profile, Scripted::FEED_PROFILE).unwrap();
        fixture.source.ship(texts);
        let settings = Settings { profile: profile.to_str().map(Into::into), ..Settings::new(feed.source()) };
        fixture.add("docs", settings).await.unwrap();
        assert_eq!(fixture.files().len(), texts.len());
        Self { fixture, _feed: Some(feed) }
    }

    /// Ada has changed "Greetings" to "Welcome, reader" in each of `paths`, and upstream to "Hello".
    pub async fn conflicted(paths: &[&str]) -> Self {
        let docs = Self::shipping(&paths.iter().map(|path| (*path, r#""Greetings""#)).collect::<Vec<_>>()).await;
        for path in paths {
            docs.edit(path, r#""Welcome, reader""#).await;
            docs.source.write(path, r#""Hello""#);
        }
        docs.run().await;
        docs
    }

    /// Has the source refuse us. Then asserts that upstream's `texts` leave the screen, and that each tab and each view
    /// that the test has been to lacks them, says that the partition is withheld, and leads on.
    pub async fn assert_withholding_hides(&self, site: &Site, texts: &[&str]) {
        self.source.fail(Some(SourceError::unauthorised("the token was revoked")));
        self.run().await;
        texts.iter().for_each(|text| site.lacks("main", text));
        let tabs = ["", "&tab=timeline", "&tab=files", "&tab=changes"].map(|tab| format!("partition=docs{tab}"));
        let visited = site.visited().into_iter().filter(|route| route.contains("partition=docs"));
        for route in visited.chain(tabs).collect::<BTreeSet<_>>() {
            site.go(&route);
            site.lacks("main[aria-busy=true]", "");
            site.sees("h1", "Withheld");
            let shown = site.text("main");
            assert!(!texts.iter().any(|text| shown.contains(text)), "{route} shows {shown}");
            assert_eq!(site.count(".tabs a"), 4, "in {route}");
            let dead_ends =
                "[...document.querySelectorAll('.empty:not(:has(a))')].map((each) => each.innerText).join()";
            assert_eq!(site.evaluate(dead_ends, &[]), "", "in {route}");
        }
    }
}

impl Deref for Docs {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

/// A JSON array with each of `lines` on a line of its own.
pub fn array(lines: impl IntoIterator<Item = String>) -> String {
    format!("[\n{}null]", lines.into_iter().map(|line| format!("\"{line}\",\n")).collect::<String>())
}
