//! A full disk, a read-only one and too few file handles: a clear error, nothing lost, and work resumes.
//!
//! The ignored tests mount file systems or change the limits of the whole process, so `.ci/faults` runs them.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use truemark::{Supervisor, VerifyOptions};
use truemark_tests::{Files, Fixture, Folder, ada, noise, read_files};

use crate::support::{Ran, Shell, finish};

const NO_SPACE: &str = "No space left on device";
const WRITERS: [&str; 5] =
    ["sync docs", "put docs new draft --author ada", "gc --keep 0s", "add other source", "backup archive"];

/// Imports `docs`, edits it, and leaves each of [`WRITERS`] something to write.
fn prepare(shell: &Shell) {
    shell.home.write("source/same", "same");
    shell.home.write("source/deep/er/large", noise(1, 700_000));
    shell.ok("add docs source");
    shell.put("mine", "the only copy");
    shell.home.write("source/deep/er/large", noise(2, 700_000));
    shell.ok("sync docs");
    shell.home.write("source/deep/er/large", noise(3, 700_000));
    shell.home.write("draft", noise(4, 700_000));
}

/// Runs `line` after the shell command `limit`.
fn limited(shell: &Shell, limit: &str, line: &str) -> Ran {
    finish(&mut shell.command_through(&["sh", "-c", &format!("trap '' XFSZ; {limit}; exec \"$@\""), "sh"], line), b"")
}

/// Whether the command failed. If so, it must have named `cause`.
#[track_caller]
fn failed_for(cause: &str, ran: &Ran) -> bool {
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(ran.code == 0 || [1, 3].contains(&ran.code) && said.contains(cause), "{ran:#?}");
    assert!(!said.contains("panicked"), "{ran:#?}");
    ran.code != 0
}

#[track_caller]
fn assert_nothing_is_lost(shell: &Shell) {
    shell.ok("verify");
    assert_eq!(shell.ok("cat docs mine"), "the only copy");
    assert!(shell.ok("ls docs").contains("deep/er/large"));
}

#[track_caller]
fn assert_work_resumes(shell: &Shell) {
    assert_nothing_is_lost(shell);
    WRITERS.iter().for_each(|line| drop(shell.ok(line)));
    shell.ok("export docs out");
    let mut exported = read_files(&shell.home.join("out"));
    assert!(exported.remove("new").unwrap().1 == noise(4, 700_000) && exported.remove("mine").is_some());
    assert!(exported == read_files(&shell.home.join("source")));
    shell.ok("verify");
}

/// Runs each writer under each limit, and returns how many of the runs failed.
fn sweep(limits: impl Iterator<Item = String>, cause: &str) -> usize {
    let (shell, mut failures) = (Shell::with(&[]), 0);
    prepare(&shell);
    for limit in limits {
        failures += WRITERS.iter().filter(|line| failed_for(cause, &limited(&shell, &limit, line))).count();
        failures += usize::from(failed_for(cause, &limited(&shell, &limit, "add docs source --store new")));
        assert_nothing_is_lost(&shell);
        shell.ok("add docs source --store new");
        shell.home.remove("new");
    }
    assert_work_resumes(&shell);
    failures
}

#[test]
fn a_write_that_the_disk_refuses_names_the_cause_and_loses_nothing() {
    let limits = [0, 1, 1100, 3000, 4500].into_iter().map(|blocks| format!("ulimit -f {blocks}"));
    assert!(sweep(limits, "File too large") >= 18);
}

#[test]
fn too_few_file_handles_name_the_cause_and_lose_nothing() {
    assert!(sweep((4..14).map(|handles| format!("ulimit -n {handles}")), "Too many open files") >= 18);
}

/// A small file system, mounted for as long as this lives.
struct Disk<'a>(&'a Path);

impl<'a> Disk<'a> {
    fn mount(at: &'a Path) -> Self {
        fs::create_dir_all(at).unwrap();
        assert!(
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=24m", "none"]).arg(at).status().unwrap().success()
        );
        Self(at)
    }

