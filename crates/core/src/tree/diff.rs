//! The comparison of two trees, which steps over the pages that they share.

use std::cmp::Ordering;

use super::{
    PageError,
    cursor::{Cursor, is_before},
    page::Slot,
};
use crate::{NodePath, Version};

/// A path at which two trees differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Where.
    pub path: NodePath,
    /// The version in the first tree.
    pub before: Option<Version>,
    /// The version in the second tree.
    pub after: Option<Version>,
}

pub(super) fn next_difference(
    left: &mut Cursor<'_>,
    right: &mut Cursor<'_>,
    start: &str,
) -> Result<Option<Difference>, PageError> {
    let level_of = |side: Option<(u8, &Slot)>| side.map_or(0, |(level, _)| level);
    let ends_before_start = |side: Option<(u8, &Slot)>| side.is_some_and(|(_, (last, _))| is_before(last, start));
    loop {
        let (before, after) = (left.peek(), right.peek());
        if before.is_none() && after.is_none() {
            return Ok(None);
        } else if before == after {
            left.skip();
            right.skip();
        } else if ends_before_start(before) {
            left.skip();
        } else if ends_before_start(after) {
            right.skip();
        } else if level_of(before) > level_of(after) {
            left.descend()?;
        } else if level_of(after) > 0 {
            right.descend()?;
        } else {
            return Ok(Some(take_first(left, right)));
        }
    }
}

/// Of the two nodes at the cursors, the one that sorts first, or both if they have one path.
fn take_first(left: &mut Cursor<'_>, right: &mut Cursor<'_>) -> Difference {
    let order = match (left.peek(), right.peek()) {
        (Some((_, before)), Some((_, after))) => before.0.cmp(&after.0),
        (Some(_), None) => Ordering::Less,
        (None, _) => Ordering::Greater,
    };
    let before = left.peek().filter(|_| order.is_le()).map(|(_, node)| node);
    let after = right.peek().filter(|_| order.is_ge()).map(|(_, node)| node);
    let (path, _) = before.or(after).expect("one side has a node");
    let version = |node: Option<&Slot>| node.map(|(_, version)| *version);
    let difference = Difference { path: path.clone(), before: version(before), after: version(after) };
    if order.is_le() {
        left.skip();
    }
    if order.is_ge() {
        right.skip();
    }
    difference
}
