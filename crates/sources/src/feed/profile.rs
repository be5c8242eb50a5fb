//! Where one API keeps its routes, parameters and fields. `docs/feeds.md` describes each key.

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::{self, Read},
    num::NonZeroU16,
    path::Path,
};

use serde::Deserialize;
use truemark_core::{Hash, NodePath};
use ureq::http::HeaderName;

use super::{RECORDS, json::Pointer};
use crate::SourceError;

const FILE_BYTES: u64 = 1 << 20;
const DEFAULT: &str = "demand";
const BUILT_IN: [(&str, &str); 2] =
    [(DEFAULT, include_str!("profiles/demand.toml")), ("kinto", include_str!("profiles/kinto.toml"))];

pub(super) type Query = BTreeMap<String, Scalar>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Profile {
    #[serde(default)]
    pub requests: Requests,
    pub generation: Option<Generation>,
    pub snapshot: Snapshot,
    pub changes: Option<Changes>,
    pub detail: Option<Detail>,
    pub count: Option<Count>,
    #[serde(default, rename = "side")]
    pub sides: Vec<Side>,
    /// Of the text. A checkpoint is good only under the profile that it was read with.
    #[serde(skip)]
    pub digest: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Requests {
    pub auth_header: Header,
    pub auth_scheme: String,
    pub headers: BTreeMap<Header, Scalar>,
    pub timeout_seconds: NonZeroU16,
    pub patience_seconds: u16,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            auth_header: Header("authorization".into()),
            auth_scheme: "Bearer".into(),
            headers: BTreeMap::new(),
            timeout_seconds: const { NonZeroU16::new(20).unwrap() },
            patience_seconds: 4,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Generation {
    pub path: String,
    pub field: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub list: Pointer,
    pub id: Pointer,
    #[serde(default)]
    pub record: Pointer,
    pub deleted: Option<Pointer>,
    pub more: Option<Field>,
    pub next: Field,
    /// Without it, `next` is a URL.
    pub parameter: Option<String>,
    #[serde(default)]
    pub last_page: BTreeMap<Pointer, serde_json::Value>,
    pub checkpoint: Option<Field>,
    #[serde(default)]
    pub checkpoint_page: CheckpointPage,
    #[serde(default)]
    pub window_filters: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CheckpointPage {
    First,
    #[default]
    Last,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Changes {
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub list: Pointer,
    pub id: Pointer,
    #[serde(default)]
    pub record: Pointer,
    pub deleted: Option<Pointer>,
    pub op: Option<Pointer>,
    #[serde(default)]
    pub ops: BTreeMap<String, Op>,
    pub more: Field,
    pub checkpoint: Field,
    pub parameter: String,
    pub reports_every_removal: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Op {
    Store,
    Remove,
    /// Stores the record if the change has one, or else the detail that it points to, or else nothing.
    Release,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Detail {
    pub url: Pointer,
    pub record: Pointer,
    pub id: Pointer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Count {
    #[serde(default)]
    pub method: Method,
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub field: Field,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Method {
    #[default]
    Get,
    Head,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Side {
    pub node: NodePath,
    pub path: String,
    #[serde(default)]
    pub query: Query,
    #[serde(default)]
    pub data: Pointer,
}

/// Where in an answer a value is.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Field {
    Body(Pointer),
    Header(Header),
    /// Inside the last item of the page's list.
    Last(Pointer),
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':').map(|(kind, rest)| (kind.to_lowercase(), rest.trim().to_owned())) {
            Some((kind, name)) if kind == "header" => name.try_into().map(Self::Header),
            Some((kind, pointer)) if kind == "last" => pointer.try_into().map(Self::Last),
            _ => text.try_into().map(Self::Body).map_err(|fault| format!("{fault}; a header is `header:Name`")),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(pointer) => write!(f, "{pointer}"),
            Self::Header(Header(name)) => write!(f, "header:{name}"),
            Self::Last(pointer) => write!(f, "last:{pointer}"),
        }
    }
}

/// A valid header name.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Header(pub String);

impl TryFrom<String> for Header {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        HeaderName::try_from(&name).map_err(|_| format!("`{name}` is not a header's name"))?;
        Ok(Self(name))
    }
}

/// A value for a query or a header, which needs no quotes if it is a number or a boolean.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Scalar(pub String);

impl TryFrom<toml::Value> for Scalar {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(Self(value.to_string())),
            other => Err(format!("expected a string, an integer or a boolean, found this {}", other.type_str())),
        }
    }
}

fn read_file(path: &str) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(FILE_BYTES + 1))?;
    if text.len() as u64 > FILE_BYTES {
        return Err(io::Error::other(format!("it is longer than {FILE_BYTES} bytes")));
    }
    Ok(text)
}

impl Profile {
    /// Reads a built-in profile by its name, or a file by its absolute path.
    pub(super) fn load(name: Option<&str>) -> Result<Self, SourceError> {
        let name = name.unwrap_or(DEFAULT);
        let built_in = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let text = match built_in {
            Some((_, text)) => Ok((*text).to_owned()),
            None if Path::new(name).is_absolute() => read_file(name).map_err(|error| error.to_string()),
            None => Err("none of that name is built in".to_owned()),
        };
        let text = text.map_err(|cause| {
            let names = BUILT_IN.map(|(name, _)| format!("`{name}`")).join(", ");
            SourceError::invalid(format!(
                "the profile `{name}` cannot be read: {cause}; give `--profile` one of {names} or a TOML file in UTF-8"
            ))
        })?;
        Self::parse(&text).map_err(|fault| SourceError::invalid(format!("the profile `{name}` is not valid: {fault}")))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let profile: Self = toml::from_str(text).map_err(|error| on_one_line(&error, text))?;
        match profile.contradiction() {
            Some(fault) => Err(fault.into()),
            None => Ok(Self { digest: format!("{:.16}", Hash::of(text.as_bytes())), ..profile }),
        }
    }

    /// What is wrong between keys that are each valid alone.
    fn contradiction(&self) -> Option<&'static str> {
        let of_changes = |test: &dyn Fn(&Changes) -> bool| self.changes.as_ref().is_some_and(test);
        let is_head_for_body = |count: &Count| count.method == Method::Head && !matches!(count.field, Field::Header(_));
        let is_taken = |side: &Side| {
            side.node.is_within(RECORDS)
                || self.sides.iter().filter(|other| other.node.is_within(&side.node)).count() > 1
        };
        let faults = [
            (
                of_changes(&|_| self.snapshot.checkpoint.is_none()),
                "`[changes]` needs a `snapshot.checkpoint` to start from",
            ),
            (
                of_changes(&|changes| !changes.reports_every_removal && self.count.is_none()),
                "`changes.reports_every_removal = false` needs a `[count]` to compare with",
            ),
            (
                of_changes(&|changes| changes.op.is_some() == changes.ops.is_empty()),
                "`changes.op` and `changes.ops` go together; give both or neither",
            ),
            (
                self.count.as_ref().is_some_and(is_head_for_body),
                "the answer to HEAD has no body, so `count.field` must be `header:Name`",
            ),
            (self.sides.iter().any(is_taken), "each `side.node` needs a path of its own, outside `records/`"),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }

    /// Whether the profile itself sets this query parameter, so that no filter may.
    pub(super) fn reserves(&self, name: &str) -> bool {
        let by_changes = |changes: &Changes| changes.parameter == name || changes.query.contains_key(name);
        let is_window = self.snapshot.window_filters.iter().any(|window| window == name);
        self.snapshot.parameter.as_deref() == Some(name)
            || self.snapshot.query.contains_key(name)
            || (!is_window && self.changes.as_ref().is_some_and(by_changes))
    }
}

fn on_one_line(error: &toml::de::Error, text: &str) -> String {
    let Some(before) = error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start)) else {
        return error.message().to_owned();
    };
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default().trim();
    format!("line {}, `{line:.120}`: {}", index + 1, error.message())
}
