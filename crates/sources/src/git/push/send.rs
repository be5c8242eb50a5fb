//! One push, from the synced commit to the updated branch.

use gix::ObjectId;
use truemark_core::Follow;

use super::{
    change::Change,
    commit::Committer,
    destination::Destination,
    identity::Identity,
    review::Review,
    screen::{Screened, screen},
    workshop::Workshop,
};
use crate::{
    Context, Push, Pushed, SourceError,
    git::{
        bare::Scratch,
        fault::Fault,
        lfs::{self, LFS_CONFIG},
        origin::Origin,
        program::Program,
        reference::{BRANCHES, Target, as_commit_id},
        signers::Signers,
        snapshot::parse_config,
        transfer::Detail,
    },
};

pub(in crate::git) fn check(context: &Context<'_>, branch: Option<&str>) -> Result<(), SourceError> {
    Program::check_version(Some(context))?;
    Ok(Destination::of(&Origin::open(context)?, branch, None).map(drop)?)
}

pub(in crate::git) fn send(push: &Push<'_>) -> Result<Pushed, SourceError> {
    let (context, synced) = (&push.context, push.revision.and_then(as_commit_id));
    let origin = Origin::open(context)?;
    let destination = Destination::of(&origin, push.branch, synced)?;
    let tip = match destination.followed.as_ref().map(|target| target.id) {
        _ if !destination.is_followed && synced.is_some() => origin.tip(&destination.branch)?,
        tip if tip == synced => tip,
        _ if context.settings.follow == Follow::Green => {
            return Err(SourceError::invalid(
                "the branch is ahead of its last green build; wait for the build, or push for review with `--branch`",
            ));
        }
        _ => return Ok(Pushed::Moved),
    };
    let delivery = Delivery { origin: &origin, destination: &destination, tip };
    let Some(synced) = synced else {
        return Ok(delivery.make(&Workshop::new(push, None, Scratch::empty(context, destination.format)?)?)?);
    };
    let target = destination.followed.clone().filter(|target| target.id == synced);
    origin.read(&target.unwrap_or(Target::commit(synced)), |snapshot| {
        if snapshot.target.id != synced {
            return Ok(Pushed::Moved);
        }
        delivery.make(&Workshop::new(push, Some(snapshot), snapshot.scratch()?)?)
    })
}

struct Delivery<'a> {
    origin: &'a Origin<'a>,
    destination: &'a Destination,
    /// Where the branch is, unless it is new.
    tip: Option<ObjectId>,
}

impl Delivery<'_> {
    fn make(&self, workshop: &Workshop<'_>) -> Result<Pushed, Fault> {
        let (push, Destination { branch, is_followed, target, .. }) = (workshop.push, self.destination);
        // A repository on this machine may have an identity and a key of its own.
        let configured = self.origin.local.as_ref().map_or(workshop.scratch.dir.as_path(), |local| local.git_dir());
        let config = &Program::local(Some(&push.context), configured)?.config(&["--list"])?;
        let identity = Identity::committer(config);
        let committer = Committer { workshop, config, identity, target: (!is_followed).then_some(target) };

        let changes: Vec<_> = push.changes.iter().map(|outgoing| Change::new(outgoing, push)).collect();
        let review = match self.tip.zip(workshop.synced).filter(|(tip, synced)| *tip != synced.target.id) {
            Some((tip, synced)) => {
                let tip = Target::named(Some(branch.clone()), tip, tip);
                Review::of(workshop, (&tip, synced), (target, &committer.identity), &changes)?
            }
            None => None,
        };
        let Screened { passed, held_back } = screen(workshop, changes, review.as_ref())?;
        let start = if review.is_some() { self.tip } else { workshop.synced_commit() };
        let parent = match review.filter(|review| review.needs_merge && !passed.is_empty()) {
            Some(review) => {
                let message =
                    format!("Merge {} into {}", target.trim_start_matches(BRANCHES), &branch[BRANCHES.len()..]);
                let parents: Vec<_> = start.into_iter().chain(workshop.synced_commit()).collect();
                Some(committer.commit(review.tree, &parents, &[], &message)?)
            }
            None => start,
        };
        let head = committer.commit_all(parent, &passed)?;
        let sent = Pushed::Sent { revision: head.map(|head| head.to_string()), held_back };
        let Some(head) = head.filter(|&head| Some(head) != start) else { return Ok(sent) };

        if let Some(signers) = Signers::read(&push.context)?.filter(|_| *is_followed) {
            signers.check(&workshop.scratch, &Target::commit(head)).map_err(|_| {
                SourceError::invalid(
                    "the partition would refuse the pushed commit, since it is not signed by a key in `--signers`; \
                     set git's `commit.gpgSign` and `user.signingKey`, or push for review with `--branch`",
                )
            })?;
        }
        self.upload(workshop, head, &passed)?;
        if let Err(fault) = self.run_push(workshop, head) {
            match self.origin.tip(branch) {
                // Only the answer was lost.
                Ok(now) if now == Some(head) => {}
                Ok(now) if now != self.tip => return Ok(Pushed::Moved),
                _ => return Err(fault),
            }
        }
        Ok(sent)
    }

    /// Sends the LFS objects ahead, so that no clone ever meets a pointer to nothing.
    fn upload(&self, workshop: &Workshop<'_>, head: ObjectId, changes: &[Change<'_>]) -> Result<(), Fault> {
        let objects: Vec<_> = changes.iter().filter_map(|change| change.pointer.zip(change.outgoing.version)).collect();
        if objects.is_empty() {
            return Ok(());
        }
        let file = workshop.trees.objects.top_file(head, LFS_CONFIG)?;
        workshop.need(file)?;
        let config = parse_config(&file.map(|id| workshop.trees.objects.blob(id)).transpose()?.unwrap_or_default());
        lfs::upload(&self.origin.remote, config.as_ref(), &objects, workshop.push.bodies)
    }

    fn run_push(&self, workshop: &Workshop<'_>, head: ObjectId) -> Result<(), Fault> {
        let remote = &self.origin.remote;
        let git = Program::remote(remote, Some(&workshop.scratch.dir))?;
        let git = git.args(["push", "--progress", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]);
        // A thin pack is made against upstream's blobs, and those may not have been fetched.
        let lacks_blobs =
            !self.destination.is_followed || workshop.synced.is_some_and(|synced| synced.cached == Some(Detail::Trees));
        // By default git syncs neither loose objects nor refs, and the change is about to count as settled.
        let durable = remote.path().map(|_| "--receive-pack=git -c core.fsync=committed,reference receive-pack");
        let branch = &self.destination.branch;
        // A plain push would also go onto a branch that was rewound meanwhile, and bring the removed commits back.
        // The lease forces nothing, since `head` descends from the tip that it names.
        let lease = format!("--force-with-lease={branch}:{}", self.tip.map(|tip| tip.to_string()).unwrap_or_default());
        let git = git.args(lacks_blobs.then_some("--no-thin")).args(durable);
        git.args([&lease, "--", &remote.url, &format!("{head}:{branch}")]).run().map(drop)
    }
}
