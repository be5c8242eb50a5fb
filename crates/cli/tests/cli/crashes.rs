//! `kill -9` at random moments. The store opens each time, what was acknowledged is there, and the rest is whole or
//! absent.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::process::ExitStatusExt,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::{TryStreamExt, executor::block_on};
use truemark::{Event, Kind, LogEntry, Point, Supervisor, VerifyOptions};
use truemark_tests::{Files, Fixture, read_files};

use crate::support::Shell;

/// Enough for the store to index them when it closes.
const FILES: usize = 300;
/// A store is replaced after this many commands, so that checking all of its history stays quick.
const COMMANDS_PER_STORE: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Create,
    Open,
    Import,
    Edit,
    Gc,
}

struct Trial {
    shell: Shell,
    rng: Rng,
    /// What upstream had at the last run that landed, if one has.
    imported: Option<Files>,
    /// Every write that landed, in order. Upstream has none of their paths.
    edits: Vec<(String, Vec<u8>)>,
    /// How long each kind of work takes when it is left alone.
    usual: BTreeMap<Work, Duration>,
    kills: BTreeMap<Work, usize>,
}

impl Trial {
    fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; if self.rng.u8(..200) == 0 { 1 << 21 } else { self.rng.usize(16..2000) }];
        self.rng.fill(&mut bytes);
        bytes
    }

    fn change_upstream(&mut self, count: usize) {
        for _ in 0..count {
            let (path, bytes) = (format!("source/{}", self.rng.usize(..2 * FILES)), self.bytes());
            if fs::remove_file(self.shell.home.join(&path)).is_err() || self.rng.bool() {
                self.shell.home.write(&path, bytes);
            }
        }
    }

    /// Runs `line`, kills it unless it has ended by a random moment, and tells whether it was acknowledged.
    fn gamble(&mut self, work: Work, line: &str) -> bool {
        let (started, mut child) = (Instant::now(), self.shell.command(line).spawn().unwrap());
        let moment = self.usual.get(&work).filter(|_| self.rng.u8(..8) > 0).map(|usual| usual.mul_f64(self.rng.f64()));
        if let Some(moment) = moment {
            thread::sleep(moment);
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        if output.status.signal().is_some() {
            assert_eq!(output.status.signal(), Some(9), "{output:?}");
            *self.kills.entry(work).or_default() += 1;
            return false;
        }
        assert!(output.status.success(), "{line}: {output:?}");
        self.usual.insert(work, started.elapsed());
        true
    }

    fn attempt(&mut self, work: Work) {
        if work == Work::Gc {
            // Leaves it something to free.
            self.change_upstream(4);
            self.shell.ok("sync docs");
            self.imported = Some(read_files(&self.shell.home.join("source")));
        }
        let (mut may_import, mut may_edit) = (None, None);
        let line = match work {
            Work::Create => "add docs source --max-shrink 100",
            Work::Open => "status",
            Work::Import => "sync docs",
            Work::Edit => &format!("put docs mine/{} draft --author ada", self.rng.u8(..4)),
            Work::Gc => "gc --keep 0s",
        };
        if matches!(work, Work::Create | Work::Import) {
            self.change_upstream(FILES / 4);
            may_import = Some(read_files(&self.shell.home.join("source")));
        }
        if let Some(path) = line.split(' ').nth(2).filter(|_| work == Work::Edit) {
            let bytes = self.bytes();
            self.shell.home.write("draft", &bytes);
            may_edit = Some((path.to_owned(), bytes));
        }
        let acknowledged = self.gamble(work, line);
        // What a kill left must also survive a kill during its recovery.
        if !acknowledged && self.imported.is_some() && self.rng.bool() {
            self.gamble(Work::Open, "status");
        }

        let found = block_on(self.inspect());
        if acknowledged || found != self.expected() {
            self.imported = may_import.or(self.imported.take());
            self.edits.extend(may_edit);
        }
        assert!(found == self.expected(), "after `{line}`, the partition is neither as before nor as after");
    }

    fn expected(&self) -> Option<Files> {
        let edits = self.edits.iter().map(|(path, bytes)| (path.clone(), (Kind::File, bytes.clone())));
        Some(self.imported.clone()?.into_iter().chain(edits).collect())
    }

    /// Opens the store, checks it and its history, and returns the partition's nodes.
    async fn inspect(&self) -> Option<Files> {
        let opened = Supervisor::builder(self.shell.store()).create(false).background(false).socket(false).open().await;
        let supervisor = match opened {
            Err(error) if error.code() == "no_store" => return None,
            opened => opened.unwrap(),
        };
        for verification in supervisor.verify(&[], VerifyOptions::default()).await.unwrap() {
            assert_eq!(verification.problems, []);
        }
        let view = supervisor.view("docs").ok()?;
        let events: Vec<LogEntry> = supervisor.history("docs", None, 0).unwrap().try_collect().await.unwrap();
        for (index, entry) in events.iter().enumerate().filter(|(_, entry)| entry.event.transition().is_some()) {
            let mut same_commit = events[index..].iter().take_while(|later| later.at == entry.at);
            assert!(same_commit.any(|later| later.kind() == "marker_written"), "event {} has no marker", entry.seq);
        }
        for (path, bytes) in &self.edits {
            let is_it = |entry: &&LogEntry| match &entry.event {
                Event::NodeWritten { version, .. } => version.hash == truemark::Hash::of(bytes),
                _ => false,
            };
            let seq = events.iter().find(is_it).expect("each write is in the log").seq;
            assert!(*supervisor.view_at("docs", Point::Seq(seq)).await.unwrap().read(path).unwrap() == **bytes);
        }
        Some(Fixture::files_in(&view))
    }
}

fn kill_each_kind_of_work(seed: u64, times: usize) {
    let (imported, edits, usual, kills) = Default::default();
    let mut trial = Trial { shell: Shell::with(&[]), rng: Rng::with_seed(seed), imported, edits, usual, kills };
    trial.change_upstream(FILES);
    let mut commands = 0;
    for _ in 0..times * 100 {
        let is_due = |work: &Work| trial.kills.get(work).is_none_or(|kills| *kills < times);
        let due: Vec<_> = [Work::Open, Work::Import, Work::Edit, Work::Gc].into_iter().filter(is_due).collect();
        let Some(work) = trial.rng.choice(due).or(Some(Work::Create).filter(is_due)) else {
            return println!("kills: {:?}", trial.kills);
        };
        commands += 1;
        if trial.imported.is_some() && (commands > COMMANDS_PER_STORE || work == Work::Create) {
            fs::remove_dir_all(trial.shell.store()).unwrap();
            (trial.imported, trial.edits, commands) = (None, Vec::new(), 0);
        }
        trial.attempt(if trial.imported.is_none() { Work::Create } else { work });
    }
    panic!("too few commands were still running when their kill came: {:?}", trial.kills);
}

#[test]
fn a_kill_at_any_moment_leaves_each_command_whole_or_absent() {
    kill_each_kind_of_work(1, 4);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_kills_lose_nothing() {
    kill_each_kind_of_work(2, 200);
}
