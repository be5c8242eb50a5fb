//! A feed's first snapshot, against dlt and a plain script. The server is this process, on loopback.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use truemark::Hash;
use truemark_tests::feed::{Feed, FeedServer};

use crate::{
    Bench,
    inputs::Prose,
    measure::{output, side_by_side, time},
    table::Table,
};

const PAGE: usize = 1000;

pub fn run(bench: &Bench, table: &mut Table) {
    let (mut feed, mut prose) = (Feed::numbered(bench.files, PAGE), Prose::new());
    for (id, record) in &mut feed.records {
        let mut text = |bytes| String::from_utf8(prose.text(bytes)).unwrap();
        let (title, summary) = (text(30), text(200));
        *record = json!({"id": id, "title": title, "summary": summary, "votes": prose.random.u32(..1000), "open": prose.random.bool()}).to_string();
    }
    let server = FeedServer::start(feed.clone());
    let peers = [
        ("into_sqlite", "sqlite3", "a Python script into SQLite", 2.0),
        ("into_duckdb", "dlt, duckdb", "dlt into DuckDB", 10.0),
    ];
    for (script, modules, peer, target) in peers {
        let python = |line: &str| {
            let mut command = bench.command("python3", "-B");
            command.arg(format!("{}/peers/{script}.py", env!("CARGO_MANIFEST_DIR"))).args(line.split(' '));
            command.env("RUNTIME__DLTHUB_TELEMETRY", "false");
            command
        };
        if !bench
            .command("python3", "-c")
            .arg(format!("import {modules}"))
            .output()
            .is_ok_and(|output| output.status.success())
        {
            eprintln!("python3 cannot import {modules}, so what needs that is left out");
            continue;
        }
        let both = side_by_side(bench.rounds, |round| {
            let ours = time(bench.truemark(&format!("{script}{round}"), &format!("add docs {}", server.source())));
            (ours, time(python(&format!("{} {script}{round}.db", server.url()))))
        });
        table.ratio(&format!("Feed, {} records", bench.files), peer, both, Some(target));
        if script == "into_sqlite" {
            table.memory("Memory for that feed", both.0, 150);
        }
        assert!(
            by_id(output(python(&format!("dump {script}0.db"))).lines())
                == by_id(feed.records.values().map(String::as_str))
        );
        let listing = output(bench.truemark(&format!("{script}0"), "ls docs --json"));
        let nodes = listing.lines().map(|line| serde_json::from_str::<truemark::Node>(line).unwrap());
        assert!(
            nodes
                .map(|node| (node.path.to_string(), node.hash))
                .eq(feed.nodes().into_iter().map(|(path, json)| (path, Hash::of(json.as_bytes()))))
        );
    }
}

fn by_id<'a>(records: impl Iterator<Item = &'a str>) -> BTreeMap<String, Value> {
    records
        .map(|record| serde_json::from_str::<Value>(record).unwrap())
        .map(|record| (record["id"].to_string(), record))
        .collect()
}
