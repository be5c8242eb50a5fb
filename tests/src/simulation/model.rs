//! What the partition must hold, and what each command other than a run does to that.

use std::collections::{BTreeMap, BTreeSet};

use truemark::{OnConflict, PruneMode, Resolution, Settings};

use super::{
    node::{Node, clash, is_within},
    rules::Undone,
    step::{Edit, Setting, Who},
    upstream::{Files, Found, Item},
};

#[derive(Clone)]
pub struct Model {
    pub settings: Settings,
    pub files: Files,
    pub local: BTreeMap<String, Local>,
    /// The import's version under each of the system's writes.
    pub overwritten: BTreeMap<String, Option<Node>>,
    pub claims: BTreeSet<String>,
    pub shipped_paths: BTreeSet<String>,
    pub shipped_content: BTreeSet<[u32; 3]>,
    /// The last listing, while the settings would give the same.
    pub listing: Option<Found>,
    /// What the last run that did not fail left undone.
    pub undone: Option<Undone>,
    /// Whether nothing has happened to the partition since that run.
    pub untouched: bool,
    /// What that run's validator refused, and whether the settings are still those of then.
    pub refused: Files,
    pub refusals_stand: bool,
    pub has_veto: bool,
}

#[derive(Clone, Copy)]
pub struct Local {
    pub base: Option<Node>,
    /// Whether the base is from a source that the partition has left.
    pub foreign: bool,
}

/// The code of the error that a command must end in.
pub type Refused = &'static str;

impl Model {
    pub fn new(settings: Settings, has_veto: bool) -> Self {
        Self {
            settings,
            files: Files::new(),
            local: BTreeMap::new(),
            overwritten: BTreeMap::new(),
            claims: BTreeSet::new(),
            shipped_paths: BTreeSet::new(),
            shipped_content: BTreeSet::new(),
            listing: None,
            undone: None,
            untouched: false,
            refused: Files::new(),
            refusals_stand: false,
            has_veto,
        }
    }

    pub fn held(&self, path: &str) -> Option<Node> {
        self.files.get(path).copied()
    }

    pub fn hold(&mut self, path: &str, node: Option<Node>) {
        match node {
            Some(node) => self.files.insert(path.into(), node),
            None => self.files.remove(path),
        };
    }

    pub fn is_claimed(&self, path: &str) -> bool {
        self.claims.iter().any(|claim| is_within(path, claim))
    }

    pub fn merges(&self) -> bool {
        self.settings.on_conflict == OnConflict::Merge
    }

    pub fn may_prune(&self, path: &str) -> bool {
        match self.settings.prune {
            PruneMode::Mirror => true,
            PruneMode::Owned => self.shipped_paths.contains(path),
            PruneMode::Never => false,
        }
    }

    /// Carries `edit` out, and tells whether that changed anything.
    pub fn edit(&mut self, edit: &Edit) -> Result<bool, Refused> {
        let changed = match edit {
            Edit::Put(_, node, _) if node.exceeds(self.settings.max_node_size) => return Err("too_large"),
            Edit::Put(path, node, who) => self.write(path, Some(*node), *who).map(|()| true)?,
            Edit::PutCutShort(..) => return Err("io"),
            Edit::PutOnStaleRead(..) => return Err("precondition_failed"),
            Edit::Delete(path, _) if self.held(path).is_none() => return Err("no_such_node"),
            Edit::Delete(path, Who::System) if self.local.contains_key(path) => return Err("protected"),
            Edit::Delete(path, who) => self.write(path, None, *who).map(|()| true)?,
            Edit::Resolve(path, how) => self.resolve(path, *how).map(|()| true)?,
            Edit::Claim(path) => self.claims.insert(path.clone()),
            Edit::Unclaim(path) => self.claims.remove(path).then_some(true).ok_or("not_claimed")?,
            Edit::Set(setting) => self.set(setting),
        };
        self.untouched &= !changed;
        Ok(changed)
    }

    fn check_room(&self, path: &str, node: Option<Node>) -> Result<(), Refused> {
        if node.is_some() && self.files.keys().any(|other| clash(path, other)) { Err("path_clash") } else { Ok(()) }
    }

    fn write(&mut self, path: &str, node: Option<Node>, who: Who) -> Result<(), Refused> {
        self.check_room(path, node)?;
        if !self.local.contains_key(path) {
            let base = self.overwritten.get(path).copied().unwrap_or(self.held(path));
            match who {
                Who::Person => drop(self.local.insert(path.into(), Local { base, foreign: false })),
                Who::System => drop(self.overwritten.insert(path.into(), base)),
            }
        }
        self.hold(path, node);
        Ok(())
    }

    fn resolve(&mut self, path: &str, how: Resolution) -> Result<(), Refused> {
        let base = self.local.get(path).ok_or("no_local_change")?.base;
        let listing = self.listing.as_ref().filter(|_| !self.refused.contains_key(path)).ok_or("upstream_unknown")?;
        let theirs = match listing.get(path) {
            Some(Item::Node(node)) => Some(*node),
            None if !is_unlisted(listing, path) => None,
            _ => return Err("upstream_unknown"),
        };
        let ours = self.held(path);
        let node = match how {
            Resolution::Theirs => theirs,
            Resolution::Merge if theirs != base && theirs != ours => {
                let merged = ours.zip(theirs).and_then(|(ours, theirs)| Node::merge(base, ours, theirs));
                Some(merged.ok_or("merge_conflict")?)
            }
            Resolution::Ours | Resolution::Merge => ours,
        };
        self.check_room(path, node)?;
        self.hold(path, node);
        self.local.insert(path.into(), Local { base: theirs, foreign: false });
        if how == Resolution::Theirs {
            self.local.remove(path);
            self.overwritten.remove(path);
        }
        Ok(())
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
            self.local.values_mut().for_each(|local| local.foreign = local.base.is_some());
        }
        (self.settings, self.refusals_stand) = (new, false);
        true
    }
}

pub fn is_unlisted(listing: &Found, path: &str) -> bool {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    folders.into_iter().any(|folder| listing.get(folder) == Some(&Item::Unlisted))
}
