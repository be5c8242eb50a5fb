use std::time::Duration;

use futures::executor::block_on;
use truemark::{Condition, Error, Outcome, Point, Settings};
use truemark_tests::{
    Fixture, eventually,
    feed::{CHANGES, Feed, FeedServer, Reply},
};

use super::{Follower, NAME, synced};

const RECORD: &str = "records/r0.json";

fn read_at(follower: &Follower, seq: u64, path: &str) -> Result<Vec<u8>, Error> {
    Ok(block_on(follower.store.view_at(NAME, Point::Seq(seq)))?.read(path)?.to_vec())
}

#[test]
fn lost_authorisation_withholds_current_and_past_content_until_a_run_is_authorised_again() {
    for status in [401, 403] {
        let (server, mut follower) = synced();
        let past = follower.status().seq;
        let first = read_at(&follower, past, RECORD).unwrap();
        server.feed().upsert("r0", "second");
        follower.catches_up_with(&server);
        block_on(follower.store.edit("note.txt", "mine"));

        server.always(CHANGES, Reply::status(status));
        assert_eq!(follower.sync().outcome, Outcome::Failed);
        server.always(CHANGES, Reply::status(400));
        follower.sync();
        follower.restart();
        assert_eq!(follower.status().state, Condition::Withheld);
        let view = follower.store.view(NAME).unwrap();
        assert!(matches!(view.read(RECORD), Err(Error::Withheld(_))));
        assert!(matches!(read_at(&follower, past, RECORD), Err(Error::Withheld(_))));
        assert_eq!(&*view.read("note.txt").unwrap(), b"mine");

        server.behave();
        server.take_requests();
        assert_eq!(follower.sync().written, 0);
        assert_eq!(server.take_paths()[0], CHANGES);
        assert_eq!(read_at(&follower, past, RECORD).unwrap(), first);
    }
}

#[test]
fn a_purge_erases_only_what_no_person_wrote_and_no_other_partition_has() {
    let (server, follower) = synced();
    let (past, nodes) = (follower.status().seq, follower.nodes());
    let other = Settings { include: vec!["r1.json".into()], ..Settings::new(server.source()) };
    block_on(follower.store.add("other", other)).unwrap();
    let copy = nodes["records/r2.json"].clone();
    block_on(follower.store.edit("copy.json", &copy));

    let before = follower.status().seq;
    block_on(follower.store.purge(NAME)).unwrap();
    assert_eq!(follower.kinds_after(before), ["purged"]);
    assert_eq!(follower.nodes(), [("copy.json".into(), copy)].into());
    assert!(matches!(read_at(&follower, past, RECORD), Err(Error::Freed { .. })));
    let shared = follower.store.view("other").unwrap().read("records/r1.json").unwrap();
    assert_eq!(&*shared, nodes["records/r1.json"].as_bytes());
    block_on(follower.store.assert_verified());
    assert_eq!(follower.sync().written, 7);
}

#[test]
fn content_that_no_run_confirms_within_the_retention_is_purged() {
    let (server, follower) = synced();
    let past = follower.status().seq;
    follower.set(|change| change.retain = Some(Some(Duration::from_secs(3600))));
    server.always(CHANGES, Reply::status(401));
    follower.sync();
    assert_eq!(follower.status().nodes, 7);

    follower.set(|change| change.retain = Some(Some(Duration::from_nanos(1))));
    follower.sync();
    assert_eq!(follower.status().nodes, 0);
    assert!(follower.kinds_after(past).contains(&"purged".into()));

    server.behave();
    follower.set(|change| change.retain = Some(None));
    assert_eq!(follower.catches_up_with(&server).written, 7);
}

#[tokio::test]
async fn a_supervisor_purges_on_time_without_a_run() {
    let server = FeedServer::start(Feed::numbered(1, 1));
    let store = Fixture::configured(|builder| builder.background(true)).await;
    let settings = Settings { retain: Some(Duration::from_millis(100)), ..Settings::new(server.source()) };
    assert_eq!(store.add(NAME, settings).await.unwrap().written, 3);
    eventually("the content is purged", async || store.status(NAME).await.unwrap().nodes == 0).await;
}
