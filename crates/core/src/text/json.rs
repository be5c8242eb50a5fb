//! A JSON document as a tree whose parts keep their exact text.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

use crate::{Hash, Members};

/// Each level parses its text once more, so values nested deeper than this are kept as opaque text.
const DEPTH: usize = 64;

pub(super) struct Json<'a> {
    pub text: &'a str,
    pub shape: Shape<'a>,
}

pub(super) enum Shape<'a> {
    Object(Vec<Member<'a>>),
    Array(Vec<Json<'a>>),
    Scalar,
}

pub(super) struct Member<'a> {
    /// The key, with its escapes decoded.
    pub key: Cow<'a, str>,
    /// The text between the previous value and this key: whitespace, and a comma unless this is the first member.
    pub lead: &'a str,
    /// The text from the key's opening quote up to the value.
    pub label: &'a str,
    pub value: Json<'a>,
}

impl<'a> Json<'a> {
    /// The document, if `bytes` are a JSON object or array.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let text = bytes.trim_ascii();
        let is_container = matches!(text.first(), Some(b'{' | b'['));
        Self::at_depth(is_container.then(|| str::from_utf8(text).ok())??, 0)
    }

    fn at_depth(text: &'a str, depth: usize) -> Option<Self> {
        let child = |raw: &'a RawValue| Self::at_depth(raw.get(), depth + 1);
        let shape = if depth < DEPTH && text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Shape::Array(items.into_iter().map(child).collect::<Option<_>>()?)
        } else if depth < DEPTH && text.starts_with('{') {
            let Members::<&RawValue, &RawValue>(pairs) = serde_json::from_str(text).ok()?;
            let start_of = |raw: &RawValue| raw.get().as_ptr().addr() - text.as_ptr().addr();
            let mut previous_end = 1;
            let members = pairs.into_iter().map(|(key, value)| {
                let (lead, label) = (&text[previous_end..start_of(key)], &text[start_of(key)..start_of(value)]);
                previous_end = start_of(value) + value.get().len();
                Some(Member { key: unquote(key.get()), lead, label, value: child(value)? })
            });
            Shape::Object(members.collect::<Option<_>>()?)
        } else {
            Shape::Scalar
        };
        Some(Self { text, shape })
    }

    /// Every innermost value, by a hash of its path. Two values with the same fields differ only in whitespace and in
    /// the order of keys.
    pub fn fields(&self) -> HashMap<Hash, &'a str> {
        let (mut fields, mut pending) = (HashMap::new(), vec![(Hash([0; 32]), self)]);
        while let Some((path, json)) = pending.pop() {
            let below = |kind: &[u8], step: &[u8]| Hash::of(&[&path.0, kind, step].concat());
            match &json.shape {
                Shape::Object(members) if !members.is_empty() => {
                    pending.extend(members.iter().map(|member| (below(b".", member.key.as_bytes()), &member.value)));
                }
                Shape::Array(items) if !items.is_empty() => {
                    pending.extend((0u64..).zip(items).map(|(index, item)| (below(b"[", &index.to_le_bytes()), item)));
                }
                Shape::Object(_) => fields.extend([(path, "{}")]),
                Shape::Array(_) => fields.extend([(path, "[]")]),
                Shape::Scalar => fields.extend([(path, json.text)]),
            }
        }
        fields
    }
}

fn unquote(key: &str) -> Cow<'_, str> {
    let decoded = key.contains('\\').then(|| serde_json::from_str::<String>(key).ok()).flatten();
    decoded.map_or(key[1..key.len() - 1].into(), Cow::Owned)
}
