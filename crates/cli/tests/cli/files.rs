//! The files that commands write for people and for other programs.

use std::{fs, process::Command};

use crate::support::Shell;

#[test]
fn a_backup_that_lacks_content_does_not_replace_an_older_one() {
    let shell = Shell::with(&[("src/a", "1")]);
    shell.ok("add docs src");
    shell.put("mine", "the only copy");
    shell.ok("backup nightly");
    fs::write(shell.store().join("packs/00000000.pack"), "").unwrap();

    shell.home.write("nightly.incomplete", "notes");
    assert!(shell.run("backup nightly").exited(1).stderr.contains("is not a backup"));
    shell.home.remove("nightly.incomplete");
    assert!(shell.run("backup nightly").exited(3).stderr.contains("nightly.incomplete"));
    shell.ok("load nightly --store restored");
    assert_eq!(shell.ok("cat docs mine --store restored"), "the only copy");
    shell.run("load nightly.incomplete --store other").exited(3);
}

#[test]
fn a_backup_replaces_only_a_backup_and_writes_through_a_symlink() {
    let shell = Shell::with(&[("src/a", "1"), ("notes.txt", "mine"), ("far/empty", "")]);
    shell.ok("add docs src");
    for (path, cause) in [
        ("notes.txt", "is not a backup"),
        (".truemark/log/db", "inside the store"),
        ("far/../.truemark/packs/00000001.pack", "inside the store"),
        ("missing/backup", "No such file"),
    ] {
        assert!(shell.run(&format!("backup {path}")).exited(1).stderr.contains(cause), "{path}");
    }
    assert_eq!(fs::read(shell.home.join("notes.txt")).unwrap(), b"mine");

    shell.home.symlink("link", "far/empty");
    shell.ok("backup link");
    shell.put("mine", "later");
    shell.ok("backup link");
    shell.ok("load far/empty --store restored");
    assert_eq!(shell.ok("ls docs ./ --store restored"), "a\nmine\n");
}

#[test]
fn git_applies_a_diff_whatever_the_names() {
    let names = ["plain", "my café.md", "日本\"x.md", "tab\té"];
    let shell = Shell::with(&[]);
    names.iter().for_each(|name| shell.home.write(&format!("src/{name}"), "-- a b\nold\n"));
    shell.ok("add docs src");
    names.iter().for_each(|name| shell.put(name, "new\n"));
    let patch = shell.ok("diff docs");
    assert!(patch.contains("--- a/my café.md\t\n+++ b/my café.md\t\n"), "{patch}");
    shell.home.write("patch", patch);

    let mut git = Command::new("git");
    git.args(["apply", "../patch"])
        .current_dir(shell.home.join("src"))
        .env("GIT_CEILING_DIRECTORIES", shell.home.root());
    assert!(git.status().unwrap().success());
    assert_eq!(shell.json("sync")["converged"], true);
}
