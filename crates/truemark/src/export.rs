//! Writes a partition's tree into a folder, and nothing outside it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};
use truemark_core::Kind;

use crate::{Error, Node, Result, View};

/// Files are shared out between threads in runs, so that two seldom write in one folder.
const FILES_PER_TASK: usize = 64;

impl View {
    /// Writes every node into `dir`, which must be new or empty, and returns how many there were. It blocks. After
    /// a failure the folder is as it was.
    pub fn export(&self, dir: &Path) -> Result<u64> {
        self.export_masked(dir, 0)
    }

    /// [`View::export`] for another process, whose `umask` applies as well as this one's.
    pub(crate) fn export_masked(&self, dir: &Path, umask: u32) -> Result<u64> {
        let allowed = 0o777 & !umask;
        let nodes: Vec<_> = self.list("").collect::<Result<_>>()?;
        let failed = |error| Error::io(format!("write to `{}`", dir.display()), error);
        let existed = match fs::read_dir(dir).map(|mut entries| entries.next()) {
            Ok(None) => true,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) if error.kind() != ErrorKind::NotADirectory => return Err(failed(error)),
            _ => return Err(Error::NotEmpty(dir.to_owned())),
        };
        let root = fs::DirBuilder::new()
            .recursive(true)
            .mode(allowed)
            .create(dir)
            .and_then(|()| File::open(dir))
            .map_err(failed)?;
        self.write_all(&root, &nodes, Mode::from_bits_truncate(allowed as _))
            .inspect_err(|_| undo(dir, &nodes, existed))?;
        Ok(nodes.len() as u64)
    }

    /// Folders come first and symlinks last, and nothing is written over. So no write passes through a symlink,
    /// even where the file system takes two of the paths for one.
    fn write_all(&self, root: &File, nodes: &[Node], allowed: Mode) -> Result<()> {
        let folders: BTreeSet<_> = nodes.iter().flat_map(|node| node.path.ancestors()).collect();
        for folder in folders {
            rustix::fs::mkdirat(root, folder, allowed).map_err(|error| failure(folder, error.into()))?;
        }
        let files = nodes.par_iter().with_min_len(FILES_PER_TASK).filter(|node| node.kind != Kind::Symlink);
        files.try_for_each(|node| self.write_file(root, node, allowed))?;
        nodes.iter().filter(|node| node.kind == Kind::Symlink).try_for_each(|node| {
            rustix::fs::symlinkat(&*self.read_node(node)?, root, node.path.as_str())
                .map_err(|error| failure(&node.path, error.into()))
        })
    }

    fn write_file(&self, root: &File, node: &Node, allowed: Mode) -> Result<()> {
        let mut body = self.open_node(node)?;
        let mode = allowed & Mode::from_raw_mode(if node.kind == Kind::Executable { 0o777 } else { 0o666 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let created = rustix::fs::openat(root, node.path.as_str(), flags, mode);
        let mut file = File::from(created.map_err(|error| failure(&node.path, error.into()))?);
        while let Some(chunk) = body.next_chunk().map_err(|error| self.explain_loss(&node.path, error))? {
            file.write_all(&chunk).map_err(|error| failure(&node.path, error))?;
        }
        Ok(())
    }
}

fn failure(path: &str, error: io::Error) -> Error {
    Error::io(format!("export `{path}`"), error)
}

/// Removes what a failed export wrote, as far as that can be done. Its own error is the one to report.
fn undo(dir: &Path, nodes: &[Node], existed: bool) {
    let top_level: BTreeSet<_> = nodes.iter().filter_map(|node| node.path.split('/').next()).collect();
    for path in top_level.into_iter().map(|name| dir.join(name)) {
        drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)));
    }
    if !existed {
        drop(fs::remove_dir(dir));
    }
}
