//! The order of the followed branch's commits.

use truemark_core::decide::History;

use super::{Fault, cache::Cache, origin::Origin};
use crate::{Context, SourceError};

/// How far back a build's commit is looked for.
const COMMITS: usize = 1000;
const TIP_REF: &str = "refs/truemark/history";

pub(super) fn of(context: &Context<'_>) -> Result<History, SourceError> {
    let origin = Origin::open(context)?;
    let tip = origin.resolve(context.settings.reference.as_deref(), None)?;
    let cache = Cache::of(context);
    match &origin.local {
        Some(local) => cache.borrowing(local.git_dir(), |scratch| list(scratch, &tip.id.to_string())),
        // Apart from the cache, which must have the trees of all its commits.
        None => cache.aside(|scratch| {
            let mut git = scratch.git()?;
            git.args(["fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--filter=tree:0"]);
            git.args([&format!("--depth={COMMITS}"), "--", &context.settings.source]);
            git.args([format!("+{}:{TIP_REF}", tip.name.clone().unwrap_or_else(|| tip.id.to_string()))]);
            git.run()?;
            list(scratch, TIP_REF)
        }),
    }
}

fn list(repository: &Cache<'_>, tip: &str) -> Result<History, Fault> {
    let mut git = repository.git()?;
    git.patient().args(["rev-list", "--date-order", &format!("--max-count={COMMITS}"), tip, "--"]);
    let commits: Vec<_> = git.run()?.lines().map(str::to_owned).collect();
    Ok(History { is_whole: commits.len() < COMMITS, commits })
}
