//! Inputs of other shapes than the standard tree's, and the commands that have no peer.

use std::{fs, path::PathBuf};

use futures::executor::block_on;
use truemark::{Author, Supervisor};

use crate::{
    Bench,
    inputs::{Tree, append, commit, commit_all},
    measure::{assert_same, is_installed, output, side_by_side, time, warm},
    table::{Table, describe},
};

pub fn run(bench: &Bench, table: &mut Table) {
    if is_installed("rsync") {
        shapes(bench, table);
    }
    long_history(bench, table);
    commands(bench, table);
}

fn shapes(bench: &Bench, table: &mut Table) {
    Tree::standard(bench.path("ten"), 10);
    Tree::of(bench.path("flat"), (0..bench.files).map(|number| format!("{number}.md")).collect());
    let deep = |number: usize| format!("{}/{}{number}.md", number / 1000, "level/".repeat(number % 1000 / 5));
    Tree::of(bench.path("deep"), (0..bench.files / 10).map(deep).collect());
    fs::create_dir(bench.path("noise")).unwrap();
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(7), vec![0; bench.files * 200]);
    for number in 0..20 {
        random.fill(&mut bytes);
        fs::write(bench.path(format!("noise/{number}.bin")), &bytes).unwrap();
    }
    let mut shapes = vec![
        ("ten", "Ten files"),
        ("flat", "One folder of all the files"),
        ("deep", "200 levels deep"),
        ("noise", "20 large incompressible files"),
    ];
    let cargo_home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
    if let Some(sources) = cargo_home.map(|home| home.join("registry/src")).filter(|sources| sources.exists()) {
        std::os::unix::fs::symlink(sources, bench.path("crates")).unwrap();
        shapes.push(("crates", "Cargo's unpacked crates"));
    }
    for (dir, shape) in shapes {
        let both = |line: &str, round| {
            let ours = time(bench.truemark(&format!("{dir}.store{round}"), line));
            (ours, time(bench.command("rsync", &format!("-a --delete {dir}/ {dir}.copy{round}"))))
        };
        warm(bench, &[dir]);
        let first = side_by_side(bench.rounds, |round| both(&format!("add docs {dir}"), round));
        table.ratio(&format!("{shape}: first import"), "`rsync -a`", first, None);
        table.ratio(
            &format!("{shape}: nothing changed"),
            "`rsync -a --delete`",
            side_by_side(bench.rounds, |_| both("sync", 0)),
            None,
        );
        assert_same(bench, &format!("{dir}.store0"), &format!("{dir}.copy0"));
    }
}

fn long_history(bench: &Bench, table: &mut Table) {
    let mut tree = Tree::standard(bench.path("history"), bench.files / 50);
    commit_all(bench, "history");
    (0..300).for_each(|_| commit(bench, "history", &tree.edit(bench.files / 1000)));
    output(bench.git("-C history repack -adfq --depth=250"));
    // An old commit, since git stores the newest version whole and the oldest at the end of the chain.
    output(bench.git("-C history branch old main~299"));
    let both = side_by_side(bench.rounds, |round| {
        let ours = time(bench.truemark(&format!("history.store{round}"), "add docs history --ref old"));
        (ours, time(bench.git(&format!("-c checkout.workers=2 clone -q -b old history history.clone{round}"))))
    });
    table.ratio("Long history and deep delta chains: first import", "`git -c checkout.workers=2 clone`", both, None);
    assert_same(bench, "history.store0", "history.clone0");
}

/// Each command on the standard tree, with a tenth of it changed locally.
fn commands(bench: &Bench, table: &mut Table) {
    let tree = Tree::standard(bench.path("tree"), bench.files);
    output(bench.truemark("busy", "add docs tree"));
    let supervisor = block_on(Supervisor::open(bench.path("busy"))).unwrap();
    for paths in tree.paths.chunks(10_000) {
        let edit =
            |path: &String| [fs::read(bench.path("tree").join(path)).unwrap(), b"A local edit.\n".to_vec()].concat();
        let writes =
            paths.iter().step_by(10).map(|path| supervisor.put("docs", path, edit(path), Author::person("ada")));
        block_on(futures::future::try_join_all(writes)).unwrap();
    }
    drop(supervisor);
    // A file that has no local change, so that the push meets no conflict.
    append(&bench.path("tree").join(&tree.paths[1]), b"An edit upstream.\n");
    let path = &tree.paths[0];
    fs::write(bench.path("note"), "A note.\n").unwrap();
    let lines = [
        "sync docs",
        "status",
        "ls docs",
        "cat docs PATH",
        "cat docs PATH --at 3",
        "put docs PATH note",
        "revert docs PATH --to 3",
        "explain docs PATH",
        "log docs",
        "log docs PATH",
        "diff docs",
        "claim docs PATH",
        "verify",
        "backup busy.backup",
        "push docs",
        "gc --keep 0s",
        "purge docs",
    ];
    for line in lines {
        let sample = time(bench.truemark("busy", &line.replace("PATH", path)));
        table.figure(&format!("`{line}` with {} local changes", bench.files / 10), &describe(sample));
    }
    table.figure("`load` of that backup", &describe(time(bench.truemark("loaded", "load busy.backup"))));
}
