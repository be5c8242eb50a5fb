//! A real repository, and a store that follows it.

use std::{
    collections::BTreeMap,
    env, fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use futures::executor::block_on;
use tempfile::TempDir;
use truemark::{
    Author, Changeset, Expect, PushOptions, PushReport, Report, Resolution, Settings, SettingsChange, Supervisor,
};

pub const NAME: &str = "docs";

/// Runs git without the user's configuration, and returns its trimmed output.
pub fn git_with_input(dir: &Path, args: &[&str], input: &[u8]) -> String {
    let mut git = Command::new("git");
    git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Upstream", "-c", "user.email=upstream@example.com", "-c", "gc.auto=0"]);
    git.current_dir(dir).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut git = git.spawn().unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    let ended = git.wait_with_output().unwrap();
    assert!(ended.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8_lossy(&ended.stdout).trim().to_owned()
}

pub fn git(dir: &Path, args: &[&str]) -> String {
    git_with_input(dir, args, b"")
}

pub fn script(path: &Path, body: &str) {
    // Written by another process: a file that this one has open while a thread forks cannot be executed.
    let install = r#"mkdir -p "$(dirname "$1")" && printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""#;
    assert!(Command::new("sh").args(["-c", install, "sh"]).arg(path).arg(body).status().unwrap().success());
}

/// A bare repository, and a clone in which upstream's people work.
pub struct Repository {
    pub dir: TempDir,
    pub bare: PathBuf,
    pub work: PathBuf,
}

impl Repository {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let repository = Self::empty(&[]);
        repository.commit(files);
        repository
    }

    /// One without commits, made with these options of `git init`.
    pub fn empty(options: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        git(dir.path(), &[&["init", "--bare", "-b", "main", "site.git"], options].concat());
        git(dir.path(), &[&["init", "-b", "main", "work"], options].concat());
        let repository = Self { bare: dir.path().join("site.git"), work: dir.path().join("work"), dir };
        repository.work(&["remote", "add", "origin", "../site.git"]);
        repository
    }

    pub fn in_place(&self) -> Settings {
        Settings::git(self.bare.to_str().unwrap(), "main")
    }

    pub fn remote(&self) -> Settings {
        Settings::git(format!("file://{}", self.bare.display()), "main")
    }

    pub fn git(&self, args: &[&str]) -> String {
        git(&self.bare, args)
    }

    pub fn work(&self, args: &[&str]) -> String {
        git(&self.work, args)
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn make_executable(&self, path: &str) {
        fs::set_permissions(self.work.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Stages a submodule that leads nowhere.
    pub fn add_submodule(&self, path: &str) {
        self.pin(path, &"1".repeat(40));
    }

    /// Stages the submodule at `path` at `commit`.
    pub fn pin(&self, path: &str, commit: &str) {
        fs::create_dir_all(self.work.join(path)).unwrap();
        self.work(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")]);
    }

    /// Stages a submodule with its entry in `.gitmodules`.
    pub fn mount(&self, path: &str, url: &str, commit: &str) {
        for (key, value) in [("path", path), ("url", url)] {
            self.work(&["config", "-f", ".gitmodules", &format!("submodule.{path}.{key}"), value]);
        }
        self.pin(path, commit);
    }

    /// Checks that a fresh clone checks out without a complaint, and has no changes even by its files' content.
    #[track_caller]
    pub fn assert_clones_clean(&self) {
        let clone = tempfile::tempdir().unwrap();
        let check = r#"git clone -q "$1" . && git read-tree HEAD && git status --porcelain"#;
        let mut shell = Command::new("sh");
        shell.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]).current_dir(&clone);
        let ended = shell.args(["-c", check, "sh"]).arg(&self.bare).output().unwrap();
        let said = [ended.stdout, ended.stderr].concat();
        assert!(ended.status.success() && said.is_empty(), "{}", String::from_utf8_lossy(&said));
        self.fsck();
    }

    /// Writes `files`, commits the whole worktree, publishes its branch, and returns the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, text)| self.write(path, text));
        self.work(&["add", "-A"]);
        self.work(&["commit", "--allow-empty", "-m", "Change"]);
        self.work(&["push", "--force", "origin", "HEAD"]);
        self.work(&["rev-parse", "HEAD"])
    }

    /// Puts the clone on `branch` as the bare repository has it.
    pub fn switch(&self, branch: &str) {
        self.work(&["fetch", "origin"]);
        self.work(&["checkout", "-B", branch, &format!("origin/{branch}")]);
    }

    /// The file of a loose object, which is removed so that something else can take its place.
    pub fn take_object(&self, name: &str) -> (PathBuf, Vec<u8>) {
        let id = self.git(&["rev-parse", name]);
        let path = self.bare.join("objects").join(&id[..2]).join(&id[2..]);
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        (path, bytes)
    }

    pub fn fsck(&self) {
        self.git(&["fsck", "--strict", "--full"]);
    }
}

pub fn held_back(report: &PushReport) -> Vec<&str> {
    report.held_back.iter().map(|held| held.path.as_str()).collect()
}

/// Runs `test` on a new repository that is read in place, and again on one behind git's transport.
pub fn both_ways(files: &[(&str, &str)], test: impl Fn(&Repository, Settings)) {
    for way in [Repository::in_place, Repository::remote] {
        let repository = Repository::with(files);
        println!("following {}", way(&repository).source);
        test(&repository, way(&repository));
    }
}

/// A store with one partition.
pub struct Follower {
    pub supervisor: Supervisor,
    dir: TempDir,
}

impl Follower {
    /// The partition is not synced yet.
    pub fn new(settings: Settings) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let supervisor = block_on(Supervisor::builder(dir.path().join("store")).background(false).open()).unwrap();
        block_on(supervisor.add_without_sync(NAME, settings)).unwrap();
        Self { supervisor, dir }
    }

    pub fn synced(settings: Settings) -> Self {
        let follower = Self::new(settings);
        follower.converge();
        follower
    }

    pub fn sync(&self) -> Report {
        block_on(self.supervisor.sync(NAME)).unwrap()
    }

    #[track_caller]
    pub fn converge(&self) -> Report {
        let report = self.sync();
        assert!(report.converged, "{report:#?}");
        report
    }

    /// Syncs, and expects a failed run whose reason has `words`.
    #[track_caller]
    pub fn fail(&self, words: &str) -> Report {
        let report = self.sync();
        assert_eq!(report.outcome, truemark::Outcome::Failed, "{report:#?}");
        assert!(report.reason.as_ref().unwrap().contains(words), "{report:#?}");
        report
    }

    pub fn set(&self, change: SettingsChange) {
        block_on(self.supervisor.set(NAME, change)).unwrap();
    }

    pub fn set_ref(&self, reference: &str) {
        self.set(SettingsChange { reference: Some(Some(reference.into())), ..SettingsChange::default() });
    }

    pub fn put(&self, author: &str, path: &str, text: &str) {
        block_on(self.supervisor.put(NAME, path, text, Author::person(author))).unwrap();
    }

    pub fn delete(&self, author: &str, path: &str) {
        block_on(self.supervisor.delete(NAME, path, Author::person(author), Expect::Any)).unwrap();
    }

    pub fn rename(&self, author: &str, from: &str, to: &str) {
        block_on(self.supervisor.commit(NAME, Changeset::new(Author::person(author)).rename(from, to))).unwrap();
    }

    pub fn resolve(&self, author: &str, path: &str, how: Resolution) {
        block_on(self.supervisor.resolve(NAME, path, how, Author::person(author))).unwrap();
    }

    pub fn try_push(&self, branch: Option<&str>) -> truemark::Result<PushReport> {
        block_on(self.supervisor.push(NAME, PushOptions { branch: branch.map(Into::into), ..PushOptions::default() }))
    }

    /// Pushes, and expects everything to go.
    #[track_caller]
    pub fn push(&self, branch: Option<&str>) -> PushReport {
        let report = self.try_push(branch).unwrap();
        assert!(report.held_back.is_empty() && (branch.is_some() || report.sync.converged), "{report:#?}");
        report
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        self.supervisor.view(NAME).unwrap().read(path).unwrap().to_vec()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.read(path)).unwrap()
    }

    pub fn paths(&self) -> Vec<String> {
        self.supervisor.view(NAME).unwrap().list("").map(|node| node.unwrap().path.to_string()).collect()
    }

    /// The bare repository in which a remote is cached.
    pub fn cache(&self) -> PathBuf {
        let [cache] = self.caches().try_into().unwrap();
        cache
    }

    /// The bare repositories of all remotes.
    pub fn caches(&self) -> Vec<PathBuf> {
        let remotes = fs::read_dir(self.dir.path().join("store/cache/.remotes")).into_iter().flatten();
        remotes.map(|remote| remote.unwrap().path().join("git")).collect()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        block_on(self.supervisor.shutdown());
    }
}

