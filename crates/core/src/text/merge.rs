//! The three-way merge of a node's bytes.

use super::{
    diff3::{Sides, changed, write_lines},
    document, json_merge,
    lines::{BOM, is_binary, split, without_bom},
};

/// Why two edits could not be merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The cause, worded to follow "cannot be merged:".
    pub reason: &'static str,
    /// The text with conflict markers around what a person has to decide. Absent for binary content.
    pub marked: Option<String>,
}

/// Merges two edits of `base`, the content of the node at `path`.
///
/// Lines merge as they do in git. Beyond that, a change of line endings or of the byte order mark conflicts with
/// nothing, JSON also merges by key, and a JSON, YAML or TOML document never comes out invalid or with a repeated key
/// unless it went in so.
pub fn merge(path: &str, base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>, Conflict> {
    let whole = [base, ours, theirs];
    if ours == base || theirs == base || ours == theirs {
        return Ok(changed(whole).to_vec());
    }
    if whole.into_iter().any(is_binary) {
        return Err(Conflict { reason: "it is binary", marked: None });
    }
    let bom = if changed(whole.map(|text| text.starts_with(BOM))) { BOM } else { b"" };
    let with_bom = |text: Vec<u8>| if bom.is_empty() { text } else { [bom, &text].concat() };
    let texts @ [_, ours, theirs] = whole.map(without_bom);
    let sides = Sides::new(texts);
    let flaw = |merged: &[u8]| document::new_flaw(path, merged, [ours, theirs]);

    let (reason, marked) = match sides.merge() {
        Ok(merged) => match flaw(&merged) {
            None => return Ok(with_bom(merged)),
            Some(reason) => (reason, sides.mark_all_changes()),
        },
        Err(marked) => ("the edits overlap", marked),
    };
    match json_merge::merge(texts).filter(|merged| flaw(merged.as_bytes()).is_none()) {
        Some(by_key) => {
            let mut merged = bom.to_vec();
            write_lines(&mut merged, &split(by_key.as_bytes()), sides.new_ending());
            Ok(merged)
        }
        None => Err(Conflict { reason, marked: Some(String::from_utf8_lossy(&with_bom(marked)).into_owned()) }),
    }
}

/// The base to merge from once a person has decided a [`Conflict`] between these texts.
///
/// It has their lines wherever the marked text has markers. So the next merge takes the person's text there, and still
/// brings in their other changes. Absent if the conflict takes in all their changes, and `theirs` itself is that base.
pub fn base_after_conflict(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let whole = [base, ours, theirs];
    if whole.into_iter().any(is_binary) {
        return None;
    }
    let text = Sides::new(whole.map(without_bom)).base_with_their_overlaps()?;
    Some(if base.starts_with(BOM) { [BOM, &text].concat() } else { text })
}
