//! Holds back each change that would replace something that the partition never saw, or would spoil a clone.

use std::collections::{HashMap, HashSet};

use gix::{ObjectId, bstr::ByteSlice, objs::tree::EntryKind};
use truemark_core::FailedNode;

use super::{
    attributes::{Attributes, GITATTRIBUTES},
    change::Change,
    checkout,
    review::Review,
    trees::{Slot, tree_in},
    workshop::Workshop,
};
use crate::git::fault::Fault;

/// The changes that can be sent, with their blobs written, and those that cannot.
pub(super) struct Screened<'a> {
    pub passed: Vec<Change<'a>>,
    pub held_back: Vec<FailedNode>,
}

pub(super) fn screen<'a>(
    workshop: &Workshop<'_>,
    mut changes: Vec<Change<'a>>,
    review: Option<&Review>,
) -> Result<Screened<'a>, Fault> {
    let (push, trees) = (workshop.push, &workshop.trees);
    let synced = trees.of(workshop.synced_commit())?;
    let screen = Screen { workshop, synced, start: review.map_or(synced, |review| review.tree), review };

    // The push's own `.gitattributes` files say how the others are to be stored.
    let mut rules = Vec::new();
    for change in changes.iter_mut().filter(|change| is_rules(change)) {
        change.write(push, &trees.objects, false)?;
        rules.push(change.edit());
    }
    let paths: Vec<_> = changes.iter().map(|change| change.path.as_bytes()).collect();
    let wanted = Attributes::of(workshop, trees.edit(screen.start, &rules)?, &paths)?;
    let mut candidates: Vec<_> = changes.iter().cloned().zip(wanted).collect();
    for (change, attributes) in &mut candidates {
        change.write(push, &trees.objects, attributes.is_lfs())?;
    }
    let replaced = paths.iter().map(|path| trees.file(synced, path)).collect::<Result<Vec<_>, _>>()?;
    workshop.need(replaced.into_iter().flatten().filter(|slot| !slot.mode.is_commit()).map(|slot| slot.id))?;

    let mut screened = screen.sort(&candidates, Vec::new())?;
    if !rules.is_empty()
        && let Some(reason) = screen.objection_to_rules(&screened.passed, rules.len())?
    {
        // What was meant to go under the new rules must not go under the old ones: a filter may be what encrypts it.
        let (mut kept, mut held_back) = (Vec::new(), Vec::new());
        for ((change, wanted), old) in candidates.into_iter().zip(Attributes::of(workshop, screen.start, &paths)?) {
            let path = change.outgoing.path.as_str();
            match screened.held_back.iter().find(|held| held.path == path) {
                Some(held) if is_rules(&change) => held_back.push(held.clone()),
                _ if is_rules(&change) => held_back.push(FailedNode::new(path, &reason)),
                _ if wanted != old && change.slot.is_some() => {
                    held_back
                        .push(FailedNode::new(path, format!("it depends on a `{GITATTRIBUTES}` that is held back")));
                }
                _ => kept.push((change, wanted)),
            }
        }
        screened = screen.sort(&kept, held_back)?;
    }
    screened.held_back.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(screened)
}

fn is_rules(change: &Change<'_>) -> bool {
    change.name() == GITATTRIBUTES
}

struct Screen<'a> {
    workshop: &'a Workshop<'a>,
    /// The tree of the commit that was synced.
    synced: ObjectId,
    /// The tree that the changes go on. It is another one on a branch for review.
    start: ObjectId,
    review: Option<&'a Review>,
}

/// What the changes that have passed do to the tree.
#[derive(Default)]
struct Effects {
    deleted: HashSet<String>,
    /// The paths of the folders that have been looked into and of the writes, by their lower-case spelling.
    spellings: HashMap<String, Vec<(String, bool)>>,
    looked_into: HashSet<String>,
}

