use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use truemark_tests::feed::{CHANGES, Feed, FeedServer, GAPS, HEALTH, Reply};

use super::{DEMAND, synced, unsynced};

fn last_page(records: &str) -> String {
    let sync = r#"{"mode":"full","complete":true,"checkpoint":"g1 &+=0"}"#;
    format!(r#"{{"data":[{records}],"next_cursor":null,"meta":{{"public_generation":"g1","sync":{sync}}}}}"#)
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_bad_answer_ends_the_run_clearly_and_the_last_snapshot_stays_readable() {
    let (server, follower) = synced();
    follower.use_profile(&format!("requests.timeout_seconds = 2\n{DEMAND}"));
    let page = last_page(r#"{"id":"a"}"#);
    let too_much = gzipped(&vec![b' '; 1 << 20]).repeat(65);
    for (reply, words) in [
        (Reply::ok("<html>\nSign in</html>"), ["is not JSON", "<html> Sign in"]),
        (Reply::ok(&b"{\"a\":\"\xff\"}"[..]), ["is not JSON", "utf-8"]),
        (Reply::ok(page[..30].to_owned()), ["is not JSON", "cut off"]),
        (Reply::ok(page.clone()).cut_off(), [GAPS, "cut off"]),
        (Reply::ok(page.clone()).stalled(), [GAPS, "stalled"]),
        (Reply::ok(last_page(r#"{"id":"a"},{"name":"b"}"#)), ["`snapshot.id`", r#"missing from `{"name":"b"}`"#]),
        (Reply::ok(last_page(r#"{"id":1.5}"#)), ["`snapshot.id`", "`1.5`"]),
        (Reply::ok(last_page(r#"{"id":null}"#)), ["`snapshot.id`", "`null`"]),
        (Reply::ok(last_page("").replace("[]", "{}")), ["`snapshot.list`", "`{}`"]),
        (Reply::ok(vec![b' '; (64 << 20) + 1]), [GAPS, "larger than 64 MiB"]),
        (Reply::ok(too_much).header("content-encoding", "gzip"), [GAPS, "larger than 64 MiB"]),
        (Reply::status(400).body("no such topic"), ["400", "no such topic"]),
        (Reply::status(404), ["404", "check the source's URL"]),
        (Reply::status(302).header("location", GAPS), [GAPS, "redirects more than 5 times"]),
    ] {
        server.always(GAPS, reply);
        follower.fails_with(&words);
    }
}

#[test]
fn a_page_of_changes_that_does_not_fit_changes_nothing() {
    let (server, follower) = synced();
    server.feed().upsert("r0", "second");
    for (from, to, key) in [
        ("has_more", "more", "`changes.more`"),
        ("\"record\"", "\"body\"", "`changes.record`"),
        ("\"id\"", "\"key\"", "`changes.id`"),
        ("\"checkpoint\"", "\"next\"", "`changes.checkpoint`"),
        ("public_generation", "generation", "`generation.field`"),
    ] {
        server.script(move |request, feed| Some(feed.answer(request).replace(from, to)));
        follower.fails_with(&[CHANGES, key, "missing"]);
    }
}

#[test]
fn what_arrived_is_shown_in_the_report_and_kept_out_of_the_log() {
    let (server, follower) = unsynced();
    for body in [last_page(r#"{"note":"Qz7"}"#), "<p>Qz7</p>".into()] {
        server.always(GAPS, Reply::ok(body));
        follower.fails_with(&["Qz7"]);
        let logged = follower.status().reason.unwrap();
        assert!(logged.contains("`--profile`") && !logged.contains("Qz7"), "{logged}");
    }
}

#[test]
fn any_id_is_one_ordinary_path_component_and_the_record_is_kept_as_served() {
    let (server, follower) = unsynced();
    let records = [
        ("..%2Fx", r#"{"id":"../x"}"#),
        ("%252F", r#"{"id":"%2F"}"#),
        ("%C3%A9%20%00", r#"{"id":"\u00e9 \u0000"}"#),
        (".git", r#"{"inner":{"id":"no"},"\u0069d":".git"}"#),
        ("-7", "{ \"id\" :\r\n-7, \"n\": 1e400 }"),
        ("123456789012345678901234567890", r#"{"id":123456789012345678901234567890}"#),
    ];
    server.always(GAPS, Reply::ok(last_page(&records.map(|(_, json)| json).join(" ,\n"))));
    assert_eq!(follower.sync().written, 8);
    let nodes = follower.nodes();
    for (name, json) in records {
        assert_eq!(nodes[&format!("records/{name}.json")], json);
    }
}

#[test]
fn gzip_and_a_byte_order_mark_are_undone() {
    let (server, follower) = unsynced();
    let page = format!("\u{feff}{}\r\n", last_page(r#"{"id":"a"}"#));
    server.always(GAPS, Reply::ok(gzipped(page.as_bytes())).header("content-encoding", "gzip"));
    assert!(follower.sync().converged);
    assert_eq!(follower.nodes()["records/a.json"], r#"{"id":"a"}"#);
    assert_eq!(server.take_requests()[0].header("accept-encoding"), Some("gzip"));
}

#[test]
fn a_redirect_or_a_next_page_is_followed_only_within_the_origin() {
    let ((server, follower), elsewhere) = (unsynced(), FeedServer::start(Feed::default()));
    server.always(HEALTH, Reply::status(307).header("location", "/demand/summary"));
    follower.catches_up_with(&server);

    server.always(CHANGES, Reply::status(307).header("location", elsewhere.url()));
    follower.fails_with(&[&elsewhere.url(), "own origin"]);

    follower.use_profile("[snapshot]\nlist = ''\nid = '/id'\nnext = 'header:Next'");
    server.always("/", Reply::ok("[]").header("next", elsewhere.url()));
    follower.fails_with(&[&elsewhere.url(), "own origin"]);
    assert!(elsewhere.take_requests().is_empty());
}
