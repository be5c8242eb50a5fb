//! Sends local changes as commits, one for each author. They go through `git push`, never forced, so that the
//! repository's hooks and rules have their say.

mod commit;
mod review;
mod screen;
mod trees;

use std::path::Path;

use gix::ObjectId;
use truemark_core::{FailedNode, Follow};

use self::{review::Review, screen::Change, trees::Trees};
use super::{
    Fault,
    cache::Cache,
    local::Local,
    origin::Origin,
    reference::{BRANCHES, TAGS, Target, as_commit_id},
    remote::file_path,
};
use crate::{Context, Push, Pushed, SourceError};

/// The branch that a push goes to.
struct Destination {
    /// Its full name.
    branch: String,
    /// Where it is now, if it is the one that the partition follows.
    followed: Option<ObjectId>,
}

pub(super) fn check(context: &Context<'_>, branch: Option<&str>) -> Result<(), SourceError> {
    destination(&Origin::open(context)?, branch, None).map(drop)
}

pub(super) fn send(push: &Push<'_>) -> Result<Pushed, SourceError> {
    let context = &push.context;
    let origin = Origin::open(context)?;
    let synced = push.revision.and_then(as_commit_id);
    let synced = synced.ok_or_else(|| SourceError::invalid("the partition is at no commit yet; sync it first"))?;
    let Destination { branch, followed } = destination(&origin, push.branch, Some(synced))?;
    let tip = match followed {
        Some(tip) if tip == synced => Some(tip),
        Some(_) if context.settings.follow == Follow::Green => {
            return Err(SourceError::invalid(
                "the branch is ahead of its last green build; wait for the build, or push for review with `--branch`",
            ));
        }
        Some(_) => return Ok(Pushed::Moved),
        None => origin.tip(&branch)?,
    };
    let delivery = Delivery { push, origin: &origin, branch, is_followed: followed.is_some(), synced, tip };
    match &origin.local {
        Some(local) => Cache::of(context).borrowing(local.git_dir(), |scratch| delivery.make(scratch)),
        None => Cache::of(context).with(|cache| {
            match tip.filter(|&tip| tip != synced) {
                Some(tip) => cache.fetch_for_review(synced, tip)?,
                None => drop(cache.fetch(&Target { id: synced, name: None })?),
            }
            delivery.make(cache)
        }),
    }
}

fn destination(
    origin: &Origin<'_>,
    review: Option<&str>,
    synced: Option<ObjectId>,
) -> Result<Destination, SourceError> {
    let Target { id, name } = origin.resolve(origin.context.settings.reference.as_deref(), synced)?;
    let branch = match (review, &name) {
        (Some(review), _) => full_branch_name(review)?,
        (None, Some(name)) if name.starts_with(BRANCHES) => name.clone(),
        (None, name) => {
            let what = match name {
                Some(name) => name.strip_prefix(TAGS).map_or(format!("`{name}`"), |tag| format!("the tag `{tag}`")),
                None => format!("the commit {id}"),
            };
            return Err(SourceError::invalid(format!(
                "the partition follows {what}, which is not a branch; \
                 push for review with `--branch NAME`, or follow a branch with `--ref`"
            )));
        }
    };
    let behind_url = file_path(origin.context).and_then(|path| Local::open(&path).ok());
    if let Some(local) = origin.local.as_ref().or(behind_url.as_ref())
        && let Some(worktree) = local.worktree_on(&branch)?
    {
        return Err(SourceError::invalid(format!(
            "the branch `{}` is checked out in `{}`, whose files a push would leave behind; \
             push to another branch with `--branch NAME`, or follow a bare repository",
            &branch[BRANCHES.len()..],
            worktree.display()
        )));
    }
    Ok(Destination { followed: (name.as_ref() == Some(&branch)).then_some(id), branch })
}

fn full_branch_name(name: &str) -> Result<String, SourceError> {
    let short = name.strip_prefix(BRANCHES).unwrap_or(name);
    let full = format!("{BRANCHES}{short}");
    let misleads = short.starts_with('-') || short.starts_with("refs/") || short == "@";
    if misleads || gix::validate::reference::branch_name(full.as_str().into()).is_err() {
        return Err(SourceError::invalid(format!(
            "`{name}` is not a valid branch name; give `--branch` one such as `review/docs`"
        )));
    }
    Ok(full)
}

struct Delivery<'a> {
    push: &'a Push<'a>,
    origin: &'a Origin<'a>,
    branch: String,
    is_followed: bool,
    synced: ObjectId,
    /// Where the branch is, unless it is new.
    tip: Option<ObjectId>,
}

impl Delivery<'_> {
    /// Makes the commits in `repository`, and sends them from there.
    fn make(&self, repository: &Cache<'_>) -> Result<Pushed, Fault> {
        let objects = repository.objects()?;
        let trees = Trees::new(&objects);
        let review = match self.tip.filter(|&tip| tip != self.synced) {
            Some(tip) => Review::of(&objects, tip, self.synced, &repository.shallow())?,
            None => None,
        };
        let parent = review.as_ref().map_or(self.synced, |review| review.tip);
        let changes = self.push.changes.iter().map(|change| Change::prepare(change, self.push, &objects));
        let changes = changes.collect::<Result<_, _>>()?;
        let (changes, held_back) = screen::screen(changes, &trees, self.synced, review.as_ref())?;
        let head = commit::commit_all(&trees, parent, &changes, self.push)?;
        let sent = |revision: ObjectId, held_back: Vec<FailedNode>| Pushed::Sent {
            revision: Some(revision.to_string()),
            held_back,
        };
        if head == parent {
            return Ok(sent(head, held_back));
        }
        if let Err(fault) = self.run_push(repository, head) {
            match self.origin.tip(&self.branch) {
                // Only the answer was lost.
                Ok(now) if now == Some(head) => {}
                Ok(now) if now != self.tip => return Ok(Pushed::Moved),
                _ => return Err(fault),
            }
        }
        if self.is_followed {
            // This only spares the next sync its fetch, so a failure does not undo the news that the push went.
            let _ = repository.set_head(head);
        }
        Ok(sent(head, held_back))
    }

    fn run_push(&self, repository: &Cache<'_>, head: ObjectId) -> Result<(), Fault> {
        let context = self.origin.context;
        let mut git = repository.git()?;
        git.args(["push", "--progress", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]);
        if self.origin.local.is_some() || file_path(context).is_some() {
            // By default git syncs neither loose objects nor refs, and the change is about to count as settled.
            git.args(["--receive-pack=git -c core.fsync=committed,reference receive-pack"]);
        }
        let address = self.origin.local.as_ref().map_or(Path::new(&context.settings.source), Local::git_dir);
        git.args([Path::new("--"), address]).args([format!("{head}:{}", self.branch)]);
        git.run().map(drop)
    }
}
