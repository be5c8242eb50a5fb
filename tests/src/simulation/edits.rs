//! What each command other than a run or a push must do.

use std::collections::BTreeMap;

use truemark::Resolution;

use super::{
    model::{Local, Model, Refused, upstream_at},
    node::{Node, clash, is_below, is_within},
    stale::Staleness,
    step::{Edit, Setting, Who, Write},
    upstream::{Files, Item},
};

impl Model {
    /// Carries `edit` out, and tells how many events that takes. `found_stale` is whether the supervisor took it for an
    /// edit of an old copy, which counts only where the rules leave that to its judgement.
    pub fn edit(&mut self, edit: &Edit, who: Who, found_stale: bool) -> Result<usize, Refused> {
        let events = match edit {
            Edit::Changeset(writes) => {
                let mut after = self.clone();
                let events = writes.iter().map(|write| after.apply(write, who, found_stale)).sum::<Result<_, _>>()?;
                *self = after;
                events
            }
            Edit::PutCutShort(..) => return Err("io"),
            Edit::PutIfMatch(..) => return Err("precondition_failed"),
            Edit::Resolve(path, how) => self.resolve(path, *how)?,
            Edit::Claim(path) => self.claims.insert(path.clone()).into(),
            Edit::Unclaim(path) if !self.claims.remove(path) => return Err("not_claimed"),
            Edit::Unclaim(_) => {
                self.guard.claim_returned = true;
                1
            }
            Edit::Set(setting) => self.set(setting).into(),
        };
        self.untouched &= events == 0;
        Ok(events)
    }

    fn apply(&mut self, write: &Write, who: Who, found_stale: bool) -> Result<usize, Refused> {
        match write {
            Write::Put { path, node, base } => self.put(path, *node, *base, who, found_stale).map(|()| 1),
            Write::Delete(path) if self.held(path).is_none() => Err("no_such_node"),
            Write::Delete(place) | Write::DeleteAll(place) => Ok(self.delete_all(place, who)?.len()),
            Write::Move(from, to) => {
                let is_in_the_way = |other: &String| is_within(other, to) || is_below(to, other) && other != from;
                let is_taken = self.files.keys().any(is_in_the_way);
                let moved = self.delete_all(from, who)?;
                if is_taken {
                    return Err("path_clash");
                }
                for (old, node) in &moved {
                    let new = old.replacen(from, to, 1);
                    self.write(&new, Some(*node), who);
                    // Those who wrote it at the old path keep their credit.
                    if let Some((delete, add)) = self.local.get(old).cloned().zip(self.local.get_mut(&new)) {
                        add.writers = delete.writers;
                        add.taken_back |= delete.taken_back;
                        add.moved_from = delete.moved_from.or(delete.base.map(|_| old.clone())).filter(|it| *it != new);
                    }
                }
                Ok(2 * moved.len())
            }
        }
    }

    fn put(&mut self, path: &str, node: Node, base: Option<Node>, who: Who, found_stale: bool) -> Result<(), Refused> {
        let limit = self.settings.max_node_size;
        let within_limit = |node: Node| if node.exceeds(limit) { Err("too_large") } else { Ok(node) };
        let node = within_limit(node)?;
        let node = match (base, self.staleness(path, node, who)) {
            (Some(base), _) => {
                let merged = self.held(path).and_then(|held| Node::merge(Some(base), node, held));
                within_limit(Node { fields: merged.ok_or("merge_conflict")?.fields, ..node })?
            }
            (None, Staleness::Stale) => return Err("would_undo"),
            (None, Staleness::Unclear) if found_stale => return Err("would_undo"),
            (None, _) => node,
        };
        self.has_room(path, Some(node)).then(|| self.write(path, Some(node), who)).ok_or("path_clash")
    }

    fn delete_all(&mut self, place: &str, who: Who) -> Result<Vec<(String, Node)>, Refused> {
        let nodes: Vec<_> = self.files.clone().into_iter().filter(|(path, _)| is_within(path, place)).collect();
        if nodes.is_empty() {
            return Err("no_such_node");
        }
        if who == Who::System && nodes.iter().any(|(path, _)| self.local.contains_key(path)) {
            return Err("protected");
        }
        nodes.iter().for_each(|(path, _)| self.write(path, None, who));
        Ok(nodes)
    }

