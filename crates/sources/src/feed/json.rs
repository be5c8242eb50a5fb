//! JSON that stays text, so that a record is stored exactly as it was served and no tree of values is built.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use truemark_core::Members;

/// A JSON pointer (RFC 6901). The empty one is the value itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer {
    spelling: String,
    steps: Vec<String>,
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        if !spelling.is_empty() && !spelling.starts_with('/') {
            return Err(format!("a JSON pointer starts with a slash, as in `/{}`", spelling.replace('.', "/")));
        }
        let steps = spelling.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { spelling, steps })
    }
}

impl Pointer {
    /// The spelling of the pointer to `key` in the object at `parent`.
    pub(super) fn spell_child(parent: &str, key: &str) -> String {
        format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}

/// A whole body that is known to be valid JSON.
pub(super) struct Document {
    text: String,
    /// Where the outermost object's values are, so that a look-up does not scan the records again.
    members: Option<BTreeMap<String, Range<usize>>>,
}

impl Document {
    /// Checks `text`, and gives it back if it is not JSON.
    pub(super) fn parse(text: String) -> Result<Self, (String, serde_json::Error)> {
        let range_of = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        };
        let json = bare(&text);
        let members = if json.starts_with('{') {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
                .map(|members| Some(members.into_iter().map(|(key, value)| (key, range_of(value))).collect()))
        } else {
            serde_json::from_str::<IgnoredAny>(json).map(|_| None)
        };
        match members {
            Ok(members) => Ok(Self { text, members }),
            Err(error) => Err((text, error)),
        }
    }

    pub(super) fn root(&self) -> Json<'_> {
        Json(bare(&self.text))
    }

    pub(super) fn at(&self, pointer: &Pointer) -> Option<Json<'_>> {
        match (&self.members, pointer.steps.split_first()) {
            (Some(members), Some((first, rest))) => Json(&self.text[members.get(first)?.clone()]).walk(rest),
            _ => self.root().at(pointer),
        }
    }
}

fn bare(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_ascii()
}

/// One value inside a [`Document`].
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(super) fn as_served(self) -> &'a str {
        self.0
    }

    pub(super) fn at(self, pointer: &Pointer) -> Option<Self> {
        self.walk(&pointer.steps)
    }

    pub(super) fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub(super) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub(super) fn items(self) -> Option<Vec<Self>> {
        let items: Vec<&RawValue> = serde_json::from_str(self.0).ok()?;
        Some(items.into_iter().map(|item| Self(item.get())).collect())
    }

    /// An object's keys and values, in their order.
    pub(super) fn members(self) -> Option<Vec<(String, Self)>> {
        let Members::<String, &RawValue>(members) = serde_json::from_str(self.0).ok()?;
        Some(members.into_iter().map(|(key, value)| (key, Self(value.get()))).collect())
    }

    /// A string's characters or an integer's digits, however many.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Some(plain.into()),
            Some(_) => serde_json::from_str(self.0).ok().map(Cow::Owned),
            None => self.0.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-').then_some(self.0.into()),
        }
    }

    fn walk(self, steps: &[String]) -> Option<Self> {
        steps.iter().try_fold(self, |value, step| value.child(step))
    }

    fn child(self, step: &str) -> Option<Self> {
        if !self.is_object() {
            return self.items()?.get(step.parse::<usize>().ok()?).copied();
        }
        let mut found = None;
        // The text is valid, so the only error is that the search stopped before the object's end.
        let _ = serde_json::Deserializer::from_str(self.0).deserialize_map(Search { key: step, found: &mut found });
        found.map(|value| Self(value.get()))
    }
}

/// Reads an object as far as one key.
struct Search<'s, 'a> {
    key: &'s str,
    found: &'s mut Option<&'a RawValue>,
}

impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some(is_wanted) = members.next_key_seed(KeyIs(self.key))? {
            if is_wanted {
                *self.found = Some(members.next_value()?);
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

/// Compares a key without copying it.
struct KeyIs<'s>(&'s str);

impl<'a> DeserializeSeed<'a> for KeyIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'a>>(self, key: D) -> Result<bool, D::Error> {
        key.deserialize_bytes(self)
    }
}

impl Visitor<'_> for KeyIs<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<bool, E> {
        Ok(key == self.0.as_bytes())
    }
}
