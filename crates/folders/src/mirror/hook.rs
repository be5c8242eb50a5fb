//! Runs the operator's commands.

use std::{
    env, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::programs::{self, ORIGIN_VARIABLE};
use crate::{partition::Position, stop::Stop};

const POLL: Duration = Duration::from_millis(2);

/// One run of a command.
pub(super) struct Hook<'a> {
    pub command: &'a str,
    /// Where the command was configured.
    pub origin: &'a Path,
    pub timeout: Duration,
    pub folder: &'a Path,
    pub partition: &'a str,
    pub position: Option<&'a Position>,
    pub changes_file: &'a Path,
    /// The variables that hold the sources' tokens.
    pub secrets: &'a [String],
}

impl Hook<'_> {
    /// The error says how it failed. Its output goes to our standard error, which leaves standard output to reports.
    pub fn run(&self, stop: &Stop) -> Result<(), String> {
        let script = programs::anchor(self.command, self.origin, self.folder)?;
        let mut child = self.shell(&script).spawn().map_err(|error| format!("could not be started: {error}"))?;
        let started = Instant::now();
        let failure = loop {
            match child.try_wait() {
                Ok(Some(status)) => return if status.success() { Ok(()) } else { Err(format!("ended with {status}")) },
                Ok(None) if stop.is_requested() => break "was stopped at shutdown".into(),
                Ok(None) if started.elapsed() < self.timeout => thread::sleep(POLL.max(started.elapsed() / 50)),
                Ok(None) => break format!("was stopped after {}", humantime::format_duration(self.timeout)),
                Err(error) => break format!("could not be waited for: {error}"),
            }
        };
        // If these fail, it has ended by itself.
        drop((kill_process_group(Pid::from_child(&child), Signal::KILL), child.wait()));
        Err(failure)
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(script).current_dir(self.folder).process_group(0);
        shell.stdin(Stdio::null()).stdout(io::stderr());
        let is_secret = |name: &str| {
            name.starts_with("TRUEMARK_") || name == "PGPASSWORD" || self.secrets.iter().any(|secret| secret == name)
        };
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_secret)) {
            shell.env_remove(name);
        }
        // An empty or relative entry would find programs among the partition's files.
        let path =
            env::var_os("PATH").map(|path| env::join_paths(env::split_paths(&path).map(|dir| self.origin.join(dir))));
        shell.envs(path.and_then(Result::ok).map(|path| ("PATH", path)));
        shell.env(ORIGIN_VARIABLE, self.origin).env("TRUEMARK_CHANGES", self.changes_file);
        shell.env("TRUEMARK_PARTITION", self.partition);
        shell.env("TRUEMARK_SEQ", self.position.map(|at| at.cursor.seq().to_string()).unwrap_or_default());
        shell.env("TRUEMARK_REVISION", self.position.and_then(|at| at.revision.as_deref()).unwrap_or_default());
        shell
    }
}
