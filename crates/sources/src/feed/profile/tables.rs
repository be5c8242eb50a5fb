//! A profile's tables and keys.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    time::Duration,
};

use serde::Deserialize;
use serde_json::Value;
use truemark_core::NodePath;

use super::values::{Field, Header, Key, Mark, Next, Scalar, marks};
use crate::feed::json::Pointer;

/// In the request for changes, this stands for the checkpoint.
pub const CHECKPOINT: &str = "{checkpoint}";
/// These stand for the time from which changes are wanted: in RFC 3339, and in seconds and milliseconds since 1970.
pub const SINCE: [&str; 3] = ["{since}", "{since_seconds}", "{since_millis}"];
const DEFAULT_OVERLAP_SECONDS: u32 = 60;
const DEFAULT_FULL_READ_SECONDS: u32 = 24 * 60 * 60;

pub type Query = BTreeMap<String, Scalar>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(default)]
    pub requests: Requests,
    pub oauth: Option<OAuth>,
    pub generation: Option<Generation>,
    pub checkpoint: Option<FirstCheckpoint>,
    pub snapshot: List,
    pub changes: Option<List>,
    pub detail: Option<Detail>,
    pub count: Option<Count>,
    #[serde(default, rename = "side")]
    pub sides: Vec<Side>,
    /// Of the text. A checkpoint is good only under the profile that it was read with.
    #[serde(skip)]
    pub digest: String,
}

impl Profile {
    /// Whether the profile itself sets this query parameter, so that no filter may.
    pub fn reserves(&self, name: &str) -> bool {
        let by = |list: &List| list.parameter.as_deref() == Some(name) || list.query.contains_key(name);
        let is_window = self.snapshot.window_filters.iter().any(|window| window == name);
        by(&self.snapshot)
            || self.requests.auth_parameter.as_deref() == Some(name)
            || (!is_window && self.changes.as_ref().is_some_and(by))
    }

    /// The count to compare with on each run, if the changes leave removals out.
    pub fn needed_count(&self) -> Option<&Count> {
        self.count.as_ref().filter(|_| self.changes.as_ref().is_some_and(List::leaves_removals_out))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Requests {
    pub auth_header: Header,
    pub auth_scheme: String,
    pub auth_parameter: Option<String>,
    pub headers: BTreeMap<Header, Scalar>,
    pub timeout_seconds: NonZeroU16,
    pub patience_seconds: u16,
    pub concurrency: usize,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            auth_header: Header("authorization".into()),
            auth_scheme: "Bearer".into(),
            auth_parameter: None,
            headers: BTreeMap::new(),
            timeout_seconds: const { NonZeroU16::new(20).unwrap() },
            patience_seconds: 4,
            concurrency: 12,
        }
    }
}

impl Requests {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub url: oauth2::TokenUrl,
    pub client_id: String,
    pub scope: Option<String>,
    #[serde(default)]
    pub grant: Grant,
    /// Whether the client's id and secret go into a `Basic` header, and not into the form.
    #[serde(default)]
    pub basic: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    #[default]
    ClientCredentials,
    RefreshToken,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generation {
    pub path: String,
    pub field: Field,
}

/// A resource that says, before a snapshot is read, where the changes stand.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FirstCheckpoint {
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub field: Field,
}

/// A paged list: the `[snapshot]` or the `[changes]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The table's name.
    #[serde(skip)]
    pub table: &'static str,
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub body: Option<serde_json::Map<String, Value>>,

    pub list: Pointer,
    pub id: Pointer,
    #[serde(default)]
    pub record: Pointer,
    #[serde(default, deserialize_with = "marks")]
    pub deleted: Vec<Mark>,
    /// Parameters with which the snapshot lists the live records that have a mark of `deleted` all the same.
    pub not_deleted: Option<Query>,
    pub op: Option<Pointer>,
    #[serde(default)]
    pub ops: BTreeMap<String, Op>,
    #[serde(default)]
    pub merge: bool,

    pub next: Option<Next>,
    /// Where `next` goes, or without `next` the checkpoint. Without a parameter, that value is a URL.
    pub parameter: Option<String>,
    pub more: Option<Field>,
    pub total: Option<Field>,
    #[serde(default)]
    pub end: Vec<End>,
    #[serde(default)]
    pub shifts: bool,
    pub checkpoint: Option<Field>,

    // For the snapshot alone.
    #[serde(default)]
    pub last_page: BTreeMap<Pointer, Value>,
    pub checkpoint_page: Option<CheckpointPage>,
    #[serde(default)]
    pub window_filters: Vec<String>,

    // For the changes alone.
    pub reports_every_removal: Option<bool>,
    pub full_read_seconds: Option<NonZeroU32>,
    pub overlap_seconds: Option<u32>,
    /// The fewest items that a full page can have. Without it, only an empty page is known not to be full.
    pub full_page: Option<NonZeroUsize>,
    #[serde(default)]
    pub newest_first: bool,
    #[serde(default)]
    pub expired: Vec<u16>,
}

impl List {
    /// The folder of the partition that holds the records.
    pub const FOLDER: &str = "records";

    pub fn key(&self, name: &'static str) -> Key {
        Key(self.table, name)
    }

    /// Whether the query or the body holds this placeholder.
    pub fn mentions(&self, placeholder: &str) -> bool {
        let in_body = self.body.iter().flatten().any(|(_, value)| value.to_string().contains(placeholder));
        in_body || self.query.values().any(|value| value.0.contains(placeholder))
    }

    /// Whether these changes are asked for by time, and so list records as they are now.
    pub fn is_by_time(&self) -> bool {
        SINCE.iter().any(|placeholder| self.mentions(placeholder))
    }

    /// Whether the checkpoint of these changes is the URL to ask.
    pub fn has_url_for_checkpoint(&self) -> bool {
        !self.is_by_time() && !self.mentions(CHECKPOINT) && (self.next.is_some() || self.parameter.is_none())
    }

    /// Whether the items are events in order, so that a later one for a record replaces an earlier one.
    pub fn is_log(&self) -> bool {
        let pages_by_checkpoint =
            matches!(&self.next, Some(Next::Field(next)) if Some(next) == self.checkpoint.as_ref());
        self.merge || self.op.is_some() || pages_by_checkpoint || (self.table == "changes" && !self.is_by_time())
    }

    pub fn leaves_removals_out(&self) -> bool {
        self.reports_every_removal == Some(false)
    }

    pub fn overlap(&self) -> Duration {
        Duration::from_secs(self.overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS).into())
    }

    /// How long these changes alone are trusted after a snapshot, if not for ever.
    pub fn full_read_interval(&self) -> Option<Duration> {
        let by_default = self.leaves_removals_out().then_some(DEFAULT_FULL_READ_SECONDS);
        self.full_read_seconds.map(NonZeroU32::get).or(by_default).map(|seconds| Duration::from_secs(seconds.into()))
    }
}

/// A way to mark the last page that is an error unless the profile allows it.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Absent,
    Empty,
    NoList,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckpointPage {
    First,
    Last,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Store,
    Remove,
    /// Stores the record if the change has one, or else the detail that it points to, or else nothing.
    Release,
    Skip,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Detail {
    pub url: Pointer,
    pub record: Pointer,
    pub id: Pointer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    #[serde(default)]
    pub method: Method,
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub query: Query,
    pub field: Field,
    /// The checkpoint that the changes must lead to.
    pub checkpoint: Option<Field>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Head,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Side {
    pub node: NodePath,
    pub path: String,
    #[serde(default)]
    pub query: Query,
    #[serde(default)]
    pub data: Pointer,
}
