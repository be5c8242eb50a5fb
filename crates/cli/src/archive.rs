//! A backup on its way to its file. Only a whole backup replaces a file, and only if that is a backup too.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::NamedTempFile;
use truemark::{Archived, BACKUP_MAGIC, Error};

use crate::print;

pub struct Archive {
    file: NamedTempFile,
    path: PathBuf,
    folder: PathBuf,
}

impl Archive {
    pub fn begin(named: Option<&Path>, store: &Path) -> Result<Self, Error> {
        let named = named
            .filter(|path| fs::metadata(path).map_or(true, |found| found.is_file()))
            .ok_or_else(|| Error::InvalidInput("a backup goes into a file; give its name".into()))?;
        let unwritable = |cause| Error::Io { action: format!("write `{}`", named.display()), cause: Arc::new(cause) };
        // Through a symlink, the file that it names is the one to replace.
        let path = named.canonicalize().or_else(|_| std::path::absolute(named)).map_err(unwritable)?;
        let folder = path.parent().unwrap_or(&path).canonicalize().map_err(unwritable)?;
        if store.canonicalize().is_ok_and(|store| folder.starts_with(store)) {
            return Err(unwritable(io::Error::other(
                "it is inside the store, and would be lost with it; give a path outside",
            )));
        }
        check_replaceable(&path).map_err(unwritable)?;
        // Its own message would name the temporary file.
        let file = NamedTempFile::new_in(&folder).map_err(|cause| unwritable(cause.kind().into()))?;
        Ok(Self { file, path, folder })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    pub fn finish(mut self, archived: &Archived) -> io::Result<()> {
        if archived.missing > 0 && !start_of(&self.path)?.is_empty() {
            let older = self.path.display().to_string();
            self.path.add_extension("incomplete");
            check_replaceable(&self.path)?;
            let newer = self.path.display();
            print::to_stderr("warning", &format!("`{older}` may have what was lost, so this backup is in `{newer}`"));
        }
        self.file.as_file().sync_all()?;
        self.file.persist(self.path)?;
        File::open(self.folder)?.sync_all()
    }
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    if BACKUP_MAGIC.as_bytes().starts_with(&start_of(path)?) {
        return Ok(());
    }
    Err(io::Error::other(format!("`{}` exists and is not a backup; delete it, or give another name", path.display())))
}

/// As much of a file as tells whether it is a backup. One that does not exist is empty.
fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    if path.try_exists()? {
        File::open(path)?.take(BACKUP_MAGIC.len() as u64).read_to_end(&mut start)?;
    }
    Ok(start)
}
