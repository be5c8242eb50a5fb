//! Which files in a checkout are not committed.

use std::{collections::HashSet, fs::File, io::Read, path::Path};

use gix_ignore::{Search, glob::pattern::Case};
use parking_lot::Mutex;
use truemark::disk::{MIRROR_SUFFIX, open_file};

use super::state::STATE_DIR;
use crate::{by_folder::ancestors, disk};

/// A conflict is shown in a file of the same name with this ending.
pub(super) const CONFLICT_SUFFIX: &str = ".truemark-conflict";
/// Editors' swap, backup and lock files. These rules come first, so a `.gitignore` file can take one back with `!`.
const EDITORS: &str = "
    .*.sw[a-p]  *~  4913  \\#*#  .#*  *.bak  .~lock.*#  ~$*  *.kate-swp  .goutputstream-*  *.crswap
    *___jb_tmp___  *___jb_old___  .DS_Store";
const RULE_FILE_BYTES: u64 = 1 << 20;

/// Whether a path belongs to git or to Truemark itself. Such a path is never read and never written.
pub(super) fn is_reserved(path: &str) -> bool {
    // In any letter case, since the file system may ignore it.
    path.split('/').any(|name| {
        [STATE_DIR, ".truemark", ".git"].iter().any(|reserved| name.eq_ignore_ascii_case(reserved))
            || name.ends_with(MIRROR_SUFFIX)
    })
}

/// The rules for new files. Each `.gitignore` file is read when a path below it is first asked about.
pub(super) struct Ignores<'a> {
    root: &'a File,
    loaded: Mutex<(Search, HashSet<String>)>,
}

impl<'a> Ignores<'a> {
    pub fn new(root: &'a File) -> Self {
        let editors = Search::from_overrides(EDITORS.split_whitespace(), Default::default());
        Self { root, loaded: Mutex::new((editors, HashSet::new())) }
    }

    /// A file of rules that cannot be read is an error, since it may name secrets.
    pub fn ignores(&self, path: &str, is_folder: bool) -> std::io::Result<bool> {
        let (search, folders) = &mut *self.loaded.lock();
        for folder in [""].into_iter().chain(ancestors(path)) {
            if !folders.contains(folder) {
                let file = disk::descend(self.root, folder).and_then(|folder| Ok(open_file(&folder, ".gitignore")?));
                if let Some(file) = disk::if_present(file)?.filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
                {
                    let (mut rules, source) = (Vec::new(), Path::new(folder).join(".gitignore"));
                    file.take(RULE_FILE_BYTES).read_to_end(&mut rules)?;
                    search.add_patterns_buffer(&rules, source, Some(Path::new("")), Default::default())?;
                }
                folders.insert(folder.to_owned());
            }
        }
        let is_named = |(path, is_folder): (&str, bool)| {
            let ruling = search.pattern_matching_relative_path(path.into(), Some(is_folder), Case::Sensitive);
            ruling.is_some_and(|ruling| !ruling.pattern.is_negative())
        };
        Ok(ancestors(path).map(|folder| (folder, true)).chain([(path, is_folder)]).any(is_named))
    }
}
