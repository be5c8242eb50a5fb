//! What history takes on disk. None of these figures depends on the machine's speed.

use std::path::Path;

use futures::executor::block_on;
use truemark::{Author, Settings, Supervisor};

use crate::{
    Bench,
    inputs::{Prose, Tree},
    measure::{output, size_of},
    table::{Table, megabytes},
};

const COMMITS: usize = 300;

pub fn run(bench: &Bench, table: &mut Table) {
    real_repository(bench, table);
    large_text(bench, table);
    local_changes(bench, table);
}

/// Follows the last commits of this project's own repository, with a command for each.
fn real_repository(bench: &Bench, table: &mut Table) {
    let mut clone = bench.git("clone -q --bare");
    clone.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).arg("project.git");
    output(clone);
    output(bench.git("init -q --bare -b main upstream.git"));
    let commits =
        output(bench.git(&format!("-C project.git rev-list --first-parent --reverse -n {} HEAD", COMMITS + 1)));
    let sizes = || {
        output(bench.git("-C upstream.git repack -adfq"));
        ["store", "upstream.git/objects"].map(|dir| size_of(&bench.path(dir)).1)
    };
    let mut before = None;
    for commit in commits.lines() {
        output(bench.git(&format!("-C project.git push -q ../upstream.git {commit}:refs/heads/main")));
        let line = if before.is_none() { "add docs upstream.git --ref main --max-shrink 100" } else { "sync" };
        output(bench.truemark("store", line));
        before = before.or_else(|| Some(sizes()));
    }
    let (before, after) = (before.unwrap(), sizes());
    let [ours, gits] = [0, 1].map(|side| after[side] - before[side]);
    let measured = format!("{} against {}: {:.2}×", megabytes(ours), megabytes(gits), ours as f64 / gits as f64);
    let what = format!("Disk for {} commits of this repository, against git repacked", commits.lines().count() - 1);
    table.bounded(&what, &measured, "2×", ours <= 2 * gits);
}

fn with_partition(bench: &Bench, name: &str, work: impl FnOnce(&Supervisor)) -> u64 {
    Tree::standard(bench.path(format!("{name}.source")), 1);
    let supervisor = block_on(Supervisor::builder(bench.path(name)).background(false).open()).unwrap();
    block_on(supervisor.add("docs", Settings::new(bench.path(format!("{name}.source")).to_str().unwrap()))).unwrap();
    work(&supervisor);
    block_on(supervisor.shutdown());
    size_of(&bench.path(name)).1
}

fn large_text(bench: &Bench, table: &mut Table) {
    let (mut prose, edits) = (Prose::new(), bench.files / 100);
    let mut text = prose.text(1_000_000);
    let size = with_partition(bench, "text", |supervisor| {
        for _ in 0..edits {
            let start = prose.random.usize(..text.len() - 60);
            text.splice(start..start + 60, prose.text(55));
            block_on(supervisor.put("docs", "text", text.clone(), Author::person("ada"))).unwrap();
        }
    });
    table.bounded(
        &format!("Disk for {edits} one-line edits of a 1 MB text"),
        &megabytes(size),
        "10 MB",
        size <= 10_000_000,
    );
}

/// Each run lists one more local change than the one before.
fn local_changes(bench: &Bench, table: &mut Table) {
    let rounds = [bench.files / 100, bench.files / 25];
    let [few, many] = rounds.map(|rounds| {
        with_partition(bench, &format!("changes{rounds}"), |supervisor| {
            for round in 0..rounds {
                let path = format!("notes/{round}.md");
                block_on(supervisor.put("docs", &path, round.to_string(), Author::person("ada"))).unwrap();
                block_on(supervisor.sync("docs")).unwrap();
            }
        })
    });
    let what = format!("Disk for a small write and a sync, {} times against {}", rounds[1], rounds[0]);
    let measured = format!("{} against {}: {:.1}×", megabytes(many), megabytes(few), many as f64 / few as f64);
    table.bounded(&what, &measured, "5×", many <= 5 * few);
}
