//! Looks paths up in trees, and rewrites only the trees that an edit touches.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use gix::{
    ObjectId,
    bstr::{BStr, BString},
    objs::{
        Tree,
        tree::{self, EntryKind, EntryMode},
    },
};

use crate::git::{Fault, objects::Objects};

/// What a tree has under one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub mode: EntryMode,
    pub id: ObjectId,
}

/// A path from the repository's root, with what to put there, or with nothing to remove the file.
pub(super) type Edit<'a> = (&'a str, Option<Slot>);

type Folder = BTreeMap<BString, Slot>;

/// Reads each tree once.
pub(super) struct Trees<'a> {
    pub objects: &'a Objects,
    known: RefCell<HashMap<Option<ObjectId>, Rc<Folder>>>,
}

impl<'a> Trees<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        Self { objects, known: RefCell::default() }
    }

    /// No tree is an empty folder.
    pub fn folder(&self, id: Option<ObjectId>) -> Result<Rc<Folder>, Fault> {
        if let Some(folder) = self.known.borrow().get(&id) {
            return Ok(folder.clone());
        }
        let mut bytes = Vec::new();
        let entries = self.objects.tree(id, &mut bytes)?.into_iter();
        let slots = entries.map(|entry| (entry.filename.to_owned(), Slot { mode: entry.mode, id: entry.oid.into() }));
        Ok(self.known.borrow_mut().entry(id).or_insert(Rc::new(slots.collect())).clone())
    }

    pub fn get(&self, root: ObjectId, path: &str) -> Result<Option<Slot>, Fault> {
        let root = Slot { mode: EntryKind::Tree.into(), id: root };
        path.split('/').try_fold(Some(root), |slot, name| Ok(self.folder(tree_in(slot))?.get(BStr::new(name)).copied()))
    }

    /// Writes `root` with `edits`, which are in path order.
    pub fn edit(&self, root: ObjectId, edits: &[Edit<'_>]) -> Result<ObjectId, Fault> {
        match self.edit_folder(Some(root), edits)? {
            Some(edited) => Ok(edited),
            None => Ok(self.objects.write(&Tree::empty())?),
        }
    }

    /// A folder that is left empty goes, as in git.
    fn edit_folder(&self, id: Option<ObjectId>, edits: &[Edit<'_>]) -> Result<Option<ObjectId>, Fault> {
        let mut folder = Folder::clone(&*self.folder(id)?);
        let mut below = BTreeMap::<_, Vec<_>>::new();
        for &(path, slot) in edits {
            match (path.split_once('/'), slot) {
                (Some((name, rest)), _) => below.entry(name).or_default().push((rest, slot)),
                (None, Some(slot)) => drop(folder.insert(path.into(), slot)),
                // Another author's commit may have put a folder in the file's place already.
                (None, None) if tree_in(folder.get(BStr::new(path)).copied()).is_some() => {}
                (None, None) => drop(folder.remove(BStr::new(path))),
            }
        }
        for (name, edits) in below {
            let old = tree_in(folder.get(BStr::new(name)).copied());
            match self.edit_folder(old, &edits)? {
                Some(id) => drop(folder.insert(name.into(), Slot { mode: EntryKind::Tree.into(), id })),
                None if old.is_some() => drop(folder.remove(BStr::new(name))),
                None => {}
            }
        }
        let entry = |(filename, slot): (BString, Slot)| tree::Entry { mode: slot.mode, filename, oid: slot.id };
        let mut entries: Vec<_> = folder.into_iter().map(entry).collect();
        entries.sort();
        Ok((!entries.is_empty()).then(|| self.objects.write(&Tree { entries })).transpose()?)
    }
}

fn tree_in(slot: Option<Slot>) -> Option<ObjectId> {
    slot.filter(|slot| slot.mode.is_tree()).map(|slot| slot.id)
}
