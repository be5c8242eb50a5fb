use truemark_tests::feed::{Feed, FeedServer, GAPS, Reply};

use super::{count_of, synced};

const DETAIL: &str = "/demand/gaps/late";

#[test]
fn an_unavailable_detail_is_a_failed_node_until_it_arrives() {
    let (server, mut follower) = synced();
    server.feed().unavailable.push("late".into());
    server.feed().release("late", "first");
    server.feed().release("prompt", "first");
    server.feed().upsert("r0", "second");
    let report = follower.sync();
    assert_eq!(report.paths.written, ["records/prompt.json", "records/r0.json", "summary.json"]);
    assert_eq!((report.failed, report.paths.failed[0].path.as_str()), (Some(1), "records/late.json"));
    assert_eq!(count_of(DETAIL, &server.take_paths()), 1);

    follower.restart();
    let again = follower.sync();
    assert_eq!((again.failed, again.written, again.seq), (Some(1), 0, report.seq));

    server.feed().unavailable.clear();
    assert_eq!(follower.catches_up_with(&server).paths.written, ["records/late.json"]);
    assert_eq!(count_of(GAPS, &server.take_paths()), 0);
}

#[test]
fn a_later_change_settles_an_unavailable_detail_without_asking_again() {
    let settlements: [fn(&mut Feed); 2] = [|feed| feed.remove("archive", "late"), |feed| feed.upsert("late", "second")];
    for settle in settlements {
        let (server, follower) = synced();
        server.feed().unavailable.push("late".into());
        server.feed().release("late", "first");
        assert_eq!(follower.sync().failed, Some(1));
        server.take_requests();
        settle(&mut server.feed());
        follower.catches_up_with(&server);
        assert_eq!(count_of(DETAIL, &server.take_paths()), 0);
    }
}

#[test]
fn no_failure_of_a_detail_stops_the_feed_or_withholds_it() {
    let detail = |id, generation| {
        Reply::ok(format!(r#"{{"data":{{"id":"{id}"}},"meta":{{"public_generation":"{generation}"}}}}"#))
    };
    let misfits = [Reply::ok("<html>"), detail("other", "g1"), detail("late", "g0"), detail("late", "g1").cut_off()];
    let (server, follower) = synced();
    for (round, reply) in [401, 403, 409, 500, 503].map(Reply::status).into_iter().chain(misfits).enumerate() {
        server.feed().release("late", "first");
        server.feed().upsert("r0", &round.to_string());
        server.always(DETAIL, reply);
        assert_eq!(follower.sync().failed, Some(1));
        let mut expected = server.feed().nodes();
        expected.remove("records/late.json");
        assert_eq!(follower.nodes(), expected);
    }
}

#[test]
fn a_details_retry_after_holds_back_details_alone_even_after_a_restart() {
    let (server, mut follower) = synced();
    server.feed().release("late", "first");
    server.feed().release("later", "first");
    server.always(DETAIL, Reply::status(429).header("retry-after", "3600"));
    assert_eq!(follower.sync().failed, Some(2));

    follower.restart();
    server.feed().upsert("r0", "second");
    assert_eq!(follower.sync().paths.written, ["records/r0.json"]);
    assert_eq!(server.take_paths().iter().filter(|path| path.starts_with(DETAIL)).count(), 1);
}

#[test]
fn a_detail_on_another_origin_is_not_followed() {
    let ((server, follower), elsewhere) = (synced(), FeedServer::start(Feed::default()));
    server.feed().release_at("linked", "first", &format!("{}{GAPS}/linked", elsewhere.url()));
    server.feed().release("late", "first");
    server.always(DETAIL, Reply::status(302).header("location", elsewhere.url()));
    let failed = follower.sync().paths.failed;
    assert_eq!(failed.iter().filter(|failed| failed.reason.contains("own origin")).count(), 2);
    assert!(elsewhere.take_requests().is_empty());
}