impl Screen<'_> {
    /// Adds to `held_back` what cannot go, with the other half of each such move.
    fn sort<'c>(
        &self,
        candidates: &[(Change<'c>, Attributes)],
        mut held_back: Vec<FailedNode>,
    ) -> Result<Screened<'c>, Fault> {
        // A delete that stays after all may be in a write's way. Each round but the last holds more back.
        loop {
            let held: HashSet<_> = held_back.iter().map(|held| held.path.as_str()).collect();
            let open = candidates.iter().filter(|(change, _)| !held.contains(change.outgoing.path.as_str()));
            let round = self.sort_each(open.collect())?;
            held_back.extend(round.held_back);
            let halves = self.workshop.push.other_halves(&held_back);
            if halves.is_empty() {
                return Ok(Screened { passed: round.passed, held_back });
            }
            held_back.extend(halves);
        }
    }

    fn sort_each<'c>(&self, candidates: Vec<&(Change<'c>, Attributes)>) -> Result<Screened<'c>, Fault> {
        let (mut screened, mut effects) = (Screened { passed: Vec::new(), held_back: Vec::new() }, Effects::default());
        // Deletes are decided first, since they may clear the way for a write.
        let (writes, deletes): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|(change, _)| change.slot.is_some());
        for (change, attributes) in deletes.into_iter().chain(writes) {
            if let Some(reason) = self.objection(change, attributes, &mut effects)? {
                screened.held_back.push(FailedNode::new(change.outgoing.path.as_str(), reason));
                continue;
            }
            match change.slot {
                Some(_) => places(&change.path).for_each(|place| effects.spell(place.into(), place == change.path)),
                None => drop(effects.deleted.insert(change.path.clone())),
            }
            screened.passed.push(change.clone());
        }
        Ok(screened)
    }

    fn objection(
        &self,
        change: &Change<'_>,
        attributes: &Attributes,
        effects: &mut Effects,
    ) -> Result<Option<String>, Fault> {
        let trees = &self.workshop.trees;
        for root in [self.synced, self.start] {
            if let Some(obstacle) = self.obstacle(root, change, effects)? {
                return Ok(Some(obstacle));
            }
        }
        let upstream = trees.file(self.synced, &change.path)?;
        // A file that was refused, for its size say, is upstream without being the change's base.
        if upstream != change.slot && self.content_size(upstream)? != change.outgoing.base.map(|base| base.size) {
            return Ok(Some("upstream has a version that was never synced; make the change upstream".into()));
        }
        if let Some(twin) = self.twin(change, effects)? {
            return Ok(Some(format!("a clone on macOS or Windows could not hold both it and `{twin}`; rename it")));
        }
        match checkout::objection(self.workshop, change, attributes, upstream)? {
            None => self.review.map_or(Ok(None), |review| review.objection(change, trees)),
            objection => Ok(objection),
        }
    }

    fn content_size(&self, slot: Option<Slot>) -> Result<Option<u64>, Fault> {
        let Some(Slot { id, mode }) = slot else { return Ok(None) };
        match self.workshop.pointer_in(id)?.filter(|_| !mode.is_link()) {
            Some(pointer) => Ok(Some(pointer.size)),
            None => self.workshop.trees.objects.size(id).map(Some),
        }
    }

    /// What the change would replace or reach into, other than a file at its own path.
    fn obstacle(&self, root: ObjectId, change: &Change<'_>, effects: &Effects) -> Result<Option<String>, Fault> {
        let trees = &self.workshop.trees;
        for place in places(&change.path) {
            let Some(slot) = trees.get(root, place)? else { break };
            let what = match slot.mode.kind() {
                EntryKind::Commit => {
                    return Ok(Some(format!("`{place}` is a submodule; make the change in its own repository")));
                }
                _ if change.slot.is_none() => continue,
                EntryKind::Tree if place == change.path && !self.is_emptied(place, slot, effects)? => {
                    "a folder with other files in it"
                }
                EntryKind::Tree => continue,
                _ if place == change.path || effects.deleted.contains(place) => break,
                _ => "a file",
            };
            return Ok(Some(format!("`{place}` is {what} upstream; rename the node, or make the change upstream")));
        }
        Ok(None)
    }

    /// Whether the push deletes all that is at or below `path`.
    fn is_emptied(&self, path: &str, slot: Slot, effects: &Effects) -> Result<bool, Fault> {
        let Some(folder) = tree_in(Some(slot)) else { return Ok(effects.deleted.contains(path)) };
        let files = self.workshop.trees.diff(format!("{path}/").as_bytes(), None, Some(folder))?;
        Ok(files.iter().all(|(path, _)| path.to_str().is_ok_and(|path| effects.deleted.contains(path))))
    }

    /// A path that differs only in letter case from a new file's or from one of its folders', unless both are folders.
    fn twin(&self, change: &Change<'_>, effects: &mut Effects) -> Result<Option<String>, Fault> {
        let trees = &self.workshop.trees;
        if change.slot.is_none() || trees.file(self.start, &change.path)?.is_some() {
            return Ok(None);
        }
        for place in places(&change.path) {
            let folder = place.rsplit_once('/').map_or("", |(folder, _)| folder);
            let spellings = effects.spellings.get(&folder.to_lowercase()).into_iter().flatten();
            for folder in spellings.map(|(folder, _)| folder.clone()).chain([folder.to_owned()]).collect::<Vec<_>>() {
                if effects.looked_into.insert(folder.clone()) {
                    for (name, slot) in trees.folder(tree_in(trees.get(self.start, &folder)?))?.iter() {
                        let path = if folder.is_empty() { name.to_string() } else { format!("{folder}/{name}") };
                        effects.spell(path, !slot.mode.is_tree());
                    }
                }
            }
            for (twin, is_file) in effects.spellings.get(&place.to_lowercase()).into_iter().flatten() {
                if twin != place && (*is_file || place == change.path) {
                    let slot = trees.get(self.start, twin)?;
                    if !slot.map_or(Ok(false), |slot| self.is_emptied(twin, slot, effects))? {
                        return Ok(Some(twin.clone()));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Why the push's `count` changes of `.gitattributes` files cannot go. They go all together or not at all.
    fn objection_to_rules(&self, passed: &[Change<'_>], count: usize) -> Result<Option<String>, Fault> {
        let (workshop, trees) = (self.workshop, &self.workshop.trees);
        let rules: Vec<_> = passed.iter().filter(|change| is_rules(change)).collect();
        if rules.len() < count {
            return Ok(Some(format!("another `{GITATTRIBUTES}` of this push is held back")));
        }
        let result = trees.edit(self.start, &Vec::from_iter(passed.iter().map(Change::edit)))?;
        let changed: HashSet<_> = passed.iter().map(|change| change.path.as_bytes()).collect();
        for folder in rules.iter().map(|change| change.path.trim_end_matches(GITATTRIBUTES)) {
            let files = trees.diff(folder.as_bytes(), None, tree_in(trees.get(result, folder)?))?;
            let files = files
                .iter()
                .filter_map(|(path, slot)| Some((path.as_slice(), slot.filter(|slot| slot.mode.is_blob())?.id)));
            let (paths, blobs): (Vec<_>, Vec<_>) = files.filter(|(path, _)| !changed.contains(path)).unzip();
            let (old, new) = (Attributes::of(workshop, self.start, &paths)?, Attributes::of(workshop, result, &paths)?);
            let affected: Vec<_> = (0..paths.len()).filter(|&index| old[index] != new[index]).collect();
            workshop.need(affected.iter().map(|&index| blobs[index]))?;
            for index in affected {
                workshop.push.context.check_cancelled()?;
                if let Some(reason) =
                    checkout::objection_to_attributes(workshop, blobs[index], &old[index], &new[index])?
                {
                    return Ok(Some(format!(
                        "it would spoil `{}` in every clone, since {reason}; change that file too, \
                         or commit this in a clone after `git add --renormalize .`",
                        paths[index].as_bstr()
                    )));
                }
            }
        }
        Ok(None)
    }
}

impl Effects {
    fn spell(&mut self, path: String, is_file: bool) {
        let spellings = self.spellings.entry(path.to_lowercase()).or_default();
        if !spellings.iter().any(|(known, _)| *known == path) {
            spellings.push((path, is_file));
        }
    }
}

/// The folders that hold `path`, outermost first, and then `path`.
fn places(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}
