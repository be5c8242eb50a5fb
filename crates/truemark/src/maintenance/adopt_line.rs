//! One line of a file to adopt, however the other importer spelled it.

use std::collections::BTreeMap;

use base64::Engine as _;
use serde_json::Value;
use truemark_core::{Kind, Marker, Members, NodePath, Outcome, Verdict};

use crate::model::limits;

/// Parts of the names that other importers give to a field for a person.
const PERSON_WORDS: [&str; 6] = ["author", "user", "owner", "creator", "editor", "edby"];

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    Node { path: NodePath, kind: Kind, bytes: Vec<u8>, author: Option<String> },
    Marker(Marker),
}

pub(super) fn parse_line(line: &[u8]) -> Result<Option<Line>, String> {
    if line.len() > limits::ADOPT_LINE_BYTES {
        return Err(format!("it is longer than {} bytes", limits::ADOPT_LINE_BYTES));
    }
    let text = str::from_utf8(line)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or("it is not UTF-8; save the file as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    // A map would drop one of two members with the same name, and that could be the author.
    let Members(object) = serde_json::from_str(text).map_err(|error| {
        let place = if error.is_data() { String::new() } else { format!(" (at column {})", error.column()) };
        format!("it is not one JSON object{place}; put one object on each line")
    })?;
    let mut fields = Fields::of(object)?;
    match fields.text("type")?.ok_or("it has no `type`")?.trim().to_lowercase().as_str() {
        "node" => node(fields),
        "marker" => marker(fields),
        other => Err(format!("its type is `{other:.40}`, and not `node` or `marker`")),
    }
    .map(Some)
}

fn node(mut fields: Fields) -> Result<Line, String> {
    let path =
        NodePath::new(&fields.text("path")?.ok_or("the node has no `path`")?).map_err(|invalid| invalid.to_string())?;
    let bytes = match (fields.text("content")?, fields.text("content_base64")?) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => (base64::engine::general_purpose::STANDARD.decode(encoded.replace(['\r', '\n'], "")))
            .map_err(|error| format!("`content_base64` is not base64: {error}"))?,
        _ => return Err("the node needs exactly one of `content` and `content_base64`".into()),
    };
    let kind = fields.text("kind")?.map_or(Ok(Kind::File), |kind| {
        serde_json::from_value(kind.trim().to_lowercase().into())
            .map_err(|_| "`kind` must be `file`, `executable` or `symlink`")
    })?;
    // An author under another name would make a person's node the import's, and the next run would prune it.
    let says_nobody = fields.0.get("author").is_some_and(|(_, author)| author.is_null());
    let author = fields.text("author")?.map(|author| author.trim().to_owned()).filter(|author| !author.is_empty());
    let could_name_one = |(key, (_, value)): &(&String, &(String, Value))| match value {
        Value::String(text) => !text.is_empty(),
        Value::Object(_) => true,
        Value::Array(_) | Value::Number(_) => PERSON_WORDS.iter().any(|word| key.contains(word)),
        Value::Null | Value::Bool(_) => false,
    };
    if let Some((_, (name, _))) = fields.0.iter().find(could_name_one).filter(|_| author.is_none() && !says_nobody) {
        return Err(format!("the node has `{name:.40}` but no `author`; name its author, or write `\"author\":null`"));
    }
    Ok(Line::Node { path, kind, bytes, author })
}

fn marker(mut fields: Fields) -> Result<Line, String> {
    let fingerprint = fields.text("fingerprint")?.ok_or("the marker has no `fingerprint`")?;
    let outcome = match fields.text("outcome")?.ok_or("the marker has no `outcome`")?.trim().to_lowercase().as_str() {
        "succeeded" | "imported" => Outcome::Imported,
        "skipped" => Outcome::Skipped,
        "failed" => Outcome::Failed,
        other => {
            return Err(format!("the outcome `{other:.40}` is not `succeeded`, `imported`, `skipped` or `failed`"));
        }
    };
    let verdict = Verdict {
        outcome,
        preserved: fields.take("preserved", "a whole number")?,
        failed: fields.take("failed", "a whole number")?,
        prune_refused: fields.take("prune_refused", "true or false")?,
    };
    Ok(Line::Marker(Marker { fingerprint, verdict, measured: None }))
}

/// A line's fields, each with its name as it was spelled. Letter case and underscores in names do not matter.
struct Fields(BTreeMap<String, (String, Value)>);

impl Fields {
    fn key(name: &str) -> String {
        name.replace('_', "").to_lowercase()
    }

    fn of(object: Vec<(String, Value)>) -> Result<Self, String> {
        let mut fields = BTreeMap::new();
        for (name, value) in object {
            if let Some((other, _)) = fields.insert(Self::key(&name), (name.clone(), value)) {
                return Err(format!("it has both `{other:.40}` and `{name:.40}`"));
            }
        }
        Ok(Self(fields))
    }

    fn take<T: serde::de::DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let value = self.0.remove(&Self::key(name)).map_or(Value::Null, |(_, value)| value);
        serde_json::from_value(value).map_err(|_| format!("`{name}` must be {expected}"))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>, String> {
        self.take(name, "a string")
    }
}
