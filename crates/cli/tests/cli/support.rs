use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use truemark_tests::Folder;

/// A working folder in which the binary runs, with the default store.
pub struct Shell {
    pub home: Folder,
}

/// How one run of the binary ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// A working folder with these files.
    pub fn with(texts: &[(&str, &str)]) -> Self {
        Self { home: Folder::with(texts) }
    }

    pub fn store(&self) -> PathBuf {
        self.home.join(".truemark")
    }

    /// The binary with `line`, which is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        self.command_through(&[], line)
    }

    /// Like [`Shell::command`], as the last arguments of the program `wrapper`.
    pub fn command_through(&self, wrapper: &[&str], line: &str) -> Command {
        let mut words = wrapper.iter().copied().chain([env!("CARGO_BIN_EXE_truemark")]).chain(line.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command.current_dir(self.home.root()).env_remove("TRUEMARK_STORE").env_remove("TRUEMARK_POSTGRES").args(words);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        finish(&mut self.command(line), b"")
    }

    /// Runs a command that must exit 0, and returns what it printed.
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exited(0).stdout
    }

    /// Runs a command with `--json` that must exit 0 and print one object.
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).exited(0).object()
    }

    /// Writes a node of `docs` as ada.
    pub fn put(&self, path: &str, text: &str) {
        finish(self.command("put docs --author ada").arg(path), text.as_bytes()).exited(0);
    }
}

/// Runs `command` to its end with `input`.
pub fn finish(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    // A command that refuses early does not read its input.
    drop(child.stdin.take().unwrap().write_all(input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().expect("it was not killed"),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Standard output as JSON Lines.
    pub fn objects(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn object(&self) -> Value {
        let [object] = self.objects().try_into().unwrap();
        object
    }
}
