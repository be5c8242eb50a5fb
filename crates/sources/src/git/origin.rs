//! The repository that a partition follows, wherever it is.

use std::path::Path;

use gix::ObjectId;
use truemark_core::SourceKind;

use super::{
    Fault,
    cache::Cache,
    local::Local,
    objects::Objects,
    reference::{self, HEAD, Refs, Target},
    remote::Advertised,
};
use crate::{Context, SourceError};

pub(super) struct Origin<'a> {
    pub context: &'a Context<'a>,
    /// Absent for a remote.
    pub local: Option<Local>,
}

impl<'a> Origin<'a> {
    pub fn open(context: &'a Context<'a>) -> Result<Self, SourceError> {
        let local = match context.settings.kind() {
            SourceKind::LocalGit(path) => Some(Local::open(Path::new(path))?),
            _ => None,
        };
        Ok(Self { context, local })
    }

    pub fn is_cached(&self) -> bool {
        self.local.is_none()
    }

    /// What `wanted` names now, or else `HEAD`. `seen` is a commit that an earlier run read.
    pub fn resolve(&self, wanted: Option<&str>, seen: Option<ObjectId>) -> Result<Target, SourceError> {
        let wanted = wanted.unwrap_or(HEAD);
        match (&self.local, reference::as_commit_id(wanted)) {
            (Some(local), None) => reference::resolve(local, wanted),
            // No ref can stand in for a whole commit id.
            (Some(local), Some(id)) => {
                let id = local.expand(id.into())?.ok_or_else(|| reference::missing(wanted, &[]))?;
                Ok(Target { id, name: None })
            }
            (None, Some(id)) => Ok(Target { id, name: None }),
            (None, None) => {
                let known = seen.into_iter().chain(Cache::of(self.context).head()).collect();
                reference::resolve(&Advertised::ask(self.context, wanted, known)?, wanted)
            }
        }
    }

    /// The commit that the branch of this full name is at now.
    pub fn tip(&self, branch: &str) -> Result<Option<ObjectId>, SourceError> {
        let found = match &self.local {
            Some(local) => local.find(branch)?,
            None => Advertised::ask(self.context, branch, Vec::new())?.find(branch)?,
        };
        Ok(found.map(|target| target.id))
    }

    /// Calls `work` with the target's objects and its commit, which is a later one if a remote has just moved.
    pub fn read<T>(
        &self,
        target: &Target,
        work: impl Fn(&Objects, ObjectId) -> Result<T, Fault>,
    ) -> Result<T, SourceError> {
        match &self.local {
            Some(local) => Ok(work(&local.objects, target.id)?),
            None => Cache::of(self.context).with(|cache| {
                let commit = cache.fetch(target)?;
                work(&cache.objects()?, commit)
            }),
        }
    }
}