/// Every file below `dir`, with its bytes.
pub fn files_below(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let children = fs::read_dir(dir).unwrap().map(|child| child.unwrap().path());
    let read = |path: PathBuf| match fs::read(&path) {
        _ if path.is_dir() => files_below(&path),
        bytes => BTreeMap::from([(path, bytes.unwrap_or_default())]),
    };
    children.flat_map(read).collect()
}

/// Runs the calling test again in a process of its own, with a new home folder and `variables`, in which `~` stands
/// for that folder. Only there is `test` called, with the folder.
pub fn in_environment(variables: &[(&str, &str)], test: impl FnOnce(&Path)) {
    const HOME: &str = "TRUEMARK_TEST_HOME";
    if let Some(home) = env::var_os(HOME) {
        return test(Path::new(&home));
    }
    let home = tempfile::tempdir().unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--include-ignored"]).env_clear();
    let folder = home.path().to_str().unwrap();
    again.env("PATH", format!("{folder}/bin:{}", env::var("PATH").unwrap())).env(HOME, folder).env("HOME", folder);
    let ended = again.envs(variables.iter().map(|(name, value)| (name, value.replace('~', folder)))).output().unwrap();
    let said = [ended.stdout, ended.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    assert!(ended.status.success() && said.contains(" 1 passed"), "{said}");
}