    fn remount(&self, option: &str) {
        assert!(
            Command::new("mount").args(["-o", &format!("remount,{option}")]).arg(self.0).status().unwrap().success()
        );
    }

    fn free_bytes(&self) -> u64 {
        let found = rustix::fs::statvfs(self.0).unwrap();
        found.f_bavail * found.f_frsize
    }

    /// Takes all but `bytes` of the free space, until the file is dropped.
    fn leave(&self, bytes: u64) -> File {
        let ballast = tempfile::tempfile_in(self.0).unwrap();
        rustix::fs::fallocate(&ballast, rustix::fs::FallocateFlags::empty(), 0, self.free_bytes() - bytes).unwrap();
        ballast
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(self.0).status());
    }
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_disk_can_be_read_and_a_write_names_the_cause() {
    let (shell, mut failures) = (Shell::with(&[]), 0);
    let store = shell.store();
    let disk = Disk::mount(&store);
    prepare(&shell);
    for room in [0, 4096, 8192, 100_000, 600_000] {
        for line in WRITERS {
            let ballast = disk.leave(room);
            failures += usize::from(failed_for(NO_SPACE, &shell.run(line)));
            assert_nothing_is_lost(&shell);
            shell.ok("backup archive");
            drop(ballast);
            assert_nothing_is_lost(&shell);
        }
    }
    assert!(failures >= 10, "{failures}");
    assert_work_resumes(&shell);
}

#[test]
#[ignore = "mounts a file system"]
fn gc_makes_room_on_a_disk_that_has_none_for_a_copy_of_what_stays() {
    let shell = Shell::with(&[]);
    let store = shell.store();
    let disk = Disk::mount(&store);
    // A third of the files is replaced, and another is edited, so that what stays depends on what is freed.
    let file = |seed, ending: &[u8]| [&noise(seed, 40_000), ending].concat();
    (0..150).for_each(|number| shell.home.write(&format!("source/{number}"), file(number, b"")));
    shell.ok("add docs source");
    for edit in ["edited", "edited again"] {
        for number in (0..150).filter(|number| number % 3 > 0) {
            shell.home.write(&format!("source/{number}"), file(number + 1000 * (number % 3 - 1), edit.as_bytes()));
        }
        shell.ok("sync docs");
    }

    let _ballast = disk.leave(300_000);
    shell.ok("gc --keep 0s");
    assert!(disk.free_bytes() > 2_000_000, "{}", disk.free_bytes());
    shell.ok("verify");
    shell.ok("export docs out");
    assert!(read_files(&shell.home.join("out")) == read_files(&shell.home.join("source")));
}

#[test]
#[ignore = "mounts a file system"]
fn a_gc_that_runs_out_of_room_gives_back_what_it_took() {
    let shell = Shell::with(&[]);
    let store = shell.store();
    let disk = Disk::mount(&store);
    prepare(&shell);
    let ballast = disk.leave(400_000);
    assert!(failed_for(NO_SPACE, &shell.run("gc --keep 0s")));
    assert!(disk.free_bytes() > 300_000, "{}", disk.free_bytes());
    shell.put("small", "there is still room for this");
    drop(ballast);
    shell.ok("rm docs small --author ada");
    assert_work_resumes(&shell);
}

#[test]
#[ignore = "mounts a file system"]
fn a_read_only_disk_can_be_read_and_a_write_names_the_cause() {
    let shell = Shell::with(&[]);
    let store = shell.store();
    let disk = Disk::mount(&store);
    prepare(&shell);
    disk.remount("ro");
    let writes_to_the_store = WRITERS.iter().filter(|line| !line.starts_with("backup"));
    assert!(writes_to_the_store.into_iter().all(|line| failed_for("Read-only file system", &shell.run(line))));
    assert_nothing_is_lost(&shell);
    shell.ok("backup archive");
    disk.remount("rw");
    assert_work_resumes(&shell);
}

