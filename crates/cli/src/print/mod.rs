//! Outputs as text for people, or as JSON Lines.

mod audit;
mod json;
mod run;
mod text;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use bytesize::ByteSize;
use truemark::{
    Node, Resolution, Written,
    command::{Command, Output},
};

pub use self::text::shell_word;
use self::text::{count, escape, escape_lines};
use crate::{
    args::Prepared,
    hint::{self, Subject},
};

pub struct Printer {
    command: Command,
    subject: Subject,
    json: bool,
    long: bool,
    on_terminal: bool,
    outputs: u64,
    /// For `cat --json`: the node, and its bytes so far.
    reading: Option<(Node, Vec<u8>)>,
}

/// Writes `label: message` on standard error.
pub fn to_stderr(label: &str, message: &str) {
    // There is nowhere left to report a failure to.
    drop(writeln!(io::stderr(), "{label}: {}", escape(message)));
}

/// Writes help, or an error of usage, which may repeat an argument.
pub fn usage(usage: &clap::Error) -> ExitCode {
    if !usage.use_stderr() {
        usage.exit();
    }
    drop(write!(io::stderr(), "{}", escape_lines(&usage.render().to_string())));
    ExitCode::from(2)
}

/// Shows the text of a merge conflict.
pub fn conflict(marked: &str, subject: &Subject, json: bool) -> io::Result<()> {
    let mut stdout = io::stdout();
    if json {
        json::line(
            &serde_json::json!({ "partition": subject.name, "path": subject.path, "conflict": marked }),
            &mut stdout,
        )
    } else {
        write!(stdout, "{}", if stdout.is_terminal() { escape_lines(marked) } else { marked.into() })
    }
}

impl Printer {
    pub fn new(json: bool, prepared: &Prepared) -> Self {
        let (command, subject, on_terminal) =
            (prepared.command.clone(), prepared.subject(), io::stdout().is_terminal());
        Self { command, subject, json, long: prepared.long, on_terminal, outputs: 0, reading: None }
    }

    pub fn print(&mut self, output: &Output, out: &mut dyn Write) -> io::Result<()> {
        if let Output::Stale(stale) = output {
            to_stderr("warning", &format!("this replica may be stale since {:.0}: {}", stale.since, stale.reason));
            return Ok(());
        }
        self.outputs += 1;
        match output {
            Output::Failed(name, fault) => {
                to_stderr("error", &fault.message);
                let subject = Subject { name: Some(name.to_string()), path: None };
                hint::for_code(&fault.code, &subject).inspect(|hint| to_stderr("hint", hint));
                return Ok(());
            }
            Output::LeftTo(name, owner) => {
                to_stderr(name, &format!("left to the replica `{owner}`, which reads its source"))
            }
            Output::Report(report) => run::failure(report),
            Output::Pushed(push) => run::failure(&push.sync),
            _ => {}
        }
        if self.json { self.print_json(output, out) } else { self.print_text(output, out) }
    }

    /// Says so if there was nothing to say.
    pub fn finish(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.command {
            _ if self.json || self.outputs > 0 => Ok(()),
            Command::Reconcile => writeln!(out, "no partition needs a re-import"),
            Command::Sync { .. } | Command::Status { .. } | Command::Verify { .. } => {
                writeln!(out, "the store has no partitions\nhint: make one with `truemark add NAME SOURCE`")
            }
            _ => Ok(()),
        }
    }

    fn print_text(&self, output: &Output, out: &mut dyn Write) -> io::Result<()> {
        let name = self.subject.name.as_deref().unwrap_or_default();
        let path = escape(self.subject.path.as_deref().unwrap_or_default());
        let mut say = |line: String| writeln!(out, "{line}");
        match (output, &self.command) {
            (Output::Node(_) | Output::Done, Command::Read { .. })
            | (Output::Failed(..) | Output::Stale(_) | Output::LeftTo(..), _) => Ok(()),
            (Output::Bytes(bytes), _) if self.on_terminal => {
                out.write_all(escape_lines(&String::from_utf8_lossy(bytes)).as_bytes())
            }
            (Output::Bytes(bytes), _) => out.write_all(bytes),
            (Output::Node(Node { path, kind, size, hash, local }), _) if self.long => {
                writeln!(
                    out,
                    "{kind:10} {size:>10} {hash:.12} {:5} {}",
                    if *local { "local" } else { "" },
                    escape(path)
                )
            }
            (Output::Node(node), _) => writeln!(out, "{}", escape(&node.path)),
            (Output::Report(report), _) => run::report(report, out),
            (Output::Pushed(push), _) => run::push(push, out),
            (Output::Status(status), _) => run::status(status, out),
            (Output::Settings(settings), _) => run::settings(name, settings, out),
            (Output::Event(entry), _) => audit::event(entry, out),
            (Output::Verified(verification), command) => audit::verification(
                verification,
                matches!(command, Command::Verify { options, .. } if options.repair),
                out,
            ),
            (Output::Explained(explanation), _) => audit::explanation(explanation, out),
            (Output::Diff(diff), _) => audit::diff(diff, self.on_terminal, out),
            (Output::Written(written), command) => say(format!("{name}: {}", describe_write(written, command))),
            (Output::Exported(nodes), _) => say(format!("{name}: exported {}", count(*nodes, "node"))),
            (Output::Adopted(adopted), _) => say(format!(
                "{name}: adopted {} ({} by people) and {}\nhint: `truemark status {name}` tells whether it needs `truemark reconcile`",
                count(adopted.nodes, "node"),
                adopted.local,
                count(adopted.markers, "marker")
            )),
            (Output::Archived(archived), command) => {
                let verb = if matches!(command, Command::Load) { "loaded" } else { "backed up" };
                say(format!(
                    "{verb} {} with {}",
                    count(archived.heads.len() as u64, "partition"),
                    count(archived.events, "event")
                ))?;
                match archived.missing {
                    0 => Ok(()),
                    missing => say(format!(
                        "the store had lost {}\nhint: `truemark verify` names them",
                        count(missing, "item")
                    )),
                }
            }
            (Output::Collected(collected), Command::Purge { .. }) => {
                say(format!("{name}: purged upstream's content, which freed {}", ByteSize(collected.freed_bytes)))
            }
            (Output::Collected(collected), _) => say(format!("freed {}", ByteSize(collected.freed_bytes))),
            (Output::Done, Command::Claim { .. }) => {
                say(format!("{name}: claimed {path}, which no run or push will touch"))
            }
            (Output::Done, Command::Unclaim { .. }) => {
                say(format!("{name}: gave {path} back\nhint: `truemark sync {name}` takes it up again"))
            }
            (Output::Done, _) => say(format!("{name}: removed; its log is kept")),
        }
    }
}

fn describe_write(Written { path, version, seq, .. }: &Written, command: &Command) -> String {
    let path = escape(path);
    let (what, next) = match (command, version) {
        (Command::Resolve { how: Resolution::Theirs, .. }, _) => (format!("took upstream's {path}"), None),
        (Command::Resolve { how: Resolution::Ours, name, .. }, _) => (format!("kept the local {path}"), Some(name)),
        (Command::Resolve { name, .. }, _) => (format!("merged {path}"), Some(name)),
        (_, Some(version)) => (format!("wrote {path}, {}", ByteSize(version.size)), None),
        (_, None) => (format!("deleted {path}"), None),
    };
    let hint = next.map(|name| format!("\nhint: it is still a local change; `truemark push {name}` sends it upstream"));
    format!("{what} (event {seq}){}", hint.unwrap_or_default())
}
