//! Waits for git, and stops it with all its children when it stalls, at shutdown, or when this process dies.

use std::{
    io::{self, Read},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use super::TIMEOUT_VARIABLE;
use crate::{Context, SourceError};

const TICK: Duration = Duration::from_millis(50);
/// Room for a list of about two million refs.
const OUTPUT_BYTES: usize = 256 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// Leads git's process group, and ends the group when its own input closes, as that does however this process
/// ends. Git gets a moment to remove its locks.
const GUARD_SCRIPT: &str = "trap '' TERM; read _; kill -TERM 0; sleep 0.2; kill -KILL 0";

#[derive(Default)]
pub(super) struct Ended {
    pub succeeded: bool,
    pub output: Vec<u8>,
    /// The last of what it wrote to standard error.
    pub errors: Vec<u8>,
}

enum Said {
    Output(Vec<u8>),
    Error(Vec<u8>),
}

pub(super) fn run(mut command: Command, timeout: Duration, context: &Context<'_>) -> Result<Ended, SourceError> {
    let mut guard = Command::new("/bin/sh");
    guard.args(["-c", GUARD_SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut guard = guard.process_group(0).spawn().map_err(cannot_run)?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut git = command.process_group(guard.id().cast_signed()).spawn();
    let ended = match &mut git {
        Ok(git) => listen(git, timeout, context),
        Err(error) => Err(cannot_run(error)),
    };
    if ended.is_ok() {
        // What git leaves running, such as a credential cache, is meant to stay.
        let _ = guard.kill();
    }
    // Waiting closes the guard's input. Neither wait can fail, since both are this process's children.
    let _ = guard.wait();
    let _ = git.and_then(|mut git| git.kill().and_then(|()| git.wait()));
    ended
}

fn listen(git: &mut Child, timeout: Duration, context: &Context<'_>) -> Result<Ended, SourceError> {
    let (sender, said) = mpsc::sync_channel(16);
    relay(git.stdout.take().expect("it is piped"), Said::Output, sender.clone())?;
    relay(git.stderr.take().expect("it is piped"), Said::Error, sender)?;
    let (mut ended, mut last_heard, mut status) = (Ended::default(), Instant::now(), None);
    loop {
        context.check_cancelled()?;
        let heard = said.recv_timeout(TICK);
        if heard.is_ok() {
            last_heard = Instant::now();
        }
        match heard {
            Ok(Said::Output(_)) if ended.output.len() > OUTPUT_BYTES => {
                return Err(SourceError::invalid("the remote lists too many refs; set `--ref` to `refs/heads/NAME`"));
            }
            Ok(Said::Output(bytes)) => ended.output.extend(bytes),
            Ok(Said::Error(bytes)) => keep_last_lines(&mut ended.errors, &bytes),
            Err(RecvTimeoutError::Disconnected) => {
                return Ok(Ended { succeeded: git.wait().map_err(cannot_run)?.success(), ..ended });
            }
            // A shared ssh connection outlives git, and keeps its standard error open.
            Err(RecvTimeoutError::Timeout) => match status {
                Some(succeeded) => return Ok(Ended { succeeded, ..ended }),
                None => status = git.try_wait().map_err(cannot_run)?.map(|status| status.success()),
            },
        }
        if last_heard.elapsed() > timeout {
            return Err(SourceError::unavailable(format!(
                "git timed out after {} s without progress; check the server, or raise `{TIMEOUT_VARIABLE}`",
                timeout.as_secs()
            )));
        }
    }
}

fn relay(
    mut pipe: impl Read + Send + 'static,
    wrap: fn(Vec<u8>) -> Said,
    sender: SyncSender<Said>,
) -> Result<(), SourceError> {
    let copy = move || {
        let mut buffer = [0; 16 << 10];
        loop {
            match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(read @ 1..) if sender.send(wrap(buffer[..read].to_vec())).is_ok() => {}
                _ => break,
            }
        }
    };
    thread::Builder::new().name("truemark-git".into()).spawn(copy).map(drop).map_err(cannot_run)
}

/// Drops whole lines only, so that no credential is cut in two and missed.
fn keep_last_lines(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend(more);
    let excess = kept.len().saturating_sub(ERROR_BYTES);
    if excess > 0 {
        let line_end = kept[excess..].iter().position(|byte| b"\r\n".contains(byte));
        kept.drain(..line_end.map_or(kept.len(), |end| excess + end));
    }
}

fn cannot_run(error: impl std::fmt::Display) -> SourceError {
    SourceError::unavailable(format!("the `git` program cannot be run: {error}; install it and put it on the PATH"))
}
