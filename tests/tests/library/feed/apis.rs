//! The built-in and example profiles, each against a mock of its API.

use std::{fs, thread, time::Duration};

use serde_json::{Value, json};
use truemark::{Outcome, Settings, SyncOptions};
use truemark_tests::feed::{
    Feed, FeedServer, Reply, Table,
    apis::{self, Api},
};

use super::{Follower, TOKEN, TOKEN_VARIABLE};

const GITHUB: (Api, &str) = (apis::github, "github");
const GRAPH: (Api, &str) = (apis::graph, "graph");
const CONTENTFUL: (Api, &str) = (apis::contentful, "contentful.toml");
const STRIPE: (Api, &str) = (apis::stripe, "stripe.toml");
const JIRA: (Api, &str) = (apis::jira, "jira.toml");
const NOTION: (Api, &str) = (apis::notion, "notion.toml");
const BY_CHECKPOINT: [(Api, &str); 3] = [GRAPH, CONTENTFUL, STRIPE];
const BY_TIME: [(Api, &str); 3] = [GITHUB, JIRA, NOTION];

fn example(name: &str) -> String {
    format!("{}/../examples/profiles/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A mock with these records, and a partition that has not read them yet.
struct Pair {
    server: FeedServer,
    follower: Follower,
}

impl Pair {
    fn new((api, profile): (Api, &str), records: u64) -> Self {
        println!("{profile}");
        let server = FeedServer::start(Feed::default());
        server.feed().table = Table::numbered(records);
        server.speak(api);
        let profile = Some(if profile.contains('.') { example(profile) } else { profile.into() });
        let settings = Settings::new(format!("{}/items", server.source()));
        Self {
            server,
            follower: Follower::new(Settings { profile, token_env: Some(TOKEN_VARIABLE.into()), ..settings }),
        }
    }

    fn synced(api: (Api, &str), records: u64) -> Self {
        let pair = Self::new(api, records);
        pair.catches_up();
        pair
    }

    fn edit(&self, edit: impl FnOnce(&mut Table)) {
        edit(&mut self.server.feed().table);
    }

    /// Syncs, compares with the server, and returns the number of requests.
    #[track_caller]
    fn catches_up(&self) -> usize {
        let report = self.follower.sync();
        assert!(report.converged, "{report:?}");
        // Contentful wraps the fields.
        let unwrapped = |(path, record): (_, Value)| (path, record.get("fields").unwrap_or(&record).clone());
        let held: Vec<_> = self.follower.records().into_iter().map(unwrapped).collect();
        assert_eq!(held, Vec::from_iter(self.server.feed().table.records()));
        self.server.take_requests().len()
    }

    #[track_caller]
    fn is_idle(&self) {
        let seq = self.follower.status().seq;
        let report = self.follower.sync();
        assert_eq!((report.outcome, report.seq, self.server.take_requests().len()), (Outcome::Skipped, seq, 1));
    }
}

#[test]
fn each_api_is_followed_by_its_changes_and_an_idle_poll_is_one_request() {
    for api in [BY_CHECKPOINT, BY_TIME].concat() {
        let pair = Pair::synced(api, 40);
        pair.is_idle();
        pair.edit(|table| [7, 0, 40, 7, 39].into_iter().zip(0..).for_each(|(id, vote)| table.set(id, "votes", vote)));
        assert!(pair.catches_up() <= 4);
        pair.edit(|table| table.now += 3600);
        pair.catches_up();
        pair.is_idle();
    }
}

#[test]
fn any_history_that_is_written_during_the_runs_ends_equal_to_the_server() {
    for (seed, (api, profile)) in (0..).zip([BY_CHECKPOINT, BY_TIME].concat()) {
        let pair = Pair::new((api, profile), 12);
        let (mut random, names_removals) = (fastrand::Rng::with_seed(seed), seed < 3);
        for _ in 0..8 {
            let (mut writes, mut random) = (0..random.u32(1..6), random.fork());
            pair.server.script(move |request, Feed { table, .. }| {
                table.now += random.u64(..45);
                for value in writes.by_ref().take(random.usize(1..3)) {
                    match random.u64(..16) {
                        id if names_removals && random.u8(..3) == 0 => table.remove(id),
                        id => table.set(id, ["a", "b"][random.usize(..2)], value),
                    }
                }
                Some(api(request, table))
            });
            assert!(pair.follower.sync().converged);
            pair.server.speak(api);
            pair.catches_up();
        }
    }
}

#[test]
fn a_write_that_shows_late_or_shares_its_time_is_not_missed() {
    for api in BY_TIME {
        let pair = Pair::synced(api, 4);
        for (id, delay) in [(0, 0), (1, 0), (2, 59)] {
            pair.edit(|table| {
                table.set(id, "title", "second");
                table.rows.get_mut(&id).unwrap().updated -= delay;
            });
            assert_eq!(pair.catches_up(), 1);
        }
    }
}

#[test]
fn a_removal_that_no_change_reports_is_found_by_the_full_read() {
    let pair = Pair::new(GITHUB, 5);
    pair.follower.use_profile("extends = 'GitHub'\n[changes]\nfull_read_seconds = 1");
    pair.catches_up();
    let first = pair.follower.status().full_read_at.unwrap();
    pair.edit(|table| table.remove(1));
    pair.edit(|table| table.set(2, "title", "second"));
    thread::sleep(Duration::from_secs(1));

    // Changes arrive even while the full read fails.
    pair.server.script(|request, feed| {
        Some(if request.parameter("since").is_some() { apis::github(request, &feed.table) } else { Reply::status(400) })
    });
    let report = pair.follower.sync();
    assert_eq!(
        (report.outcome, report.written, pair.follower.status().full_read_at),
        (Outcome::Failed, 1, Some(first))
    );
    pair.server.speak(apis::github);
    pair.catches_up();
    assert!(pair.follower.status().full_read_at.unwrap() > first);
}

#[test]
fn a_full_read_that_lacks_most_records_needs_approval_and_a_poll_is_no_full_read() {
    let pair = Pair::synced(GITHUB, 30);
    let read_at = pair.follower.status().full_read_at;
    pair.edit(|table| (1..30).for_each(|id| table.remove(id)));
    assert_eq!(pair.follower.sync().pruned, 0);
    let report = pair.follower.sync_with(SyncOptions { reconcile: true, ..SyncOptions::default() });
    assert_eq!((report.prune_refused, pair.follower.nodes().len()), (Some(true), 30));
    assert_eq!(pair.follower.status().full_read_at, read_at);
}

#[test]
fn a_poll_names_the_etag_of_the_last_one_that_had_nothing_new() {
    let mut pair = Pair::synced(GITHUB, 5);
    pair.is_idle();
    pair.follower.restart();
    assert_eq!(pair.follower.sync().outcome, Outcome::Skipped);
    let poll = pair.server.take_requests().remove(0);
    assert!(poll.header("if-none-match").unwrap().starts_with("W/\""));
    pair.edit(|table| table.set(2, "title", "second"));
    pair.catches_up();
}

#[test]
fn a_record_behind_a_full_page_is_found_although_that_page_is_unchanged() {
    // As for labels, the server knows neither `since` nor an order, so a new record comes last.
    let labels: Api = |request, table| {
        let mut request = request.clone();
        request.query.retain(|name, _| name == "page");
        request.query.insert("direction".into(), "asc".into());
        apis::github(&request, table)
    };
    for page_size in [50, 100] {
        let pair = Pair::new((labels, "github"), page_size);
        pair.edit(|table| table.page_size = page_size as usize);
        pair.catches_up();
        pair.is_idle();
        pair.is_idle();
        pair.edit(|table| (page_size..page_size + 3).for_each(|id| table.set(id, "title", "new")));
        pair.catches_up();
    }
}

#[test]
fn a_removal_while_numbered_pages_are_read_hides_no_other_record() {
    let data_center = fs::read_to_string(example("jira.toml"))
        .unwrap()
        .replace("maxResults = 100", "startAt = 0")
        .replace("next = \"/nextPageToken\"", "next = 'offset'\ntotal = '/total'")
        .replace("/nextPageToken", "/startAt")
        .replace("shifts = true", "");
    for (api, profile) in [(GITHUB, None), (JIRA, None), (JIRA, Some(&data_center))] {
        // The second round's pages are changes.
        for is_snapshot in [true, false] {
            let pair = Pair::new(api, 10);
            profile.inspect(|text| pair.follower.use_profile(text));
            if !is_snapshot {
                pair.catches_up();
                pair.edit(|table| {
                    (10..20).for_each(|id| table.set(id, "title", "new"));
                    table.now += 1000;
                });
            }
            let mut requests = 0..;
            pair.server.script(move |request, Feed { table, .. }| {
                if requests.next() == Some(1) {
                    table.remove(if is_snapshot {
                        0
                    } else if api.1 == "github" {
                        19
                    } else {
                        10
                    });
                }
                Some(api.0(request, table))
            });
            assert!(pair.follower.sync().converged);
            let (held, listed) = (pair.follower.records(), pair.server.feed().table.records());
            assert!(listed.iter().all(|(path, record)| held.get(path) == Some(record)), "{held:#?}");
        }
    }
}

#[test]
fn pages_that_never_hold_still_fail_the_run_and_prune_nothing() {
    let pair = Pair::synced(GITHUB, 200);
    pair.follower.use_profile("extends = 'github'\nrequests.concurrency = 1");
    pair.server.script(|request, Feed { table, .. }| {
        if request.parameter("page") == Some("2") {
            table.rows.pop_first();
            table.page_size = 100;
        }
        Some(apis::github(request, table))
    });
    pair.follower.fails_with(&["no coherent snapshot", "removed while the pages were read"]);
}

#[test]
fn a_checkpoint_that_has_expired_gives_a_snapshot() {
    for api in [GRAPH, STRIPE] {
        let pair = Pair::synced(api, 5);
        pair.edit(|table| {
            table.remove(1);
            table.oldest_kept = table.log.len();
        });
        pair.catches_up();
        // Stripe now has no event to start from.
        pair.edit(|table| table.set(2, "title", "second"));
        pair.catches_up();
        pair.is_idle();
    }
}

#[test]
fn a_partial_change_keeps_the_other_fields_as_they_were_served() {
    let pair = Pair::new(GRAPH, 0);
    let serve = |items: &'static str| {
        let mut items = Some(items);
        pair.server.script(move |request, _| {
            let (items, link) = (items.take().unwrap_or(""), request.link("$deltatoken=x"));
            Some(Reply::ok(format!(r#"{{"value":[{items}],"@odata.deltaLink":"{link}"}}"#)))
        });
        assert!(pair.follower.sync().converged);
        pair.follower.nodes()["records/g.json"].clone()
    };
    let first =
        r#"{"id":"g", "n":1.50,"o":{"a":1},"members@delta":[{"id":"a"}]},{"id":"g","members@delta":[{"id":"b"}]}"#;
    assert_eq!(serve(first), r#"{"id":"g","n":1.50,"o":{"a":1},"members@delta":[{"id":"a"},{"id":"b"}]}"#);
    let change = r#"{"id":"g","o":{"b":2},"x":null,"members@delta":[{"id":"a","@removed":{}},{"id":"c"}]}"#;
    let merged = r#"{"id":"g","n":1.50,"o":{"b":2},"members@delta":[{"id":"b"},{"id":"c"}],"x":null}"#;
    assert_eq!([serve(change), serve(change)], [merged; 2]);
    assert_eq!(serve(r#"{"id":"g","@removed":{}},{"id":"g","n":2}"#), r#"{"id":"g","n":2}"#);
}

#[test]
fn a_part_of_a_record_that_was_refused_does_not_pass_for_the_record() {
    let pair = Pair::new(GRAPH, 1);
    pair.follower.set(|change| change.max_node_size = Some(100));
    pair.edit(|table| table.set(0, "body", "long".repeat(50)));
    assert_eq!(pair.follower.sync().failed, Some(1));
    pair.edit(|table| table.set(0, "title", "second"));
    assert_eq!(pair.follower.sync().failed, Some(1));
    pair.edit(|table| table.set(0, "body", json!(null)));
    pair.catches_up();
}

#[test]
fn a_token_in_the_query_is_sent_once_and_is_in_no_event_or_message() {
    let pair = Pair::new(CONTENTFUL, 7);
    pair.follower.sync();
    assert!(pair.server.take_requests().iter().all(|request| request.header("authorization").is_none()));
    pair.is_idle();
    pair.server.script(|request, _| Some(Reply::status(400).body(format!("{:?}", request.query))));
    pair.follower.fails_with(&["\"access_token\": \"***\""]);
    assert!(!pair.follower.store_holds(TOKEN));
}
