//! A `demand` feed that changes every second, to try the feed source on:
//!
//! ```sh
//! cargo run -p truemark-examples --bin feed_server &
//! truemark add gaps feed+http://127.0.0.1:7879
//! ```
//!
//! An argument names another address to listen on.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::StatusCode,
    routing::get,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::RwLock};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7879";
const RECORDS: usize = 25;
const PAGE: usize = 10;
/// After this many changes a new generation starts, and clients must take a new snapshot.
const CHANGES_PER_GENERATION: usize = 120;
const TOPICS: [&str; 3] = ["housing", "transport", "energy"];

type Shared = Arc<RwLock<Feed>>;
type Parameters = Query<BTreeMap<String, String>>;
type Answer = Result<Json<Value>, StatusCode>;

struct Feed {
    generation: String,
    records: BTreeMap<String, Value>,
    changes: Vec<Value>,
}

impl Feed {
    /// Named after the time, so that a restart is a new generation too.
    fn new_generation() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let records = (0..RECORDS).map(|number| record(number, 0)).collect();
        Self { generation: format!("g{now}"), records, changes: Vec::new() }
    }

    /// Edits, removes and releases a record in turn.
    fn tick(&mut self) {
        let step = self.changes.len();
        if step == CHANGES_PER_GENERATION {
            *self = Self::new_generation();
            return;
        }
        let (id, record) = record(if step % 3 == 2 { RECORDS + step } else { step * 7 % RECORDS }, step + 1);
        self.records.insert(id.clone(), record.clone());
        self.changes.push(match step % 3 {
            0 => json!({"op": "upsert", "id": id, "record": record}),
            1 => {
                self.records.remove(&id);
                json!({"op": "tombstone", "id": id})
            }
            _ => json!({"op": "cohort_release", "id": id, "detail_url": format!("/demand/gaps/{id}")}),
        });
    }

    fn checkpoint(&self, changes: usize) -> String {
        format!("{}.{changes}", self.generation)
    }

    fn answer(&self, mut body: Value) -> Answer {
        body["meta"]["public_generation"] = json!(self.generation);
        Ok(Json(body))
    }
}

fn record(number: usize, requests: usize) -> (String, Value) {
    let id = format!("gap-{number:03}");
    (id.clone(), json!({"id": id, "topic": TOPICS[number % TOPICS.len()], "requests": requests}))
}

async fn health(State(feed): State<Shared>) -> Answer {
    feed.read().await.answer(json!({}))
}

/// A cursor is the last id so far, and how many changes there were at the first page. The checkpoint is from then,
/// so that what changes during paging is not missed.
async fn gaps(State(feed): State<Shared>, Query(parameters): Parameters) -> Answer {
    let feed = feed.read().await;
    let (after, began) = match parameters.get("cursor").map(|cursor| cursor.split_once('@')) {
        Some(Some((after, began))) => (after, began.parse().map_err(|_| StatusCode::BAD_REQUEST)?),
        Some(None) => return Err(StatusCode::BAD_REQUEST),
        None => ("", feed.changes.len()),
    };
    let mut rest = feed.records.iter().filter(|(id, _)| id.as_str() > after);
    let (ids, data): (Vec<_>, Vec<_>) = rest.by_ref().take(PAGE).unzip();
    let next = rest.next().and(ids.last()).map(|id| format!("{id}@{began}"));
    let mut sync = json!({"mode": "full", "complete": next.is_none()});
    if next.is_none() {
        sync["checkpoint"] = json!(feed.checkpoint(began));
    }
    feed.answer(json!({"data": data, "next_cursor": next, "meta": {"sync": sync}}))
}

async fn changes(State(feed): State<Shared>, Query(parameters): Parameters) -> Answer {
    let feed = feed.read().await;
    let checkpoint = parameters.get("checkpoint").ok_or(StatusCode::BAD_REQUEST)?;
    let start = (0..=feed.changes.len()).find(|start| feed.checkpoint(*start) == *checkpoint);
    let start = start.ok_or(StatusCode::CONFLICT)?;
    let end = feed.changes.len().min(start + PAGE);
    feed.answer(json!({
        "data": feed.changes[start..end],
        "has_more": end < feed.changes.len(),
        "meta": {"sync": {"checkpoint": feed.checkpoint(end)}},
    }))
}

async fn detail(State(feed): State<Shared>, Path(id): Path<String>) -> Answer {
    let feed = feed.read().await;
    feed.answer(json!({"data": feed.records.get(&id).ok_or(StatusCode::NOT_FOUND)?}))
}

async fn summary(State(feed): State<Shared>) -> Answer {
    let feed = feed.read().await;
    feed.answer(json!({"data": {"gaps": feed.records.len()}}))
}

async fn taxonomy(State(feed): State<Shared>) -> Answer {
    feed.read().await.answer(json!({"data": TOPICS}))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or(DEFAULT_ADDRESS.into());
    let listener = TcpListener::bind(&address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on `{address}`; give another, such as 127.0.0.1:0"))?;
    println!("Serving. Try: truemark add gaps feed+http://{}", listener.local_addr()?);

    let feed = Arc::new(RwLock::new(Feed::new_generation()));
    let router = Router::new()
        .route("/health", get(health))
        .route("/demand/gaps", get(gaps))
        .route("/demand/gaps/{id}", get(detail))
        .route("/demand/changes", get(changes))
        .route("/demand/summary", get(summary))
        .route("/demand/taxonomy", get(taxonomy))
        .with_state(feed.clone());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            feed.write().await.tick();
        }
    });
    Ok(axum::serve(listener, router).await?)
}
