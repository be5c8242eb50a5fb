//! From a URL to a profile that works.

use std::fs;

use serde_json::{Value, json};
use truemark_tests::feed::{Feed, FeedServer, Reply, Request, Table, apis};

use crate::support::{Shell, finish};

fn serving(api: apis::Api) -> FeedServer {
    let server = FeedServer::start(Feed::default());
    server.feed().table = Table::numbered(20);
    server.speak(api);
    server
}

/// Three records, and the cursor of the next page if there is one.
fn page_at_cursor(request: &Request, table: &Table) -> (Vec<Value>, Option<String>) {
    let start = request.parameter("cursor").map_or(0, |cursor| cursor.parse().unwrap());
    let next = (start + 3 < table.rows.len()).then(|| (start + 3).to_string());
    (table.records().into_values().skip(start).take(3).collect(), next)
}

#[test]
fn a_draft_is_a_profile_that_reads_the_whole_list() {
    let by_offset: apis::Api = |request, table| {
        let skip = request.parameter("skip").map_or(0, |skip| skip.parse().unwrap());
        let items: Vec<_> = table.records().into_values().skip(skip).take(3).collect();
        Reply::json(json!({"errors": [], "a/b\"\n": {"items": items}, "skip": skip, "total": 20}))
    };
    let by_nested_cursor: apis::Api = |request, table| {
        let (items, next) = page_at_cursor(request, table);
        Reply::json(json!({"members": items, "response_metadata": {"next_cursor": next.unwrap_or_default()}}))
    };
    let by_next_page: apis::Api = |request, table| {
        let (items, next) = page_at_cursor(request, table);
        let link = next.map(|next| request.link(&format!("cursor={next}")));
        Reply::json(json!({"tickets": items, "meta": {"has_more": link.is_some()}, "next_page": link}))
    };
    for (api, path, words) in [
        (by_nested_cursor, "users", "next = \"/response_metadata/next_cursor\""),
        (by_next_page, "tickets", "more = \"/meta/has_more\"\nnext = \"/next_page\""),
        (apis::github, "issues", "extends = \"github\""),
        (apis::graph, "users/delta", "extends = \"graph\""),
        (apis::stripe, "customers", "starting_after"),
        (by_offset, "things", "next = \"offset\""),
    ] {
        let (server, shell) = (serving(api), Shell::with(&[]));
        let draft = shell.ok(&format!("probe {}/{path}", server.url()));
        assert!(draft.contains(words) && draft.contains("the second page has 3 items"), "{draft}");
        assert!(server.take_requests().len() <= 4 && !shell.store().exists());

        fs::write(shell.home.join("draft.toml"), draft).unwrap();
        assert_eq!(shell.json(&format!("add docs {}/{path} --profile draft.toml", server.source()))["written"], 20);
    }
}

#[test]
fn a_draft_that_cannot_follow_the_paging_fails_the_probe() {
    let flagged: apis::Api = |_, _| Reply::json(json!({"values": [{"id": 1}], "isLast": false}));
    let counted: apis::Api = |_, _| Reply::json(json!([{"id": 1}])).header("x-total", "25");
    for (api, words) in [(flagged, "`/isLast` says that there are more pages"), (counted, "counts 25 records")] {
        let server = serving(api);
        let shown = Shell::with(&[]).run(&format!("probe {}/things", server.url())).exited(1).stdout;
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn each_key_is_shown_with_what_it_found_and_a_wrong_one_fails_the_probe() {
    let server = FeedServer::start(Feed::numbered(3, 2));
    let found = Shell::with(&[]).json(&format!("probe {} --profile demand", server.source()));
    let keys: Vec<_> = found["findings"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()).collect();
    for key in ["snapshot.next", "snapshot.checkpoint", "generation.field", "changes.more", "side.data"] {
        assert!(keys.contains(&key), "{keys:?}");
    }

    let profile =
        "[snapshot]\npath = 'demand/gaps'\nlist = '/data'\nid = '/id'\nnext = '/next_cursor'\nparameter = 'cursor'";
    for (from, to, words) in [("'/id'", "'/key'", "`snapshot.id`"), ("'cursor'", "'after'", "a cursor repeats")] {
        let shell = Shell::with(&[("api.toml", &profile.replace(from, to))]);
        let shown = shell.run(&format!("probe {} --profile api.toml", server.url())).exited(1).stdout;
        assert!(shown.lines().any(|line| line.starts_with("wrong") && line.contains(words)), "{shown}");
    }
}

#[test]
fn a_token_in_the_query_is_in_no_output_however_much_is_logged() {
    let (server, shell) = (serving(apis::contentful), Shell::with(&[]));
    let profile = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/profiles/contentful.toml");
    for line in ["probe", "add docs"] {
        let mut command = shell.command(&format!("{line} {}/sync --token-env FEED_TOKEN", server.source()));
        command.args(["--profile", profile]).env("FEED_TOKEN", "Zq7sesame").env("TRUEMARK_LOG", "trace");
        let ran = finish(&mut command, b"").exited(0);
        assert!(!(ran.stdout + &ran.stderr).contains("Zq7"), "{line}");
    }
}
