//! What a mirror is told, and what it tells.

use std::{path::PathBuf, time::Duration};

use serde::Serialize;
use truemark::FailedNode;

/// How a mirror publishes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MirrorOptions {
    /// A shell command that must succeed in a copy of each version before that goes live.
    pub check: Option<String>,
    /// A shell command to run in each version once it is live. It is tried until it succeeds.
    pub exec: Option<String>,
    /// How long a replaced version stays, for readers that are still in it.
    pub keep: Duration,
    /// How long each command may take.
    pub timeout: Duration,
    /// A word in a command that is the relative path of an executable in this folder means that file.
    pub origin: PathBuf,
}

impl Default for MirrorOptions {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        Self { check: None, exec: None, keep: minute, timeout: minute, origin: ".".into() }
    }
}

impl MirrorOptions {
    /// Which hooks there are, in words. Their commands may hold secrets, so they are left out.
    pub(super) fn hooks(&self) -> Option<&'static str> {
        match (&self.check, &self.exec) {
            (Some(_), Some(_)) => Some("with a `check` and an `exec` hook"),
            (Some(_), None) => Some("with a `check` hook"),
            (None, Some(_)) => Some("with an `exec` hook"),
            (None, None) => None,
        }
    }
}

/// How a mirror stands after an attempt to publish.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MirrorReport {
    /// The partition.
    pub partition: String,
    /// The link.
    pub link: String,
    /// The name of the folder that the link leads to. Absent until a version has gone live.
    pub version: Option<String>,
    /// The last event that this version includes.
    pub seq: Option<u64>,
    /// The source's revision at that event.
    pub revision: Option<String>,
    /// Whether the link was turned to a new version.
    pub published: bool,
    /// Whether the version that was live had been damaged.
    pub mended: bool,
    /// The nodes that the live version lacks, and why.
    pub left_out: Vec<FailedNode>,
    /// Why the link does not lead to the partition's current content, such as a check that failed.
    pub behind: Option<String>,
    /// How `exec` failed for the live version.
    pub exec_failed: Option<String>,
    /// How long until a replaced version's time is up, and another call would delete it. A watch sees to that itself.
    #[serde(skip)]
    pub next_cleanup: Option<Duration>,
}

impl MirrorReport {
    /// The first thing that is wrong, if any is.
    pub fn problem(&self) -> Option<String> {
        let left_out = || self.left_out.first().map(|node| format!("it lacks `{}`: {}", node.path, node.reason));
        self.behind.clone().or_else(|| self.exec_failed.clone()).or_else(left_out)
    }
}
