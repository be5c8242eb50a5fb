//! Writes local changes into the folder.
//!
//! [`screen`] holds back what cannot go, [`order`] sorts the rest into stages, and [`write`] makes each change.

mod access;
mod order;
mod screen;
mod uncover;
mod write;

use std::{
    collections::{HashMap, HashSet},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use rayon::prelude::*;
use rustix::fs::CWD;
use truemark_core::{FailedNode, NodePath};

use self::access::PathAccess;
use super::{children::Children, file::open_folder, root::unusable, threads};
use crate::{Outgoing, Push, Pushed, SourceError};

pub(super) fn send(root: &Path, push: &Push<'_>) -> Result<Pushed, SourceError> {
    let handle = open_folder(CWD, root).map_err(|error| unusable(root, &error.into()))?;
    let children = Children::of(&handle).map_err(|error| unusable(root, &error.into()))?;
    let (access, mut held_back) = access_before_moves(&handle, push.changes);
    screen::screen(root, &children, push, &mut held_back)?;

    let (writer, mut sent) = (Writer { root: handle, push, access }, Vec::new());
    for mut stage in order::stages(push.changes) {
        let halves = push.other_halves(&held_back);
        let held: HashSet<_> = held_back.iter().chain(&halves).map(|held| held.path.as_str()).collect();
        stage.retain(|change| !held.contains(change.path.as_str()));
        // In parallel, since syncs that wait together share one write of the file system's journal.
        let write = |change: &&Outgoing| writer.write(change, change.moved_from.as_ref());
        let outcomes: Vec<_> = threads::apart(|| stage.par_iter().map(write).collect())?;
        for (change, outcome) in stage.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => sent.push(change),
                Err(error) => held_back.push(FailedNode::new(change.path.as_str(), error.to_string())),
            }
        }
    }
    held_back.extend(writer.take_back(push.other_halves(&held_back), &sent)?);
    Ok(Pushed::Sent { revision: None, held_back })
}

/// The access of each file that a move is about to take away or replace, and the paths where it cannot be read.
fn access_before_moves<'a>(
    root: &OwnedFd,
    changes: &'a [Outgoing],
) -> (HashMap<&'a NodePath, PathAccess>, Vec<FailedNode>) {
    let origins: HashSet<_> = changes.iter().filter_map(|change| change.moved_from.as_ref()).collect();
    let is_half = |change: &&Outgoing| change.moved_from.is_some() || origins.contains(&change.path);
    let (mut access, mut unreadable) = (HashMap::new(), Vec::new());
    for Outgoing { path, .. } in changes.iter().filter(is_half).filter(|change| change.base.is_some()) {
        match PathAccess::of(root, path) {
            Ok(found) => drop(access.insert(path, found)),
            Err(error) => unreadable.push(FailedNode::new(path.as_str(), error.to_string())),
        }
    }
    (access, unreadable)
}

struct Writer<'a> {
    root: OwnedFd,
    push: &'a Push<'a>,
    access: HashMap<&'a NodePath, PathAccess>,
}

impl Writer<'_> {
    /// Makes the change, with the access that the file at `like` had. The inner error concerns this change alone.
    fn write(&self, change: &Outgoing, like: Option<&NodePath>) -> Result<io::Result<()>, SourceError> {
        self.push.context.check_cancelled()?;
        let body = change.version.map(|version| self.push.bodies.open(version)).transpose()?;
        Ok(write::write(&self.root, change, body, like.and_then(|path| self.access.get(path))))
    }

    /// Undoes those of `halves` that were `sent` before their other half failed. Returns those that upstream now lacks.
    fn take_back(&self, halves: Vec<FailedNode>, sent: &[&Outgoing]) -> Result<Vec<FailedNode>, SourceError> {
        let mut halves: HashMap<_, _> = halves.into_iter().map(|half| (half.path.clone(), half)).collect();
        for &change in sent.iter().rev() {
            if halves.contains_key(change.path.as_str()) {
                let reverse = Outgoing { version: change.base, base: change.version, ..change.clone() };
                if self.write(&reverse, Some(&change.path))?.is_err() {
                    halves.remove(change.path.as_str());
                }
            }
        }
        Ok(halves.into_values().collect())
    }
}
