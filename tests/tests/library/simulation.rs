//! A quick run of the simulation. It has a process of its own, since it lowers the limit on file size.

use std::process::Command;

#[test]
fn the_supervisor_agrees_with_the_model() {
    let output = Command::new(env!("CARGO_BIN_EXE_simulate")).args(["--seeds", "4"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let tally = String::from_utf8(output.stdout).unwrap();
    let happened = |what: &str| tally.lines().any(|line| line.ends_with(what) && !line.trim().starts_with('0'));
    for what in ["skipped", "conflict", "merged", "discarded", "prunes refused", "disk failed", "restarts", "gc"] {
        assert!(happened(what), "the run had no `{what}`:\n{tally}");
    }
}
