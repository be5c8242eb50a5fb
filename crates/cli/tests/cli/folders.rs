//! `mirror`, `checkout` and `commit` as processes: watching, beside a service, and killed.

use std::{
    fs,
    process::{Child, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use truemark_tests::read_files;

use crate::{
    serve::Served,
    support::{Shell, finish},
};

/// A command that stays. Dropping it kills it.
struct Watch(Child);

impl Watch {
    fn start(shell: &Shell, line: &str) -> Self {
        Self(shell.command(line).stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().unwrap())
    }

    fn stop(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// The bound is only there to end a test that would hang.
#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    assert!((0..6000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}

fn text(shell: &Shell, path: &str) -> String {
    fs::read_to_string(shell.home.join(path)).unwrap_or_default()
}

#[test]
fn watches_work_when_one_of_them_holds_the_store_and_when_a_service_does() {
    for has_service in [false, true] {
        let shell = Shell::with(&[("src/a", "1")]);
        shell.ok("add docs src --every 100ms");
        let service = has_service.then(|| Served::of(&shell));
        let mirror = Watch::start(&shell, "mirror docs current --watch");
        eventually(|| text(&shell, "current/a") == "1");
        let checkout = Watch::start(&shell, "checkout docs work --watch --author ada");
        shell.home.write("src/a", "2");
        eventually(|| text(&shell, "current/a") == "2" && text(&shell, "work/a") == "2");
        shell.home.write("work/new/b", "3");
        eventually(|| text(&shell, "current/new/b") == "3");
        fs::rename(shell.home.join("work/new"), shell.home.join("work/moved")).unwrap();
        shell.ok("commit work --author ada");
        eventually(|| text(&shell, "current/moved/b") == "3" && !shell.home.join("current/new").exists());

        let status = || shell.run("status docs --json").object();
        eventually(|| status()["followers"][0]["seq"] == status()["seq"]);

        // The checkout goes on when the store's holder has gone.
        mirror.stop();
        assert_eq!(status()["followers"], serde_json::json!([]));
        service.map(Served::stop);
        shell.put("c", "4");
        eventually(|| text(&shell, "work/c") == "4");
        checkout.stop();
    }
}

#[test]
fn a_hook_gets_its_facts_and_no_secret_can_use_the_store_and_fails_the_command() {
    let shell = Shell::with(&[("src/a", "1")]);
    let run = |line: &str, arguments: &[&str]| {
        let secrets = [("SOURCE_TOKEN", "hush"), ("TRUEMARK_TOKEN", "hush"), ("PGPASSWORD", "hush")];
        finish(shell.command(line).args(arguments).envs(secrets).env("BINARY", env!("CARGO_BIN_EXE_truemark")), b"")
    };
    run("add docs src --token-env SOURCE_TOKEN", &[]).exited(0);
    let hook = r#"env && "$BINARY" --store ../../.truemark --wait 5s cat docs a && exit 9"#;
    let ran = run("mirror docs current --json --exec", &[hook]).exited(3);
    assert!(ran.object()["exec_failed"].as_str().unwrap().ends_with(": 9"), "{ran:?}");
    assert!(ran.stderr.contains("TRUEMARK_PARTITION=docs\n") && !ran.stderr.contains("hush"));
    assert!(shell.run("status --check").exited(3).stdout.contains("the `exec` command"));
    shell.ok("mirror docs current --exec true");
    shell.ok("status --check");
}

#[test]
fn commit_finds_its_checkout_and_its_store_from_any_folder_inside() {
    let shell = Shell::with(&[("src/d/a", "1")]);
    shell.ok("add docs src");
    shell.ok("checkout docs work");
    shell.home.write("work/d/a", "2");
    finish(shell.command("commit -m Fix").current_dir(shell.home.join("work/d")), b"").exited(0);
    assert_eq!(shell.ok("cat docs d/a"), "2");
    shell.run("commit src").exited(1);
}

#[test]
#[ignore = "needs vim"]
fn a_save_in_vim_is_one_edit() {
    let shell = Shell::with(&[("src/a.md", "0\n")]);
    shell.ok("add docs src");
    let _watch = Watch::start(&shell, "checkout docs work --watch --author ada");
    eventually(|| text(&shell, "work/a.md") == "0\n");
    let before = shell.run("log docs --json").objects().len();
    for (number, copy) in [(1, "no"), (2, "yes")] {
        // The pause leaves the swap file in the checkout for longer than a save takes to be committed.
        let script = format!(
            "set backupcopy={copy} backup backupskip= directory=. updatecount=1 swapfile|edit a.md|s/.*/{number}/|sleep 500m|wq"
        );
        let mut vim = std::process::Command::new("vim");
        assert!(
            vim.args(["-N", "-u", "NONE", "-i", "NONE", "-es", "-c", &script])
                .current_dir(shell.home.join("work"))
                .status()
                .unwrap()
                .success()
        );
        eventually(|| shell.ok("cat docs a.md") == format!("{number}\n"));
    }
    assert!(shell.home.join("work/a.md~").exists());
    assert_eq!((shell.ok("ls docs").as_str(), shell.run("log docs --json").objects().len()), ("a.md\n", before + 2));
}

#[test]
fn the_link_leads_to_one_whole_version_wherever_the_command_is_killed() {
    let (shell, mut random) = (Shell::with(&[]), fastrand::Rng::with_seed(1));
    let write_all =
        |step: u32| (0..40).for_each(|file| shell.home.write(&format!("src/{}/{file}", file % 4), step.to_string()));
    write_all(0);
    shell.ok("add docs src");
    let started = std::time::Instant::now();
    shell.ok("mirror docs current");
    let whole_run = started.elapsed();
    for step in 1..25 {
        write_all(step);
        shell.ok("sync");
        let _killed = Watch::start(&shell, "mirror docs current --keep 0s");
        std::thread::sleep(whole_run.mul_f64(1.5 * random.f64()));
        drop(_killed);
        let files: Vec<_> = read_files(&shell.home.join("current")).into_values().collect();
        assert!(files.len() == 40 && files.iter().all(|file| *file == files[0]), "at step {step}");
    }
    shell.ok("mirror docs current");
    assert_eq!(read_files(&shell.home.join("current")), read_files(&shell.home.join("src")));
}

/// Ada, Bob and upstream each add lines to their own part of shared files, while commits are killed at random. Nobody
/// deletes a line, so in the end each saved line must be in the partition or wait in its writer's checkout.
#[test]
fn seeded_edits_in_two_checkouts_and_upstream_with_kills_lose_no_saved_line() {
    let seed = std::env::var("TRUEMARK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, start) = (fastrand::Rng::with_seed(seed), "[ada]\n-\n[bob]\n-\n[src]\n-\n[all]\n");
    let shell = Shell::with(&[("src/a", start), ("src/d/b", start)]);
    shell.ok("add docs src --on-conflict merge");
    let started = std::time::Instant::now();
    ["ada", "bob"].into_iter().for_each(|who| drop(shell.ok(&format!("checkout docs {who}"))));
    let (whole_run, mut saved) = (started.elapsed(), Vec::new());
    for step in 0..80 {
        let (who, path) = (["ada", "bob", "src"][random.usize(..3)], ["a", "d/b"][random.usize(..2)]);
        let command = if who == "src" { "sync".into() } else { format!("commit {who} --author {who}") };
        let mut running = Watch(shell.command(&command).spawn().unwrap());
        std::thread::sleep(whole_run.mul_f64(random.f64() / 2.0));
        // The save comes while the command is at work, through a handle that an update may just have displaced.
        let part = if step > 60 && who != "src" && random.u8(..4) == 0 { "all" } else { who };
        let file = fs::File::options().read(true).write(true).open(shell.home.join(&format!("{who}/{path}"))).unwrap();
        let line = format!("{who} wrote {step}\n");
        let edited =
            std::io::read_to_string(&file).unwrap().replace(&format!("[{part}]\n"), &format!("[{part}]\n{line}"));
        std::os::unix::fs::FileExt::write_all_at(&file, edited.as_bytes(), 0).unwrap();
        saved.push((who, path, line));
        if random.bool() {
            running.0.wait().unwrap();
        }
    }
    let waiting = ["ada", "bob"].map(|who| {
        shell.run("sync");
        let code = shell.run(&format!("commit {who} --author {who}")).code;
        assert!(code == 0 || code == 3);
        let files =
            read_files(&shell.home.join(who)).into_iter().filter(|(path, _)| code == 3 && !path.starts_with('.'));
        (who, files.map(|(_, (_, bytes))| String::from_utf8(bytes).unwrap()).collect::<String>())
    });
    let (nodes, mut committed) = (shell.ok("cat docs a") + &shell.ok("cat docs d/b"), 0);
    for (who, path, line) in &saved {
        let waits = waiting.iter().any(|(whose, texts)| whose == who && texts.contains(line));
        assert!(nodes.contains(line) || waits, "seed {seed}: {line:?} of {path} is lost");
        committed += usize::from(nodes.contains(line));
    }
    assert!(!nodes.contains("<<<<<<<") && committed > saved.len() / 3, "seed {seed}: {committed} were committed");
    shell.ok("verify");
}
