//! Runs the git program: with the user's SSH and credential set-up, and never with a prompt or a hook.

mod complaint;
mod watch;

use std::{env, ffi::OsStr, path::Path, process::Command, time::Duration};

use url::Url;

use super::Fault;
use crate::{Context, SourceError, Token};

/// Holds the seconds for which git may be silent before it is stopped.
const TIMEOUT_VARIABLE: &str = "TRUEMARK_GIT_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The starts of the `GIT_` variables that say how to reach a server. The others could point git at another
/// repository, or make it print a credential.
const KEPT_VARIABLES: [&str; 11] = [
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_PROXY_SSL_",
    "GIT_HTTP_",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_KEY_",
    "GIT_CONFIG_VALUE_",
];

const VARIABLES: [(&str, &str); 7] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    // Every question that ssh has goes to a program that declines.
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    // Failures are told apart by git's English words.
    ("LC_ALL", "C"),
];

/// These hold for our side only. Git does not pass them on to the repository that it talks to.
const SETTINGS: [&str; 11] = [
    "core.hooksPath=/dev/null",
    "credential.interactive=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.logAllRefUpdates=false",
    "fetch.writeCommitGraph=false",
    "fetch.bundleURI=",
    "protocol.version=2",
    // Only a pack that is kept reports its progress, which is how a slow fetch differs from a stalled one.
    "fetch.unpackLimit=1",
    "core.bigFileThreshold=4m",
    // The cache is checked whenever it is read, and can be fetched again.
    "core.fsync=none",
];

const TOKEN_VARIABLE: &str = "TRUEMARK_GIT_TOKEN";
/// Gives the token as the password, under the user name that git's configuration has for the server, if any.
const TOKEN_HELPER: &str = r#"!answer() {
    test "$1" = get || return 0
    grep -q ^username= || echo username=x-access-token
    printf 'password=%s\n' "$TRUEMARK_GIT_TOKEN"
}; answer"#;

pub(super) struct Program<'a> {
    context: &'a Context<'a>,
    command: Command,
    timeout: Duration,
}

impl<'a> Program<'a> {
    /// Git, in the bare repository at `git_dir`.
    pub fn new(context: &'a Context<'a>, git_dir: &Path) -> Result<Self, SourceError> {
        let mut command = Command::new("git");
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name.starts_with("GIT_") && !KEPT_VARIABLES.iter().any(|kept| name.starts_with(kept)) {
                command.env_remove(name);
            }
        }
        let web = Url::parse(&context.settings.source).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // A redirect may not lead from https to http.
        let is_plain = web.as_ref().is_some_and(|url| url.scheme() == "http");
        command.env("GIT_ALLOW_PROTOCOL", if is_plain { "file:ssh:https:http" } else { "file:ssh:https" });
        command.envs(VARIABLES).env("GIT_DIR", git_dir).arg("--bare");
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        if let Some((url, token)) = web.zip(context.token) {
            offer_token(&mut command, &url, token)?;
        }
        Ok(Self { context, command, timeout: timeout()? })
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(args);
        self
    }

    /// For local work, which prints no progress.
    pub fn patient(&mut self) -> &mut Self {
        self.timeout = self.timeout.saturating_mul(60);
        self
    }

    /// Returns git's standard output.
    pub fn run(self) -> Result<String, Fault> {
        let ended = watch::run(self.command, self.timeout, self.context)?;
        if !ended.succeeded {
            return Err(complaint::explain(&String::from_utf8_lossy(&ended.errors), self.context.token));
        }
        Ok(String::from_utf8_lossy(&ended.output).into_owned())
    }
}

/// Through a credential helper, since git asks that only about its own origin. An extra header follows redirects.
fn offer_token(command: &mut Command, url: &Url, token: &Token) -> Result<(), SourceError> {
    let secret = token.expose();
    if secret.contains(char::is_control) {
        return Err(SourceError::invalid(
            "the token has a line break in it; check the variable that `--token-env` names",
        ));
    }
    let helper = format!("credential.{}.helper", url.origin().ascii_serialization());
    // The empty value turns off the user's helpers, which would save the token to a file.
    command.args(["-c", &format!("{helper}="), "-c", &format!("{helper}={TOKEN_HELPER}")]).env(TOKEN_VARIABLE, secret);
    Ok(())
}

fn timeout() -> Result<Duration, SourceError> {
    let Some(text) = env::var(TIMEOUT_VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let seconds = text.trim().parse().ok().filter(|&seconds| seconds > 0);
    seconds.map(Duration::from_secs).ok_or_else(|| {
        SourceError::invalid(format!("`{TIMEOUT_VARIABLE}` is `{text}`; set it to a number of seconds, such as 60"))
    })
}
