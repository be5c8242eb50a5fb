//! The load test: many partitions under concurrent syncs, edits and reads. It reads Linux's `/proc`.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use tempfile::TempDir;
use tokio::task::JoinSet;
use truemark::{
    Kind, Outcome, Settings, Supervisor, VerifyOptions,
    source::{Fetch, Listing, Source, SourceError},
};
use truemark_tests::ada;

const FILES: u64 = 20;
const SAMPLES: u32 = 20;
/// The caches fill during these.
const WARMING_SAMPLES: usize = 4;
const WORKERS_OF_EACH_KIND: u64 = 4;
/// What may come and go between two samples.
const SLACK_BYTES: u64 = 8 << 20;
const SLACK_HANDLES: usize = 4;
/// sled keeps the place of each of its pages in memory.
const INDEX_BYTES_PER_WRITE: u64 = 64;

/// Keeps many partitions busy, checks that memory and handles stay level, and verifies the store.
#[derive(Parser)]
struct Arguments {
    /// How many partitions.
    #[arg(long, default_value_t = 1000)]
    partitions: u64,
    /// For how long.
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// How long each worker rests between two requests, in milliseconds.
    #[arg(long, default_value_t = 20)]
    rest: u64,
}

/// A source in which every second fetch finds two files changed together.
#[derive(Default)]
struct Restless(AtomicU64);

impl Source for Restless {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let last = fetch.previous.and_then(|previous| previous.revision).map(str::to_owned);
        let count = self.0.fetch_add(1, Relaxed);
        let revision = last.filter(|_| count.is_multiple_of(2)).unwrap_or_else(|| count.to_string());
        let file = |number: u64| {
            let text = if number < 2 { format!("revision {revision}\n") } else { format!("file {number}\n") };
            Ok((number.to_string(), fetch.take(Kind::File, text.repeat(50).as_bytes())?))
        };
        let entries = (0..FILES).map(file).collect::<Result<_, SourceError>>()?;
        Ok(Listing { revision: Some(revision), ..Listing::full(entries) })
    }
}

struct Load {
    supervisor: Supervisor,
    arguments: Arguments,
    ended: AtomicBool,
    /// Syncs, edits and reads.
    done: [AtomicU64; 3],
}

/// The last acknowledged text of each partition and path.
type Acknowledged = BTreeMap<(String, String), String>;

struct Sample {
    memory: u64,
    handles: usize,
    writes: u64,
}

impl Sample {
    fn check_level_since(&self, warm: &Self) -> Result<()> {
        let (grown, writes) = (self.memory.saturating_sub(warm.memory), self.writes - warm.writes);
        ensure!(grown <= SLACK_BYTES + writes * INDEX_BYTES_PER_WRITE, "memory grew {grown} bytes in {writes} writes");
        ensure!(self.handles <= warm.handles + SLACK_HANDLES, "handles grew from {} to {}", warm.handles, self.handles);
        Ok(())
    }
}

impl Load {
    async fn work(self: Arc<Self>, worker: u64) -> Result<Acknowledged> {
        let (mut rng, mut acknowledged, kind) = (Rng::with_seed(worker), Acknowledged::new(), worker as usize % 3);
        while !self.ended.load(Relaxed) {
            let number = rng.u64(..self.arguments.partitions);
            match kind {
                0 => {
                    let report = self.supervisor.sync(&format!("p{number}")).await?;
                    ensure!(report.outcome != Outcome::Failed && !report.needs_attention(), "{report:?}");
                }
                // The odd partitions get no edits, so that they can skip.
                1 => {
                    let (name, path, text) =
                        (format!("p{}", number & !1), format!("by/{worker}"), rng.u128(..).to_string());
                    self.supervisor.put(&name, &path, text.clone(), ada()).await?;
                    acknowledged.insert((name, path), text);
                }
                _ => {
                    let view = self.supervisor.view(&format!("p{number}"))?;
                    ensure!(view.read("0")? == view.read("1")?, "a reader saw half a run in p{number}");
                    view.list("").try_for_each(|node| view.read_node(&node?).map(drop))?;
                }
            }
            self.done[kind].fetch_add(1, Relaxed);
            tokio::time::sleep(Duration::from_millis(self.arguments.rest)).await;
        }
        Ok(acknowledged)
    }

    fn sample(&self, elapsed: Duration) -> Result<Sample> {
        let status = fs::read_to_string("/proc/self/status")?;
        let field = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value.and_then(|value| value.parse::<u64>().ok()).with_context(|| format!("`/proc` has no {name}"))
        };
        let (memory, threads, handles) =
            (field("RssAnon:")? << 10, field("Threads:")?, fs::read_dir("/proc/self/fd")?.count());
        let [syncs, edits, reads] = self.done.each_ref().map(|count| count.load(Relaxed));
        let (seconds, mebibytes) = (elapsed.as_secs(), memory >> 20);
        println!("{seconds:>7} {mebibytes:>7} {handles:>7} {threads:>7} {syncs:>7} {edits:>7} {reads:>7}");
        Ok(Sample { memory, handles, writes: syncs + edits })
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (arguments, dir) = (Arguments::parse(), TempDir::new()?);
    let builder = Supervisor::builder(dir.path()).source("restless", Restless::default());
    let supervisor = builder.clone().open().await?;
    for number in 0..arguments.partitions {
        supervisor.add(&format!("p{number}"), Settings::new("host:restless")).await?;
    }
    let load = Arc::new(Load { supervisor, arguments, ended: false.into(), done: Default::default() });
    let workers: JoinSet<_> = (0..3 * WORKERS_OF_EACH_KIND).map(|worker| load.clone().work(worker)).collect();
    println!("seconds     MiB handles threads   syncs   edits   reads");
    let (started, mut samples) = (Instant::now(), Vec::new());
    for sample in 1..=SAMPLES {
        tokio::time::sleep_until((started + Duration::from_secs(load.arguments.seconds) * sample / SAMPLES).into())
            .await;
        samples.push(load.sample(started.elapsed())?);
    }
    load.ended.store(true, Relaxed);
    let acknowledged = workers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;

    load.supervisor.shutdown().await;
    let supervisor = builder.open().await?;
    for ((name, path), text) in acknowledged.iter().flatten() {
        ensure!(
            *supervisor.view(name)?.read(path)? == *text.as_bytes(),
            "the last write to `{path}` in {name} is lost"
        );
    }
    let verified = supervisor.verify(&[], VerifyOptions::default()).await?;
    ensure!(verified.iter().all(|one| one.ok), "{:?}", verified.iter().find(|one| !one.ok));
    let events: u64 = verified.iter().map(|one| one.events).sum();
    println!("{} partitions with {events} events verified, and no write lost", verified.len());
    samples[WARMING_SAMPLES..].iter().try_for_each(|sample| sample.check_level_since(&samples[WARMING_SAMPLES - 1]))
}
