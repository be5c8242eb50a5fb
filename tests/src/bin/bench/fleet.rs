//! Many small partitions, a tenth of them under a legacy marker.

use std::io::Cursor;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use truemark::{Settings, Supervisor};

use crate::{
    Bench,
    inputs::Tree,
    measure::{Sample, output, time},
    table::{Table, describe},
};

const NODES: usize = 5;

pub fn run(bench: &Bench, table: &mut Table) {
    Tree::standard(bench.path("tree"), NODES);
    let (few, many) = (bench.files / 100, bench.files / 10);
    let (small, large) = (repair(bench, few), repair(bench, many));
    table.growth(
        &format!("`reconcile` of {many} partitions against {few}, with exactly {} re-imports", many / 10),
        small,
        large,
        12.0,
    );
    table.memory(&format!("Memory for `reconcile` of {many} partitions"), large, 500);
    for line in ["status", "status p1", "sync", "verify", "gc", "backup fleet.backup"] {
        table.figure(
            &format!("`{line}` among {many} partitions"),
            &describe(time(bench.truemark(&format!("fleet{many}"), line))),
        );
    }
}

fn repair(bench: &Bench, partitions: usize) -> Sample {
    let store = format!("fleet{partitions}");
    futures::executor::block_on(populate(bench, &store, partitions)).unwrap();
    let sample = time(bench.truemark(&store, "reconcile"));
    let statuses = output(bench.truemark(&store, "status --check --json"));
    // A repaired partition has its settings, nodes, marker and schedule, and then one run's three events.
    let seqs: Vec<_> =
        statuses.lines().map(|line| serde_json::from_str::<truemark::Status>(line).unwrap().seq).collect();
    assert_eq!(
        [3, 7].map(|events| seqs.iter().filter(|seq| **seq == events).count()),
        [partitions * 9 / 10, partitions / 10]
    );
    sample
}

async fn populate(bench: &Bench, store: &str, partitions: usize) -> truemark::Result<()> {
    let supervisor = &Supervisor::builder(bench.path(store)).background(false).open().await?;
    let settings = &Settings::new(bench.path("tree").to_str().unwrap());
    let (node, marker) = (
        json!({"type": "node", "path": "retired.md", "content": "old"}),
        json!({"type": "marker", "fingerprint": "f", "outcome": "Succeeded"}),
    );
    let legacy = &format!("{node}\n{marker}");
    let make = |number: usize| async move {
        let name = format!("p{number}");
        if !number.is_multiple_of(10) {
            return supervisor.add(&name, settings.clone()).await.map(drop);
        }
        supervisor.add_without_sync(&name, settings.clone()).await?;
        supervisor.adopt(&name, Cursor::new(legacy.clone()), &[]).await.map(drop)
    };
    stream::iter(0..partitions).map(make).buffer_unordered(32).try_collect::<()>().await?;
    supervisor.shutdown().await;
    Ok(())
}
