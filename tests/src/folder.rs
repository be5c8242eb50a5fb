use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use truemark::{Kind, Settings};

/// A whole tree, for comparing.
pub type Files = BTreeMap<String, (Kind, Vec<u8>)>;

/// A tree of ordinary files.
pub fn files(texts: &[(&str, &str)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), (Kind::File, text.as_bytes().to_vec()))).collect()
}

/// Bytes that do not compress.
pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// Reads a folder, without `.git` and without following symlinks.
pub fn read_files(root: &Path) -> Files {
    let (mut found, mut pending) = (Files::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git") {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let node = if metadata.is_dir() {
                pending.push(path);
                continue;
            } else if metadata.is_symlink() {
                (Kind::Symlink, fs::read_link(&path).unwrap().into_os_string().into_vec())
            } else {
                let is_executable = metadata.permissions().mode() & 0o100 != 0;
                (if is_executable { Kind::Executable } else { Kind::File }, fs::read(&path).unwrap())
            };
            found.insert(path.strip_prefix(root).unwrap().to_str().unwrap().to_owned(), node);
        }
    }
    found
}

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    /// A folder with these files.
    pub fn with(texts: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        texts.iter().for_each(|(path, text)| folder.write(path, text));
        folder
    }

    /// Where it is.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Where it is, as a source.
    pub fn location(&self) -> &str {
        self.root().to_str().unwrap()
    }

    /// The default settings for it.
    pub fn settings(&self) -> Settings {
        Settings::new(self.location())
    }

    /// A path inside it.
    pub fn join(&self, path: &str) -> PathBuf {
        self.root().join(path)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.join(path).parent().unwrap()).unwrap();
        fs::write(self.join(path), bytes).unwrap();
    }

    /// Removes a file or a whole folder.
    pub fn remove(&self, path: &str) {
        fs::remove_file(self.join(path)).or_else(|_| fs::remove_dir_all(self.join(path))).unwrap();
    }

    /// Sets the permission bits.
    pub fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Makes a symlink.
    pub fn symlink(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.join(path)).unwrap();
    }

    /// All that it holds.
    pub fn files(&self) -> Files {
        read_files(self.root())
    }
}
