//! The order in which a push changes the folder.

use std::collections::HashSet;

use crate::Outgoing;

/// The changes in stages. Those of one stage may be made at once.
///
/// A moved file reaches its new path before it leaves its old one, unless the old one is in a write's way.
pub(super) fn stages(changes: &[Outgoing]) -> [Vec<&Outgoing>; 5] {
    let origins: HashSet<_> = changes.iter().filter_map(|change| change.moved_from.as_deref()).collect();
    let writes = || changes.iter().filter(|change| change.version.is_some()).map(|change| &change.path);
    let files: HashSet<_> = writes().map(|path| path.as_str()).collect();
    let folders: HashSet<_> = writes().flat_map(|path| path.ancestors()).collect();

    let mut stages: [Vec<_>; 5] = Default::default();
    for change in changes {
        let (path, is_delete) = (change.path.as_str(), change.version.is_none());
        let is_in_the_way = folders.contains(path) || change.path.ancestors().any(|folder| files.contains(folder));
        let stage = match (origins.contains(path), is_delete) {
            (is_origin, true) if !is_origin || is_in_the_way => 0,
            // Moves come before other writes, so that a new folder gets the access of the one that was moved.
            (false, _) if change.moved_from.is_some() => 1,
            (false, _) => 2,
            (true, false) => 3,
            (true, true) => 4,
        };
        stages[stage].push(change);
    }
    stages
}
