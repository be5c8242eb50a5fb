//! `.ci/kinto` starts the server and runs these.

use std::{
    collections::BTreeMap,
    env,
    sync::{Arc, Once},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::executor::block_on;
use serde_json::{Value, json};
use truemark::{Condition, Outcome, Settings};

use super::{Follower, NAME};

const KINTO: &str = include_str!("../../../../crates/sources/src/feed/profiles/kinto.toml");
const URL_VARIABLE: &str = "TRUEMARK_TEST_KINTO";
const AUTH_VARIABLE: &str = "TRUEMARK_TEST_KINTO_AUTH";

/// A collection in a bucket of its own.
#[derive(Clone)]
struct Collection {
    url: String,
}

impl Collection {
    /// With the open records `r0`, `r1` and so on.
    fn new(records: usize) -> Self {
        let root = env::var(URL_VARIABLE).expect("run these tests through .ci/kinto");
        let bucket = format!("{root}/buckets/b{}", fastrand::u64(..));
        send("PUT", &bucket, json!({}));
        let collection = Self { url: format!("{bucket}/collections/tasks") };
        send("PUT", &collection.url, json!({}));
        (0..records).for_each(|number| collection.put(&format!("r{number}"), "open"));
        collection
    }

    fn put(&self, id: &str, status: &str) {
        send("PUT", &format!("{}/records/{id}", self.url), json!({"status": status, "note": fastrand::u32(..)}));
    }

    fn delete(&self, id: &str) {
        send("DELETE", &format!("{}/records/{id}", self.url), json!({}));
    }

    fn follower(&self) -> Follower {
        let source = format!("feed+{}/records", self.url);
        let (profile, token_env) = (Some("kinto".into()), Some(AUTH_VARIABLE.into()));
        Follower::new(Settings { profile, token_env, ..Settings::new(source) })
    }

    fn follower_in_small_pages(&self) -> Follower {
        let follower = self.follower();
        follower.use_profile(&KINTO.replace("_limit = 1000", "_limit = 3"));
        follower
    }

    /// Syncs and compares with what the server lists for `query`. Says whether the checkpoint was voided.
    #[track_caller]
    fn is_mirrored_by(&self, follower: &Follower, query: &str) -> bool {
        let before = follower.status().seq;
        let report = follower.sync();
        assert!(report.converged, "{report:?}");
        let listed = send("GET", &format!("{}/records?{query}", self.url), json!({}));
        let node = |record: &Value| (format!("records/{}.json", record["id"].as_str().unwrap()), record.clone());
        let expected: BTreeMap<_, _> = listed["data"].as_array().unwrap().iter().map(node).collect();
        let held = follower.nodes().into_iter().map(|(path, json)| (path, serde_json::from_str(&json).unwrap()));
        assert_eq!(held.collect::<BTreeMap<_, Value>>(), expected);
        follower.kinds_after(before).contains(&"checkpoint_voided".into())
    }
}

fn send(method: &str, url: &str, data: Value) -> Value {
    let request = ureq::http::Request::builder()
        .method(method)
        .uri(url)
        .header("authorization", format!("Basic {}", STANDARD.encode(env::var(AUTH_VARIABLE).unwrap())))
        .header("content-type", "application/json")
        .body(if method == "PUT" { json!({"data": data}).to_string() } else { String::new() });
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    serde_json::from_reader(agent.run(request.unwrap()).unwrap().into_body().into_reader()).unwrap()
}

#[test]
#[ignore = "needs Kinto"]
fn edits_and_deletions_arrive_as_changes_over_several_pages() {
    let collection = Collection::new(8);
    let follower = collection.follower_in_small_pages();
    collection.is_mirrored_by(&follower, "");
    assert_eq!(follower.sync().outcome, Outcome::Skipped);

    ["r7", "r0", "new", "r3", "r4", "gone"].iter().for_each(|id| collection.put(id, "done"));
    ["r1", "r3", "gone"].iter().for_each(|id| collection.delete(id));
    assert!(!collection.is_mirrored_by(&follower, ""));
    assert_eq!(follower.sync().outcome, Outcome::Skipped);
}

#[test]
#[ignore = "needs Kinto"]
fn a_collection_that_is_written_to_during_paging_ends_equal() {
    for query in ["", "status=open"] {
        let collection = Collection::new(15);
        let mut follower = collection.follower_in_small_pages();
        if let Some((name, value)) = query.split_once('=') {
            follower.filter(name, value);
        }
        // The first record is stored when at most two of the five pages have been fetched.
        let (writer, once) = (collection.clone(), Arc::new(Once::new()));
        let write = move || {
            once.call_once(|| {
                ["r14", "r0", "new"].iter().for_each(|id| writer.put(id, "open"));
                ["r13", "r1"].iter().for_each(|id| writer.delete(id));
                writer.put("r12", "done");
            });
        };
        block_on(follower.store.restart_with(move |builder| {
            let write = write.clone();
            builder.on_progress(move |_| write())
        }));
        collection.is_mirrored_by(&follower, query);
        assert!(follower.nodes().contains_key("records/new.json"));
    }
}

#[test]
#[ignore = "needs Kinto"]
fn a_record_that_leaves_the_filter_goes() {
    let collection = Collection::new(4);
    let follower = collection.follower();
    follower.filter("status", "open");
    collection.is_mirrored_by(&follower, "status=open");

    collection.put("never-open", "done");
    collection.put("r0", "open");
    assert!(!collection.is_mirrored_by(&follower, "status=open"));
    collection.put("r1", "done");
    collection.put("in-its-place", "open");
    assert!(collection.is_mirrored_by(&follower, "status=open"));
    collection.delete("r2");
    assert!(collection.is_mirrored_by(&follower, "status=open"));
}

#[test]
#[ignore = "needs Kinto"]
fn a_collection_that_is_deleted_and_made_again_ends_equal() {
    let collection = Collection::new(3);
    let follower = collection.follower();
    collection.is_mirrored_by(&follower, "");
    for ids in [["r0", "a", "b"].as_slice(), &[]] {
        send("DELETE", &collection.url, json!({}));
        follower.fails_with(&["404"]);
        send("PUT", &collection.url, json!({}));
        ids.iter().for_each(|id| collection.put(id, "again"));
        assert!(collection.is_mirrored_by(&follower, ""));
    }
}

#[test]
#[ignore = "needs Kinto"]
fn a_private_collection_is_withheld_without_the_password() {
    let collection = Collection::new(1);
    let follower = collection.follower();
    collection.is_mirrored_by(&follower, "");
    follower.set(|change| change.token_env = Some(None));
    follower.sync();
    assert_eq!(follower.status().state, Condition::Withheld);
    assert!(follower.store.view(NAME).and_then(|view| view.read("records/r0.json")).is_err());
}
