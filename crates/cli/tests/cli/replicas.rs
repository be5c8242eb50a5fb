//! Replica processes on one PostgreSQL database. `.ci/postgres` starts the server and runs these, one at a time.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::Value;
use truemark::Hash;
use truemark_tests::{Database, Folder};

use crate::support::{Ran, Shell, finish};

const TOKEN: &str = "a-token-that-is-long-enough-for-the-service";

struct Replica {
    shell: Shell,
    database: Database,
    service: Mutex<Option<Child>>,
}

impl Replica {
    fn of(database: &Database) -> Self {
        Self { shell: Shell::with(&[]), database: database.clone(), service: Mutex::default() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.shell.command(line);
        command.env("TRUEMARK_POSTGRES", &self.database.url).env("TRUEMARK_LOG", "trace,sled=off");
        command
    }

    /// Every command of every test is also checked for the password, with all logging on.
    fn run(&self, line: &str, input: &str) -> Ran {
        let ran = finish(&mut self.command(line), input.as_bytes());
        assert!(!format!("{ran:?}").contains(self.database.password()), "{ran:?}");
        ran
    }

    fn ok(&self, line: &str) -> String {
        self.run(line, "").exited(0).stdout
    }

    fn head(&self) -> Value {
        self.run("status docs --json", "").exited(0).object()["head"].clone()
    }

    /// Starts `serve`, after killing the last one, and returns its URL.
    fn serve(&self) -> String {
        self.kill();
        let mut command = self.command("serve --listen 127.0.0.1:0 --json");
        let mut child = command.env("TRUEMARK_TOKEN", TOKEN).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        *self.service.lock().unwrap() = Some(child);
        serde_json::from_str::<Value>(&line.expect("it starts").unwrap()).unwrap()["listening"].as_str().unwrap().into()
    }

    fn kill(&self) {
        if let Some(mut child) = self.service.lock().unwrap().take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
    }
}

fn pg_ctl(line: &str) {
    let program = std::env::var("TRUEMARK_TEST_POSTGRES_CTL").unwrap();
    assert!(Command::new(program).args(line.split(' ')).status().unwrap().success());
}

/// Does its work when it is dropped, even by a failed assertion.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let has_held = (0..12_000).any(|_| holds() || (thread::sleep(Duration::from_millis(10)), false).1);
    assert!(has_held, "it never happened that {what}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_acknowledged_write_is_lost_while_replicas_are_killed_and_the_server_crashes() {
    let (database, folder) = (Database::required(), Folder::with(&[("upstream", "0"), ("counter", "0")]));
    let replicas = [(); 3].map(|()| Replica::of(&database));
    replicas[0].ok(&format!("add docs {} --shared --every 200ms", folder.location()));
    replicas.iter().for_each(|replica| drop(replica.serve()));
    let (acknowledged, counted) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let (rounds, is_over) = ([(); 3].map(|()| AtomicUsize::new(0)), AtomicBool::new(false));

    let work = |number: usize| {
        let replica = &replicas[number];
        for round in (0..100_000).take_while(|_| !is_over.load(Ordering::SeqCst)) {
            let (path, text) = (format!("edits/{number}-{round}"), format!("text {number} {round}"));
            let ran = replica.run(&format!("put docs {path} --author ada --json"), &text);
            if ran.code == 0 {
                acknowledged.lock().unwrap().insert(path, (text, ran.object()["seq"].as_u64().unwrap()));
                rounds[number].fetch_add(1, Ordering::SeqCst);
            }
            let seen = replica.run("cat docs counter", "").stdout;
            if let Ok(count) = seen.parse::<u64>() {
                let line = format!("put docs counter --author ada --if-match {}", Hash::of(seen.as_bytes()));
                let has_won = replica.run(&line, &(count + 1).to_string()).code == 0;
                counted.lock().unwrap().extend(has_won.then_some(count + 1));
            }
            folder.write("upstream", format!("{number} {round}"));
            replica.run(if round % 8 == 7 { "gc --keep 0s" } else { "sync docs" }, "");
        }
    };
    thread::scope(|scope| {
        let _end = Finally(|| is_over.store(true, Ordering::SeqCst));
        (0..3).for_each(|number| drop(scope.spawn(move || work(number))));
        for step in 0..10 {
            let before = rounds.each_ref().map(|done| done.load(Ordering::SeqCst));
            wait_until("all replicas write", || {
                rounds.iter().zip(before).all(|(done, before)| done.load(Ordering::SeqCst) > before + 1)
            });
            match step {
                2 | 7 => pg_ctl("restart --mode immediate"),
                5 => pg_ctl("restart --mode fast"),
                9 => {}
                _ => drop(replicas[step % 3].serve()),
            }
        }
    });

    replicas[0].ok("set docs --every=");
    replicas[0].ok("sync docs");
    let (acknowledged, mut counted) = (acknowledged.into_inner().unwrap(), counted.into_inner().unwrap());
    let (newcomer, head) = (Replica::of(&database), replicas[0].head());
    for replica in replicas.iter().chain([&newcomer]) {
        assert_eq!(replica.head(), head);
        replica.ok("verify");
        replica.ok("export docs out");
        let log = replica.run("log docs --json", "").exited(0).objects();
        for (path, (text, seq)) in &acknowledged {
            assert_eq!(std::fs::read_to_string(replica.shell.home.join("out").join(path)).unwrap(), *text);
            let writes = log.iter().filter(|event| event["kind"] == "node_written" && event["path"] == **path);
            assert_eq!(writes.map(|event| event["seq"].as_u64().unwrap()).collect::<Vec<_>>(), [*seq]);
        }
    }
    counted.sort_unstable();
    assert!(counted.is_sorted_by(|a, b| a < b), "two writes with the same `--if-match` won: {counted:?}");
    assert!(newcomer.ok("cat docs counter").parse::<u64>().unwrap() >= *counted.last().unwrap());
    println!("{} writes and {} increments were acknowledged", acknowledged.len(), counted.len());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_server_is_down_a_service_answers_with_a_warning_and_refuses_writes() {
    let (database, folder) = (Database::required(), Folder::with(&[("a", "1")]));
    let (served, other) = (Replica::of(&database), Replica::of(&database));
    let url = format!("{}/v1/partitions/docs/nodes/a", served.serve());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let bearer = format!("Bearer {TOKEN}");
    let get = || {
        let mut response = agent.get(&url).header("authorization", &bearer).call().unwrap();
        (response.body_mut().read_to_string().unwrap(), response.headers().contains_key("truemark-stale-since"))
    };
    other.ok(&format!("add docs {}", folder.location()));
    assert_eq!(get(), ("1".into(), false));

    pg_ctl("stop --mode fast");
    let restart = Finally(|| pg_ctl("start"));
    let read = served.run("cat docs a", "").exited(0);
    assert!(read.stdout == "1" && read.stderr.contains("warning: this replica may be stale"), "{read:?}");
    assert_eq!(get(), ("1".into(), true));
    let write = agent.put(&url).header("authorization", &bearer).header("truemark-author", "ada");
    assert_eq!(write.send("2").unwrap().status(), 503);
    for replica in [&served, &other] {
        assert!(replica.run("put docs a --author ada", "2").exited(1).stderr.contains("PostgreSQL cannot be reached"));
    }
    drop(restart);
    other.run("put docs a --author ada", "3").exited(0);
    assert_eq!(get(), ("3".into(), false));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_for_one_database_lands_nowhere_else_and_a_wrong_password_is_not_repeated() {
    let (database, folder) = (Database::required(), Folder::with(&[("a", "1")]));
    let replica = Replica::of(&database);
    assert!(replica.run("status", "").exited(1).stderr.contains("has no partitions yet"));
    let wrong = Replica::of(&Database { url: database.url.replace(database.password(), "not-the-s3cret") });
    assert!(wrong.run("status", "").exited(1).stderr.contains("password authentication failed"));
    assert!(!replica.shell.store().exists() && !wrong.shell.store().exists());

    replica.ok(&format!("add docs {}", folder.location()));
    assert!(!replica.ok("--help").contains(&database.url));
    assert!(replica.shell.run("status").exited(1).stderr.contains("give it `--postgres`"));
    replica.serve();
    assert_eq!(replica.shell.ok("cat docs a"), "1");
    let elsewhere = replica.run(&format!("rm docs a --postgres {}", Database::required().url), "").exited(1);
    assert!(elsewhere.stderr.contains("the process that holds the store follows"), "{elsewhere:?}");

    let other = Replica::of(&database);
    assert!(other.run("sync docs", "").exited(1).stderr.contains("--shared"));
    let all = other.run("sync", "").exited(0);
    assert!(all.stdout.is_empty() && all.stderr.contains("docs: left to the replica"), "{all:?}");
}
