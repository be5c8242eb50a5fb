use std::ops::Bound;

use crate::{NodePath, PageError, Pages, State, Tree, Version};

impl State {
    /// The node at `path`.
    pub fn get(&self, path: &str, pages: &dyn Pages) -> Result<Option<Version>, PageError> {
        match self.recent.get(path) {
            Some(version) => Ok(*version),
            None => self.tree.get(path, pages),
        }
    }

    /// The nodes from `start` on, in path order.
    pub fn nodes_from<'a>(
        &'a self,
        start: &str,
        pages: &'a dyn Pages,
    ) -> impl Iterator<Item = Result<(NodePath, Version), PageError>> + use<'a> {
        let mut stored = self.tree.entries_from(start, pages).peekable();
        let first = self.recent.get_next(start).map(|(path, _)| Bound::Included(path.clone()));
        let mut recent =
            first.into_iter().flat_map(|first| self.recent.range::<_, NodePath>((first, Bound::Unbounded))).peekable();
        std::iter::from_fn(move || {
            loop {
                let comes_first = |(written, _): &(&NodePath, _)| match stored.peek() {
                    Some(Ok((path, _))) => *written <= path,
                    Some(Err(_)) => false,
                    None => true,
                };
                let Some((path, version)) = recent.next_if(comes_first) else { return stored.next() };
                stored.next_if(|entry| entry.as_ref().is_ok_and(|(shadowed, _)| shadowed == path));
                if let Some(version) = version {
                    return Some(Ok((path.clone(), *version)));
                }
            }
        })
    }

    /// The nodes below the folder `folder`, in path order.
    pub fn nodes_below<'a>(
        &'a self,
        folder: &str,
        pages: &'a dyn Pages,
    ) -> impl Iterator<Item = Result<(NodePath, Version), PageError>> + use<'a> {
        let prefix = format!("{folder}/");
        self.nodes_from(&prefix, pages)
            .take_while(move |node| !node.as_ref().is_ok_and(|(path, _)| !path.starts_with(&prefix)))
    }

    /// A node that leaves no room for one at `path`: one below it, or one in the place of a folder above it.
    pub fn blocker_of(&self, path: &NodePath, pages: &dyn Pages) -> Result<Option<NodePath>, PageError> {
        for above in path.ancestors() {
            if self.get(above, pages)?.is_some() {
                return Ok(NodePath::new(above).ok());
            }
        }
        Ok(self.nodes_below(path, pages).next().transpose()?.map(|(below, _)| below))
    }

    /// All nodes as one tree.
    pub fn whole_tree(&self, pages: &dyn Pages) -> Result<Tree, PageError> {
        self.tree.edit(self.recent.iter().map(|(path, version)| (path.clone(), *version)), pages)
    }
}
