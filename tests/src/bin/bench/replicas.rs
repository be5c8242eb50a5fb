//! Replicas on PostgreSQL, against a plain table. `.ci/postgres` runs it with a throwaway server.

use std::{fs, process::Command, thread, time::Instant};

use futures::{StreamExt, executor::block_on};
use truemark::{Settings, Supervisor};
use truemark_tests::{Database, ada};

use crate::{
    Bench,
    inputs::Tree,
    measure::{Sample, assert_same, median, output, settle, time, time_call},
    table::{Table, describe, duration, megabytes},
};

const ROWS_PER_UPSERT: usize = 1000;
const WRITES: usize = 500;

pub fn run(bench: &Bench, table: &mut Table) {
    if Database::if_named().is_none() {
        return eprintln!("no PostgreSQL server is named, so replicas are left out; `.ci/postgres COMMAND` names one");
    }
    imports(bench, table);
    writes(bench, table);
}

fn on(database: &Database, mut command: Command) -> Command {
    command.env("TRUEMARK_POSTGRES", &database.url);
    command
}

fn imports(bench: &Bench, table: &mut Table) {
    let mut tree = Tree::standard(bench.path("tree"), bench.files);
    let databases: Vec<_> = (0..bench.rounds).map(|_| Database::required()).collect();
    let (mut imports, mut upserts, mut catch_ups) = (Vec::new(), Vec::new(), Vec::new());
    for (round, database) in databases.iter().enumerate() {
        database.sql("CHECKPOINT");
        imports.push(time(on(database, bench.truemark(&format!("first{round}"), "add docs tree"))));
        database.sql("CHECKPOINT");
        catch_ups.push(time(on(database, bench.truemark(&format!("new{round}"), "status docs"))));
        upserts.push(upsert(bench, database, &tree.paths));
    }
    let (import, database) = (median(imports), &databases[0]);
    table.ratio("First import into PostgreSQL", "upserts of 1,000 rows", (import, median(upserts)), Some(2.0));
    table.ratio("A new replica catches up", "that import", (median(catch_ups), import), Some(1.0));
    let size = |name| megabytes(database.sql(&format!("SELECT pg_total_relation_size('{name}')"))[0].parse().unwrap());
    table.figure(
        "Content in PostgreSQL",
        &format!("{}, and {} in the plain table", size("truemark_content"), size("plain")),
    );

    let sync = |_| {
        tree.edit(1);
        time(on(database, bench.truemark("first0", "sync")))
    };
    table.figure("A replica syncs that folder, 1 file changed", &describe(median((0..bench.rounds * 3).map(sync))));
    table.figure("`gc` on that replica", &describe(time(on(database, bench.truemark("first0", "gc --keep 0s")))));
    output(on(database, bench.truemark("new0", "verify")));
    output(on(database, bench.truemark("new0", "backup archive")));
    output(bench.truemark("copy", "load archive"));
    assert_same(bench, "copy", "tree");
}

/// Reads the files, as an importer must, and writes them in one transaction.
fn upsert(bench: &Bench, database: &Database, paths: &[String]) -> Sample {
    database.sql("CREATE TABLE plain (path text PRIMARY KEY, body bytea NOT NULL)");
    settle();
    let sample = database.with_client(async |client| {
        let started = Instant::now();
        let statement = "INSERT INTO plain SELECT * FROM unnest($1::text[], $2::bytea[])
                         ON CONFLICT (path) DO UPDATE SET body = excluded.body";
        let statement = client.prepare(statement).await.unwrap();
        client.batch_execute("BEGIN").await.unwrap();
        for batch in paths.chunks(ROWS_PER_UPSERT) {
            let bodies: Vec<_> = batch.iter().map(|path| fs::read(bench.path("tree").join(path)).unwrap()).collect();
            client.execute(&statement, &[&batch, &bodies]).await.unwrap();
        }
        client.batch_execute("COMMIT").await.unwrap();
        Sample { time: started.elapsed(), peak: None }
    });
    assert_eq!(database.sql("SELECT count(*) FROM plain"), [paths.len().to_string()]);
    sample
}

fn writes(bench: &Bench, table: &mut Table) {
    let database = Database::required();
    let open = |name| block_on(Supervisor::builder(bench.path(name)).postgres(&database.url).open()).unwrap();
    let replicas = ["one", "two", "three"].map(open);
    let [one, two, _] = &replicas;
    block_on(one.add_without_sync("docs", Settings::new("host:none"))).unwrap();
    block_on(two.catch_up(None)).unwrap();
    let mut events = two.follow("docs", None, 1).unwrap();
    let (mut commits, mut delays) = (Vec::new(), Vec::new());
    for text in (0..WRITES).map(|number| format!("text {number}")) {
        commits.push(time_call(|| drop(block_on(one.put("docs", "page", text.clone(), ada())).unwrap())).time);
        let read = || {
            block_on(events.next()).unwrap().unwrap();
            assert_eq!(*two.view("docs").unwrap().read("page").unwrap(), *text.as_bytes());
        };
        delays.push(time_call(read).time);
    }
    let checks = (0..WRITES).map(|_| time_call(|| block_on(two.catch_up(Some("docs"))).unwrap()).time).collect();
    for (what, mut times) in [
        ("A write on a replica", commits),
        ("From its acknowledgement to a read on another replica", delays),
        ("Making sure that a replica is current", checks),
    ] {
        times.sort();
        table.figure(
            what,
            &format!("{}, 99% within {}", duration(times[WRITES / 2]), duration(times[WRITES * 99 / 100])),
        );
    }

    for (writers, each) in [(3, 300), (96, 50)] {
        let write = |writer: usize| {
            let put = |number| replicas[writer % 3].put("docs", "page", format!("{writer} {number}"), ada());
            (0..each).for_each(|number| drop(block_on(put(number)).unwrap()));
        };
        let all = time_call(|| {
            thread::scope(|scope| (0..writers).for_each(|writer| drop(scope.spawn(move || write(writer)))))
        });
        let rate = format!("{:.0} a second", (writers * each) as f64 / all.time.as_secs_f64());
        table.figure(&format!("Writes to one partition, {writers} writers on 3 replicas"), &rate);
    }
}
