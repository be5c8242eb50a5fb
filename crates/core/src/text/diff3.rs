//! The three-way merge by lines.

use std::ops::Range;

use super::lines::{Hunk, Numbered, split, split_ending, usual_ending};

const BASE: usize = 0;
const OURS: usize = 1;
const THEIRS: usize = 2;

/// The three-way merge of a value that cannot conflict: ours if we changed it, and otherwise theirs.
pub(super) fn changed<T: PartialEq>([base, ours, theirs]: [T; 3]) -> T {
    if ours == base { theirs } else { ours }
}

/// Base, ours and theirs as lines.
pub(super) struct Sides<'a>([Vec<&'a [u8]>; 3]);

/// Lines that at least one side changed, as a range in each of the three texts.
struct Region {
    ranges: [Range<usize>; 3],
    /// The side whose lines the merge takes. Absent for a conflict.
    winner: Option<usize>,
}

impl<'a> Sides<'a> {
    pub fn new(texts: [&'a [u8]; 3]) -> Self {
        Self(texts.map(split))
    }

    /// The merged text. If edits overlap or touch, the error is that text with conflict markers.
    pub fn merge(&self) -> Result<Vec<u8>, Vec<u8>> {
        let (lines, new_ending) = (self.0.each_ref().map(Vec::as_slice), self.new_ending());
        // Comparing exact lines gives the bytes that git gives, so that comes first where it has a chance.
        if new_ending.is_none() {
            let exact = self.write(&regions(&Numbered::new(lines, |line| line)), None);
            let has_crlf = || lines.iter().copied().flatten().any(|line| line.ends_with(b"\r\n"));
            if exact.is_ok() || !has_crlf() {
                return exact;
            }
        }
        self.write(&self.regions_apart_from_endings(), new_ending)
    }

    /// The base with their lines wherever edits overlap. Absent if none do.
    pub fn base_with_their_overlaps(&self) -> Option<Vec<u8>> {
        // The base keeps its line ending, so that a conversion by either side still counts as a change.
        let ending = self.new_ending().and_then(|_| usual_ending(&self.0[BASE]));
        let mut overlaps = self.regions_apart_from_endings();
        overlaps.retain(|region| region.winner.is_none());
        let (mut text, mut next) = (Vec::new(), 0);
        for Region { ranges, .. } in &overlaps {
            write_lines(&mut text, &self.0[BASE][next..ranges[BASE].start], None);
            write_lines(&mut text, &self.0[THEIRS][ranges[THEIRS].clone()], ending);
            next = ranges[BASE].end;
        }
        write_lines(&mut text, &self.0[BASE][next..], None);
        (!overlaps.is_empty()).then_some(text)
    }

    fn regions_apart_from_endings(&self) -> Vec<Region> {
        let lines = self.0.each_ref().map(Vec::as_slice);
        regions(&Numbered::new(lines, |line| (split_ending(line).0, line.ends_with(b"\n"))))
    }

    /// The line ending that one side converted the text to.
    pub fn new_ending(&self) -> Option<&'static [u8]> {
        let [base, ours, theirs] = self.0.each_ref().map(|lines| usual_ending(lines));
        [ours, theirs].into_iter().flatten().find(|ending| base.is_some_and(|base| base != *ending))
    }

    /// The text with everything from the first change to the last marked as one conflict.
    pub fn mark_all_changes(&self) -> Vec<u8> {
        let regions = regions(&Numbered::new(self.0.each_ref().map(Vec::as_slice), |line| line));
        let spanned = regions.first().zip(regions.last()).map(|(first, last)| Region {
            ranges: [BASE, OURS, THEIRS].map(|side| first.ranges[side].start..last.ranges[side].end),
            winner: None,
        });
        self.write(spanned.as_slice(), None).unwrap_or_else(|marked| marked)
    }

    fn write(&self, regions: &[Region], new_ending: Option<&[u8]>) -> Result<Vec<u8>, Vec<u8>> {
        let (mut text, mut next) = (Vec::new(), [0; 3]);
        for Region { ranges, winner } in regions {
            self.write_unchanged(&mut text, next, ranges[BASE].start);
            let lines = |side: usize| &self.0[side][ranges[side].clone()];
            if let Some(side) = *winner {
                write_lines(&mut text, lines(side), new_ending);
            } else {
                for (marker, side) in [("<<<<<<< ours\n", OURS), ("||||||| original\n", BASE), ("=======\n", THEIRS)] {
                    write_marker(&mut text, marker);
                    write_lines(&mut text, lines(side), new_ending);
                }
                write_marker(&mut text, ">>>>>>> theirs\n");
            }
            next = ranges.each_ref().map(|range| range.end);
        }
        self.write_unchanged(&mut text, next, self.0[BASE].len());
        if regions.iter().all(|region| region.winner.is_some()) { Ok(text) } else { Err(text) }
    }

    /// Writes lines that all sides have, from `starts` up to the base's line `end`. Their endings may still differ.
    fn write_unchanged(&self, text: &mut Vec<u8>, starts: [usize; 3], end: usize) {
        for offset in 0..end - starts[BASE] {
            text.extend_from_slice(changed([BASE, OURS, THEIRS].map(|side| self.0[side][starts[side] + offset])));
        }
    }
}

/// Groups the two sides' hunks into regions. Hunks that overlap or touch in the base share one.
fn regions(numbered: &Numbered<3>) -> Vec<Region> {
    let hunks_of = |side| numbered.hunks(BASE, side).into_iter().map(move |hunk| (side, hunk));
    let mut hunks: Vec<(usize, Hunk)> = hunks_of(OURS).chain(hunks_of(THEIRS)).collect();
    hunks.sort_by_key(|(_, hunk)| hunk.before.start);

    let (mut hunks, mut regions) = (hunks.into_iter().peekable(), Vec::new());
    // For each side, where its last hunk ended in the base and in that side. The lines after it are the base's.
    let mut anchors = [(0, 0); 3];
    let locate = |anchors: [(usize, usize); 3], line: usize| anchors.map(|(in_base, in_side)| line - in_base + in_side);
    while let Some((_, first)) = hunks.peek() {
        let (starts, mut end) = (locate(anchors, first.before.start), first.before.end);
        let mut edited = [false; 3];
        while let Some((side, hunk)) = hunks.next_if(|(_, hunk)| hunk.before.start <= end) {
            end = end.max(hunk.before.end);
            anchors[side] = (hunk.before.end, hunk.after.end);
            edited[side] = true;
        }
        let ends = locate(anchors, end);
        let ranges = [BASE, OURS, THEIRS].map(|side| starts[side]..ends[side]);
        let lines = |side: usize| &numbered.texts[side][ranges[side].clone()];
        let winner = match edited {
            [_, false, _] => Some(THEIRS),
            [_, _, false] => Some(OURS),
            _ => (lines(OURS) == lines(THEIRS)).then_some(OURS),
        };
        regions.push(Region { ranges, winner });
    }
    regions
}

pub(super) fn write_lines(text: &mut Vec<u8>, lines: &[&[u8]], new_ending: Option<&[u8]>) {
    for line in lines {
        let (content, ending) = split_ending(line);
        text.extend_from_slice(content);
        text.extend_from_slice(new_ending.filter(|_| !ending.is_empty()).unwrap_or(ending));
    }
}

fn write_marker(text: &mut Vec<u8>, marker: &str) {
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
    text.extend_from_slice(marker.as_bytes());
}
