//! The refs that a remote advertises.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use gix::{ObjectId, hash::Prefix};
use url::Url;

use super::{
    program::Program,
    reference::{self, BRANCHES, HEAD, Refs, TAGS, Target},
};
use crate::{Context, SourceError};

/// Where the repository is, if the source is a `file://` URL.
pub(super) fn file_path(context: &Context<'_>) -> Option<PathBuf> {
    Url::parse(&context.settings.source).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub(super) struct Advertised {
    refs: BTreeMap<String, Target>,
    /// Commits that we know of ourselves. A remote expands no short id, so these and the refs are all there is.
    known: Vec<ObjectId>,
}

impl Advertised {
    /// Asks, in one round trip, for the refs among which `wanted` would be.
    pub fn ask(context: &Context<'_>, wanted: &str, known: Vec<ObjectId>) -> Result<Self, SourceError> {
        // These options narrow the answer at the server. A pattern would narrow it only here.
        let scope: &[_] = match wanted {
            _ if wanted.starts_with(BRANCHES) => &["--heads"],
            _ if wanted.starts_with(TAGS) => &["--tags"],
            _ if reference::is_full_name(wanted) => &[],
            _ => &["--heads", "--tags"],
        };
        let mut git = Program::new(context, Path::new("/dev/null"))?;
        git.args(["ls-remote", "--symref"]).args(scope).args(["--", &context.settings.source]);
        Ok(Self { refs: parse(&git.run()?)?, known })
    }
}

fn parse(output: &str) -> Result<BTreeMap<String, Target>, SourceError> {
    let (mut refs, mut default_branch) = (BTreeMap::new(), None);
    for (value, name) in output.lines().filter_map(|line| line.split_once('\t')) {
        if let Some(branch) = value.strip_prefix("ref: ") {
            default_branch = default_branch.or((name == HEAD).then_some(branch));
            continue;
        }
        let id = reference::as_commit_id(value).ok_or_else(|| {
            SourceError::invalid("the repository names its objects by SHA-256, and only SHA-1 repositories can be read")
        })?;
        // The commit of an annotated tag follows the tag, and replaces it here.
        let name = name.trim_end_matches("^{}");
        let full_name = default_branch.filter(|_| name == HEAD).unwrap_or(name);
        refs.insert(name.to_owned(), Target { id, name: Some(full_name.to_owned()) });
    }
    Ok(refs)
}

impl Refs for Advertised {
    fn find(&self, name: &str) -> Result<Option<Target>, SourceError> {
        Ok(self.refs.get(name).cloned())
    }

    fn expand(&self, prefix: Prefix) -> Result<Option<ObjectId>, SourceError> {
        let all = self.refs.values().map(|target| target.id).chain(self.known.iter().copied());
        let mut matches = all.filter(|id| prefix.cmp_oid(id).is_eq());
        Ok(matches.next().filter(|first| matches.all(|other| other == *first)))
    }

    fn names(&self) -> Vec<String> {
        self.refs.keys().cloned().collect()
    }
}
