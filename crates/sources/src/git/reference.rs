//! What `--ref` means. The same rules hold for a local repository and a remote.

use gix::{ObjectId, hash::Prefix};

use crate::SourceError;

pub(super) const HEAD: &str = "HEAD";
pub(super) const BRANCHES: &str = "refs/heads/";
pub(super) const TAGS: &str = "refs/tags/";
/// How many branches the message about a missing ref lists.
const BRANCHES_NAMED: usize = 5;

/// What a ref or a commit id names now.
#[derive(Clone, Debug)]
pub(super) struct Target {
    /// The commit.
    pub id: ObjectId,
    /// The ref's full name, and for `HEAD` its branch's. A commit id has none.
    pub name: Option<String>,
}

/// A repository's refs.
pub(super) trait Refs {
    /// The ref with this full name.
    fn find(&self, name: &str) -> Result<Option<Target>, SourceError>;

    /// The commit whose id starts like this, if exactly one is known to.
    fn expand(&self, prefix: Prefix) -> Result<Option<ObjectId>, SourceError>;

    /// The full names of the branches and tags.
    fn names(&self) -> Vec<String>;
}

pub(super) fn is_full_name(wanted: &str) -> bool {
    wanted == HEAD || wanted.starts_with("refs/")
}

pub(super) fn as_commit_id(wanted: &str) -> Option<ObjectId> {
    ObjectId::from_hex(wanted.as_bytes()).ok()
}

pub(super) fn resolve(refs: &dyn Refs, wanted: &str) -> Result<Target, SourceError> {
    let found = if is_full_name(wanted) {
        refs.find(wanted)?
    } else {
        match (refs.find(&format!("{BRANCHES}{wanted}"))?, refs.find(&format!("{TAGS}{wanted}"))?) {
            (Some(_), Some(_)) => {
                return Err(SourceError::invalid(format!(
                    "`{wanted}` is both a branch and a tag; choose `--ref {BRANCHES}{wanted}` or `--ref {TAGS}{wanted}`"
                )));
            }
            (None, None) => refs.find(&format!("refs/remotes/{wanted}"))?,
            (branch, tag) => branch.or(tag),
        }
    };
    let found = match (found, Prefix::from_hex(wanted)) {
        (None, Ok(prefix)) => refs.expand(prefix)?.map(|id| Target { id, name: None }),
        (found, _) => found,
    };
    found.ok_or_else(|| missing(wanted, &refs.names()))
}

pub(super) fn missing(wanted: &str, names: &[String]) -> SourceError {
    let below = |folder| names.iter().filter_map(move |name| name.strip_prefix(folder));
    let similar = below(BRANCHES).chain(below(TAGS)).find(|name| name.to_lowercase() == wanted.trim().to_lowercase());
    let branches: Vec<_> = below(BRANCHES).take(BRANCHES_NAMED).collect();
    let next_step = match similar {
        Some(similar) => format!("did you mean `--ref {similar}`?"),
        None if Prefix::from_hex(wanted).is_ok() => "check the commit's id, and give all 40 digits".into(),
        None if branches.is_empty() => "it has no branches yet, so commit to it first".into(),
        None => format!("set `--ref` to one that it has, such as `{}`", branches.join("`, `")),
    };
    let what = if wanted == HEAD { "commit at" } else { "branch, tag or commit" };
    SourceError::missing(format!("the repository has no {what} `{wanted}`; {next_step}"))
}
