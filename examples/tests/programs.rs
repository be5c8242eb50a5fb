//! Each example runs, and prints what it sets out to show.

use std::process::Command;

fn lines(program: &str) -> Vec<String> {
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}

#[test]
fn the_host_keeps_its_own_data_current_from_events() {
    let printed = lines(env!("CARGO_BIN_EXE_host"));
    assert_eq!(printed.last().unwrap(), r#"words: {"faq.md": 3, "intro.md": 4, "notes.md": 4}"#);
}

#[test]
fn the_fleet_is_repaired_in_one_pass() {
    let expected = [
        "crm: unknown",
        "edu: unknown",
        r#"crm: pruned ["retired.cs"], preserved ["notes.md"]"#,
        r#"edu: pruned ["retired.cs"], preserved []"#,
        "a second pass runs 0 re-imports",
    ];
    assert_eq!(lines(env!("CARGO_BIN_EXE_fleet_repair")), expected);
}

#[test]
fn the_audit_replays_every_version() {
    let expected = [
        "after event 2 (nodes_imported): Refunds within 14 days",
        "after event 4 (node_written): Refunds within 90 days",
        "after event 5 (marker_written): Refunds within 90 days",
        "after event 6 (change_resolved): Refunds within 30 days",
        "last set to upstream's version by grace",
        "6 events and 2 markers replayed, 0 problems",
    ];
    assert_eq!(lines(env!("CARGO_BIN_EXE_audit_replay")), expected);
}

#[test]
fn a_custom_source_is_imported_skipped_and_pruned() {
    let expected = [r#"written ["goodbye.txt", "welcome.txt"]"#, "then Skipped", r#"pruned ["goodbye.txt"]"#];
    assert_eq!(lines(env!("CARGO_BIN_EXE_custom_source")), expected);
}

#[test]
fn the_hooks_refuse_veto_and_reconcile_once() {
    let expected = [
        r#"pruned ["quote.json"]"#,
        "refused contact.json: it is not JSON",
        "kept invoice.json: it still has instances",
        "drift earned 1 runs",
        "drift earned 0 runs",
    ];
    assert_eq!(lines(env!("CARGO_BIN_EXE_hooks")), expected);
}

#[test]
fn the_readmes_example_is_this_one_and_preserves_the_note() {
    let (_, code) = include_str!("../src/bin/readme.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../README.md").contains(code));
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("docs")).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_readme")).current_dir(&home).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(r#"path: "notes.md", reason: Added"#), "{output:?}");
}
