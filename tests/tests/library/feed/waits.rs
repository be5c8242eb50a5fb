use std::time::{Duration, SystemTime};

use truemark::Condition;
use truemark_tests::feed::{CHANGES, Reply};

use super::{DEMAND, count_of, synced};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn retry_after_is_obeyed_even_after_a_restart() {
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + HOUR);
    for (status, retry_after) in [(429, "3600"), (503, &in_an_hour), (403, "3600")] {
        let (server, mut follower) = synced();
        server.always(CHANGES, Reply::status(status).header("retry-after", retry_after));
        follower.fails_with(&[&status.to_string(), "try again after 20"]);
        assert_eq!(server.take_paths(), [CHANGES]);

        server.behave();
        follower.restart();
        follower.fails_with(&["asked for a pause", "try again after 20"]);
        assert!(server.take_paths().is_empty());
        let status = follower.status();
        let left = SystemTime::try_from(status.wait_until.unwrap()).unwrap().duration_since(SystemTime::now()).unwrap();
        assert!(left > HOUR / 2 && left < HOUR * 2, "{left:?}");
        assert_eq!(status.state, Condition::Failed);
    }
}

#[test]
fn a_short_retry_after_is_waited_out_within_the_run() {
    let (server, follower) = synced();
    server.feed().upsert("r0", "second");
    let mut allowed_from = None;
    server.script(move |_, _| match allowed_from {
        None => {
            allowed_from = Some(SystemTime::now() + Duration::from_secs(1));
            Some(Reply::status(429).header("retry-after", "1"))
        }
        Some(moment) => (SystemTime::now() < moment).then(|| Reply::status(400).body("too early")),
    });
    follower.catches_up_with(&server);
    assert_eq!(follower.status().wait_until, None);
}

#[test]
fn junk_in_retry_after_gets_a_backoff_that_grows_across_restarts() {
    let (server, mut follower) = synced();
    follower.use_profile(&format!("requests.patience_seconds = 1\n{DEMAND}"));
    follower.catches_up_with(&server);
    let junk = Reply::status(429).header("retry-after", "soon");
    let (sender, times) = std::sync::mpsc::channel();
    server.script(move |_, _| sender.send(SystemTime::now()).ok().map(|()| junk.clone()));
    follower.fails_with(&["429", "try again after"]);
    follower.restart();
    follower.fails_with(&["try again after"]);

    let times: Vec<_> = times.try_iter().collect();
    assert!(times.len() >= 5, "{times:?}");
    for (streak, pair) in times.windows(2).enumerate() {
        assert!(pair[1] >= pair[0] + Duration::from_millis(125 << streak), "request {streak} of {times:?}");
    }
}

#[test]
fn a_passing_failure_is_retried_within_the_run() {
    let (server, follower) = synced();
    server.feed().upsert("r0", "second");
    let mut failures = vec![Reply::status(503), Reply::ok("{}").cut_off()];
    server.script(move |_, _| failures.pop());
    follower.catches_up_with(&server);
}

#[test]
fn an_outage_keeps_the_snapshot_readable_and_the_checkpoint_good() {
    let (server, follower) = synced();
    server.feed().upsert("r0", "second");
    server.always(CHANGES, Reply::status(503));
    follower.fails_with(&["503", "try again later"]);
    assert_eq!(count_of(CHANGES, &server.take_paths()), 4);

    server.behave();
    follower.catches_up_with(&server);
    assert_eq!(server.take_paths()[0], CHANGES);
}
