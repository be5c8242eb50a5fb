use std::time::Duration;

use serde_json::json;
use truemark::Outcome;
use truemark_tests::feed::{Feed, FeedServer, Reply, Request, Table, apis};

use super::Follower;

const BY_LINK: &str = "[snapshot]\nlist = ''\nid = '/id'\nnext = 'header:Link'";

fn serving(mut answer: impl FnMut(&Request) -> Reply + Send + 'static) -> FeedServer {
    let server = FeedServer::start(Feed::default());
    server.script(move |request, _| Some(answer(request)));
    server
}

/// `pages` pages of one record, by the parameter `n`, which counts from 0. The rest are empty.
fn numbered(pages: u64) -> impl Fn(&Request) -> Reply {
    move |request| {
        let number: u64 = request.parameter("n").unwrap().parse().unwrap();
        Reply::json(json!({"items": Vec::from_iter((number < pages).then(|| json!({"id": number}))), "total": pages}))
    }
}

fn by_number(next: &str) -> String {
    format!("[snapshot]\nquery = {{ n = 0 }}\nlist = '/items'\nid = '/id'\nnext = '{next}'\nparameter = 'n'\n")
}

#[test]
fn a_link_header_is_read_by_its_standard() {
    for links in [
        ["<?p=a,b;c>; rel=\"next\""].as_slice(),
        &["</wrong>; rel=prev, <?p=a,b;c>;REL=Next"],
        &["</wrong>; rel=first", "<items?p=a,b;c>; rel=\"last next\""],
        &[r#"</wrong>; title="a \", <b>; rel=next"; rel=nextish, <?p=a,b;c> ; rel = "next""#],
        &["</wrong>; rel=next; anchor=\"/other\", </wrong>; rel=up; rel=next, <?p=a,b;c>; rel=next"],
    ] {
        let server = serving(move |request| match (request.path.as_str(), request.parameter("p")) {
            ("/items", None) => {
                links.iter().fold(Reply::ok(r#"[{"id":1}]"#), |reply, link| reply.header("link", *link))
            }
            ("/items", Some("a,b;c")) => Reply::ok(r#"[{"id":2}]"#).header("link", "</items>; rel=prev"),
            _ => Reply::status(404),
        });
        assert_eq!(Follower::with_profile(&server, BY_LINK).sync().written, 2, "{links:?}");
    }
}

#[test]
fn a_next_that_is_never_there_is_not_the_end_while_the_answer_shows_more_pages() {
    let page = |rest: &str| Reply::ok(format!(r#"{{"items":[{{"id":1}}]{rest}}}"#));
    for (reply, sign) in [
        (page("").header("link", "<?page=2>; rel=next"), "header:Link"),
        (page("").header("x-next-page", "2"), "header:X-Next-Page"),
        (page(r#","has_more":true"#), "/has_more"),
        (page(r#","next_cursor":"b""#), "/next_cursor"),
        (page(r#","meta":{"has_more":true}"#), "/meta/has_more"),
        (page(r#","next_page":"/items?page=2""#), "/next_page"),
        (page(r#","response_metadata":{"next_cursor":"b"}"#), "/response_metadata/next_cursor"),
        (page(r#","_links":{"next":{"href":"?page=2"}}"#), "/_links/next/href"),
        (page(r#","isLast":false"#), "/isLast"),
    ] {
        let server = serving(move |_| reply.clone());
        for keys in ["next = 'header:X-More'", "next = '/nxet'\nend = ['absent']", "next = '/n'\nmore = 'header:More'"]
        {
            let follower = Follower::with_profile(&server, &format!("[snapshot]\nlist = '/items'\nid = '/id'\n{keys}"));
            follower.fails_with(&["there are more pages", sign]);
        }
    }
}

#[test]
fn a_last_page_may_have_paging_keys_that_lead_nowhere_and_records_that_look_like_them() {
    let server = serving(|_| {
        let meta = json!({"has_more": false, "next_cursor": "", "next_page": null, "next_offset": 0});
        Reply::json(json!({"items": [{"id": 1, "has_more": true}], "meta": meta, "nextSyncToken": "b"}))
    });
    assert!(Follower::with_profile(&server, &BY_LINK.replace("''", "'/items'")).sync().converged);
}

#[test]
fn an_absent_or_empty_cursor_or_a_null_list_is_the_end_only_where_the_profile_says_so() {
    let ends = [("absent", r#"{"items":[]}"#), ("empty", r#"{"items":[],"n":""}"#), ("no_list", r#"{"items":null}"#)];
    for (end, last_page) in ends {
        let server = serving(move |request| {
            Reply::ok(if request.parameter("n").is_some() { last_page } else { r#"{"items":[{"id":1}],"n":"b"}"# })
        });
        let profile = "[snapshot]\nlist = '/items'\nid = '/id'\nnext = '/n'\nparameter = 'n'\nend = ";
        let others: Vec<_> = ends.iter().map(|(other, _)| *other).filter(|other| *other != end).collect();
        let follower = Follower::with_profile(&server, &format!("{profile}{others:?}"));
        follower.fails_with(&["does not fit the profile"]);
        follower.write_profile(&format!("{profile}['{end}']"));
        assert_eq!(follower.sync().written, 1);
    }
}

#[test]
fn numbered_pages_end_at_an_empty_one_or_at_the_total_and_are_fetched_a_bounded_number_at_once() {
    for (keys, most_requests) in [(by_number("page"), 2 * 34), (by_number("offset") + "total = '/total'", 2 * 30)] {
        let server = serving(numbered(30));
        server.set_latency(Duration::from_millis(20));
        let follower = Follower::with_profile(&server, &format!("requests.concurrency = 4\n{keys}"));
        assert_eq!(follower.sync().written, 30);
        assert!((2..=4).contains(&server.take_most_under_way()));
        assert!(server.take_requests().len() <= most_requests);
    }
}

#[test]
fn links_that_count_pages_are_fetched_together_and_never_past_the_last() {
    let server = FeedServer::start(Feed::default());
    server.feed().table = Table::numbered(60);
    server.speak(apis::github);
    server.set_latency(Duration::from_millis(20));
    assert_eq!(Follower::with_profile(&server, BY_LINK).sync().written, 60);
    assert_eq!(server.take_requests().len(), 2 * 20);
    assert!((2..=12).contains(&server.take_most_under_way()));
}

#[test]
fn a_page_that_was_guessed_wrongly_or_refused_changes_no_result() {
    let numbers = [0, 1, 2, 3, 4, 5, 9, 10, 20];
    let server = serving(move |request| {
        let asked = request.parameter("n").map_or(0, |number| number.parse().unwrap());
        match numbers.iter().position(|number| *number == asked) {
            Some(place) => Reply::json(json!({"items": [{"id": asked}], "n": numbers.get(place + 1)})),
            None if asked == 6 => Reply::json(json!({"items": [{"id": "never linked"}], "n": null})),
            None => Reply::status(403),
        }
    });
    let report = Follower::with_profile(&server, &by_number("/n")).sync();
    assert_eq!((report.converged, report.written), (true, 9));
}

#[test]
fn fetching_at_once_stays_within_the_quota_and_outlasts_a_refusal() {
    let (pages, mut quota) = (numbered(40), (0..12).rev());
    let server = serving(move |request| match quota.next() {
        Some(left) => pages(request).header("ratelimit-remaining", left.to_string()).header("ratelimit-reset", "3600"),
        None => Reply::status(429),
    });
    server.set_latency(Duration::from_millis(10));
    Follower::with_profile(&server, &by_number("page")).fails_with(&["asked for a pause"]);
    assert_eq!(server.take_requests().len(), 12);

    let (pages, mut requests) = (numbered(40), 0..);
    server
        .script(move |request, _| Some(if requests.next()? % 20 == 19 { Reply::status(429) } else { pages(request) }));
    assert_eq!(Follower::with_profile(&server, &by_number("page")).sync().written, 40);
}

#[test]
fn numbered_pages_that_repeat_or_fall_short_of_the_total_fail_the_run() {
    let server = serving(|_| Reply::ok(r#"{"items":[{"id":1}]}"#));
    Follower::with_profile(&server, &by_number("page")).fails_with(&["a page repeats"]);

    let server = serving(|request| numbered(3)(request).replace("\"total\":3", "\"total\":4"));
    let follower = Follower::with_profile(&server, &(by_number("offset") + "total = '/total'"));
    follower.fails_with(&["counts 4 records and listed 3"]);
}

#[test]
fn a_checkpoint_in_an_etag_is_read_through_a_proxy_that_compresses() {
    for tag in ["\"15-gzip\"", "W/\"15-br\"", "\"15\"-gzip"] {
        let server = serving(move |request| {
            let data = match request.parameter("_since") {
                None => json!([{"id": "a"}]),
                Some("15") => json!([]),
                Some(_) => return Reply::status(400),
            };
            Reply::json(json!({"data": data})).header("etag", tag).header("total-objects", "1")
        });
        let follower = Follower::with_profile(&server, "extends = 'kinto'");
        assert_eq!(follower.sync().written, 1);
        server.take_requests();
        assert_eq!((follower.sync().outcome, server.take_requests().len()), (Outcome::Skipped, 2));
    }
}

#[test]
fn a_removal_can_be_any_value_of_a_field() {
    let server =
        serving(|_| Reply::ok(r#"[{"id":1,"s":"gone"},{"id":2,"s":"open"},{"id":3,"s":null},{"id":4,"s":false}]"#));
    let profile = format!("{BY_LINK}\nop = '/s'\nops = {{ gone = 'remove', false = 'remove', '*' = 'store' }}");
    assert_eq!(Follower::with_profile(&server, &profile).sync().paths.written, ["records/2.json", "records/3.json"]);
}
