//! Timing commands, and checking what they left.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use truemark::Hash;

use crate::Bench;

/// Measures peak memory. A child's own `rusage` would count this process's memory too.
const GNU_TIME: &str = "/usr/bin/time";

/// One timing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub time: Duration,
    /// The largest resident size of the process or any of its children, in bytes.
    pub peak: Option<u64>,
}

pub fn is_installed(program: &str) -> bool {
    let found = Command::new(program).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok();
    if !found {
        eprintln!("{program} is not installed, so what needs it is left out");
    }
    found
}

/// Runs `command`, which must succeed, and returns what it printed.
pub fn output(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Times `command`, after flushing what earlier work left for the disk to do.
pub fn time(command: Command) -> Sample {
    settle();
    let report = tempfile::NamedTempFile::new_in("/dev/shm").or_else(|_| tempfile::NamedTempFile::new()).unwrap();
    let mut timed = if Path::new(GNU_TIME).exists() { under_time(&command, report.path()) } else { command };
    timed.stdin(Stdio::null()).stdout(Stdio::null());
    let time = time_call(|| drop(output(timed))).time;
    Sample {
        time,
        peak: fs::read_to_string(report.path()).unwrap().trim().parse().ok().map(|kibibytes: u64| kibibytes << 10),
    }
}

fn under_time(command: &Command, report: &Path) -> Command {
    let mut timed = Command::new(GNU_TIME);
    timed.args(["-f", "%M", "-o"]).arg(report).arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    timed.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    timed
}

pub fn settle() {
    output(Command::new("sync"));
}

pub fn time_call(work: impl FnOnce()) -> Sample {
    let started = Instant::now();
    work();
    Sample { time: started.elapsed(), peak: None }
}

/// The median time, with the highest peak.
pub fn median(samples: impl IntoIterator<Item = Sample>) -> Sample {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by_key(|sample| sample.time);
    Sample { time: samples[samples.len() / 2].time, peak: samples.iter().filter_map(|sample| sample.peak).max() }
}

/// The medians of rounds in which Truemark and a peer are timed one after the other.
pub fn side_by_side(rounds: usize, round: impl FnMut(usize) -> (Sample, Sample)) -> (Sample, Sample) {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    (median(ours), median(theirs))
}

/// Visits each file below `dir`, but for `.git`.
fn walk(dir: &Path, visit: &mut impl FnMut(&Path, &fs::Metadata)) {
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git") {
        let metadata = entry.metadata().unwrap();
        if metadata.is_dir() { walk(&entry.path(), visit) } else { visit(&entry.path(), &metadata) }
    }
}

/// Reads the folders, since a system may drop what has not been used for a while from its cache.
pub fn warm(bench: &Bench, dirs: &[&str]) {
    for dir in dirs {
        walk(&bench.path(dir), &mut |path, metadata| {
            if metadata.is_file() {
                std::io::copy(&mut fs::File::open(path).unwrap(), &mut std::io::sink()).unwrap();
            }
        });
    }
}

/// The bytes in the files below `dir`, and the bytes of disk that they take.
pub fn size_of(dir: &Path) -> (u64, u64) {
    let mut sizes = (0, 0);
    walk(dir, &mut |_, metadata| sizes = (sizes.0 + metadata.len(), sizes.1 + metadata.blocks() * 512));
    sizes
}

/// Asserts that the partition `docs` in `store` has exactly the files below `dir`.
pub fn assert_same(bench: &Bench, store: &str, dir: &str) {
    let (root, mut theirs) = (bench.path(dir), BTreeMap::new());
    walk(&root, &mut |path, metadata| {
        let bytes = if metadata.is_symlink() {
            fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes())
        } else {
            fs::read(path)
        };
        theirs.insert(path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned(), Hash::of(&bytes.unwrap()));
    });
    let listing = output(bench.truemark(store, "ls docs --json"));
    let nodes = listing.lines().map(|line| serde_json::from_str::<truemark::Node>(line).unwrap());
    assert!(nodes.map(|node| (node.path.to_string(), node.hash)).eq(theirs), "{store} differs from {dir}");
}
