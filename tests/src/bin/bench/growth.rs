//! How costs grow: ten times the files, a long log, many syncs, and one large file.

use std::{fs, io::Write, process::Stdio};

use futures::executor::block_on;
use truemark::{Author, Outcome, Settings, Supervisor};

use crate::{
    Bench,
    inputs::{Prose, Tree},
    measure::{Sample, assert_same, median, output, settle, size_of, time, time_call, warm},
    table::{Table, describe, megabytes},
};

const SAMPLES: usize = 41;
const SYNCS: usize = 1000;
const LARGE_FILE_BYTES: usize = 200_000_000;

pub fn run(bench: &Bench, table: &mut Table) {
    steady_costs(bench, table);
    large_file(bench, table);
}

pub fn tenfold(bench: &Bench, table: &mut Table) {
    let (usual, large) = (import(bench, bench.files), import(bench, bench.files * 10));
    table.growth(
        &format!("First import of {} files against {}", bench.files * 10, bench.files),
        usual[0],
        large[0],
        12.0,
    );
    table.growth("The same, nothing changed", usual[1], large[1], 12.0);
    table.memory(&format!("Memory for {} files", bench.files * 10), median(large), 1000);
}

/// The first import of a folder, and a sync with nothing changed.
fn import(bench: &Bench, files: usize) -> [Sample; 2] {
    Tree::standard(bench.path(format!("tree{files}")), files);
    let add = |round| {
        warm(bench, &[&format!("tree{files}")]);
        time(bench.truemark(&format!("store{files}-{round}"), &format!("add docs tree{files}")))
    };
    let first = median((0..bench.rounds).map(add));
    [first, median((0..bench.rounds).map(|_| time(bench.truemark(&format!("store{files}-0"), "sync"))))]
}

/// A bare repository of small files, which commits one edit at a time without a work tree.
struct Upstream<'a> {
    bench: &'a Bench,
    name: String,
    files: usize,
    prose: Prose,
}

impl<'a> Upstream<'a> {
    fn new(bench: &'a Bench, name: &str, files: usize) -> Self {
        output(bench.git(&format!("init -q --bare -b main {name}")));
        let mut upstream = Self { bench, name: name.into(), files, prose: Prose::new() };
        upstream.commit("", 0..files);
        upstream
    }

    fn edit_one(&mut self) {
        let number = self.prose.random.usize(..self.files);
        self.commit("from refs/heads/main^0\n", number..number + 1);
    }

    fn commit(&mut self, parent: &str, numbers: std::ops::Range<usize>) {
        let mut script =
            format!("commit refs/heads/main\ncommitter bench <bench@example.com> 0 +0000\ndata 0\n{parent}")
                .into_bytes();
        for number in numbers {
            let text = self.prose.text(100);
            write!(script, "M 100644 inline {}\ndata {}\n", Tree::path(number), text.len()).unwrap();
            script.extend(text);
        }
        let mut git = self
            .bench
            .git(&format!("-C {} fast-import --quiet --depth=0", self.name))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        git.stdin.take().unwrap().write_all(&script).unwrap();
        assert!(git.wait().unwrap().success());
    }

    fn follow(&self) -> Supervisor {
        let supervisor = block_on(Supervisor::open(self.bench.path(format!("{}.store", self.name)))).unwrap();
        block_on(supervisor.add("docs", Settings::git(self.bench.path(&self.name).to_str().unwrap(), "main"))).unwrap();
        supervisor
    }

    /// A skip, a one-file commit, `status` and a point read.
    fn costs(&mut self, supervisor: &Supervisor) -> [Sample; 4] {
        settle();
        let sync = |outcome| time_call(|| assert_eq!(block_on(supervisor.sync("docs")).unwrap().outcome, outcome));
        let commits: Vec<_> = (0..SAMPLES).map(|_| (self.edit_one(), sync(Outcome::Imported)).1).collect();
        let paths: Vec<_> = (0..1000).map(|number| Tree::path(number * (self.files / 1000))).collect();
        let read_all = || paths.iter().for_each(|path| drop(supervisor.view("docs").unwrap().read(path).unwrap()));
        [
            median((0..SAMPLES).map(|_| sync(Outcome::Skipped))),
            median(commits),
            median((0..SAMPLES).map(|_| time_call(|| drop(block_on(supervisor.status("docs")).unwrap())))),
            median((0..SAMPLES).map(|_| Sample { time: time_call(read_all).time / paths.len() as u32, peak: None })),
        ]
    }
}

fn steady_costs(bench: &Bench, table: &mut Table) {
    let mut small = Upstream::new(bench, "small.git", 1000);
    let supervisor = small.follow();
    let base = small.costs(&supervisor);
    let mut compare = |when: String, costs: [Sample; 4]| {
        for (index, what) in ["A git skip", "A one-file commit", "`status`", "A point read"].iter().enumerate() {
            table.growth(&format!("{what} in a supervisor, {when}"), base[index], costs[index], 2.0);
        }
    };
    let mut large = Upstream::new(bench, "large.git", bench.files * 10);
    let costs = large.costs(&large.follow());
    compare(format!("at {} nodes against 1000", large.files), costs);

    for batch in 0..bench.files / 1000 {
        let paths: Vec<_> = (0..1000).map(Tree::path).collect();
        let writes = paths.iter().map(|path| supervisor.put("docs", path, batch.to_string(), Author::System));
        block_on(futures::future::try_join_all(writes)).unwrap();
    }
    compare(format!("after {} events against few", bench.files), small.costs(&supervisor));
    drop(supervisor);
    table.figure(
        &format!("`status` after {} events", bench.files),
        &describe(time(bench.truemark("small.git.store", "status"))),
    );

    let mut usual = Upstream::new(bench, "usual.git", bench.files);
    drop(usual.follow());
    let before = size_of(&bench.path("usual.git.store")).1;
    for _ in 0..SYNCS {
        usual.edit_one();
        output(bench.truemark("usual.git.store", "sync"));
    }
    let added = size_of(&bench.path("usual.git.store")).1.saturating_sub(before);
    table.bounded(&format!("Disk added by {SYNCS} one-file syncs"), &megabytes(added), "50 MB", added <= 50_000_000);
}

fn large_file(bench: &Bench, table: &mut Table) {
    let mut bytes = vec![0; LARGE_FILE_BYTES];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    fs::create_dir(bench.path("large")).unwrap();
    fs::write(bench.path("large/file.bin"), bytes).unwrap();
    crate::inputs::commit_all(bench, "large");
    let steps = [
        ("one", "add docs large"),
        ("two", "add docs large --ref main"),
        ("two", "export docs out"),
        ("two", "cat docs file.bin"),
        ("two", "verify"),
    ];
    let samples = steps.map(|(store, line)| time(bench.truemark(store, line)));
    table.memory("Memory to import, export, read and verify one 200 MB file", median(samples), 100);
    assert_same(bench, "one", "out");
}
