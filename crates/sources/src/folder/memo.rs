//! A cache whose key is all that its value depends on, so that no entry goes stale. It keeps what the last walk used.

use std::{borrow::Cow, collections::HashMap, path::Path};

use parking_lot::Mutex;

use super::cache_file::CacheFile;

type Key = [u8; 32];

pub(super) struct Memo<'a> {
    file: CacheFile,
    old: HashMap<&'a [u8], &'a [u8]>,
    used: Mutex<Vec<(Key, Cow<'a, [u8]>)>>,
}

impl<'a> Memo<'a> {
    pub fn parse(file: CacheFile, bytes: &'a [u8]) -> Self {
        Self { old: file.parse(bytes).into_iter().flatten().collect(), file, used: Mutex::default() }
    }

    pub fn get(&self, key: Key) -> Option<&'a [u8]> {
        self.old.get(key.as_slice()).copied().inspect(|value| self.used.lock().push((key, Cow::Borrowed(value))))
    }

    pub fn insert(&self, key: Key, value: Vec<u8>) {
        self.used.lock().push((key, Cow::Owned(value)));
    }

    /// Writes the file, if anything was inserted.
    pub fn write(&self, cache_dir: &Path) {
        let used = self.used.lock();
        if used.iter().any(|(_, value)| matches!(value, Cow::Owned(_))) {
            self.file.write(cache_dir, used.iter().map(|(key, value)| (key.as_slice(), &**value)));
        }
    }
}
