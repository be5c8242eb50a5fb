//! Seeded trees of text.

use std::{
    f64::consts::TAU,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::{Bench, measure::output};

const MEAN_BYTES: f64 = 3000.0;
const SIGMA: f64 = 1.0;
const FILES_PER_FOLDER: usize = 50;
const WORDS: usize = 20_000;
/// Each letter about as often as English has it.
const LETTERS: &[u8] =
    b"eeeeeeeeeeeetttttttttaaaaaaaaoooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvkjxqz";

/// Text of made-up words whose frequencies follow Zipf's law, as those of real words do.
pub struct Prose {
    words: Vec<Vec<u8>>,
    pub random: Rng,
}

impl Prose {
    pub fn new() -> Self {
        let mut random = Rng::with_seed(7);
        let word = |rank: usize| {
            // Common words are short.
            let length = 2 + (rank + 1).ilog2() as usize / 3 + random.usize(..3);
            std::iter::repeat_with(|| LETTERS[random.usize(..LETTERS.len())]).take(length).collect()
        };
        Self { words: (0..WORDS).map(word).collect(), random }
    }

    /// A file of log-normal size.
    pub fn file(&mut self) -> Vec<u8> {
        let normal = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt() * (TAU * self.random.f64()).cos();
        self.text((MEAN_BYTES * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp()) as usize)
    }

    pub fn text(&mut self, bytes: usize) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes + 16);
        while text.len() < bytes {
            text.extend(&self.words[(WORDS as f64).powf(self.random.f64()) as usize - 1]);
            text.push(if self.random.u8(..12) == 0 { b'\n' } else { b' ' });
        }
        text.push(b'\n');
        text
    }
}

/// A folder of text files that can be edited.
pub struct Tree {
    root: PathBuf,
    pub paths: Vec<String>,
    pub prose: Prose,
}

impl Tree {
    /// The standard tree's shape: 50 files to a folder, and 50 folders to a folder.
    pub fn path(number: usize) -> String {
        let folder = number / FILES_PER_FOLDER;
        format!("section-{:03}/topic-{folder:05}/page-{number:07}.md", folder / FILES_PER_FOLDER)
    }

    pub fn standard(root: PathBuf, files: usize) -> Self {
        Self::of(root, (0..files).map(Self::path).collect())
    }

    pub fn of(root: PathBuf, paths: Vec<String>) -> Self {
        let (mut prose, mut made) = (Prose::new(), PathBuf::new());
        for path in paths.iter().map(|path| root.join(path)) {
            if let Some(folder) = path.parent().filter(|folder| *folder != made) {
                fs::create_dir_all(folder).unwrap();
                made = folder.to_owned();
            }
            fs::write(path, prose.file()).unwrap();
        }
        Self { root, paths, prose }
    }

    /// Adds a line to each of `count` files, spread over the tree, and returns their paths. The first file is spared.
    pub fn edit(&mut self, count: usize) -> Vec<String> {
        let chosen = self.prose.random.choose_multiple(self.paths[1..].iter().cloned(), count);
        chosen.iter().for_each(|path| append(&self.root.join(path), &self.prose.text(40)));
        chosen
    }
}

pub fn append(file: &Path, bytes: &[u8]) {
    fs::File::options().append(true).open(file).unwrap().write_all(bytes).unwrap();
}

/// Makes the folder `name` a repository with one commit, packed as a server's would be.
pub fn commit_all(bench: &Bench, name: &str) {
    // With this threshold git adds straight into a pack, which is much quicker than a file for each object.
    for line in ["init -q -b main", "-c core.bigFileThreshold=1 add -A", "commit -q -m Start", "repack -adq --window=0"]
    {
        output(bench.git(&format!("-C {name} {line}")));
    }
}

/// Commits the files that were edited in the repository `name`.
pub fn commit(bench: &Bench, name: &str, paths: &[String]) {
    let mut update = bench.git(&format!("-C {name} update-index --"));
    update.args(paths);
    output(update);
    let tree = output(bench.git(&format!("-C {name} write-tree")));
    let commit = output(bench.git(&format!("-C {name} commit-tree -p main -m Edit {tree}")));
    output(bench.git(&format!("-C {name} update-ref refs/heads/main {commit}")));
}
