//! A folder on this machine.

mod file;
mod push;
mod stat_cache;
mod threads;
mod walk;

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use truemark_core::Settings;

use crate::{Context, Fetch, Listing, Push, Pushed, Source, SourceError};

pub(crate) struct Folder;

impl Source for Folder {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        walk::list(&root(fetch.context.settings)?, fetch)
    }

    fn check_push(&self, _context: &Context<'_>, branch: Option<&str>) -> Result<(), SourceError> {
        match branch {
            Some(_) => Err(SourceError::invalid("a folder has no branches; push without `--branch`")),
            None => Ok(()),
        }
    }

    fn push(&self, push: &Push<'_>) -> Result<Pushed, SourceError> {
        push::send(&root(push.context.settings)?, push)
    }
}

/// The partition's root. The source itself may be a symlink, but no part of the subdirectory.
fn root(settings: &Settings) -> Result<PathBuf, SourceError> {
    let source = Path::new(&settings.source);
    let mut root = source.canonicalize().map_err(|error| unusable(source, &error))?;
    if !root.is_dir() {
        return Err(SourceError::missing(format!(
            "`{}` is not a folder; give the folder that holds it",
            source.display()
        )));
    }
    let Some(subdir) = &settings.subdir else { return Ok(root) };
    let mut spelling = Vec::new();
    for wanted in subdir.split('/') {
        let found = child_folder(&root, wanted)?.ok_or_else(|| SourceError::missing_subdir(subdir, None))?;
        root.push(&found);
        spelling.push(found);
    }
    match spelling.join("/") {
        found if found == subdir.as_str() => Ok(root),
        similar => Err(SourceError::missing_subdir(subdir, Some(&similar))),
    }
}

/// The folder in `parent` that is called `wanted`, or else one that is called so in another letter case.
fn child_folder(parent: &Path, wanted: &str) -> Result<Option<String>, SourceError> {
    if parent.join(wanted).symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Ok(Some(wanted.to_owned()));
    }
    let children = fs::read_dir(parent).map_err(|error| unusable(parent, &error))?.flatten();
    let folders = children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
    let names = folders.filter_map(|folder| folder.file_name().into_string().ok());
    Ok(names.filter(|name| name.to_lowercase() == wanted.to_lowercase()).min())
}

fn unusable(folder: &Path, error: &std::io::Error) -> SourceError {
    let folder = folder.display();
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            SourceError::missing(format!("the folder `{folder}` does not exist; check the path, or mount it"))
        }
        _ => SourceError::unavailable(format!("the folder `{folder}` cannot be read: {error}")),
    }
}