    fn write(&mut self, path: &str, node: Option<Node>, who: Who) {
        if !self.local.contains_key(path) {
            let base = self.overwritten.remove(path).unwrap_or(self.held(path));
            if who == Who::System {
                self.overwritten.insert(path.into(), base);
            } else {
                self.absent.remove(path);
                self.local.insert(path.into(), Local { base, ..Local::default() });
            }
        }
        if let Some(Local { writers, .. }) = self.local.get_mut(path) {
            writers.retain(|writer| *writer != who);
            writers.push(who);
        }
        self.hold(path, node, Some(who));
    }

    fn resolve(&mut self, path: &str, how: Resolution) -> Result<usize, Refused> {
        self.local.get(path).ok_or("no_local_change")?;
        let listing = self.listing.as_ref().ok_or("upstream_unknown")?;
        let is_known = |path: &str| upstream_at(listing, path).is_some() && !self.refused.contains_key(path);
        let origin = self.origin(path).filter(|_| !self.manifest.contains_key(path));
        if !is_known(path) || origin.is_some_and(|from| !is_known(from)) {
            return Err("upstream_unknown");
        }
        let (ours, opposite) = (self.held(path), self.opposite(path, &self.manifest));
        let (base, theirs) = (self.local[&opposite].base, self.manifest.get(&opposite).copied());
        let node = match how {
            Resolution::Theirs => theirs,
            Resolution::Merge if theirs != base && theirs != ours => {
                let merged = ours.zip(theirs).and_then(|(ours, theirs)| Node::merge(base, ours, theirs));
                Some(merged.ok_or("merge_conflict")?)
            }
            Resolution::Ours | Resolution::Merge => ours,
        };
        let place = if how == Resolution::Theirs { &opposite } else { path };
        // Keeping a node that one of upstream's needs the place of would resolve nothing.
        let is_kept_out = |(other, item): (&String, &Item)| {
            let is_wanted = matches!(item, Item::Node(_)) && !self.local.contains_key(other) && !self.is_claimed(other);
            is_wanted && clash(place, other)
        };
        let is_blocked = self.files.keys().any(|other| other != path && clash(place, other));
        if node.is_some() && (is_blocked || !self.is_claimed(place) && listing.iter().any(is_kept_out)) {
            return Err("path_clash");
        }
        let mut paths = vec![path, &opposite];
        paths.dedup();
        self.square(path, &opposite, place, node, theirs);
        if how == Resolution::Theirs {
            self.local.retain(|other, _| !paths.contains(&other.as_str()));
        }
        Ok(paths.len())
    }

    /// Where the version is that the change at `path` must be squared with: there, or where a person moved it from.
    pub fn opposite(&self, path: &str, manifest: &Files) -> String {
        let has_changed =
            |from: &&String| manifest.get(*from).is_some_and(|node| Some(*node) != self.local[*from].base);
        self.origin(path).filter(|_| !manifest.contains_key(path)).filter(has_changed).map_or(path.into(), Clone::clone)
    }

    /// Makes `theirs` the base at `opposite`. Of the two paths, which mostly are one, only `place` then has `node`.
    pub fn square(&mut self, path: &str, opposite: &str, place: &str, node: Option<Node>, theirs: Option<Node>) {
        for (at, base) in BTreeMap::from([(path, None), (opposite, theirs)]) {
            self.hold(at, node.filter(|_| at == place), None);
            self.local.entry(at.into()).and_modify(|it| (it.base, it.foreign, it.taken_back) = (base, false, false));
        }
    }

    fn set(&mut self, setting: &Setting) -> bool {
        let mut new = self.settings.clone();
        match *setting {
            Setting::Prune(mode) => new.prune = mode,
            Setting::MaxShrink(percent) => new.max_shrink = percent,
            Setting::OnConflict(choice) => new.on_conflict = choice,
            Setting::MaxNodeSize(bytes) => new.max_node_size = bytes,
            Setting::Exclude(rule) => new.exclude = rule.into_iter().map(Into::into).collect(),
            Setting::Source(source) => new.source = source.into(),
        }
        if new == self.settings {
            return false;
        }
        if matches!(setting, Setting::MaxNodeSize(_) | Setting::Exclude(_) | Setting::Source(_)) {
            self.listing = None;
        }
        if matches!(setting, Setting::Source(_)) {
            self.local.values_mut().for_each(|local| (local.foreign, local.offered) = (local.base.is_some(), None));
            self.pushed.clear();
        }
        (self.settings, self.refusals_stand) = (new, false);
        true
    }
}