/// Edits, syncs and collects through one supervisor while `hinder` holds, and then again without it.
async fn outlast<G>(store: &Path, cause: &str, hinder: impl Fn(u64) -> G) {
    let source = Folder::with(&[("same", "same"), ("deep/er/changing", "")]);
    let supervisor = Supervisor::open(store).await.unwrap();
    supervisor.add("docs", source.settings()).await.unwrap();
    let (mut acknowledged, mut failures) = (Files::new(), 0);
    for round in 0..24 {
        let (path, bytes) = (format!("mine/{round}"), noise(round, [100, 100_000][round as usize % 2]));
        source.write("deep/er/changing", noise(100 + round, 50_000));
        let hindrance = hinder(round / 2);
        let put = supervisor.put("docs", &path, bytes.clone(), ada()).await;
        let (synced, collected) = (supervisor.sync("docs").await, supervisor.gc(Some(Default::default())).await);
        let readable = Fixture::files_in(&supervisor.view("docs").unwrap());
        drop(hindrance);

        acknowledged.extend(put.is_ok().then_some((path, (truemark::Kind::File, bytes))));
        assert!(acknowledged.iter().all(|(path, node)| readable.get(path) == Some(node)));
        assert!(readable.contains_key("same") && readable.contains_key("deep/er/changing"));
        let undone = synced.as_ref().ok().and_then(|report| report.reason.clone());
        for message in
            [put.err(), synced.err(), collected.err()].iter().flatten().map(ToString::to_string).chain(undone)
        {
            assert!(message.contains(cause), "{message}");
            failures += 1;
        }
        assert_eq!(supervisor.sync("docs").await.unwrap().failed, Some(0));
        let files = Fixture::files_in(&supervisor.view("docs").unwrap());
        assert!(acknowledged.iter().chain(&source.files()).all(|(path, node)| files.get(path) == Some(node)));
        assert_eq!(supervisor.verify(&[], VerifyOptions::default()).await.unwrap()[0].problems, []);
    }
    assert!(failures >= 6, "{failures}");
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn a_supervisor_outlasts_a_full_disk() {
    let place = Folder::with(&[]);
    let disk = Disk::mount(place.root());
    outlast(place.root(), NO_SPACE, |severity| disk.leave(severity * severity * 4096)).await;
}

#[tokio::test]
#[ignore = "mounts a file system"]
async fn a_token_that_is_revoked_on_a_full_disk_is_refused_at_once() {
    let place = Folder::with(&[]);
    let (disk, supervisor) = (Disk::mount(place.root()), Supervisor::open(place.root()).await.unwrap());
    let made = supervisor.add_token(truemark::Grant::new("ada", truemark::Role::Admin)).await.unwrap();
    let filler = disk.leave(0);
    let unsaved = supervisor.revoke_token(&made.id).await.unwrap_err().to_string();
    assert!(unsaved.contains(NO_SPACE) && unsaved.contains("revoke it again"), "{unsaved}");
    assert_eq!(supervisor.check_token(&made.token).await.unwrap(), None);
    drop(filler);
    supervisor.revoke_token(&made.id).await.unwrap();
    assert!(supervisor.tokens().await.unwrap()[0].revoked_at.is_some());
    supervisor.shutdown().await;
}

#[tokio::test]
#[ignore = "limits the whole process"]
async fn a_supervisor_outlasts_too_few_file_handles() {
    struct Restore(Rlimit);
    impl Drop for Restore {
        fn drop(&mut self) {
            setrlimit(Resource::Nofile, self.0).unwrap();
        }
    }
    let hinder = |spare: u64| {
        let (usual, in_use) = (getrlimit(Resource::Nofile), fs::read_dir("/dev/fd").unwrap().count() as u64 - 1);
        setrlimit(Resource::Nofile, Rlimit { current: Some(in_use + spare / 2), ..usual }).unwrap();
        Restore(usual)
    };
    outlast(Folder::with(&[]).root(), "Too many open files", hinder).await;
}
