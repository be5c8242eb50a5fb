//! Ordering commits, following them, and losing the database.

use std::sync::mpsc;

use futures::{StreamExt, future::join_all};
use tokio::sync::oneshot;
use truemark::{Expect, Hash, PutOptions};
use truemark_tests::{Fixture, Mishap, ada, eventually};

use super::{beside, database, empty, first, relayed};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_reaches_the_other_replicas_streams_and_views_unasked() {
    let one = first(&[("a", "1")]).await;
    let two = beside(&one).await;
    let mut events = two.follow("docs", None, two.seq()).unwrap();
    one.edit("b", "2").await;
    assert_eq!(events.next().await.unwrap().unwrap().changed, ["b"]);
    assert_eq!(two.files(), one.files());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_sees_every_write_that_was_acknowledged_before_it() {
    let one = empty().await;
    let two = beside(&one).await;
    let one = one.ship(&[("a", "1")]).await;
    for round in 0..20 {
        two.edit("count", &round.to_string()).await;
        assert_eq!(one.status("docs").await.unwrap().seq, two.seq());
        one.erase("count").await;
        two.catch_up(Some("docs")).await.unwrap();
        assert_eq!(two.docs().get("count").unwrap(), None);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_writes_on_several_replicas_that_expect_one_hash_exactly_one_wins() {
    let one = first(&[("a", "0")]).await;
    let replicas = [beside(&one).await, beside(&one).await, one];
    let mut expected = Hash::of(b"0");
    for round in 0..10 {
        let options = PutOptions { expect: Expect::Hash(expected), ..ada().into() };
        let writes =
            (0..6).map(|writer| replicas[writer % 3].put("docs", "a", format!("{round} {writer}"), options.clone()));
        let (won, lost): (Vec<_>, Vec<_>) = join_all(writes).await.into_iter().partition(Result::is_ok);
        assert!(lost.iter().all(|lost| lost.as_ref().unwrap_err().code() == "precondition_failed"), "{lost:?}");
        let [winner] = won.try_into().unwrap();
        expected = winner.unwrap().version.unwrap().hash;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_answer_or_request_is_lost_lands_exactly_once() {
    let one = first(&[("a", "1")]).await;
    let (two, relay) = relayed(&one).await;
    for (path, mishap) in [("answer", Mishap::LoseAnswer), ("request", Mishap::LoseRequest)] {
        let before = two.seq();
        relay.arrange(mishap);
        let written =
            two.put("docs", path, "text", PutOptions { expect: Expect::Absent, ..ada().into() }).await.unwrap();
        assert!(relay.has_struck());
        assert_eq!((written.seq, one.status("docs").await.unwrap().seq), (before + 1, before + 1));
        assert_eq!((one.text(path), two.text(path)), ("text".into(), "text".into()));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_is_still_on_its_way_when_its_connection_breaks_is_waited_for() {
    let one = first(&[("a", "1")]).await;
    let (two, relay) = relayed(&one).await;
    let ((tell, reached), (release, held), before) = (oneshot::channel(), mpsc::channel(), two.seq());
    relay.arrange(Mishap::Delay(tell, held));
    let break_off = async {
        reached.await.unwrap();
        relay.cut(false);
        let waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_blocking_pids(pid) &&
                       ARRAY(SELECT pid FROM pg_locks WHERE relation = 'truemark_events'::regclass)";
        let is_waiting = format!("SELECT EXISTS ({waiting})");
        eventually("the replica asks", async || database(&one).sql(&is_waiting) == ["t"]).await;
        drop(release);
    };
    tokio::join!(two.edit("b", "2"), break_off);
    assert_eq!(one.status("docs").await.unwrap().seq, before + 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cut_off_replica_serves_what_it_has_says_so_refuses_writes_and_recovers_by_itself() {
    let one = first(&[("a", "1")]).await;
    let (two, relay) = relayed(&one).await;
    relay.cut(true);
    one.edit("a", "2").await;
    let status = two.status("docs").await.unwrap();
    assert!(status.replica.unwrap().stale.unwrap().reason.contains("cannot be reached"));
    assert_eq!(two.text("a"), "1");
    assert_eq!(two.put("docs", "b", "refused", ada()).await.unwrap_err().code(), "database_down");
    assert_eq!(two.sync("docs").await.unwrap_err().code(), "database_down");

    relay.cut(false);
    eventually("it recovers", async || two.replica().unwrap().stale.is_none()).await;
    assert_eq!((two.files(), two.seq()), (one.files(), one.seq()));
    two.edit("b", "accepted").await;
    eventually("it is heard again", async || one.docs().get("b").unwrap().is_some()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_listing_that_another_replica_made_stale_is_fetched_again_and_its_edit_is_preserved() {
    let one = first(&[("a", "1"), ("b", "1"), ("c", "1")]).await;
    let two = beside(&one).await;
    one.source.ship(&[("a", "2"), ("b", "2"), ("c", "2")]);
    let mut gate = one.source.gate();
    let meddle = async {
        gate.reached().await;
        two.edit("a", "mine").await;
        two.change(crate::support::exclude("c")).await;
        drop(gate);
    };
    let (report, ()) = tokio::join!(one.run(), meddle);
    assert_eq!((report.preserved, one.source.fetches()), (Some(1), 3));
    assert_eq!(Fixture::files(&one), truemark_tests::files(&[("a", "mine"), ("b", "2")]));
}
