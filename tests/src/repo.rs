use std::{ops::Deref, path::Path, process::Command};

use truemark::Settings;

use crate::Folder;

/// Runs git in `dir`, apart from the user's own configuration, and returns what it printed.
pub fn git(dir: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git")
        .current_dir(dir)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .args(["-c", "user.name=upstream", "-c", "user.email=upstream@example.com", "-c", "gc.auto=0"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// A repository with a work tree, on the branch `main`. It dereferences to the work tree.
pub struct Repo(Folder);

impl Repo {
    /// A repository with one commit of these files.
    pub fn with(texts: &[(&str, &str)]) -> Self {
        let repo = Self(Folder::with(texts));
        repo.git(&["init", "-q", "-b", "main"]);
        repo.commit();
        repo
    }

    /// Runs git here.
    pub fn git(&self, arguments: &[&str]) -> String {
        git(self.root(), arguments)
    }

    /// Commits the work tree as it is, and returns the commit.
    pub fn commit(&self) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// The default settings for reading `main` in place.
    pub fn settings(&self) -> Settings {
        Settings::git(self.location(), "main")
    }
}

impl Deref for Repo {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}
